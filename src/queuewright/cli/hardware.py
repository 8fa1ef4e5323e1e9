"""The options that say which cluster to use."""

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
    """A cluster.toml, or several. By default, capacity is taken or inferred from the history."""

    def described(self, history: "History") -> "Cluster | None":
        if not self.cluster:
            return None
        from queuewright.formats.clusters.cluster_toml import read_cluster

        return read_cluster(*self.cluster)


@Parameter(name="*", group="The cluster")
@dataclass(frozen=True)
class ScaledHardware(Hardware):
    capacity: str | None = None
    """Replay on more or less hardware, such as 125%."""

    def described(self, history: "History") -> "Cluster | None":
        from queuewright.simulation.replay import cluster_of

        cluster = super().described(history)
        if self.capacity is None:
            return cluster
        number, sign, rest = self.capacity.strip().rpartition("%")
        if not sign or rest or not number.strip().replace(".", "", 1).isdecimal():
            raise InputError(f"--capacity takes a percentage, such as 125%, not {self.capacity!r}.")
        return (cluster or cluster_of(history)).scaled(float(number) / 100)
