"""One tree from switches that may overlap."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Branch, Remarks, listed
from queuewright.model.topology import Switch

_Member = tuple[bool, str]  # whether it is a switch, and its name


class Wiring(NamedTuple):
    switches: list[Switch]
    switch_of: dict[str, str]
    """By node."""


def into_tree(
    branches: Sequence[Branch], discovered: bool, notes: Remarks, contradictions: Remarks
) -> Wiring:
    """Switches over the same members act as one: the rails of a rack, the spines of a fat tree.

    Where cables were `discovered`, some are always down, and most members are enough. Whatever
    else is under two switches stays under the first.
    """
    groups: dict[str, list[Switch]] = {}
    group_of: dict[str, str] = {}
    members: dict[str, set[_Member]] = {}
    above: dict[_Member, str] = {}
    for branch in _bottom_up(branches):
        own = {(False, node) for node in branch.nodes}
        own |= {(True, group_of[child]) for child in branch.switches}
        shared = Counter(above[member] for member in own if member in above)
        group = branch.switch.name
        for other, count in shared.most_common(1):
            size = max(len(own), len(members[other]))
            if (2 * count > size if discovered else count == size) and (True, other) not in own:
                group = other
        group_of[branch.switch.name] = group
        groups.setdefault(group, []).append(branch.switch)
        members.setdefault(group, set()).update(own)
        for member in sorted(own):
            if (first := above.setdefault(member, group)) != group:
                contradictions.add(
                    f"{branch.place}: Under both {first} and {group}, and kept under {first}",
                    [member[1]],
                )

    switches = []
    for name in filter(groups.__contains__, (branch.switch.name for branch in branches)):
        alike = groups[name]
        if len(alike) > 1 and not discovered:
            notes.add(f"Over the same members, and taken as one switch: {_names(alike)}")
        uplink_gbps = sum(switch.uplink_gbps or 0 for switch in alike) or None
        aggregators = sum(switch.aggregators for switch in alike)
        devices = sum(switch.devices for switch in alike)
        switches.append(Switch(name, above.get((True, name)), uplink_gbps, aggregators, devices))
    nodes = (node for branch in branches for node in branch.nodes)
    return Wiring(switches, {node: above[False, node] for node in nodes})


def _names(switches: Sequence[Switch]) -> str:
    return listed(switch.name for switch in switches)


def _bottom_up(branches: Sequence[Branch]) -> list[Branch]:
    by_name: dict[str, Branch] = {}
    for branch in branches:
        if by_name.setdefault(branch.switch.name, branch) is not branch:
            raise InputError(f"{branch.place}: Switch {branch.switch.name} is defined twice.")
    for branch in branches:
        if unknown := [name for name in branch.switches if name not in by_name]:
            raise InputError(
                f"{branch.place}: {branch.switch.name} is over {listed(unknown)},"
                " but no line defines such a switch."
            )
    order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(by_name, ()))
    for branch in branches:
        order.add(branch.switch.name, *branch.switches)
    try:
        return [by_name[name] for name in order.static_order()]
    except CycleError as error:
        loop = error.args[1]
        raise InputError(
            f"{by_name[loop[0]].place}: These switches are under each other: {listed(loop)}."
        ) from error


def with_settings(switches: Sequence[Switch], settings: Sequence[Switch]) -> list[Switch]:
    """`settings` give rates and aggregators to switches that another file defines."""
    by_name = {switch.name: switch for switch in switches}
    for setting in settings:
        known = by_name.get(setting.name, setting)
        by_name[setting.name] = replace(
            known,
            uplink_gbps=setting.uplink_gbps or known.uplink_gbps,
            aggregators=setting.aggregators or known.aggregators,
        )
    return list(by_name.values())


def out_of_place(one: Wiring, other: Wiring) -> list[str]:
    """The nodes whose neighbours in one tree are mostly elsewhere in the other."""
    both = one.switch_of.keys() & other.switch_of.keys()
    odd = set()
    for here, there in ((one, other), (other, one)):
        leaves: dict[str, list[str]] = defaultdict(list)
        for node in sorted(both):
            leaves[here.switch_of[node]].append(node)
        for nodes in leaves.values():
            usual = Counter(there.switch_of[node] for node in nodes).most_common(1)[0][0]
            odd |= {node for node in nodes if there.switch_of[node] != usual}
    return sorted(odd)
