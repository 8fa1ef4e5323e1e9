"""A finished schedule, made ready for the engine to follow."""

import numpy as np

from queuewright.engine.allocate import new_sim
from queuewright.engine.amounts import GPUS, SEATS
from queuewright.engine.state import NEVER, WHOLE_GPU, Sim
from queuewright.engine.trail import Trail
from queuewright.model.policy import POLICIES, Policy
from queuewright.simulation.control import controller_of
from queuewright.simulation.schedule import Schedule


def on_trail(schedule: Schedule, priorities: Policy | None = None) -> tuple[Sim, Trail]:
    """With `priorities`, that policy's fair-share is kept count of."""
    scenario, encoded = schedule.scenario, schedule.scenario.encoded
    run_s, start = (
        scenario.in_engine_order(schedule.jobs[name].to_numpy(writable=True))
        for name in ("run_s", "start")
    )
    work = scenario.work._replace(run_s=run_s, since=scenario.work.arrival)
    hardware = encoded.hardware._replace(max_jobs=2 * encoded.hardware.max_jobs + 2)  # overbooked
    easy = POLICIES["easy"]
    sim = new_sim(work, hardware, easy, controller_of(priorities or easy, scenario))
    sim.device_of[:] = schedule.device_of[: len(sim.device_of)]

    share, capacity = encoded.shares.copy(), encoded.capacity.copy()
    milli = np.where(work.requests["gpu_slice"], work.requests["gpu_slice"], WHOLE_GPU)
    share[:, GPUS:] *= milli[:, None]
    capacity[:, GPUS:] *= WHOLE_GPU
    share[:, SEATS] = 0  # a job that waits for a node to itself waits for scattered resources
    allowed = np.unpackbits(work.allowed.view(np.uint8), 1, len(capacity), bitorder="little")
    node, node_set = np.nonzero(allowed.T)
    set_capacity = np.zeros((len(allowed), capacity.shape[1]), np.int64)
    np.add.at(set_capacity, node_set, capacity[node])
    possible = np.ones(len(work.requests), bool)
    possible[list(scenario.shortfalls)] = False
    start = np.append(start, NEVER)
    return sim, Trail(
        guessed=bool(work.requests["stacks"].any()),
        start=start,
        by_start=np.argsort(start, kind="stable").astype(np.uint32),
        placed=schedule.placed,
        possible=possible,
        share=share,
        capacity=capacity,
        share_out=np.zeros(len(capacity)),
        set_capacity=set_capacity,
        set_unused=set_capacity.copy(),
        set_out=np.zeros_like(set_capacity),
        sets_of_nodes=np.ascontiguousarray(node_set),
        first_set=np.searchsorted(node, np.arange(len(capacity) + 1)),
        overbooked=np.zeros(len(run_s), bool),
    )
