"""Replay a history under a policy, or take its record as a schedule."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from queuewright.engine.loop import Stop, advance
from queuewright.engine.state import NO_DEVICE, NO_NODE, new_sim
from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.hostlist import expand
from queuewright.model.policy import Policy, Score
from queuewright.simulation.capacity import infer
from queuewright.simulation.columns import runnable
from queuewright.simulation.own_order import OwnOrder
from queuewright.simulation.scenario import Scenario
from queuewright.simulation.schedule import Schedule

Progress = Callable[[int, int], None]
"""Called now and then with the work done and the work in all."""

EVENTS_BETWEEN_REPORTS = 20_000


@dataclass
class _Prepared:
    """What replays of one history have in common. A history does not change, so it is kept."""

    jobs: pl.DataFrame
    inferred: Cluster | None = None
    scenario: Scenario | None = None  # on the cluster used last


_prepared: WeakKeyDictionary[History, _Prepared] = WeakKeyDictionary()


def _prepare(history: History) -> _Prepared:
    if (prepared := _prepared.get(history)) is None:
        jobs = runnable(history.jobs)
        if jobs.is_empty():
            raise InputError(f"{history.source}: {why_not_replayable(history)}")
        prepared = _prepared[history] = _Prepared(jobs)
    return prepared


def why_not_replayable(history: History) -> str:
    """For a history with no runnable job."""
    if history.has("run_s"):
        return "No job that ran has a size. Add NCPUS, NNodes and AllocTRES to sacct's --format."
    return "None of its jobs has started, so none has a run time to replay."


def cluster_of(history: History) -> Cluster:
    """The cluster that the history describes, or else the one inferred from its jobs."""
    if history.cluster:
        return history.cluster
    prepared = _prepare(history)
    prepared.inferred = prepared.inferred or infer(prepared.jobs)
    return prepared.inferred


def replay(
    history: History,
    policy: str | Score | Policy = "easy",
    *,
    cluster: Cluster | None = None,
    progress: Progress | None = None,
) -> Schedule:
    """Run the history's jobs again, from an empty cluster.

    Each job arrives when it became eligible, and runs as long as it did. `policy` is a name, or
    a function that scores a `Queue`.
    """
    policy, cluster = Policy.of(policy), cluster or cluster_of(history)
    prepared = _prepare(history)
    scenario = prepared.scenario
    if scenario is None or scenario.cluster is not cluster:
        scenario = prepared.scenario = Scenario.of(prepared.jobs, cluster).without_misfits()

    own_order = OwnOrder(policy, scenario) if policy.score else None
    work = own_order.work if own_order else scenario.work
    sim = new_sim(work, scenario.encoded.hardware, policy)
    while (stop := advance(sim, EVENTS_BETWEEN_REPORTS)) != Stop.FINISHED:
        if own_order and stop == Stop.DECISION:
            own_order.sort(sim)
        if progress:
            progress(int(sim.state["finished"]), len(sim.start))
    return Schedule.of(history, policy, scenario, sim.start, sim.placed, sim.device_of)


def recorded(history: History, *, cluster: Cluster | None = None) -> Schedule:
    """What really happened, in the same form as a replay."""
    jobs = _prepare(history).jobs.drop_nulls("start")
    if jobs.is_empty():
        raise InputError(f"{history.source} does not record when its jobs started.")
    scenario = Scenario.of(jobs, cluster or cluster_of(history))
    first_slot = scenario.work.first_slot
    placed = np.full(first_slot[-1], NO_NODE, np.uint32)

    # A node list counts only if it names as many of this cluster's nodes as the job takes.
    index_of = {node.name: i for i, node in enumerate(scenario.encoded.nodes)}
    where = (
        expand(jobs["node_list"])
        .select(
            "index", pl.col("node").replace_strict(index_of, default=None, return_dtype=pl.UInt32)
        )
        .drop_nulls()
        .unique()
        .sort("index", "node")
        .with_columns(count=pl.len().over("index"), nth=pl.int_range(pl.len()).over("index"))
    )
    job = where["index"].to_numpy()
    whole = where["count"].to_numpy() == scenario.in_history_order(np.diff(first_slot))[job]
    slot = scenario.in_history_order(first_slot[:-1])[job] + where["nth"].to_numpy()
    placed[slot[whole]] = where["node"].to_numpy()[whole]

    start = scenario.in_engine_order(jobs["start"].to_numpy())
    return Schedule.of(history, None, scenario, start, placed, np.full_like(placed, NO_DEVICE))
