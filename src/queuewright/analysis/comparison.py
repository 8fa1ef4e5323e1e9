"""One schedule against another: the gain, how sure it is, and who pays for it."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from queuewright.analysis.groups import labels
from queuewright.analysis.metrics import Summary, summarize
from queuewright.analysis.periods import LEAST_PERIODS, period_for, period_start
from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy, Score
from queuewright.model.twin import Twin
from queuewright.simulation.replay import replay
from queuewright.simulation.running import Progress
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
    """None where nobody waited in the baseline, or some of its jobs no longer fit."""
    interval: tuple[float, float] | None
    """90%, from resampling whole weeks, or days or hours. None where there are too few."""
    max_wait_ratio: float
    loser: Loser | None
    """The group whose mean wait rises most, if any rises by a second."""


@dataclass(frozen=True)
class Variant:
    """One way to replay a history. What it leaves out is as in the twin or the cluster."""

    policy: str | Score | Policy | None = None
    cluster: Cluster | None = None
    load: float = 1.0
    name: str | None = None


@dataclass(frozen=True)
class Outcome:
    name: str
    schedule: Schedule
    summary: Summary
    with_holds: Change
    without_holds: Change | None = None
    """Holds are a guess, so a twin that has them is also replayed without."""

    @property
    def change(self) -> Change:
        return cautious(self.with_holds, self.without_holds)

    def figures(self) -> dict[str, object]:
        change, loser = self.change, self.change.loser
        both = self.without_holds and {
            "mean_wait_change_with_holds": self.with_holds.mean_wait,
            "mean_wait_change_without_holds": self.without_holds.mean_wait,
        }
        return {
            "policy": self.name,
            **vars(self.summary),
            "never_fit": len(self.schedule.never_fit),
            "mean_wait_change": change.mean_wait,
            "mean_wait_change_low": change.interval and change.interval[0],
            "mean_wait_change_high": change.interval and change.interval[1],
            "loser": loser and f"{loser.by} {loser.group}",
            "loser_extra_wait_s": loser and loser.extra_wait_s,
        } | (both or {})


def compare(
    history: History,
    policies: Iterable[str | Score | Policy | Variant] = DEFAULT_POLICIES,
    *,
    cluster: Cluster | None = None,
    twin: Twin | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """A row of figures for each policy or variant. Changes are from the twin, or else the first."""
    given = [policies] if isinstance(policies, str) else policies
    variants = [each if isinstance(each, Variant) else Variant(each) for each in given]
    variants = [Variant()] * bool(twin) + variants
    variants = [replace(each, cluster=each.cluster or cluster) for each in variants]
    return pl.DataFrame(
        [outcome.figures() for outcome in outcomes(history, variants, twin, workers)]
    )


def outcomes(
    history: History,
    variants: Sequence[Variant],
    twin: Twin | None,
    workers: int | None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """The first is the baseline."""
    if not variants:
        raise InputError("Name at least one policy to compare.")
    schedules = replays(history, variants, twin, workers, progress)
    found = [
        Outcome(variant.name or it.name, it, summarize(it), _against(schedules[0], it))
        for variant, it in zip(variants, schedules, strict=True)
    ]
    if twin is None or "released" not in schedules[0].jobs:
        return found
    unheld = replays(history, variants, replace(twin, holds=False), workers, progress)
    return [
        replace(outcome, without_holds=_against(unheld[0], it))
        for outcome, it in zip(found, unheld, strict=True)
    ]


def _against(baseline: Schedule, other: Schedule) -> Change:
    """Waits are short once the widest jobs no longer fit, and that is no gain."""
    if len(other.never_fit.join(baseline.jobs, on="row", how="semi")):
        return Change(None, None, 1, None)
    return change(baseline.jobs, other.jobs)


def cautious(*changes: Change | None) -> Change:
    """The one that promises least."""
    return max(filter(None, changes), key=lambda change: change.mean_wait or 0)


def replays(
    history: History,
    variants: Sequence[Variant],
    twin: Twin | None,
    workers: int | None,
    progress: Progress | None,
) -> list[Schedule]:
    done = [0.0] * len(variants)
    stopping = False

    def run(index: int) -> Schedule:
        def tell(finished: int, total: int) -> None:
            if stopping:
                raise InterruptedError
            done[index] = finished / total
            if progress:
                progress(round(100 * sum(done)), 100 * len(done))

        policy, cluster, load = (
            variants[index].policy,
            variants[index].cluster,
            variants[index].load,
        )
        schedule = replay(history, policy, cluster=cluster, twin=twin, load=load, progress=tell)
        tell(1, 1)
        return schedule

    schedules = [run(0)]  # alone, so that the others find the history prepared
    with ThreadPoolExecutor(workers or default_workers()) as pool:
        try:
            schedules += pool.map(run, range(1, len(variants)))
        finally:
            stopping = True  # after Ctrl-C or an error, do not wait for the rest
    return schedules


def change(baseline: pl.DataFrame, other: pl.DataFrame) -> Change:
    """Both are a schedule's `jobs`, and only the jobs in both count."""
    if not baseline["row"].equals(other["row"]):
        waits = other.group_by("row").agg(pl.mean("wait_s").round().cast(pl.Int64))
        baseline = baseline.join(waits, on="row", suffix="_other", maintain_order="left")
        other = baseline.select(wait_s="wait_s_other")
        if baseline.is_empty():
            return Change(None, None, 1, None)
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
