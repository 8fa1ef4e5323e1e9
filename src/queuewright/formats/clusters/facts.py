"""What one file says of a cluster. Each reader gives `Facts`, and `merge` joins them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from queuewright.errors import InputError
from queuewright.model.cluster import MAX_NODES, UNTYPED, Node
from queuewright.model.hostlist import fold
from queuewright.model.topology import GpuLinks, Switch

NO_PARTITION = "(none)"
"""The partition of a Slurm node that is in none. Without it, the node would serve them all."""
_MAX_LIST_CHARS = 120


class Members(NamedTuple):
    """The nodes of a partition."""

    place: str
    names: Sequence[str] = ()
    features: frozenset[str] = frozenset()
    """Also every node that has one of these."""
    everyone: bool = False


class Devices(NamedTuple):
    """GPUs as they are seen from inside a node."""

    place: str
    names: Sequence[str] | None
    """None where the file does not say which node it came from."""
    gpus: Mapping[str, int]
    links: GpuLinks | None = None
    cpus: int = 0


class Branch(NamedTuple):
    """A switch and what is plugged into it. Branches may overlap, and need not be a tree."""

    switch: Switch
    place: str
    nodes: Sequence[str] = ()
    switches: Sequence[str] = ()


class Network(NamedTuple):
    """Rules that fill in what no file states of the links."""

    nodes_per_leaf: int | None = None
    oversubscription: float | None = None
    nic_gbps: float | None = None
    aggregators: int | None = None


class Remarks:
    """Sentences. One that holds for many nodes is said once, and ends in their host list."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = defaultdict(list)

    def add(self, sentence: str, names: Iterable[str] = ()) -> None:
        self._names[sentence] += names

    def about(self, names: Sequence[str], sentence: str) -> None:
        """Nothing is said about no one."""
        if names:
            self.add(sentence, names)

    def extend(self, other: "Remarks") -> None:
        for sentence, names in other._names.items():
            self.add(sentence, names)

    def sentences(self) -> list[str]:
        return [
            f"{sentence}: {listed(names)}" if names else sentence
            for sentence, names in self._names.items()
        ]


@dataclass
class Facts:
    file: str
    kind: str
    nodes: list[Node] = field(default_factory=list)
    """In the order in which jobs get them. What the file does not state is 0 or empty."""
    partitions: dict[str, Members] = field(default_factory=dict)
    max_time_s: dict[str, int] = field(default_factory=dict)
    devices: list[Devices] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    nic_gbps: dict[str, float] = field(default_factory=dict)
    network: Network = field(default_factory=Network)
    from_slurm: bool = False
    """Then a node that is in no partition runs no jobs."""
    limits_memory: bool = True
    discovered: bool = False
    """The branches are cables as found: a few are missing, and not every host runs jobs."""
    included: frozenset[str] = frozenset()
    """The real paths of other files that were read as part of this one."""
    notes: Remarks = field(default_factory=Remarks)
    contradictions: Remarks = field(default_factory=Remarks)


def listed(names: Iterable[str]) -> str:
    """A host list that is short enough to read."""
    distinct = set(names)
    text = fold(distinct)
    if len(text) <= _MAX_LIST_CHARS:
        return text
    return f"{text[:_MAX_LIST_CHARS]}... ({len(distinct):,} in all)"


def gpus_in_words(gpus: Mapping[str, int]) -> str:
    kinds = (f"{count:,} {kind or 'GPU' + 's' * (count != 1)}" for kind, count in gpus.items())
    return " + ".join(kinds) or "no GPU"


def check_count(count: int, place: str) -> None:
    if count > MAX_NODES:
        raise InputError(f"{place}: It describes more than {MAX_NODES:,} nodes.")


def gpus_of(kind: str | None, count: int) -> dict[str, int]:
    return {kind or UNTYPED: count} if count else {}
