"""How far a replay's waits are from the recorded ones."""

from dataclasses import dataclass

import polars as pl

from queuewright.analysis.periods import Period, complete_from, period_for, period_start
from queuewright.simulation.schedule import Schedule

_FEWEST_JOBS = 20  # a period with no more than this is noise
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


def fidelity(record: Schedule, replay: Schedule) -> Fidelity:
    """Over the jobs in both that were submitted once the history is complete."""
    both = record.jobs.select("row", "submit", recorded="wait_s").join(
        replay.jobs.select("row", replayed="wait_s"), on="row"
    )
    means = pl.col("recorded", "replayed").mean().fill_null(0)
    covered = both.filter(pl.col("submit") >= complete_from(record.history))
    period = period_for(covered["submit"])
    periods = (
        covered.group_by(period_start(period))
        .agg(means, jobs=pl.len())
        .filter(pl.col("jobs") > _FEWEST_JOBS)
        .sort("period")
    )
    recorded_s = float(periods["recorded"].sum())
    off_s = float((periods["replayed"] - periods["recorded"]).abs().sum())
    error = off_s / recorded_s if recorded_s > _LEAST_WAIT_S * len(periods) else None
    recorded_mean_s, replayed_mean_s = covered.select(means).row(0)
    return Fidelity(len(covered), recorded_mean_s, replayed_mean_s, period, periods, error)
