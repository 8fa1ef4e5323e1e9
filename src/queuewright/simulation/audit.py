"""Run the engine's audit of waits over a schedule."""

import numpy as np
import polars as pl

from queuewright.engine.amounts import GPUS
from queuewright.engine.causes import Audit, Cause, follow
from queuewright.engine.state import NEVER, WHOLE_GPU, new_sim
from queuewright.model.policy import POLICIES
from queuewright.model.rules import Outage
from queuewright.simulation.replay import EVENTS_BETWEEN_REPORTS, Progress
from queuewright.simulation.scenario import outage_edges
from queuewright.simulation.schedule import Schedule


def audit(
    schedule: Schedule, outages: tuple[Outage, ...], progress: Progress | None = None
) -> pl.DataFrame:
    """For each job of the schedule, its seconds of waiting by cause, and `overbooked`."""
    scenario, encoded = schedule.scenario, schedule.scenario.encoded
    work = scenario.work._replace(outage_edges=outage_edges(outages))
    hardware = encoded.hardware._replace(max_jobs=2 * encoded.hardware.max_jobs + 2)  # overbooked
    sim = new_sim(work, hardware, POLICIES["easy"])
    sim.device_of[:] = schedule.device_of[: len(sim.device_of)]

    n_jobs, n_requests = len(sim.start), len(work.requests)
    share, capacity = encoded.shares.copy(), encoded.capacity.copy()
    milli = np.where(work.requests["gpu_slice"], work.requests["gpu_slice"], WHOLE_GPU)
    share[:, GPUS:] *= milli[:, None]
    capacity[:, GPUS:] *= WHOLE_GPU
    allowed = np.unpackbits(work.allowed.view(np.uint8), 1, len(capacity), bitorder="little")
    node, node_set = np.nonzero(allowed.T)
    set_free = np.zeros((len(allowed), capacity.shape[1]), np.int64)
    np.add.at(set_free, node_set, capacity[node])
    possible = np.ones(n_requests, bool)
    possible[list(scenario.shortfalls)] = False
    start = scenario.in_engine_order(schedule.jobs["start"].to_numpy(writable=True))
    books = Audit(
        recorded=schedule.policy is None,
        guessed=bool(work.requests["stacks"].any()),
        start=start,
        by_start=np.argsort(start, kind="stable").astype(np.uint32),
        placed=schedule.placed,
        possible=possible,
        share=share,
        set_free=set_free,
        sets_of_nodes=np.ascontiguousarray(node_set),
        first_set=np.searchsorted(node, np.arange(len(capacity) + 1)),
        wanted_sets=np.empty(len(allowed), np.uint32),
        soonest=np.full(len(allowed), NEVER),
        soonest_older=np.full(len(allowed), NEVER),
        cause=np.zeros(n_requests, np.int64),
        since=np.zeros(n_requests, np.int64),
        clock=np.zeros((n_requests, len(Cause)), np.int64),
        waited_s=np.zeros((n_jobs, len(Cause)), np.int64),
        overbooked=np.zeros(n_jobs, bool),
    )
    started = 0
    while started < n_jobs:
        started = follow(sim, books, started, EVENTS_BETWEEN_REPORTS)
        if progress:
            progress(started, n_jobs)

    seconds = {c.name.lower(): scenario.in_history_order(books.waited_s[:, c]) for c in Cause}
    return pl.DataFrame(seconds).with_columns(
        not_eligible=schedule.jobs["eligible"] - schedule.jobs["submit"],
        overbooked=scenario.in_history_order(books.overbooked),
    )
