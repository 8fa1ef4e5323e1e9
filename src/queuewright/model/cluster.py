"""The hardware that jobs run on, and the rules that keep them off it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Self

from queuewright.errors import InputError
from queuewright.model.rules import Rules
from queuewright.model.topology import GpuLinks, Growth, Switch, bottom_up, check_rate

MAX_NODES = 200_000
MAX_AMOUNT = 10**11
UNTYPED = ""
"""The key in `Node.gpus` for GPUs whose type is not known."""


@dataclass(frozen=True)
class Node:
    """One machine, or with `pooled` a whole system whose node boundaries are not known."""

    name: str
    cpus: int
    """0 where only its name or its GPUs are known."""
    mem_mb: int | None = None
    """None where memory does not limit scheduling."""
    gpus: Mapping[str, int] = field(default_factory=dict)
    """Count by type, such as `{"h100": 8}`. Cards known by several names list them: "a,b"."""
    features: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()
    """A node that names none serves every partition."""
    pooled: bool = False
    switch: str | None = None
    """The one that it is plugged into. Without one, it hangs from the top of the tree."""
    nic_gbps: float | None = None
    """All its links to that switch together."""
    gpu_links: GpuLinks | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.gpus, Mapping):
            raise InputError(f"Node {self.name} needs its GPUs by type, as in {{'h100': 8}}.")
        for amount in (self.cpus, self.mem_mb or 0, *self.gpus.values()):
            if not (isinstance(amount, Integral) and 0 <= int(amount) <= MAX_AMOUNT):
                raise InputError(f"Node {self.name} cannot have {amount} of any resource.")
        check_rate(self.nic_gbps, f"Node {self.name}")
        if self.gpu_links and len(self.gpu_links.between) != self.gpu_count:
            raise InputError(
                f"Node {self.name} has {self.gpu_count} GPUs,"
                f" and links for {len(self.gpu_links.between)}."
            )

    def but(self, **labels: object) -> Self:
        """`replace` without its checks, for making 200,000 nodes that differ only in labels."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **labels)
        return copy

    @property
    def gpu_count(self) -> int:
        return sum(self.gpus.values())


@dataclass(frozen=True, eq=False)
class Cluster:
    """Nodes, in the order in which they are offered to jobs, and the site's rules."""

    nodes: tuple[Node, ...]
    max_time_s: Mapping[str, int] = field(default_factory=dict)
    """Longest time limit by partition. Jobs that state no limit are given this one."""
    rules: Rules = field(default_factory=Rules)
    origin: str = "given by the caller"
    """Where this description came from. It completes the sentence "Capacity was ..."."""
    switches: tuple[Switch, ...] = ()
    """Without any, all nodes share one."""

    def __post_init__(self) -> None:
        _check_size(len(self.nodes))
        name, count = Counter(node.name for node in self.nodes).most_common(1)[0]
        if count > 1:
            raise InputError(f"The cluster has {count} nodes named {name!r}. Name each once.")
        known = {switch.name for switch in bottom_up(self.switches)} | {None}
        if stray := next((node for node in self.nodes if node.switch not in known), None):
            raise InputError(f"Node {stray.name} is under switch {stray.switch}, which is unknown.")

    @classmethod
    def flat(cls, cpus: int, gpus: int = 0, *, origin: str = "given by the caller") -> Self:
        """One pool of identical processors."""
        pool = Node("pool", cpus, gpus={UNTYPED: gpus} if gpus else {}, pooled=True)
        return cls((pool,), origin=origin)

    @property
    def cpus(self) -> int:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> int:
        return sum(node.gpu_count for node in self.nodes)

    def scaled(self, factor: float) -> Self:
        """With `factor` times the nodes of each partition and kind of GPU, and pools as large."""
        if not 0 < factor <= 100:
            raise InputError(f"Capacity must be above 0% and at most 10,000%, not {factor:.0%}.")
        kinds: dict[object, list[Node]] = {}
        for node in self.nodes:
            if not node.pooled:
                kinds.setdefault((node.partitions, frozenset(node.gpus.items())), []).append(node)
        changes = [(alike, max(round(factor * len(alike)), 1)) for alike in kinds.values()]
        resized = self.resized(changes, f"times {factor:g}")
        nodes = (_scaled_pool(node, factor) if node.pooled else node for node in resized.nodes)
        return replace(resized, nodes=tuple(nodes))

    def with_nodes(self, kind: str, change: int) -> Self:
        """With `change` more nodes of a GPU type or a partition, or fewer if it is negative.

        Where one name means both, `gpu=NAME` or `partition=NAME` says which.
        """
        alike = self._of_kind(kind)
        if any(node.pooled for node in alike):
            raise InputError(
                f"The nodes of {kind} are not known, only their sum. Describe the cluster,"
                " or change its capacity by a percentage."
            )
        if len(alike) + change < 0:
            raise InputError(f"There are only {len(alike):,} nodes of {kind}, not {-change:,}.")
        words = f"with {abs(change):,} {'fewer' if change < 0 else 'more'} of its {kind} nodes"
        return self.resized([(alike, len(alike) + change)], words)

    def _of_kind(self, kind: str) -> list[Node]:
        found: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for label in {f"gpu={name}" for name in ",".join(node.gpus).lower().split(",") if name}:
                found[label].append(node)
            for partition in node.partitions:
                found[f"partition={partition}"].append(node)
        labels = (kind, kind.lower(), f"gpu={kind.lower()}", f"partition={kind}")
        matches = [found[label] for label in labels if label in found]
        if not matches:
            choices = ", ".join(sorted(found)[:20]) or "nothing: it has neither"
            raise InputError(f"No GPU type or partition is named {kind!r}. Choose from {choices}.")
        if matches[0] != matches[-1]:
            raise InputError(
                f"{kind} is a GPU type, and a partition of other nodes."
                f" Write gpu={kind} or partition={kind}."
            )
        return matches[0]

    def resized(self, changes: Sequence[tuple[Sequence[Node], int]], words: str) -> Self:
        """Each group becomes that many nodes. Those copied or removed are spread evenly over it."""
        total = len(self.nodes) + sum(count - len(alike) for alike, count in changes)
        _check_size(total)
        copies: Counter[str] = Counter(node.name for node in self.nodes)
        for alike, count in changes:
            copies.subtract(node.name for node in alike)
            copies.update(alike[(2 * i + 1) * len(alike) // (2 * count)].name for i in range(count))

        names = (it.name for group in (self.nodes, self.switches) for it in group)
        mark = "+" * max(name.count("+") for name in names)  # keeps names unique
        growth = Growth(self.switches, [node.switch for node in self.nodes], mark)
        nodes = []
        for node in self.nodes:
            nodes += [node] * (copies[node.name] > 0)
            for i in range(1, copies[node.name]):
                switch = growth.port_like(node.switch, (*node.gpus.items(), node.nic_gbps))
                nodes.append(node.but(name=f"{node.name}+{i}{mark}", switch=switch))
        switches = growth.switches([node.switch for node in nodes])
        return replace(
            self, nodes=tuple(nodes), switches=switches, origin=f"{self.origin}, {words}"
        )


def _check_size(nodes: int) -> None:
    if not 0 < nodes <= MAX_NODES:
        raise InputError(f"A cluster needs 1 to {MAX_NODES:,} nodes, not {nodes:,}.")


def _scaled_pool(pool: Node, factor: float) -> Node:
    return replace(
        pool,
        cpus=round(pool.cpus * factor),
        mem_mb=pool.mem_mb and round(pool.mem_mb * factor),
        gpus={kind: round(count * factor) for kind, count in pool.gpus.items()},
    )
