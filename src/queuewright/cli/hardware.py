"""The options that say which cluster to use."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

from queuewright.errors import InputError

if TYPE_CHECKING:
    from queuewright.model.cluster import Cluster
    from queuewright.model.history import History


@Parameter(name="*", group="The cluster")
@dataclass(frozen=True)
class Hardware:
    cluster: tuple[Path, ...] = ()
    """Any files that qw cluster reads. By default, the history states or implies capacity."""

    def described(self, history: "History") -> "Cluster | None":
        if not self.cluster:
            return None
        from queuewright.simulation.described import described_cluster

        return described_cluster(self.cluster, history)


@Parameter(name="*", group="The cluster")
@dataclass(frozen=True)
class ScaledHardware(Hardware):
    capacity: str | None = None
    """Replay on more or less hardware, such as 125%."""
    nodes: tuple[str, ...] = ()
    """Add or remove nodes of a GPU type or partition, such as h100:+8 or cpu:-4."""

    def described(self, history: "History") -> "Cluster | None":
        from queuewright.simulation.replay import cluster_of

        cluster = super().described(history)
        if self.capacity is None and not self.nodes:
            return cluster
        return self.changed(cluster or cluster_of(history))

    def changed(self, cluster: "Cluster") -> "Cluster":
        if self.capacity is not None:
            if not (percent := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*%\s*", self.capacity)):
                raise InputError(
                    f"--capacity takes a percentage, such as 125%, not {self.capacity!r}."
                )
            cluster = cluster.scaled(float(percent[1]) / 100)
        for text in self.nodes:
            if not (change := re.fullmatch(r"(.+):([+-][0-9]{1,9})", text.strip())):
                raise InputError(
                    f"--nodes takes a GPU type or partition and a change with its sign,"
                    f" such as h100:+8, not {text!r}."
                )
            cluster = cluster.with_nodes(change[1], int(change[2]))
        return cluster
