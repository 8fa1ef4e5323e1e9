"""What a record shows, given the rules that are known so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from queuewright.model.cluster import Cluster, Node
from queuewright.model.history import History
from queuewright.simulation.passed_over import passed_over
from queuewright.simulation.record import record_of
from queuewright.simulation.scenario import Grain

HOUR_S, DAY_S, WEEK_S = 3600, 86_400, 604_800
SEVERAL = 2
"""One user's jobs may wait for reasons of their own. Those of two point to the site."""


@dataclass(frozen=True)
class Pool:
    """Nodes that share a queue, with their jobs. Its size is in GPUs, or else in CPUs."""

    nodes: tuple[Node, ...]
    resource: str
    jobs: pl.DataFrame
    sightings: pl.DataFrame

    @property
    def size(self) -> int:
        return sum(node.gpu_count if self.resource == "gpus" else node.cpus for node in self.nodes)


class Evidence:
    def __init__(self, history: History, jobs: pl.DataFrame, cluster: Cluster) -> None:
        self.cluster, self.record = cluster, record_of(history, jobs, cluster, Grain.OWNER)
        self.step_s, seen, _ = passed_over(self.record)
        scenario = self.record.scenario
        requests = scenario.work.requests[scenario.in_history_order(scenario.work.request_of)]
        self.jobs = self.record.jobs.select(
            *("user", "account", "partition", "qos", "start", "end", "cpus", "gpus"),
            limit_s=requests["limit_s"],
            node_set=requests["node_set"],
            pool=scenario.encoded.islands[requests["first_node"]],
        )
        self.sightings = self.jobs.drop("start", "end")[seen["job"]].with_columns(seen["time"])
        """A row for each moment at which a job was passed over, in order of time."""
        first, self.last = jobs.select(pl.min("eligible"), pl.max("start")).row(0)
        self.first: int = first - first % self.step_s

    @property
    def step_h(self) -> float:
        return self.step_s / HOUR_S

    @cached_property
    def pools(self) -> list[Pool]:
        encoded, pools = self.record.scenario.encoded, []
        for (number,), jobs in sorted(self.jobs.partition_by("pool", as_dict=True).items()):
            members = np.flatnonzero(encoded.islands == number)
            nodes = tuple(encoded.nodes[i] for i in members if not encoded.reserved_for[i])
            resource = "gpus" if jobs["gpus"].sum() else "cpus"
            pools.append(Pool(nodes, resource, jobs, self.sightings.filter(pool=number)))
        return pools

    def names_of(self, pool: Pool) -> frozenset[str]:
        """As an outage takes them: none stands for all."""
        names = frozenset(node.name for node in pool.nodes)
        return names if len(names) < len(self.cluster.nodes) else frozenset()


def usage(jobs: pl.DataFrame, by: Sequence[str], amount: pl.Expr) -> pl.DataFrame:
    """A row for each `time` at which a group's jobs start or end: how many are `running` for the
    next `hours`, the amount `held`, and each one's times the end of its limit, as `held_until`."""
    ran = jobs.filter(pl.col("end") > pl.col("start")).select(
        *by,
        "start",
        "end",
        running=1,
        held=amount,
        held_until=amount * (pl.col("start") + pl.col("limit_s")),
    )
    both = pl.col("running", "held", "held_until").cast(pl.Float64)
    changes = pl.concat([ran.select(*by, both, time="start"), ran.select(*by, -both, time="end")])
    return (
        changes.sort("time")
        .with_columns(
            both.cum_sum().round(3).over(by), hours=-pl.col("time").diff(-1).over(by) / HOUR_S
        )
        .filter(pl.col("hours").ne_missing(0))
    )


def with_usage(moments: pl.DataFrame, changes: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Add what was held at each of some moments, which are in order of `time`."""
    found = moments.join_asof(changes.drop("hours"), on="time", by=by, check_sortedness=False)
    return found.with_columns(pl.col("held", "held_until").fill_null(0))
