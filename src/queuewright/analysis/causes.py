"""Where the waiting went."""

from dataclasses import dataclass, replace

import polars as pl

from queuewright.analysis.periods import complete_from
from queuewright.engine.causes import Cause
from queuewright.model.rules import Outage, Rules
from queuewright.simulation.audit import audit
from queuewright.simulation.replay import recorded
from queuewright.simulation.running import Progress
from queuewright.simulation.schedule import Schedule

CAUSES = tuple(cause.name.lower() for cause in Cause)

LEAST_OUTAGE_S = 3 * 3600
_LIMIT_REASON = r"^(QOS|Assoc)(Grp|Max|Job|Resource|Time|Usage)|^Max[A-Z]|^JobArrayTaskLimit$"


@dataclass(frozen=True)
class WaitCauses:
    jobs: pl.DataFrame
    """For each job of the schedule, its `job_id`, `row`, and seconds of waiting by cause."""
    total_s: dict[str, int]
    overbooked_jobs: int
    """Jobs in a record that started where, by the cluster's description, there was no room."""
    inferred_outages: tuple[Outage, ...]

    @property
    def shares(self) -> dict[str, float]:
        waited_s = max(sum(self.total_s.values()), 1)
        return {cause: seconds / waited_s for cause, seconds in self.total_s.items()}


def wait_causes(schedule: Schedule, *, progress: Progress | None = None) -> WaitCauses:
    """Put every second of every wait down to one cause."""
    is_record = schedule.policy is None
    inferred: tuple[Outage, ...] = ()
    if is_record and schedule.twin is None:  # a twin has found them already
        inferred = _idle_spells(schedule.jobs, complete_from(schedule.history))
    if inferred:
        cluster = replace(schedule.cluster, rules=schedule.cluster.rules + Rules(inferred))
        schedule = recorded(schedule.history, cluster=cluster)
    seconds = audit(schedule, progress)
    if is_record:
        # Slurm keeps the last reason that was neither priority nor resources, but not how long
        # it held. It is taken to explain the time for which the job would have fitted.
        limited = schedule.jobs["reason"].cast(pl.String).str.contains(_LIMIT_REASON)
        fitted = pl.col("kept_back", "unexplained") * limited.fill_null(False)
        seconds = seconds.with_columns(
            pl.col("kept_back", "unexplained") * ~limited.fill_null(False),
            limit=pl.col("limit") + pl.sum_horizontal(fitted),
        )
    return WaitCauses(
        jobs=schedule.jobs.select("job_id", "row").hstack(seconds.select(CAUSES)),
        total_s=seconds.select(CAUSES).sum().row(0, named=True),
        overbooked_jobs=int(seconds["overbooked"].sum()) if is_record else 0,
        inferred_outages=inferred,
    )


def _idle_spells(jobs: pl.DataFrame, since: int) -> tuple[Outage, ...]:
    """Long spells in which nothing ran although jobs of two users or more were waiting."""
    spells = (
        jobs.select("start", "end")
        .sort("start")
        .select(start=pl.col("end").cum_max().shift(), end="start")
        .filter(pl.col("end") - pl.col("start") >= LEAST_OUTAGE_S, pl.col("start") >= since)
    )
    # A job that waited through the last hours of several spells is found in each of them.
    ends = spells["end"]
    waited = jobs.select(
        "user",
        spell=pl.int_ranges(
            ends.search_sorted(jobs["eligible"] + LEAST_OUTAGE_S),
            ends.search_sorted(jobs["start"], "right"),
        ),
    ).filter(pl.col("spell").list.len() > 0)
    users = waited.explode("spell").group_by("spell").agg(pl.n_unique("user"))
    found = spells[users.filter(pl.col("user") > 1)["spell"].sort()]
    return tuple(Outage(start, end) for start, end in found.iter_rows())
