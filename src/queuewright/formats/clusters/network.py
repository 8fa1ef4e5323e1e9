"""Plug the merged nodes into the switches that the files describe, or that a rule does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from queuewright.formats.clusters.facts import Branch, Facts, Network, Remarks, listed
from queuewright.formats.clusters.wiring import Wiring, into_tree, out_of_place, with_settings
from queuewright.model.cluster import Node
from queuewright.model.topology import ASSUMED_NIC_GBPS, Switch


def connect(
    nodes: dict[str, Node], files: Sequence[Facts], notes: Remarks, contradictions: Remarks
) -> tuple[Switch, ...]:
    """The switches. Each node is told its own, and the rate of its link."""
    rules = (it for facts in files for it in facts.network._asdict().items() if it[1] is not None)
    network = Network(**dict(rules))
    wiring = _wiring(nodes, files, notes, contradictions)
    if network.nodes_per_leaf and wiring.switches:
        contradictions.add("nodes_per_leaf was passed over, because the switches are listed.")
    elif network.nodes_per_leaf:
        wiring = _in_leaves(list(nodes.values()), network.nodes_per_leaf)

    known = _known_names(nodes, [name for facts in files for name in facts.nic_gbps])
    found = {known[name]: gbps for facts in files for name, gbps in facts.nic_gbps.items()}
    if wiring.switches or found or network.nic_gbps:
        for name, node in nodes.items():
            gbps = node.nic_gbps or found.get(name) or network.nic_gbps
            nodes[name] = node.but(switch=wiring.switch_of.get(name), nic_gbps=gbps)
    if wiring.switches:
        loose = [name for name, node in nodes.items() if node.switch is None]
        contradictions.about(loose, "Under no switch")
    else:
        notes.add("No file describes the switches, so all nodes are taken to share one.")
    if len(tops := [switch.name for switch in wiring.switches if switch.parent is None]) > 1:
        notes.add(f"No switch joins {listed(tops)}, so Slurm keeps each job under one of them.")
    return _with_rules(wiring.switches, nodes, network)


def _wiring(
    nodes: Mapping[str, Node], files: Sequence[Facts], notes: Remarks, contradictions: Remarks
) -> Wiring:
    """Trees over different nodes add up. Of two over the same nodes, the later counts."""
    trees: dict[str, Wiring] = {}
    settings: list[Switch] = []
    wired = {it.switch.name for facts in files for it in facts.branches if it.nodes or it.switches}
    for facts in files:
        branches: list[Branch] = []
        for branch in facts.branches:
            if branch.switch.name in wired and not (branch.nodes or branch.switches):
                settings.append(branch.switch)
            else:
                branches.append(branch)
        tree = into_tree(branches, facts.discovered, notes, contradictions)
        known = _known_names(nodes, list(tree.switch_of))
        unknown = [name for name in tree.switch_of if known[name] not in nodes]
        remarks = notes if facts.discovered else contradictions
        remarks.about(unknown, f"{facts.file} has nodes that are not defined, and were left out")
        own = {known[name]: it for name, it in tree.switch_of.items() if known[name] in nodes}
        tree = Wiring(tree.switches, own)
        for file, earlier in list(trees.items()):
            if not earlier.switch_of.keys().isdisjoint(own):
                notes.add(f"The switches of {facts.file} replace those of {file}.")
                sentence = f"{file} and {facts.file} differ on the neighbours of"
                contradictions.about(out_of_place(trees.pop(file), tree), sentence)
        if tree.switches:
            trees[facts.file] = tree
    switches = [switch for tree in trees.values() for switch in tree.switches]
    switch_of = {name: it for tree in trees.values() for name, it in tree.switch_of.items()}
    return Wiring(with_settings(switches, settings) if settings else switches, switch_of)


def _known_names(nodes: Mapping[str, Node], names: Sequence[str]) -> dict[str, str]:
    """Each name as the list of nodes spells it: perhaps with a domain, or in capitals."""

    def short(name: str) -> str:
        return name.partition(".")[0].lower()

    known = {name: name for name in names}
    if strangers := [name for name in names if name not in nodes]:
        shared = Counter(map(short, nodes))
        spelled = {short(name): name for name in nodes if name not in known}
        known |= {it: spelled.get(short(it), it) for it in strangers if shared[short(it)] == 1}
    return known


def _in_leaves(nodes: Sequence[Node], size: int) -> Wiring:
    """In order, under one spine. Another kind of GPU starts another leaf."""
    leaves = []
    for _, group in groupby(nodes, key=lambda node: node.gpus):
        alike = list(group)
        leaves += [alike[start : start + size] for start in range(0, len(alike), size)]
    spine = [Switch("spine")] * (len(leaves) > 1)
    switches = [Switch(f"leaf{i + 1}", "spine" if spine else None) for i in range(len(leaves))]
    plugged = zip(switches, leaves, strict=True)
    return Wiring(switches + spine, {node.name: it.name for it, leaf in plugged for node in leaf})


def _with_rules(
    switches: Sequence[Switch], nodes: Mapping[str, Node], network: Network
) -> tuple[Switch, ...]:
    down_gbps: dict[str | None, float] = {}
    for node in nodes.values():
        down_gbps[node.switch] = down_gbps.get(node.switch, 0) + (node.nic_gbps or ASSUMED_NIC_GBPS)

    def ruled(leaf: Switch) -> Switch:
        ratio = leaf.parent and network.oversubscription
        return replace(
            leaf,
            uplink_gbps=leaf.uplink_gbps or (down_gbps[leaf.name] / ratio if ratio else None),
            aggregators=leaf.aggregators or network.aggregators or 0,
        )

    return tuple(ruled(switch) if switch.name in down_gbps else switch for switch in switches)
