"""Which nodes each kind of job may use, and which nodes therefore share a queue."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.model.cluster import Node
from queuewright.model.constraint import Mask, satisfying


class Wish(NamedTuple):
    """The part of a request that picks nodes. None is no preference."""

    partition: str | None = None
    constraint: str | None = None
    gpu_type: str | None = None
    reservation: str | None = None


class NodeIndex:
    """Looks up nodes by partition, feature, GPU type and the reservation that they serve."""

    def __init__(self, nodes: Sequence[Node], reserved_for: Sequence[str | None]) -> None:
        self._count = len(nodes)
        self._members: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for i, node in enumerate(nodes):
            self._members["reservation", reserved_for[i]].append(i)
            for partition in node.partitions or [None]:
                self._members["partition", partition].append(i)
            for feature in node.features:
                self._members["feature", feature].append(i)
            for gpu_type in ",".join(node.gpus).lower().split(","):
                self._members["gpu", gpu_type].append(i)

    def in_partition(self, partition: str | None) -> Mask:
        if partition is None:
            return np.ones(self._count, bool)
        return self._having("partition", None, *partition.split(","))

    def granting(self, wish: Wish) -> Mask:
        nodes = self.in_partition(wish.partition) & self._having("reservation", wish.reservation)
        if wish.constraint:
            nodes &= satisfying(wish.constraint, lambda name: self._having("feature", name))
        if wish.gpu_type:
            nodes &= self._having("gpu", *wish.gpu_type.lower().split(","))
        return nodes

    def pools(self, partitions: Iterable[str | None]) -> NDArray[np.int64]:
        """Each node's pool. Partitions are in one pool if they share a node or a job."""
        pool_of = np.zeros(self._count, np.int64)  # 0 collects the nodes that no job asks for
        for pool, partition in enumerate(partitions, start=1):
            nodes = self.in_partition(partition)
            joined = np.zeros(pool, bool)
            joined[pool_of[nodes]] = True
            pool_of[nodes | (joined[pool_of] & (pool_of > 0))] = pool
        # Numbered by first node, so that the order does not depend on the jobs.
        numbers: dict[int, int] = {}
        return np.array([numbers.setdefault(pool, len(numbers)) for pool in pool_of.tolist()])

    def _having(self, kind: str, *names: str | None) -> Mask:
        nodes = np.zeros(self._count, bool)
        for name in names:
            nodes[self._members.get((kind, name), [])] = True
        return nodes
