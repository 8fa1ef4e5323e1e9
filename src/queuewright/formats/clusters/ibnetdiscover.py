"""`ibnetdiscover`: the cables of an InfiniBand fabric, with their rates."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Branch, Facts, check_count
from queuewright.formats.clusters.files import MAX_MENTIONS, at, line_of
from queuewright.model.hostlist import natural
from queuewright.model.topology import Switch

_LANE_GBPS = {
    **{"SDR": 2, "DDR": 4, "QDR": 8, "FDR10": 10, "FDR": 14},
    **{"EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200},
}
_LINE = re.compile(
    r'(?im)^[ \t]*+(?:(?P<device>Switch|Ca|Rt)[ \t]++[0-9]++|\[[0-9]++\][^"\n]*+)'
    r'[ \t]*+"(?P<id>[^"\n]++)"[^#\n]*+(?:#[^"\n]*+"(?P<title>[^"\n]*+)")?(?P<rest>.*)'
)
_RATE = re.compile(rf"(?i)\b([0-9]{{1,2}})x({'|'.join(_LANE_GBPS)})\b")
_SHARP = "aggregation node"  # a part of a switch, which shows up as an adapter
# An adapter's title is "host device", unless the host never set it.
_UNNAMED = re.compile(r"(?i)\s*+(?:$|localhost\b|MT[0-9]+ |Mellanox |ConnectX|NVIDIA |QLogic )")


@dataclass
class _Switch:
    name: str
    hosts: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    peers: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Gbit/s by the other switch's id."""
    unnamed: int = 0

    @property
    def adapters(self) -> int:
        return len(self.hosts) + self.unnamed


def read_ibnetdiscover(text: str, file: str) -> Facts:
    switches = _switches(text, file)
    facts = Facts(file, "ibnetdiscover", discovered=True)
    level = _levels(switches)
    repeated = Counter(switch.name for switch in switches.values())
    name = {id_: it.name if repeated[it.name] == 1 else id_ for id_, it in switches.items()}

    for id_ in sorted(switches, key=lambda id_: (level[id_], natural(name[id_]))):
        switch, peers = switches[id_], switches[id_].peers
        uplink_gbps = sum(gbps for peer, gbps in peers.items() if level[peer] > level[id_])
        below = [name[peer] for peer in peers if level[peer] < level[id_]]
        if any(level[peer] == level[id_] for peer in peers):
            facts.notes.add(f"{file}: A tree has no place for cables between", [name[id_]])
        own = Switch(name[id_], uplink_gbps=uplink_gbps or None)
        facts.branches.append(Branch(own, file, list(switch.hosts), below))
        for host, gbps in switch.hosts.items():
            if gbps:
                facts.nic_gbps[host] = facts.nic_gbps.get(host, 0) + gbps
    if unnamed := sum(switch.unnamed for switch in switches.values()):
        facts.notes.add(
            f"{file}: Adapters that carry no host's name, and were left out: {unnamed:,}."
            " Run rdma-ndd on their hosts to name them."
        )
    return facts


def _switches(text: str, file: str) -> dict[str, _Switch]:
    """Each cable is listed at both ends. Those at a switch are enough."""
    switches: dict[str, _Switch] = {}
    switch = None
    for number, line in enumerate(_LINE.finditer(text)):
        if number > MAX_MENTIONS:
            raise InputError(f"{file}: It lists more than {MAX_MENTIONS:,} ports.")
        id_, title = line["id"].upper(), line["title"] or ""
        if line["device"]:
            if id_ in switches:
                raise InputError(f"{at(file, line_of(line))}: Switch {id_} is listed twice.")
            switch = None
            if line["device"].lower() == "switch":
                # Managed switches call themselves "MF0;name:model/U1".
                words = re.findall(r"[\w.-]+", title.rpartition(";")[2].partition(":")[0])
                switch = switches[id_] = _Switch("-".join(words) or id_)
                check_count(len(switches), file)
        elif switch and _SHARP not in title.lower():
            rate = _RATE.search(line["rest"])
            gbps = int(rate[1]) * _LANE_GBPS[rate[2].upper()] if rate else 0
            if id_.startswith("S-"):
                switch.peers[id_] += gbps
            elif _UNNAMED.match(title):
                switch.unnamed += 1
            else:
                switch.hosts[title.split()[0]] += gbps
    if not switches:
        raise InputError(f"{file}: It lists no switch. Save all the output of `ibnetdiscover`.")
    if absent := {peer for it in switches.values() for peer in it.peers} - switches.keys():
        raise InputError(f"{file}: It is cut off: a cable leads to {min(absent)}, which it lacks.")
    return switches


def _levels(switches: dict[str, _Switch]) -> dict[str, int]:
    """Hops from the nearest leaf. A spine may have a few hosts too, such as a manager."""
    level: dict[str, int] = {}
    for id_ in sorted(switches, key=lambda id_: -switches[id_].adapters):
        own = switches[id_].adapters
        leaves = (switches[peer] for peer in switches[id_].peers if peer in level)
        if own and not any(leaf.adapters > 2 * own for leaf in leaves):
            level[id_] = 0
    reached = list(level)
    for id_ in reached:
        for peer in switches[id_].peers:
            if peer not in level:
                level[peer] = level[id_] + 1
                reached.append(peer)
    return dict.fromkeys(switches, 0) | level
