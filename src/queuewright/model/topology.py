"""The links of a cluster: a tree of switches above the nodes, and the GPU links inside one.

Rates are in Gbit/s, in one direction.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from queuewright.errors import InputError

MAX_LEVELS = 16
MAX_LINKED_GPUS = 128
MAX_GBPS = 10**12
ASSUMED_NIC_GBPS = 100.0

# What each kind of path carries, as a share of one PCIe x16 link. The shares are estimates.
_PCIE_SHARE = {"PIX": 1.0, "PXB": 1.0, "PHB": 0.75, "NODE": 0.6, "SYS": 0.5}
PCIE_PATHS = tuple(_PCIE_SHARE)
"""From the nearest to the farthest, as nvidia-smi names them."""
_PATH = re.compile(rf"NV[1-9][0-9]?|{'|'.join(PCIE_PATHS)}")

# By the GPU's name: one NVLink, PCIe x16, and how many NVLinks reach a neighbour in an HGX node.
_GENERATIONS = {
    r"b[123]00": (400.0, 512.0, 18),
    r"h[128]00|h20": (200.0, 512.0, 18),
    r"a[18]00(?!0)": (200.0, 256.0, 12),
    r"p100": (160.0, 128.0, 0),
    r"v100|t4|k[48]0|[12]080": (200.0, 128.0, 0),
    r"": (200.0, 256.0, 0),
}


@dataclass(frozen=True)
class Switch:
    """A branching point of the tree. Nodes name theirs in `Node.switch`."""

    name: str
    parent: str | None = None
    uplink_gbps: float | None = None
    """All its links to the parent together. None is as much as the links below it bring."""
    aggregators: int = 0
    """Slots in which it can sum gradients."""
    devices: int = 1
    """How many real switches it stands for: the spines of a fat tree act as one."""

    def __post_init__(self) -> None:
        check_rate(self.uplink_gbps, f"Switch {self.name}")


@dataclass(frozen=True)
class GpuLinks:
    """The kind of path between the GPUs of a node, as `nvidia-smi topo -m` names them."""

    between: tuple[tuple[str, ...], ...]
    """A square, with X on its diagonal."""
    to_nic: tuple[str, ...] = ()
    """From each GPU to the network card nearest to it, where that is known."""

    def __post_init__(self) -> None:
        rows, count = self.between, len(self.between)
        if not 0 < count <= MAX_LINKED_GPUS or any(len(row) != count for row in rows):
            raise InputError(f"GPU links need a square of 1 to {MAX_LINKED_GPUS} rows.")
        if len(self.to_nic) not in (0, count):
            raise InputError(f"Each of the {count} GPUs needs one path to a network card.")
        if rows != tuple(zip(*rows, strict=True)) or any(rows[i][i] != "X" for i in range(count)):
            raise InputError("GPU links must be the same both ways, with X on the diagonal.")
        paths = {path for i, row in enumerate(rows) for path in row[:i]} | {*self.to_nic}
        if odd := [path for path in paths if not _PATH.fullmatch(path)]:
            raise InputError(
                f"{min(odd)[:20]!r} is no GPU link."
                f" Choose from NV1 to NV99, {', '.join(PCIE_PATHS)}."
            )

    @classmethod
    def uniform(cls, count: int, path: str) -> Self:
        ranks = range(min(count, MAX_LINKED_GPUS + 1))
        return cls(tuple(tuple("X" if a == b else path for b in ranks) for a in ranks))

    @classmethod
    def usual(cls, count: int, gpu_type: str) -> Self:
        """A guess: NVSwitch for eight cards of a type that is sold that way, and else PCIe."""
        nvlinks = 0 if count < 8 or "pcie" in gpu_type.lower() else _generation(gpu_type)[2]
        return cls.uniform(count, f"NV{nvlinks}" if nvlinks else "PHB")

    @property
    def paths(self) -> set[str]:
        return {path for row in self.between for path in row} - {"X"}

    def gbps(self, gpu_type: str) -> list[list[float]]:
        """The nominal rate between each two GPUs."""
        return [[path_gbps(path, gpu_type) for path in row] for row in self.between]


def path_gbps(path: str, gpu_type: str) -> float:
    nvlink, pcie, _ = _generation(gpu_type)
    if path == "X":
        return float("inf")
    return nvlink * int(path[2:]) if path.startswith("NV") else pcie * _PCIE_SHARE[path]


def _generation(gpu_type: str) -> tuple[float, float, int]:
    return next(rates for name, rates in _GENERATIONS.items() if re.search(name, gpu_type.lower()))


def check_rate(gbps: float | None, owner: str) -> None:
    if gbps is not None and not 0 < gbps <= MAX_GBPS:
        raise InputError(f"{owner} cannot have a link of {gbps} Gbit/s.")


def bottom_up(switches: Sequence[Switch]) -> list[Switch]:
    """Each switch before its parent. They must form one tree, or several."""
    by_name = {switch.name: switch for switch in switches}
    if len(by_name) < len(switches):
        twice = next(switch for switch in switches if by_name[switch.name] is not switch)
        raise InputError(f"Several switches are named {twice.name!r}. Name each once.")

    def depth(switch: Switch) -> int:
        for level in range(MAX_LEVELS):
            if switch.parent is None:
                return level
            if switch.parent not in by_name:
                raise InputError(
                    f"Switch {switch.name} is under {switch.parent}, which is unknown."
                )
            switch = by_name[switch.parent]
        raise InputError(
            f"The switches around {switch.name} form a loop, or more than {MAX_LEVELS} levels."
        )

    return sorted(switches, key=depth, reverse=True)


class Growth:
    """The switches of a cluster that gains or loses nodes.

    A leaf is taken to be full, so new nodes fill new leaves like it. The switches above keep
    their oversubscription. Both arguments named `plugged` give the switch of each node.
    """

    def __init__(self, switches: Sequence[Switch], plugged: Sequence[str | None], mark: str):
        self._by_name = {switch.name: switch for switch in switches}
        self._inner = {switch.parent for switch in switches}
        self._before, self._mark = _nodes_below(switches, plugged), mark
        self._filling: dict[object, tuple[str, int]] = {}
        """By parent and kind of node: the newest leaf, and its free ports."""

    def port_like(self, name: str | None, kind: Hashable) -> str | None:
        """The switch for one more node of a kind that is found under `name`."""
        if name is None or name in self._inner or len(self._by_name) == 1:
            return name
        model = self._by_name[name]
        leaf, free = self._filling.get((model.parent, kind), (name, 0))
        if not free:
            leaf, free = f"{name}+{len(self._by_name)}{self._mark}", self._before[name]
            self._by_name[leaf] = replace(model, name=leaf)
        self._filling[model.parent, kind] = leaf, free - 1
        return leaf

    def switches(self, plugged: Sequence[str | None]) -> tuple[Switch, ...]:
        """Without those that lost all their nodes."""
        before, after = self._before, _nodes_below(list(self._by_name.values()), plugged)
        return tuple(
            replace(it, uplink_gbps=it.uplink_gbps * after[name] / before[name])
            if it.uplink_gbps and name in self._inner and before[name]
            else it
            for name, it in self._by_name.items()
            if after[name] or not before[name]
        )


def _nodes_below(switches: Sequence[Switch], plugged: Sequence[str | None]) -> Counter[str | None]:
    below = Counter(plugged)
    for switch in bottom_up(switches):
        below[switch.parent] += below[switch.name]
    return below
