"""A cluster's network as one tree, with every rate filled in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from queuewright.model.cluster import Cluster
from queuewright.model.topology import ASSUMED_NIC_GBPS, bottom_up

TOP = "(top)"
"""The switch that is assumed where no one switch is over all the others."""


@dataclass(frozen=True, eq=False)
class Tree:
    """Vertex i is the cluster's node i. Then come the switches, each before its parent."""

    names: tuple[str, ...]
    parent: NDArray[np.int64]
    """-1 for the last vertex, which is the top."""
    uplink_gbps: NDArray[np.float64]
    """To the parent. A switch that states no rate is taken not to be oversubscribed."""
    downlink_gbps: NDArray[np.float64]
    """The uplinks of the children together."""

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        switches, first = bottom_up(cluster.switches), len(cluster.nodes)
        names = [it.name for it in cluster.nodes] + [it.name for it in switches]
        names += [TOP] * (sum(switch.parent is None for switch in switches) != 1)
        vertex: dict[str | None, int] = {it.name: first + i for i, it in enumerate(switches)}
        vertex[None] = len(names) - 1
        above = [node.switch for node in cluster.nodes] + [switch.parent for switch in switches]
        parent = np.array([*(vertex[name] for name in above[: len(names) - 1]), -1], np.int64)

        up = np.zeros(len(names))
        up[:first] = [node.nic_gbps or ASSUMED_NIC_GBPS for node in cluster.nodes]
        down = np.bincount(parent[:first], up[:first], len(names)).astype(np.float64)
        for i in range(first, len(names) - 1):
            up[i] = switches[i - first].uplink_gbps or down[i]
            down[parent[i]] += up[i]
        return cls(tuple(names), parent, up, down)

    def path(self, one: int, other: int) -> list[int]:
        """The vertices whose uplinks lie between the two."""
        links = []
        while one != other:
            one, other = min(one, other), max(one, other)
            links.append(one)
            one = int(self.parent[one])
        return links

    def gbps(self, one: int, other: int) -> float:
        """The slowest link between the two."""
        return float(self.uplink_gbps[self.path(one, other)].min(initial=np.inf))
