"""The event loop."""

from enum import IntEnum

from queuewright.by_reference import by_reference
from queuewright.engine.controller import FAILED
from queuewright.engine.easy import backfill_easy
from queuewright.engine.limits import at_limit
from queuewright.engine.nodes import Minding, find_nodes
from queuewright.engine.outages import pass_edge
from queuewright.engine.planner import Round, backfill_planned
from queuewright.engine.preemption import next_return, preempt_for, take_returned
from queuewright.engine.priority import recalculate
from queuewright.engine.queue import dequeue, enqueue, reorder, wake_all
from queuewright.engine.rounds import end_round, give_up_on_partition, may_reserve, tally
from queuewright.engine.running import (
    end_next_job,
    give_up_on_next,
    next_end,
    next_really_ends,
    start_job,
)
from queuewright.engine.state import NEVER, NO_LIMIT, NO_REQUEST, Pool, Sim
from queuewright.jit import ONE, inline, kernel, unsigned
from queuewright.model.policy import Backfill, Order
from queuewright.model.rules import MAX_SECONDS


class Stop(IntEnum):
    """Why the loop handed back to Python."""

    FINISHED = 0
    BREATHER = 1  # for a progress bar, and for Ctrl-C
    DECISION = 2  # the waiting jobs need scores


@kernel
def advance(replay: Sim, max_events: int) -> int:
    """Run on from where the last call stopped."""
    sim = by_reference(replay)
    for _ in range(max_events):
        for i in range(len(sim.pools)):
            if sim.pools[i].due:
                _schedule(sim, sim.pools[i])
        if sim.work.arrival[sim.state.arrived] == NEVER and _end_endless_outages(sim):
            continue
        now = next_event(sim)
        if now == NEVER:
            return Stop.FINISHED.value
        apply_events(sim, now)
        if sim.state.order == Order.FUNCTION and _has_a_choice(sim):
            return Stop.DECISION.value
    return Stop.BREATHER.value


@inline
def next_event(sim: Sim) -> int:
    return min(next_end(sim), sim.work.arrival[sim.state.arrived], sim.state.alarm)


@inline
def apply_events(sim: Sim, now: int) -> None:
    """Move the clock on, and apply all that happens in that second."""
    state, work = sim.state, sim.work
    state.now = now
    if now >= sim.slurm.clock.next_calc:
        recalculate(sim.slurm, now)
    while next_end(sim) == now:
        if next_really_ends(sim):
            end_next_job(sim, now)
        else:
            give_up_on_next(sim)
    while work.arrival[state.arrived] == now:
        enqueue(sim, state.arrived)
        state.arrived += 1
    if state.alarm == now:
        while next_return(sim) == now:
            enqueue(sim, take_returned(sim))
        while work.edges[state.edges].time == now:
            pass_edge(sim, work.edges[state.edges])
            state.edges += 1
        wake_all(sim)
        state.alarm = work.edges[state.edges].time


@inline
def _end_endless_outages(sim: Sim) -> bool:
    """Once nothing else can happen, nodes come back for the jobs that cannot run without them."""
    state, edges = sim.state, sim.work.edges
    more_to_come = state.running or min(next_return(sim), sim.slurm.clock.backfill_at) < NEVER
    if more_to_come or not MAX_SECONDS <= edges[state.edges].time < NEVER:
        return False
    while edges[state.edges].time < NEVER:
        if edges[state.edges].limit == NO_LIMIT:
            pass_edge(sim, edges[state.edges])
        state.edges += 1
    wake_all(sim)
    state.alarm = NEVER
    return True


@inline
def _has_a_choice(sim: Sim) -> bool:
    for i in range(len(sim.pools)):
        if sim.pools[i].due and sim.pools[i].end_line > sim.pools[i].first_line + 1:
            return True
    return False


@inline
def _schedule(sim: Sim, pool: Pool) -> None:
    """Start jobs in order while they fit, then backfill around the one that does not."""
    state, is_slurm = sim.state, sim.state.backfill == Backfill.SLURM
    ages = state.order == Order.WFP3 or state.order == Order.UNICEP
    if ages or (state.order == Order.MULTIFACTOR and pool.scored_at != sim.slurm.clock.calc_at):
        reorder(sim, pool)
    head = _start_in_order(sim, pool)
    pool.due = False
    if state.backfill == Backfill.EASY and not pool.draining and backfill_easy(sim, pool, head):
        return
    if state.backfill != Backfill.NONE:
        found = Round(0, pool.end_line > pool.first_line)
        if is_slurm:
            end_round(sim)
        if not is_slurm or _backfill_is_due(sim, pool):
            found = backfill_planned(sim, pool, unsigned(pool.first_line) if is_slurm else head)
        if is_slurm:
            end_round(sim)
            _set_alarm(sim, found)


@inline
def _start_in_order(sim: Sim, pool: Pool) -> int:
    """Return the position of the line that stopped it. Slurm goes on in other partitions."""
    slurm, is_slurm = sim.slurm, sim.state.backfill == Backfill.SLURM
    at, failed = unsigned(pool.first_line), 0
    while at < pool.end_line:
        line = sim.lines[at]
        request, job = sim.work.requests[line.request], line.job
        if (failed and tally(slurm, line.request, FAILED).count) or at_limit(sim, request):
            line.probe = 0
        elif find_nodes(sim, request, job, Minding.NONE.value):
            dequeue(sim, pool, at)
            start_job(sim, request, job)
            pool.planned_for = NO_REQUEST
            continue
        elif not is_slurm:
            break
        elif slurm.standing[line.request].preemptor and preempt_for(sim, line.request, job):
            continue
        elif may_reserve(sim, line.request, job):
            give_up_on_partition(sim, line.request)
            failed += 1
            if pool.flat or failed == slurm.settings.partitions:
                break
        at += ONE
    return at


@inline
def _backfill_is_due(sim: Sim, pool: Pool) -> bool:
    """Slurm backfills at the first multiple of its interval after anything has happened."""
    clock, interval_s, now = sim.slurm.clock, sim.slurm.settings.interval_s, sim.state.now
    if interval_s == 0 or pool.end_line == pool.first_line:
        clock.backfill_at = NEVER
    elif clock.backfill_at == NEVER:
        earliest = max(now, clock.backfilled_at + 1)
        clock.backfill_at = earliest + -earliest % interval_s
    if clock.backfill_at != now:
        return False
    clock.backfill_at, clock.backfilled_at = NEVER, now
    return True


@inline
def _set_alarm(sim: Sim, found: Round) -> None:
    """New priorities can start a job too, so long as any might fit."""
    clock, settings = sim.slurm.clock, sim.slurm.settings
    if found.started:
        clock.backfill_at = sim.state.now + settings.interval_s
    recalc = clock.next_calc if found.any_fits else NEVER
    edge = sim.work.edges[sim.state.edges].time
    sim.state.alarm = min(edge, next_return(sim), clock.backfill_at, recalc)
