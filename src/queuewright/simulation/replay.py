"""Replay a history under a policy, or take its record as a schedule."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy, Score
from queuewright.model.rules import Rules
from queuewright.model.twin import Twin
from queuewright.simulation.capacity import infer
from queuewright.simulation.charges import gauges_of
from queuewright.simulation.columns import (
    for_evidence,
    runnable,
    takes_part,
    with_stand_in_users,
    without_preempted_runs,
)
from queuewright.simulation.load import with_load
from queuewright.simulation.passed_over import passed_over
from queuewright.simulation.record import record_of
from queuewright.simulation.running import Progress, needs_of, run
from queuewright.simulation.scenario import Grain, Scenario
from queuewright.simulation.schedule import Schedule

_OUTCOME = ("start", "end", "node_list", "gpu_type_given", "reason")
"""What the record says became of a job. A replay must not see it."""


@dataclass
class _Kept:
    """A history does not change, so what its replays have in common is kept while it lives."""

    inferred: Cluster | None = None
    released: tuple[tuple[Cluster, int], pl.Series] | None = None
    scenarios: dict[tuple[Grain, bool], tuple[tuple[object, ...], Scenario]] = field(
        default_factory=dict
    )


_kept: WeakKeyDictionary[History, _Kept] = WeakKeyDictionary()


def check_replayable(history: History) -> None:
    if takes_part(history.jobs).any():
        return
    if history.has("run_s"):
        cure = "Add NCPUS and AllocTRES to sacct's --format."
        raise InputError(f"{history.source}: No job that ran has a size. {cure}")
    raise InputError(f"{history.source}: None of its jobs has started, so none can be replayed.")


def cluster_of(history: History) -> Cluster:
    """The cluster that the history describes, or else the one inferred from its jobs."""
    kept = _kept.setdefault(history, _Kept())
    if cluster := history.cluster or kept.inferred:
        return cluster
    check_replayable(history)
    kept.inferred = infer(history.jobs)
    return kept.inferred


def with_rules(
    history: History, cluster: Cluster | None, twin: Twin | None, rules: Rules
) -> Cluster | None:
    """The hardware that is given, or else the twin's or the history's, under all known rules."""
    if cluster is None and rules == Rules():
        return None
    own = twin.cluster if twin else cluster or cluster_of(history)
    # A twin that was made from these limits has them from when the record keeps to them.
    known = {frozenset(gauges_of(limit).items()) for limit in own.rules.limits}
    new = tuple(it for it in rules.limits if frozenset(gauges_of(it).items()) not in known)
    return replace(cluster or own, rules=own.rules + replace(rules, limits=new))


def replay(
    history: History,
    policy: str | Score | Policy | None = None,
    *,
    cluster: Cluster | None = None,
    twin: Twin | None = None,
    load: float = 1.0,
    progress: Progress | None = None,
) -> Schedule:
    """Run the history's jobs again, from an empty cluster.

    Each job arrives when it became eligible, and runs as long as it did. `policy` is a name, or
    a function that scores a `Queue`. A twin supplies the holds, and the policy and cluster unless
    those are given. Without one the policy is "easy". A `load` of 1.2 is a fifth more jobs.
    """
    policy = Policy.of(policy or (twin.policy if twin else "easy"))
    cluster = cluster or (twin.cluster if twin else cluster_of(history))
    kept, needs = _kept.setdefault(history, _Kept()).scenarios, needs_of(policy)
    preempts = policy.preempts or bool(twin and twin.policy.preempts)
    made_from = (
        cluster,
        load,
        preempts,
        twin and (twin.holds and (twin.cluster, twin.hold_spell_s)),
    )
    key, scenario = kept.get(needs, ((), None))
    if scenario is None or key != made_from:
        jobs = _jobs(history, twin, without=_OUTCOME)
        jobs = with_load(without_preempted_runs(jobs) if preempts else jobs, load)
        scenario = Scenario.of(jobs, cluster, *needs).without_misfits()
        kept[needs] = made_from, scenario
    sim = run(scenario, policy, progress)
    return Schedule.replayed(history, policy, scenario, sim, twin)


def rerun(schedule: Schedule, jobs: pl.DataFrame, progress: Progress | None = None) -> Schedule:
    """The same replay, holds and all, of a changed copy of `schedule.scenario.jobs`."""
    assert schedule.policy is not None
    scenario = Scenario.of(jobs, schedule.cluster, *needs_of(schedule.policy))
    sim = run(scenario, schedule.policy, progress)
    return Schedule.replayed(schedule.history, schedule.policy, scenario, sim, schedule.twin)


def recorded(
    history: History,
    *,
    cluster: Cluster | None = None,
    twin: Twin | None = None,
    grain: Grain = Grain.SIZE,
) -> Schedule:
    """What really happened, in the same form as a replay."""
    jobs = _jobs(history, twin)
    jobs = jobs.drop_nulls("start") if jobs["start"].has_nulls() else jobs
    if jobs.is_empty():
        raise InputError(f"{history.source} does not record when its jobs started.")
    cluster = cluster or (twin.cluster if twin else cluster_of(history))
    return replace(record_of(history, jobs, cluster, grain), twin=twin)


def _jobs(history: History, twin: Twin | None, without: tuple[str, ...] = ()) -> pl.DataFrame:
    check_replayable(history)
    jobs = runnable(history.jobs, without)
    if twin is None:
        return jobs
    if len({twin.epoch_s, history.epoch_s} - {None}) > 1 and twin.cluster.rules.are_dated:
        raise InputError(
            f"The twin was made from a log on another clock than {history.source}."
            f" Set its epoch_s to {history.epoch_s}."
        )
    if twin.holds and history.has("start") and not history.has("eligible"):
        jobs = jobs.with_columns(_released(history, twin.cluster, twin.hold_spell_s))
    return with_stand_in_users(jobs)


def _released(history: History, cluster: Cluster, spell_s: int) -> pl.Series:
    """When the owner let each job go, as far as the record shows under these rules."""
    kept = _kept.setdefault(history, _Kept())
    if (found := kept.released) is None or found[0] != (cluster, spell_s):
        record = record_of(history, for_evidence(runnable(history.jobs)), cluster, Grain.OWNER)
        found = kept.released = (cluster, spell_s), passed_over(record, spell_s).released
    return found[1]
