"""EASY backfill: a job may start out of turn if that does not delay the head of the queue."""

from queuewright.engine.amounts import covers
from queuewright.engine.limits import at_limit
from queuewright.engine.nodes import Minding, close_nodes, find_nodes
from queuewright.engine.queue import dequeue
from queuewright.engine.reservation import charge, forget, reserve
from queuewright.engine.running import start_job
from queuewright.engine.state import NO_REQUEST, SOME_DAY, Pool, Sim
from queuewright.jit import ONE, inline, unsigned


@inline
def backfill_easy(sim: Sim, pool: Pool, head: int) -> bool:
    """False if there is no telling when the head will fit, so that another job must lead.

    A line that could not start at the last look is tried again only if it passes a probe
    against the room that has opened since.
    """
    if head + ONE >= pool.end_line:
        return True
    reserve(sim, pool, sim.lines[head].request)
    if pool.shadow >= SOME_DAY:
        forget(sim, pool)
        return False
    guard, window_s = sim.state.guard, pool.shadow - sim.state.now
    short_room, long_room = opened_room(sim, pool)
    close_nodes(sim, pool)
    head_stacks, all_sure = sim.work.requests[sim.lines[head].request].stacks, True
    at = max(head + ONE, unsigned(pool.first_unseen))
    while at < pool.end_line:
        line = sim.lines[at]
        outlasts_shadow = line.limit_s > window_s
        if not covers(long_room if outlasts_shadow else short_room, line.probe, guard):
            at += ONE
            continue
        request, job = sim.work.requests[line.request], line.job
        if at_limit(sim, request):
            line.probe = 0  # a limit lifts without any node opening
            at += ONE
        elif find_nodes(sim, request, job, Minding.CLAIMS.value * outlasts_shadow):
            dequeue(sim, pool, at)
            start_job(sim, request, job)
            if outlasts_shadow:
                charge(sim, pool, request, job)
            if request.gpu_slice:  # planned as a whole GPU, which it may not have needed
                pool.planned_for = NO_REQUEST
            if pool.flat:
                short_room, long_room = _room(sim, pool, pool.first_node)
        else:
            # Stacked slots spend a surplus greedily, so less room can later give a better fit.
            is_sure = pool.surplus == 0 or not (request.stacks or head_stacks)
            line.probe, all_sure = request.share * is_sure, all_sure and is_sure
            at += ONE
    pool.first_unseen = pool.end_line if all_sure else 0
    return True


@inline
def opened_room(sim: Sim, pool: Pool) -> tuple[int, int]:
    """No less than the most room on any opened node, for a short job and for a long one.

    A bitwise or is at least the largest of its inputs in every field.
    """
    if pool.flat:
        return _room(sim, pool, pool.first_node)
    short_room = long_room = sim.state.guard
    for i in range(pool.first_node, pool.end_opened):
        short, long = _room(sim, pool, sim.opened[i])
        short_room, long_room = short_room | short, long_room | long
    return short_room, long_room


@inline
def _room(sim: Sim, pool: Pool, node: int) -> tuple[int, int]:
    """A node's room for a job that ends by the shadow time, and no less than for any other."""
    free, spare, guard = sim.free[node], sim.spare[node], sim.state.guard
    return free, spare if (pool.surplus == 0) & covers(free, spare & ~guard, guard) else free
