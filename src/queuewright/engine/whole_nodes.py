"""Slurm's reservations, which take whole nodes however little of them a job needs.

Slurm plans hundreds of jobs in each round, so a plan must cost little. When a node will have room
for a shape is kept from round to round, in an *outlook*. Its reservations are kept as one stretch
of time, from `fence` to `booked_until`. A plan is then a few sweeps of vector code.
"""

from queuewright.engine.amounts import covers
from queuewright.engine.controller import Controller
from queuewright.engine.nodes import allows, most_on_a_node
from queuewright.engine.reservation import ready_time
from queuewright.engine.state import NEVER, Request, Sim
from queuewright.jit import inline, signed, unsigned
from queuewright.records import Ints


@inline
def outlook_of(sim: Sim, index: int) -> int:
    """Bring a request's outlook up to date, and return its number."""
    slurm, request, touches = sim.slurm, sim.work.requests[index], sim.state.touches
    shape = slurm.standing[index].shape
    row = unsigned(shape & (len(slurm.outlooks) - 1))
    outlook = slurm.outlooks[row]
    width = signed(request.end_node) - signed(request.first_node)
    afresh = outlook.shape != shape or touches - outlook.seen > width
    if afresh:
        outlook.shape, outlook.free_slots = shape, 0
    for i in range(width if afresh else touches - outlook.seen):
        node = unsigned(request.first_node + i)
        if afresh:
            slurm.ready[row, node], slurm.offers[row, node] = NEVER, _offer(sim, request, node)
        else:
            node = unsigned(sim.touched[(outlook.seen + i) & (len(sim.touched) - 1)])
        if request.first_node <= node < request.end_node and slurm.offers[row, node]:
            offer = slurm.offers[row, node]
            ready = ready_time(sim, node, offer * request.need, NEVER)[0]
            outlook.free_slots += offer * ((ready == -NEVER) - (slurm.ready[row, node] == -NEVER))
            slurm.ready[row, node] = ready
    outlook.seen = touches
    return row


@inline
def _offer(sim: Sim, request: Request, node: int) -> int:
    """A job whose slots stack is planned with as many on each node as the node can hold."""
    slots, guard = 0, sim.state.guard
    while slots < allows(sim.work, request, node) * most_on_a_node(request) and covers(
        sim.nodes[node].capacity | guard, (slots + 1) * request.need, guard
    ):
        slots += 1
    return slots


@inline
def reserve_nodes(sim: Sim, index: int) -> bool:
    """Reserve the first time in the window at which enough nodes are free of reservations."""
    slurm, request, row = sim.slurm, sim.work.requests[index], outlook_of(sim, index)
    time, deadline = sim.state.now + 1, sim.state.now + slurm.settings.window_s
    while True:
        soonest = _earliest(sim, request, row, time)
        if soonest > deadline:
            return False
        if request.slots == 1:
            time = soonest
            break
        if _slots_by(slurm, request, row, time) >= request.slots:
            break
        if _slots_by(slurm, request, row, deadline) < request.slots:
            return False
        # A node that is ready sooner than the others may be reserved by then, so look again.
        time = _enough_by(slurm, request, row, soonest, deadline)

    end, resolution_s = time + request.limit_s, slurm.settings.resolution_s
    begins, ends, wanted = (
        time - time % resolution_s,
        end - end % resolution_s,
        signed(request.slots),
    )
    node = unsigned(request.first_node)
    while wanted > 0:
        if slurm.earliest[node] <= time:
            wanted -= slurm.offers[row, node]
            sim.fence[node] = min(sim.fence[node], begins - 1)
            slurm.booked_until[node] = max(slurm.booked_until[node], ends)
        node += unsigned(1)
    return True


@inline
def _earliest(sim: Sim, request: Request, row: int, time: int) -> int:
    """Note when, from `time` on, the job could start on each node. Return the soonest."""
    slurm, limit_s, soonest = sim.slurm, request.limit_s, NEVER
    for node in range(request.first_node, request.end_node):
        before = max(slurm.ready[row, node], time)
        after = max(before, slurm.booked_until[node])
        start = after if after + limit_s <= sim.closes[node] else NEVER
        start = before if before + limit_s <= sim.fence[node] else start
        slurm.earliest[node], soonest = start, min(soonest, start)
    return soonest


@inline
def _slots_by(slurm: Controller, request: Request, row: int, time: int) -> int:
    slots = 0
    for node in range(request.first_node, request.end_node):
        slots += slurm.offers[row, node] * (slurm.earliest[node] <= time)
    return slots


@inline
def _enough_by(slurm: Controller, request: Request, row: int, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if _slots_by(slurm, request, row, middle) >= request.slots:
            high = middle
        else:
            low = middle + 1
    return low


@inline
def clear_nodes(fence: Ints, closes: Ints, booked_until: Ints) -> None:
    for node in range(len(booked_until)):
        fence[node], booked_until[node] = closes[node], -NEVER
