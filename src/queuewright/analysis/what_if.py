"""Changes worth considering, each measured against the twin, or else the plain replay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import polars as pl

from queuewright.analysis.comparison import Change, cautious, change
from queuewright.model.cluster import MAX_NODES, Cluster
from queuewright.simulation.replay import replay, rerun
from queuewright.simulation.running import Progress
from queuewright.simulation.schedule import Schedule

MAX_WAIT_RATIO = 1.5
"""An order is not recommended if it makes the worst wait longer by more than this."""
CHOOSING_SHARE = 0.6
_CAPACITIES = (1.03, 1.07, 1.15, 1.3, 1.5, 2.0)


@dataclass(frozen=True)
class WhatIf:
    schedule: Schedule
    change: Change
    since: int
    """The change is that for the jobs submitted from this time on."""
    hardware_worth: float | None = None
    """0.1 if a tenth more of everything would do as much. None if twice as much would not."""

    @property
    def helps(self) -> bool:
        """Whether the gain is beyond doubt, as far as resampling can tell."""
        return self.change.interval is not None and self.change.interval[1] < 0


def accurate_limits(baseline: Schedule, progress: Progress | None = None) -> WhatIf:
    """An oracle: each job's limit is its true run time, rounded up to a minute as Slurm would."""
    exact = (pl.col("run_s").clip(1) + 59) // 60 * 60
    bases = [baseline, *_without_holds(baseline)]
    runs = [rerun(it, it.scenario.jobs.with_columns(limit_s=exact), progress) for it in bases]
    found = cautious(*(change(base.jobs, it.jobs) for base, it in zip(bases, runs, strict=True)))
    return WhatIf(runs[0], found, baseline.jobs.select(pl.min("submit")).item())


def _without_holds(schedule: Schedule) -> list[Schedule]:
    """The same replay without holds, if it has any."""
    if "released" not in schedule.jobs:
        return []
    return [rerun(schedule, schedule.scenario.jobs.drop("released"))]


def best_order(baseline: Schedule, others: Sequence[Schedule]) -> WhatIf | None:
    """Choose on the earlier jobs, and measure on the later ones. None if none led early on."""
    since = baseline.jobs.select(pl.col("submit").quantile(CHOOSING_SHARE, "lower")).item()
    later = baseline.jobs["submit"] >= since
    if later.all():
        return None

    def early(schedule: Schedule) -> tuple[float, int]:
        wait_s = schedule.jobs["wait_s"].filter(~later).to_numpy()
        return wait_s.mean(), wait_s.max()

    worst_s = MAX_WAIT_RATIO * early(baseline)[1]
    fair = [schedule for schedule in others if early(schedule)[1] <= worst_s]
    best = min([baseline, *fair], key=lambda schedule: early(schedule)[0])
    if best is baseline:
        return None
    pairs = zip([baseline, *_without_holds(baseline)], [best, *_without_holds(best)], strict=True)
    found = cautious(
        *(change(base.jobs.filter(later), it.jobs.filter(later)) for base, it in pairs)
    )
    return WhatIf(best, found, int(since))


class HardwareWorth:
    """Finds how much more of everything would shorten waits as much as a change does."""

    def __init__(self, baseline: Schedule) -> None:
        self._baseline = baseline
        self._waits: dict[float, pl.DataFrame] = {}

    def priced(self, what_if: WhatIf) -> WhatIf:
        if not what_if.helps:
            return what_if
        base = self._baseline
        later = pl.col("wait_s").filter(pl.col("submit") >= what_if.since).mean()
        last_growth, last_s = 0.0, base.jobs.select(later).item()
        target_s = last_s * (1 + (what_if.change.mean_wait or 0))
        for factor in _CAPACITIES:
            if factor * len(base.cluster.nodes) > 0.9 * MAX_NODES:
                break
            # Nodes come whole, so a small cluster grows by more or less than the factor.
            cluster = base.cluster.scaled(factor)
            pairs = (cluster.cpus, base.cluster.cpus), (cluster.gpus, base.cluster.gpus)
            growth = fmean(new / old - 1 for new, old in pairs if old)
            if growth <= last_growth:
                continue
            mean_s = self._on(cluster, factor).select(later).item()
            if mean_s <= target_s:
                worth = np.interp(target_s, (mean_s, last_s), (growth, last_growth))
                return replace(what_if, hardware_worth=float(worth))
            last_growth, last_s = growth, mean_s
        return what_if

    def _on(self, cluster: Cluster, factor: float) -> pl.DataFrame:
        if factor not in self._waits:
            base = self._baseline
            jobs = replay(base.history, base.policy, cluster=cluster, twin=base.twin).jobs
            same_jobs = jobs.select("row", "submit", "wait_s").join(base.jobs, "row", "semi")
            self._waits[factor] = same_jobs
        return self._waits[factor]
