"""Run the engine's audit of waits over a schedule."""

import numpy as np
import polars as pl

from queuewright.engine.causes import Audit, Cause, follow
from queuewright.engine.state import NEVER
from queuewright.simulation.running import EVENTS_BETWEEN_REPORTS, Progress
from queuewright.simulation.schedule import Schedule
from queuewright.simulation.trail import on_trail


def audit(schedule: Schedule, progress: Progress | None = None) -> pl.DataFrame:
    """For each job of the schedule, its seconds of waiting by cause, and `overbooked`."""
    sim, trail = on_trail(schedule)
    n_jobs, n_requests, n_sets = len(sim.start), len(sim.work.requests), len(sim.work.allowed)
    books = Audit(
        recorded=schedule.policy is None,
        trail=trail,
        wanted_sets=np.empty(n_sets, np.uint32),
        soonest=np.full(n_sets, NEVER),
        soonest_older=np.full(n_sets, NEVER),
        cause=np.zeros(n_requests, np.int64),
        since=np.zeros(n_requests, np.int64),
        clock=np.zeros((n_requests, len(Cause)), np.int64),
        waited_s=np.zeros((n_jobs, len(Cause)), np.int64),
    )
    started = 0
    while started < n_jobs:
        started = follow(sim, books, started, EVENTS_BETWEEN_REPORTS)
        if progress:
            progress(started, n_jobs)

    in_order, jobs = schedule.scenario.in_history_order, schedule.jobs
    seconds = {cause.name.lower(): in_order(books.waited_s[:, cause]) for cause in Cause}
    return pl.DataFrame(seconds).with_columns(
        not_eligible=jobs["eligible"] - jobs["submit"],
        held=jobs.get_column("released", default=jobs["eligible"]) - jobs["eligible"],
        overbooked=in_order(trail.overbooked),
    )
