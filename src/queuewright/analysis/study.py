"""Everything that a report says of one history, as figures."""

from dataclasses import dataclass

import polars as pl

from queuewright.analysis.causes import WaitCauses, wait_causes
from queuewright.analysis.comparison import DEFAULT_POLICIES, Outcome, Variant, outcomes
from queuewright.analysis.fidelity import Fidelity, fidelity, plain_fidelity
from queuewright.analysis.metrics import Waits, summarize, waits
from queuewright.analysis.periods import complete_from
from queuewright.analysis.what_if import HardwareWorth, WhatIf, accurate_limits, best_order
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.twin import Twin
from queuewright.simulation.columns import takes_part
from queuewright.simulation.replay import recorded
from queuewright.simulation.running import Stages
from queuewright.simulation.schedule import Schedule


@dataclass(frozen=True)
class Record:
    """What needs recorded starts."""

    schedule: Schedule
    causes: WaitCauses
    fidelity: Fidelity
    """Of the baseline."""
    plain: Fidelity | None
    """Of EASY on the bare hardware, where the baseline is a twin."""


@dataclass(frozen=True)
class Replays:
    """What needs jobs' sizes."""

    policies: list[Outcome]
    causes: WaitCauses
    """Of the baseline."""
    accurate_limits: WhatIf | None
    """None where most jobs state no limit."""
    best_order: WhatIf | None

    @property
    def baseline(self) -> Schedule:
        return self.policies[0].schedule


@dataclass(frozen=True)
class Study:
    history: History
    jobs: pl.DataFrame
    """With the recorded waits or, where there are none, the baseline's."""
    waits: Waits
    complete_from: int
    record: Record | None
    replays: Replays | None
    twin: Twin | None = None
    no_twin: str | None = None
    """Why there is none, as the end of a sentence."""

    @property
    def never_started(self) -> pl.DataFrame:
        """The `submit` of each, and when it `left` the queue or else the history ends."""
        jobs = self.history.jobs
        last = jobs.select(pl.max_horizontal(pl.col("submit", "start", "end").max())).item()
        left = pl.coalesce("end", pl.when(pl.col("state") == "PENDING").then(last), "submit")
        unstarted = jobs.filter(pl.col("run_s").is_null(), pl.col("start").is_null())
        return unstarted.select("submit", left=left.clip("submit"))

    @property
    def lead_in_share(self) -> float:
        """The share of the waiting that fell before the history is complete."""
        early_s = (pl.col("start").clip(None, self.complete_from) - pl.col("submit")).clip(0)
        return float(self.jobs.select(early_s.sum() / pl.sum("wait_s").clip(1)).item())


def study(
    history: History,
    cluster: Cluster | None = None,
    twin: Twin | None = None,
    workers: int | None = None,
    stage: Stages = lambda name: None,
) -> Study:
    if history.has("start") and not takes_part(history.jobs).any():
        started = history.jobs.drop_nulls("start")
        jobs = started.with_columns(
            wait_s=pl.col("start") - pl.col("submit"),
            end=pl.col("start") + pl.col("run_s").fill_null(0),
        )
        return Study(history, jobs, waits(jobs), complete_from(history), None, None)

    replays = _replays(history, cluster, twin, workers, stage)
    record = None
    if history.jobs["start"].gather(replays.baseline.jobs["row"]).count():
        progress = stage("Explaining the recorded waits")
        schedule = recorded(history, cluster=cluster, twin=twin)
        causes = wait_causes(schedule, progress=progress)
        plain = plain_fidelity(schedule) if twin else None
        record = Record(schedule, causes, fidelity(schedule, replays.baseline), plain)
    shown = record.schedule if record else replays.baseline
    return Study(
        history, shown.jobs, summarize(shown), complete_from(history), record, replays, twin
    )


def _replays(
    history: History, cluster: Cluster | None, twin: Twin | None, workers: int | None, stage: Stages
) -> Replays:
    policies = [None] * bool(twin) + list(DEFAULT_POLICIES)
    variants = [Variant(policy, cluster) for policy in policies]
    results = outcomes(history, variants, twin, workers, stage("Replaying the policies"))
    baseline, *others = (outcome.schedule for outcome in results)
    causes = wait_causes(baseline, progress=stage("Explaining the replayed waits"))
    limits = None
    if baseline.jobs["limit_s"].count() > len(baseline.jobs) / 2:
        limits = accurate_limits(baseline, stage("Replaying with accurate time limits"))
    order = best_order(baseline, others)

    stage("Pricing the gains in hardware")
    worth = HardwareWorth(baseline)
    return Replays(results, causes, limits and worth.priced(limits), order and worth.priced(order))
