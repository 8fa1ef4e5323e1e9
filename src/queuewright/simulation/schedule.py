"""When and where each job ran: in a replay, or in the record."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from queuewright.engine.state import NO_NODE
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy
from queuewright.records import Indices, Ints
from queuewright.simulation.columns import with_series
from queuewright.simulation.scenario import Scenario

_JOBS_AT_ONCE = 200_000
_TABLE = (
    *("job_id", "user", "partition", "submit", "eligible", "start", "end", "wait_s"),
    *("limit_s", "nodes", "cpus", "gpus"),
)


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
        return cls(history, policy, jobs, scenario.never_fit, scenario, placed, device_of)

    @property
    def name(self) -> str:
        return self.policy.name if self.policy else "recorded"

    @property
    def cluster(self) -> Cluster:
        return self.scenario.cluster

    @property
    def placements(self) -> pl.DataFrame:
        """A row for each node of each job: the job's `row` in the history, and the `node`."""
        return self._placements(0, len(self.jobs)).drop_nulls()

    @property
    def unplaced_jobs(self) -> int:
        """How many jobs of a record name nodes that this cluster does not have."""
        scenario = self.scenario
        if self.policy or any(node.pooled for node in self.cluster.nodes):
            return 0
        unknown = self.placed[scenario.work.first_slot[scenario.job_numbers]] == NO_NODE
        return self.jobs["node_list"].filter(unknown).count()

    def table(self) -> pl.DataFrame:
        """The columns worth saving, with each job's nodes where the cluster has real ones."""
        return pl.concat(self.table_parts())

    def table_parts(self) -> Iterator[pl.DataFrame]:
        """The table in slices, since the node lists of millions of jobs are large."""
        has_nodes = not all(node.pooled for node in self.cluster.nodes)
        for first in range(0, len(self.jobs), _JOBS_AT_ONCE):
            part = self.jobs[first : first + _JOBS_AT_ONCE].select(_TABLE)
            if has_nodes:
                nodes = self._placements(first, first + len(part)).group_by(
                    "row", maintain_order=True
                )
                lists = nodes.agg(node_list=pl.col("node").str.join(","))["node_list"]
                part = part.with_columns(lists.replace("", None))
            yield part

    def _placements(self, first: int, end: int) -> pl.DataFrame:
        """Of some of `jobs`. The node is null where a record does not name it."""
        scenario, first_slot = self.scenario, self.scenario.work.first_slot
        job = scenario.job_numbers[first:end]
        slot = pl.int_ranges(pl.Series(first_slot[job]), pl.Series(first_slot[job + 1]))
        slots = self.jobs[first:end].select("row", slot=slot).explode("slot")
        names = pl.Series([*(node.name for node in scenario.encoded.nodes), None])
        node = np.minimum(self.placed[slots["slot"].to_numpy()], len(names) - 1)
        placements = slots.select("row", node=names.gather(node))
        return (
            placements.unique(maintain_order=True)
            if scenario.work.requests["stacks"].any()
            else placements
        )

    def __repr__(self) -> str:
        return f"<Schedule of {len(self.jobs):,} jobs: {self.name}>"
