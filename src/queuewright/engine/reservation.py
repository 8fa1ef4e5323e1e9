"""EASY's one reservation: when the blocked head is sure to fit, and on which nodes.

The *shadow time* is the earliest at which, by time limits, there is room for all the head's slots.
Every slot that has room by then is *claimed*. The result is always what planning from scratch
would give, but while the head stays the same only nodes that have gained room are looked at.
"""

from queuewright.engine.amounts import PLENTY, covers
from queuewright.engine.nodes import Minding, allows, most_on_a_node, open_node, slots_lost
from queuewright.engine.state import NEVER, NO_REQUEST, Pool, Request, Sim
from queuewright.engine.timeline import time_of
from queuewright.jit import ONE, inline, signed, unsigned


@inline
def reserve(sim: Sim, pool: Pool, index: int) -> None:
    """Bring the reservation up to date for the request that leads the queue."""
    head = sim.work.requests[index]
    fresh = pool.planned_for != index
    if pool.flat:
        if fresh:
            node, pool.planned_for, pool.first_unseen = pool.first_node, index, 0
            pool.shadow, room = ready_time(sim, node, head.need, NEVER)
            sim.spare[node], sim.nodes[node].claimed = room - head.need, 1
        return
    if not fresh and not _an_opened_node_is_ready(sim, pool, head):
        return

    forget(sim, pool)
    pool.shadow, pool.planned_for = NEVER - 1, index

    # The shadow time of one head never moves later, so its old claims are enough to meet it.
    first, end = (head.first_node, head.end_node) if fresh else (pool.first_node, pool.end_opened)
    for i in range(first, end):
        node = unsigned(i if fresh else sim.opened[i])
        for nth in range(1, allows(sim.work, head, node) * most_on_a_node(head) + 1):
            ready, _ = ready_time(sim, node, nth * head.need, pool.shadow)
            if not claim(sim, pool, head, node, ready):
                break

    pool.need, pool.surplus = head.need, pool.end_claim - pool.first_claim - head.slots
    for i in range(pool.first_claim, pool.end_claim):
        node = sim.claims[i].node
        if sim.nodes[node].claimed == 0:
            sim.spare[node] = _room_at(sim, node, pool.shadow)
        sim.spare[node] -= head.need
        sim.nodes[node].claimed += 1


@inline
def forget(sim: Sim, pool: Pool) -> None:
    for i in range(pool.first_claim, pool.end_claim):
        node = sim.claims[i].node
        sim.spare[node], sim.nodes[node].claimed = PLENTY, 0
        open_node(sim, pool, node)
    pool.end_claim, pool.surplus, pool.planned_for = pool.first_claim, 0, NO_REQUEST


@inline
def charge(sim: Sim, pool: Pool, request: Request, job: int) -> None:
    """Take a job that outlasts the shadow time out of what the reservation leaves."""
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        node = sim.placed[slot]
        lost = slots_lost(sim, pool, request, node, 1, Minding.CLAIMS.value)
        pool.surplus -= lost
        sim.nodes[node].claimed -= lost
        spare = sim.spare[node] + lost * pool.need - request.need
        sim.spare[node] = spare if sim.nodes[node].claimed else PLENTY


@inline
def _an_opened_node_is_ready(sim: Sim, pool: Pool, head: Request) -> bool:
    for i in range(pool.first_node, pool.end_opened):
        node = sim.opened[i]
        if (
            allows(sim.work, head, node)
            and ready_time(sim, node, head.need, pool.shadow)[0] < NEVER
        ):
            return True
    return False


@inline
def claim(sim: Sim, pool: Pool, head: Request, node: int, ready: int) -> bool:
    """Claim a slot on the node if it is ready by the shadow time, which it may bring forward."""
    if ready > pool.shadow:
        return False
    at = signed(pool.end_claim)
    pool.end_claim += 1
    while at > pool.first_claim and sim.claims[at - 1].ready > ready:
        sim.claims[at] = sim.claims[at - 1]
        at -= 1
    sim.claims[at].ready, sim.claims[at].node = ready, node

    if pool.end_claim >= pool.first_claim + head.slots:
        pool.shadow = sim.claims[pool.first_claim + head.slots - 1].ready
        while sim.claims[pool.end_claim - 1].ready > pool.shadow:
            pool.end_claim -= 1
    return True


@inline
def ready_time(sim: Sim, node: int, need: int, deadline: int) -> tuple[int, int]:
    """When the node will have this much room, and its room then. NEVER if not by the deadline."""
    room, time, i = sim.free[node], -NEVER, unsigned(sim.nodes[node].first_change)
    while not covers(room, need, sim.state.guard):
        if i == sim.nodes[node].end_change or time_of(sim.timeline[i].moment) > deadline:
            return NEVER, room
        room, time = room + sim.timeline[i].amount, time_of(sim.timeline[i].moment)
        i += ONE
    return time, room


@inline
def _room_at(sim: Sim, node: int, time: int) -> int:
    room = signed(sim.free[node])
    for i in range(sim.nodes[node].first_change, sim.nodes[node].end_change):
        if time_of(sim.timeline[i].moment) > time:
            break
        room += sim.timeline[i].amount
    return room
