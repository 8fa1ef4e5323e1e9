"""How far a replay's waits are from the recorded ones."""

from dataclasses import dataclass, replace

import polars as pl

from queuewright.analysis.periods import (
    FEWEST_JOBS,
    Period,
    complete_from,
    period_for,
    period_start,
)
from queuewright.model.rules import Rules
from queuewright.simulation.replay import replay
from queuewright.simulation.schedule import Schedule

_LEAST_WAIT_S = 5  # a scheduler may take this long to notice a job
_GRADES = {0.25: "close", 0.6: "rough"}


@dataclass(frozen=True)
class Fidelity:
    jobs: int
    """Those compared."""
    recorded_mean_wait_s: float
    replayed_mean_wait_s: float
    period: Period
    periods: pl.DataFrame
    """Each `period`'s start, and the `recorded` and `replayed` mean wait of its submissions."""
    error: float | None
    """The periods' summed |replayed - recorded| over their summed recorded means. None where
    the record has too few jobs, or no waiting, to measure against."""

    @property
    def grade(self) -> str:
        if self.error is None:
            return "unknown"
        return next((grade for most, grade in _GRADES.items() if self.error <= most), "poor")


def fidelity(record: Schedule, replayed: Schedule) -> Fidelity:
    """Over the jobs in both that were submitted once the history is complete."""
    # The replay's submit time, since it may have joined the runs of a preempted job.
    both = (
        replayed.jobs.select("row", "submit", replayed="wait_s")
        .join(record.jobs.select("row", "start"), on="row")
        .with_columns(recorded=pl.col("start") - pl.col("submit"))
    )
    means = pl.col("recorded", "replayed").mean().fill_null(0)
    covered = both.filter(pl.col("submit") >= complete_from(record.history))
    period = period_for(covered["submit"])
    periods = (
        covered.group_by(period_start(period))
        .agg(means, jobs=pl.len())
        .filter(pl.col("jobs") > FEWEST_JOBS)
        .sort("period")
    )
    recorded_s = float(periods["recorded"].sum())
    off_s = float((periods["replayed"] - periods["recorded"]).abs().sum())
    error = off_s / recorded_s if recorded_s > _LEAST_WAIT_S * len(periods) else None
    recorded_mean_s, replayed_mean_s = covered.select(means).row(0)
    return Fidelity(len(covered), recorded_mean_s, replayed_mean_s, period, periods, error)


def plain_fidelity(record: Schedule) -> Fidelity:
    """That of EASY with no rules, on the hardware that the history states or else the record's."""
    cluster = record.history.cluster or replace(record.cluster, rules=Rules())
    return fidelity(record, replay(record.history, cluster=cluster))
