"""One schedule against another: the gain, how sure it is, and who pays for it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import polars as pl

from queuewright.analysis.groups import labels
from queuewright.analysis.metrics import Summary, summarize
from queuewright.analysis.periods import LEAST_PERIODS, period_for, period_start
from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy, Score
from queuewright.simulation.replay import Progress, replay
from queuewright.simulation.schedule import Schedule
from queuewright.workers import default_workers

DEFAULT_POLICIES = ("easy", "fcfs", "sjf", "saf", "wfp3", "unicep", "f1", "f2", "f3", "f4")
"""Not `conservative`, which on a deep queue takes far longer than all of these together."""
_FEWEST_LOSERS = 10
_RESAMPLES = 1000


@dataclass(frozen=True)
class Loser:
    by: str
    """"size", "account" or "user"."""
    group: str
    jobs: int
    extra_wait_s: float


@dataclass(frozen=True)
class Change:
    """From a baseline. -0.2 is a mean wait that is a fifth shorter."""

    mean_wait: float | None
    """None where nobody waited in the baseline."""
    interval: tuple[float, float] | None
    """90%, from resampling whole weeks, or days or hours. None where there are too few."""
    max_wait_ratio: float
    loser: Loser | None
    """The group whose mean wait rises most, if any rises by a second."""


@dataclass(frozen=True)
class Outcome:
    schedule: Schedule
    summary: Summary
    change: Change

    def figures(self) -> dict[str, object]:
        change, loser = self.change, self.change.loser
        return {
            "policy": self.schedule.name,
            **vars(self.summary),
            "mean_wait_change": change.mean_wait,
            "mean_wait_change_low": change.interval and change.interval[0],
            "mean_wait_change_high": change.interval and change.interval[1],
            "loser": loser and f"{loser.by} {loser.group}",
            "loser_extra_wait_s": loser and loser.extra_wait_s,
        }


def compare(
    history: History,
    policies: Iterable[str | Score | Policy] = DEFAULT_POLICIES,
    *,
    cluster: Cluster | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """A row of figures for each policy. Changes are from the first."""
    policies = [policies] if isinstance(policies, str) else policies
    results = outcomes(history, [Policy.of(policy) for policy in policies], cluster, workers)
    return pl.DataFrame([outcome.figures() for outcome in results])


def outcomes(
    history: History,
    policies: Sequence[Policy],
    cluster: Cluster | None,
    workers: int | None,
    progress: Progress | None = None,
) -> list[Outcome]:
    if not policies:
        raise InputError("Name at least one policy to compare.")
    done = [0.0] * len(policies)
    stopping = False

    def run(index: int) -> Schedule:
        def tell(finished: int, total: int) -> None:
            if stopping:
                raise InterruptedError
            done[index] = finished / total
            if progress:
                progress(round(100 * sum(done)), 100 * len(done))

        schedule = replay(history, policies[index], cluster=cluster, progress=tell)
        tell(1, 1)
        return schedule

    schedules = [run(0)]  # alone, so that the others find the history prepared
    with ThreadPoolExecutor(workers or default_workers()) as pool:
        try:
            schedules += pool.map(run, range(1, len(policies)))
        finally:
            stopping = True  # after Ctrl-C or an error, do not wait for the rest
    return [Outcome(s, summarize(s), change(schedules[0].jobs, s.jobs)) for s in schedules]


def change(baseline: pl.DataFrame, other: pl.DataFrame) -> Change:
    """Both are a schedule's `jobs`, with the same rows."""
    jobs = baseline.with_columns(extra_s=other["wait_s"] - baseline["wait_s"])
    sums = (
        jobs.group_by(period_start(period_for(jobs["submit"])))
        .agg(pl.col("wait_s", "extra_s").cast(pl.Float64).sum())
        .sort("period")
    )
    wait_s, extra_s = sums["wait_s"].to_numpy(), sums["extra_s"].to_numpy()
    interval = None
    if np.count_nonzero(wait_s) >= LEAST_PERIODS:
        # Jobs that queue together wait together, so periods are resampled and not jobs.
        picks = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
        changes = extra_s[picks].sum(axis=1) / np.maximum(wait_s[picks].sum(axis=1), 1)
        low, high = np.quantile(changes, [0.05, 0.95]).tolist()
        interval = (low, high)
    worst_s = [max(table.select(pl.max("wait_s")).item(), 1) for table in (baseline, other)]
    return Change(
        mean_wait=float(extra_s.sum() / wait_s.sum()) if wait_s.any() else None,
        interval=interval,
        max_wait_ratio=worst_s[1] / worst_s[0],
        loser=_loser(jobs),
    )


def _loser(jobs: pl.DataFrame) -> Loser | None:
    losers = []
    for by in ("size", "account" if jobs["account"].n_unique() > 1 else "user"):
        worst = (
            jobs.group_by(labels(jobs, by))
            .agg(pl.len(), pl.mean("extra_s"))
            .drop_nulls()
            .filter(pl.col("len") >= _FEWEST_LOSERS, pl.col("extra_s") >= 1)
            .sort(-pl.col("extra_s"), "group")
        )
        losers += [Loser(by, *row) for row in worst.head(1).iter_rows()]
    return max(losers, key=lambda loser: loser.extra_wait_s, default=None)
