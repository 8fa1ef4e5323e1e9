"""Replay a history under a policy, or take its record as a schedule."""

from collections.abc import Callable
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
from queuewright.records import Indices
from queuewright.simulation.capacity import infer
from queuewright.simulation.columns import runnable, takes_part
from queuewright.simulation.own_order import OwnOrder
from queuewright.simulation.scenario import Scenario
from queuewright.simulation.schedule import Schedule

Progress = Callable[[int, int], None]
"""Called now and then with the work done and the work in all."""

EVENTS_BETWEEN_REPORTS = 20_000


# A history does not change, so what its replays have in common is kept while it lives.
_inferred: WeakKeyDictionary[History, Cluster] = WeakKeyDictionary()
_last_scenario: WeakKeyDictionary[History, Scenario] = WeakKeyDictionary()

_OUTCOME = ("start", "end", "node_list", "gpu_type_given", "reason")
"""What the record says became of a job. A replay must not see it."""


def check_replayable(history: History) -> None:
    if takes_part(history.jobs).any():
        return
    if history.has("run_s"):
        cure = "Add NCPUS and AllocTRES to sacct's --format."
        raise InputError(f"{history.source}: No job that ran has a size. {cure}")
    raise InputError(f"{history.source}: None of its jobs has started, so none can be replayed.")


def cluster_of(history: History) -> Cluster:
    """The cluster that the history describes, or else the one inferred from its jobs."""
    if history.cluster:
        return history.cluster
    if history not in _inferred:
        check_replayable(history)
        _inferred[history] = infer(history.jobs)
    return _inferred[history]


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
    scenario = _last_scenario.get(history)
    if scenario is None or scenario.cluster is not cluster:
        check_replayable(history)
        jobs = runnable(history.jobs, without=_OUTCOME)
        scenario = _last_scenario[history] = Scenario.of(jobs, cluster).without_misfits()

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
    check_replayable(history)
    jobs = runnable(history.jobs)
    jobs = jobs.drop_nulls("start") if jobs["start"].has_nulls() else jobs
    if jobs.is_empty():
        raise InputError(f"{history.source} does not record when its jobs started.")
    cluster, named = cluster or cluster_of(history), expand(jobs["node_list"]).unique()
    scenario = Scenario.of(jobs, cluster)
    placed = _recorded_nodes(scenario, named)
    if _crosses_pools(scenario, placed):  # nodes have since moved to other partitions
        scenario = Scenario.of(jobs, cluster, one_pool=True)
        placed = _recorded_nodes(scenario, named)
    start = scenario.in_engine_order(jobs["start"].to_numpy())
    return Schedule.of(history, None, scenario, start, placed, np.full_like(placed, NO_DEVICE))


def _recorded_nodes(scenario: Scenario, named: pl.DataFrame) -> Indices:
    """By slot. A job's list counts only if it names enough of this cluster's nodes."""
    index_of = {node.name: i for i, node in enumerate(scenario.encoded.nodes)}
    node = pl.col("node").replace_strict(index_of, default=None, return_dtype=pl.UInt32)
    known = (
        named.select("index", node)
        .drop_nulls()
        .sort("index", "node")
        .with_columns(count=pl.len().over("index"), nth=pl.int_range(pl.len()).over("index"))
    )
    work, count = scenario.work, known["count"].to_numpy()
    job = scenario.job_numbers[known["index"].to_numpy()]
    slots, stacks = (work.requests[name][work.request_of[job]] for name in ("slots", "stacks"))
    counts = (count == slots) | (stacks & (count < slots))
    placed = np.full(work.first_slot[-1], NO_NODE, np.uint32)
    slot = work.first_slot[job] + known["nth"].to_numpy()
    placed[slot[counts]] = known["node"].to_numpy()[counts]
    return placed


def _crosses_pools(scenario: Scenario, placed: Indices) -> bool:
    work, known = scenario.work, placed != NO_NODE
    queue = np.repeat(work.requests["pool"][work.request_of], np.diff(work.first_slot))
    return bool((scenario.encoded.hardware.pool_of[placed[known]] != queue[known]).any())
