"""When and where each job ran: in a replay, or in the record."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from queuewright.engine.state import NO_NODE, Sim
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy
from queuewright.model.twin import Twin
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
    twin: Twin | None = None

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

    @classmethod
    def replayed(
        cls, history: History, policy: Policy, scenario: Scenario, sim: Sim, twin: Twin | None
    ) -> "Schedule":
        """A job that was preempted is shown with its last run."""
        schedule = cls.of(history, policy, scenario, sim.start, sim.placed, sim.device_of)
        schedule = replace(schedule, twin=twin) if twin else schedule
        if not len(sim.slurm.preemptions):
            return schedule
        end = pl.min_horizontal("end", pl.Series(scenario.in_history_order(sim.slurm.cancelled_at)))
        jobs = schedule.jobs.with_columns(
            end=end,
            run_s=end - pl.col("start"),
            preemptions=scenario.in_history_order(sim.slurm.preemptions),
        )
        return replace(schedule, jobs=jobs)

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
    def held_share(self) -> float:
        """The share of the waiting that a twin puts down to holds, which no policy can win back."""
        if "released" not in self.jobs:
            return 0.0
        held_s = (pl.col("released") - pl.col("eligible")).sum()
        return float(self.jobs.select(held_s / pl.sum("wait_s").clip(1)).item())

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
