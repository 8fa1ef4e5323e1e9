"""topology.conf: trees and blocks in, and a tree out."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import count as count_from
from itertools import pairwise

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Branch
from queuewright.formats.clusters.files import MAX_MENTIONS, names_at, placed
from queuewright.formats.clusters.slurm_conf import Entry, SlurmConf
from queuewright.formats.clusters.slurm_words import count, words_in
from queuewright.model.cluster import Cluster
from queuewright.model.hostlist import fold
from queuewright.model.topology import Switch, bottom_up

_PLAIN_NAME = re.compile(r"[\w.+-]+", re.ASCII)
_MAX_NAME_CHARS = 56  # Slurm allows 64, and a number may be added


def branches_in(conf: SlurmConf) -> list[Branch]:
    sizes: list[int] = []
    if setting := conf.settings.get("blocksizes"):
        with placed(setting.place):
            sizes = [count(size, "BlockSizes") for size in words_in(setting.text)]
    return tree_branches(conf.switches) + block_branches(conf.blocks, sizes)


def tree_branches(entries: Sequence[Entry], key: str = "switchname") -> list[Branch]:
    """LinkSpeed is passed over: its unit is any that a site likes."""
    children = [(values.get("switches", ""), place) for values, place in entries]
    # Beside its child switches, `scontrol show topology` lists all the nodes below them.
    nodes = [("" if "switches" in it else it.get("nodes", ""), place) for it, place in entries]
    return [
        Branch(Switch(values[key]), place, own_nodes, own_children)
        for (values, place), own_nodes, own_children in zip(
            entries, names_at(nodes, MAX_MENTIONS), names_at(children, MAX_MENTIONS), strict=True
        )
    ]


def block_branches(entries: Sequence[Entry], sizes: Sequence[int]) -> list[Branch]:
    """A block is a leaf. Each larger size joins neighbours, and a job may span all blocks."""
    branches = level = tree_branches(entries, "blockname")
    sizes = sorted(set(filter(None, sizes)))
    widths = [larger // size for size, larger in pairwise(sizes)]
    for height, width in enumerate([*widths, len(level)], start=1):
        if len(level) > 1 and width > 1:
            groups = [level[start : start + width] for start in range(0, len(level), width)]
            level = [
                Branch(
                    Switch(f"blocks{height}-{number}", devices=0),
                    group[0].place,
                    switches=[branch.switch.name for branch in group],
                )
                for number, group in enumerate(groups, start=1)
            ]
            branches = branches + level
    return branches


def topology_conf(cluster: Cluster) -> str:
    """Slurm wants each node under a switch, and a switch over nodes or switches but not both."""
    nodes: dict[str | None, list[str]] = defaultdict(list)
    for node in cluster.nodes:
        if node.pooled or not _PLAIN_NAME.fullmatch(node.name):
            raise InputError(f"Slurm cannot have a node like {node.name!r}. Write a .toml instead.")
        nodes[node.switch].append(node.name)
    taken: set[str] = set()

    def fresh(name: str) -> str:
        plain = "_".join(_PLAIN_NAME.findall(name))[:_MAX_NAME_CHARS] or "switch"
        tries = (f"{plain}_{number}" for number in count_from(len(taken)))
        taken.add(name := plain if plain not in taken else next(n for n in tries if n not in taken))
        return name

    tops = [switch.name for switch in cluster.switches if switch.parent is None]
    if len(tops) == 1 and None in nodes:
        nodes[tops[0]] += nodes.pop(None)
    lines = []
    children: dict[str | None, list[str]] = defaultdict(list)
    for switch in bottom_up(cluster.switches):
        name, own, below = fresh(switch.name), nodes[switch.name], children[switch.name]
        if own and below:
            below.append(fresh(f"{switch.name}-nodes"))
            lines.append(f"SwitchName={below[-1]} Nodes={fold(own)}")
        if own or below:
            members = f"Switches={fold(below)}" if below else f"Nodes={fold(own)}"
            lines.append(f"SwitchName={name} {members}")
            children[switch.parent].append(name)
    if None in nodes:
        name = fresh("unplaced" if lines else "all")
        lines.append(f"SwitchName={name} Nodes={fold(nodes[None])}")
    return "\n".join(["# For TopologyPlugin=topology/tree", *lines, ""])
