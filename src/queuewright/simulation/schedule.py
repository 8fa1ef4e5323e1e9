"""When and where each job ran: in a replay, or in the record."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from queuewright.engine.records import Indices, Ints
from queuewright.engine.state import NO_NODE
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy
from queuewright.simulation.columns import with_series
from queuewright.simulation.scenario import Scenario


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    history: History
    policy: Policy | None
    """None for the recorded schedule."""
    jobs: pl.DataFrame
    """The history's jobs that ran, with this schedule's `start`, `end` and `wait_s`, and each
    one's `row` in the history."""
    never_fit: pl.DataFrame
    """The `job_id`, `row` and `why` of each job that a replay left out as too large."""
    scenario: Scenario
    placed: Indices
    device_of: Indices

    @classmethod
    def of(
        cls,
        history: History,
        policy: Policy | None,
        scenario: Scenario,
        start: Ints,
        placed: Indices,
        device_of: Indices,
    ) -> "Schedule":
        """From the engine's arrays."""
        start = scenario.in_history_order(start)
        jobs = with_series(
            scenario.jobs,
            start=pl.Series(start),
            end=pl.Series(start + scenario.jobs["run_s"].to_numpy()),
            wait_s=pl.Series(start - scenario.jobs["submit"].to_numpy()),
        )
        if policy:
            for given_in_the_record in ("node_list", "gpu_type_given", "reason"):
                jobs.drop_in_place(given_in_the_record)
        return cls(history, policy, jobs, scenario.never_fit, scenario, placed, device_of)

    @property
    def name(self) -> str:
        return self.policy.name if self.policy else "recorded"

    @property
    def cluster(self) -> Cluster:
        return self.scenario.cluster

    @cached_property
    def placements(self) -> pl.DataFrame:
        """A row for each node of each job: the job's `row` in the history, and the `node`."""
        scenario = self.scenario
        rows = scenario.in_engine_order(self.jobs["row"].to_numpy())
        rows = np.repeat(rows, np.diff(scenario.work.first_slot))
        known = self.placed != NO_NODE
        names = pl.Series([node.name for node in scenario.encoded.nodes])
        return pl.DataFrame({"row": rows[known], "node": names.gather(self.placed[known])})

    def table(self) -> pl.DataFrame:
        """The columns worth saving, with each job's nodes where the cluster has real ones."""
        jobs = self.jobs
        columns = ["job_id", "user", "partition", "submit", "eligible", "start", "end", "wait_s"]
        columns += ["limit_s", "nodes", "cpus", "gpus"]
        if all(node.pooled for node in self.cluster.nodes):
            return jobs.select(columns)
        lists = self.placements.group_by("row").agg(node_list=pl.col("node").str.join(","))
        jobs = jobs.select("row", *columns).join(lists, "row", "left", maintain_order="left")
        return jobs.drop("row")

    def __repr__(self) -> str:
        return f"<Schedule of {len(self.jobs):,} jobs: {self.name}>"
