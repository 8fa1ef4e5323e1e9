"""Follow a record up to a moment, and work out the priorities that its waiting jobs had."""

import numpy as np
from numpy.typing import NDArray

from queuewright.by_reference import by_reference
from queuewright.engine.fair_tree import take_stock
from queuewright.engine.priority import priority, update_points
from queuewright.engine.state import NEVER, Sim
from queuewright.engine.trail import Trail, next_step, step
from queuewright.jit import kernel


@kernel
def rate_waiting(replay: Sim, record: Trail, at: int, points: NDArray[np.float64]) -> None:
    """`points` gets a row of priorities and one of fair-share's part in them, by job."""
    sim, trail, started = by_reference(replay), by_reference(record), 0
    while next_step(sim, trail, started) <= at:
        started = step(sim, trail, started, next_step(sim, trail, started))
    sim.slurm.clock.calc_at = at
    take_stock(sim.slurm, at)
    for i in range(len(sim.slurm.branches)):
        sim.slurm.branches[i].ranked_at = -NEVER
    for job in range(sim.state.arrived):
        if sim.start[job] == NEVER:
            request = sim.work.request_of[job]
            update_points(sim.slurm, request)
            standing = sim.slurm.standing[request]
            points[0, job] = priority(sim.slurm, request, sim.since[job])
            points[1, job] = standing.points - standing.fixed
