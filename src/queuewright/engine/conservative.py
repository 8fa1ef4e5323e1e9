"""Conservative backfill: a job may start out of turn if that delays no job ahead of it.

As in Slurm, reservations are made anew in queue order at every pass, for a bounded number of
jobs. They matter only to a job that could otherwise start now, so they are made on demand.
"""

from queuewright.engine.amounts import covers
from queuewright.engine.nodes import allows, find_nodes, most_on_a_node
from queuewright.engine.queue import at_limit, dequeue, drop_line, move_up
from queuewright.engine.reservation import claim
from queuewright.engine.running import start_job
from queuewright.engine.state import MAX_RESERVATIONS, NEVER, Event, Pool, Request, Sim
from queuewright.engine.timeline import add_change, gives_at, takes_at, time_of
from queuewright.jit import ONE, inline, unsigned


@inline
def backfill_conservative(sim: Sim, pool: Pool, head: int) -> None:
    unplanned = sim.unplanned
    end = unsigned(pool.end_line) - head
    for i in range(end):
        unplanned[i] = sim.lines[head + unsigned(i)]

    reserved, at = 0, head + ONE
    while at < pool.end_line:
        request, job = sim.work.requests[sim.lines[at].request], sim.lines[at].job
        if at_limit(sim, request) or not find_nodes(sim, request, job, True):
            at += ONE
        elif reserved == MAX_RESERVATIONS or unplanned[0].job == job:
            if reserved < MAX_RESERVATIONS:
                end = move_up(sim, unplanned, unsigned(0), end)
            dequeue(sim, pool, at)
            start_job(sim, request, job)
        elif at_limit(sim, sim.work.requests[unplanned[0].request]):
            end = drop_line(unplanned, unsigned(0), end)
        else:
            sim.bookings[reserved].job = unplanned[0].job
            _plan(sim, pool, reserved)
            _book(sim, sim.bookings[reserved], 1)
            reserved += 1
            end = move_up(sim, unplanned, unsigned(0), end)

    for i in range(reserved):
        _book(sim, sim.bookings[i], -1)


@inline
def _plan(sim: Sim, pool: Pool, nth: int) -> None:
    """Find a booking the first time at which enough nodes have room for its whole limit."""
    job = sim.bookings[nth].job
    index, time = sim.work.request_of[job], sim.state.now + 1
    request = sim.work.requests[index]
    # After an identical job, no gap has opened sooner, and only its nodes' gaps have moved.
    if nth and sim.work.request_of[sim.bookings[nth - 1].job] == index:
        time = sim.bookings[nth - 1].time
    else:
        for node in range(request.first_node, request.end_node):
            sim.gap_from[node] = time if allows(sim.work, request, node) else NEVER

    while True:
        pool.end_claim, pool.shadow = pool.first_claim, NEVER - 1
        for node in range(request.first_node, request.end_node):
            if sim.gap_from[node] < pool.shadow:
                _claim_gaps(sim, pool, request, node, max(time, sim.gap_from[node]))
                if pool.shadow == time:
                    break
        # A node that is ready sooner than the others may be taken again by then.
        time = pool.shadow
        if sim.claims[pool.first_claim].ready == time:
            break
    sim.bookings[nth].time = time
    for i in range(request.slots):
        sim.placed[sim.work.first_slot[job] + i] = sim.claims[pool.first_claim + i].node


@inline
def _claim_gaps(sim: Sim, pool: Pool, request: Request, node: int, start: int) -> None:
    for nth in range(1, most_on_a_node(request) + 1):
        start = _first_gap(sim, node, nth * request.need, request.limit_s, start, pool.shadow)
        if nth == 1:
            sim.gap_from[node] = start
        if not claim(sim, pool, request, node, start):
            break


@inline
def _first_gap(sim: Sim, node: int, need: int, limit_s: int, start: int, deadline: int) -> int:
    """When, from `start` on, the node has room for a whole limit; past the deadline, a bound."""
    room = sim.free[node]
    for i in range(sim.nodes[node].first_change, sim.nodes[node].end_change):
        time = time_of(sim.timeline[i].moment)
        if time > start:
            if not covers(room, need, sim.state.guard):
                start = time
                if start > deadline:
                    return start
            elif time >= start + limit_s:
                return start
        room += sim.timeline[i].amount
    return start if covers(room, need, sim.state.guard) else NEVER


@inline
def _book(sim: Sim, booking: Event, sign: int) -> None:
    request = sim.work.requests[sim.work.request_of[booking.job]]
    for slot in range(sim.work.first_slot[booking.job], sim.work.first_slot[booking.job + 1]):
        node = sim.nodes[sim.placed[slot]]
        add_change(sim.timeline, node, takes_at(booking.time), -sign * request.need)
        add_change(
            sim.timeline, node, gives_at(booking.time + request.limit_s), sign * request.need
        )
