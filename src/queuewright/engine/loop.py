"""The event loop."""

from enum import IntEnum

from queuewright.engine.conservative import backfill_conservative
from queuewright.engine.easy import backfill_easy
from queuewright.engine.nodes import find_nodes
from queuewright.engine.queue import at_limit, dequeue, enqueue, reorder, wake_all
from queuewright.engine.running import end_next_job, next_end, start_job
from queuewright.engine.state import NEVER, NO_REQUEST, Pool, Sim
from queuewright.jit import ONE, inline, kernel, unsigned
from queuewright.model.policy import Backfill, Order


class Stop(IntEnum):
    """Why the loop handed back to Python."""

    FINISHED = 0
    BREATHER = 1  # for a progress bar, and for Ctrl-C
    DECISION = 2  # the waiting jobs need scores


@kernel
def advance(sim: Sim, max_events: int) -> int:
    """Run on from where the last call stopped."""
    for _ in range(max_events):
        if not in_outage(sim):
            for i in range(len(sim.pools)):
                if sim.pools[i].due:
                    _schedule(sim, sim.pools[i])
        now = next_event(sim)
        if now == NEVER:
            return Stop.FINISHED.value
        apply_events(sim, now)
        if sim.state.order == Order.FUNCTION and _has_a_choice(sim):
            return Stop.DECISION.value
    return Stop.BREATHER.value


@inline
def next_event(sim: Sim) -> int:
    state, work = sim.state, sim.work
    return min(next_end(sim), work.arrival[state.arrived], work.outage_edges[state.outage_edges])


@inline
def apply_events(sim: Sim, now: int) -> None:
    """Move the clock on, and apply all that happens in that second."""
    state, work = sim.state, sim.work
    state.now = now
    while next_end(sim) == now:
        end_next_job(sim)
    while work.arrival[state.arrived] == now:
        enqueue(sim, state.arrived)
        state.arrived += 1
    if work.outage_edges[state.outage_edges] == now:
        state.outage_edges += 1
        wake_all(sim)


@inline
def in_outage(sim: Sim) -> bool:
    return sim.state.outage_edges % 2 == 1


@inline
def _has_a_choice(sim: Sim) -> bool:
    for i in range(len(sim.pools)):
        if sim.pools[i].due and sim.pools[i].end_line > sim.pools[i].first_line + 1:
            return True
    return False


@inline
def _schedule(sim: Sim, pool: Pool) -> None:
    """Start jobs in order while they fit, then backfill around the one that does not."""
    pool.due = False
    if sim.state.order == Order.WFP3 or sim.state.order == Order.UNICEP:
        reorder(sim, pool)
    at = unsigned(pool.first_line)
    while at < pool.end_line:
        line = sim.lines[at]
        request, job = sim.work.requests[line.request], line.job
        if at_limit(sim, request):
            line.probe = 0
            at += ONE
        elif find_nodes(sim, request, job, False):
            dequeue(sim, pool, at)
            start_job(sim, request, job)
            pool.planned_for = NO_REQUEST
        else:
            if sim.state.backfill == Backfill.EASY:
                backfill_easy(sim, pool, at)
            elif sim.state.backfill == Backfill.CONSERVATIVE:
                backfill_conservative(sim, pool, at)
            return
