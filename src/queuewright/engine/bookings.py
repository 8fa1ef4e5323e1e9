"""Reservations of just what a job needs, kept in the nodes' timelines."""

from queuewright.engine.amounts import covers
from queuewright.engine.nodes import allows, most_on_a_node
from queuewright.engine.reservation import claim
from queuewright.engine.state import NEVER, Event, Pool, Request, Sim
from queuewright.engine.timeline import add_change, gives_at, takes_at, time_of
from queuewright.jit import inline


@inline
def book(sim: Sim, pool: Pool, job: int, nth: int) -> bool:
    """Reserve the first time in the window at which enough nodes have room for its whole limit."""
    index, time = sim.work.request_of[job], sim.state.now + 1
    request, deadline = sim.work.requests[index], sim.state.now + sim.slurm.settings.window_s
    if nth and sim.work.request_of[sim.bookings[nth - 1].job] == index:
        time = sim.bookings[nth - 1].time  # no gap has opened since an identical job was booked

    while True:
        pool.end_claim, pool.shadow = pool.first_claim, deadline
        for node in range(request.first_node, request.end_node):
            if allows(sim.work, request, node):
                _claim_gaps(sim, pool, request, node, time)
                if pool.shadow == time and pool.end_claim >= pool.first_claim + request.slots:
                    break
        found = pool.end_claim >= pool.first_claim + request.slots
        pool.end_claim, time = pool.first_claim, pool.shadow
        if not found:
            return False
        # A node that is ready sooner than the others may be taken again by then.
        if sim.claims[pool.first_claim].ready == time:
            break
    sim.bookings[nth].time, sim.bookings[nth].job = time, job
    for i in range(request.slots):
        sim.placed[sim.work.first_slot[job] + i] = sim.claims[pool.first_claim + i].node
    enter(sim, sim.bookings[nth], 1)
    return True


@inline
def _claim_gaps(sim: Sim, pool: Pool, request: Request, node: int, start: int) -> None:
    for nth in range(1, most_on_a_node(request) + 1):
        start = _first_gap(sim, node, nth * request.need, request.limit_s, start, pool.shadow)
        if start + request.limit_s > sim.closes[node] or not claim(sim, pool, request, node, start):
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
def enter(sim: Sim, booking: Event, sign: int) -> None:
    """Put a booking in the timeline, or with a sign of -1 take it out."""
    request = sim.work.requests[sim.work.request_of[booking.job]]
    for slot in range(sim.work.first_slot[booking.job], sim.work.first_slot[booking.job + 1]):
        node = sim.nodes[sim.placed[slot]]
        add_change(sim.timeline, node, takes_at(booking.time), -sign * request.need)
        add_change(
            sim.timeline, node, gives_at(booking.time + request.limit_s), sign * request.need
        )
