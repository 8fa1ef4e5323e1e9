"""Choosing nodes for a job, and taking and giving back their resources."""

from enum import IntEnum

from numba.cpython.unsafe.numbers import trailing_zeros

from queuewright.engine.amounts import covers
from queuewright.engine.state import (
    NO_DEVICE,
    NO_REQUEST,
    WHOLE_GPU,
    WORD,
    Device,
    Pool,
    Request,
    Sim,
    Workload,
)
from queuewright.engine.timeline import add_change, gives_at, takes_at, time_of
from queuewright.jit import ONE, inline, kernel, signed, unsigned
from queuewright.records import Ints


class Minding(IntEnum):
    """The reservations that a job must keep out of the way of, besides the fences."""

    NONE = 0
    CLAIMS = 1  # EASY's
    BOOKINGS = 2  # those in the timeline


@inline
def find_nodes(sim: Sim, request: Request, job: int, minding: int) -> bool:
    """Write the first nodes that can take the job now to its slots, if there are enough."""
    pool, slot = sim.pools[request.pool], sim.work.first_slot[job]
    until = sim.state.now + request.limit_s
    if pool.flat:
        node = sim.placed[slot] = pool.first_node
        return (
            hosts(sim, request, node)
            and (until <= sim.fence[node] or not sim.state.fenced)
            and not slots_lost(sim, pool, request, node, 1, minding)
        )

    end_slot, surplus = slot + request.slots, signed(pool.surplus)
    for word in range(request.first_node // WORD, (request.end_node + WORD - 1) // WORD):
        nodes = sim.work.allowed[request.node_set, word] & ~sim.barred[word]
        if nodes:
            nodes &= _with_room(sim.free, word, request.share, sim.state.guard)
        if nodes and sim.state.fenced:
            nodes &= _unfenced(sim.fence, word, until)
        while nodes:
            node = unsigned(word * WORD + signed(trailing_zeros(nodes)))
            nodes &= nodes - ONE
            if not hosts(sim, request, node):
                continue
            lost = 0
            for nth in range(1, most_on_a_node(request) + 1):
                if nth > 1 and not covers(sim.free[node], nth * request.need, sim.state.guard):
                    break
                would_lose = slots_lost(sim, pool, request, node, nth, minding)
                if would_lose > surplus:
                    break
                sim.placed[slot], lost = node, would_lose
                slot += 1
                if slot == end_slot:
                    return True
            surplus -= lost
    return False


@inline
def most_on_a_node(request: Request) -> int:
    return signed(request.slots) if request.stacks else 1


@inline
def slots_lost(sim: Sim, pool: Pool, request: Request, node: int, slots: int, minding: int) -> int:
    """How many reserved slots would find no room on this node, were these slots taken."""
    need = slots * request.need
    if minding == Minding.NONE:
        return 0
    if minding == Minding.BOOKINGS:
        return int(_breaks_a_booking(sim, node, need, sim.state.now + request.limit_s))
    lost, spare = 0, sim.spare[node]
    while not covers(spare, need, sim.state.guard) and lost < sim.nodes[node].claimed:
        lost, spare = lost + 1, spare + pool.need
    return lost


@inline
def _breaks_a_booking(sim: Sim, node: int, need: int, until: int) -> bool:
    room = sim.free[node]
    for i in range(sim.nodes[node].first_change, sim.nodes[node].end_change):
        moment = sim.timeline[i].moment
        if time_of(moment) >= until:
            break
        room += sim.timeline[i].amount
        if moment == takes_at(time_of(moment)) and not covers(room, need, sim.state.guard):
            return True
    return False


@inline
def _with_room(free: Ints, word: int, share: int, guard: int) -> int:
    """A bit for each node of one word. The loop has no exit, so it compiles to vector code."""
    nodes = unsigned(0)
    for bit in range(WORD):
        nodes |= unsigned(covers(free[unsigned(word * WORD + bit)], share, guard)) << unsigned(bit)
    return nodes


@inline
def _unfenced(fence: Ints, word: int, until: int) -> int:
    nodes = unsigned(0)
    for bit in range(WORD):
        nodes |= unsigned(until <= fence[unsigned(word * WORD + bit)]) << unsigned(bit)
    return nodes


@inline
def allows(work: Workload, request: Request, node: int) -> bool:
    return in_set(work, request.node_set, node)


@inline
def in_set(work: Workload, node_set: int, node: int) -> bool:
    word = unsigned(work.allowed[node_set, node // WORD])
    return word >> unsigned(node % WORD) & ONE != 0


@inline
def hosts(sim: Sim, request: Request, node: int) -> bool:
    """Whether the node has room now for its share of the request."""
    if covers(sim.free[node], request.need, sim.state.guard):
        return True
    if request.gpu_slice == 0 or not covers(sim.free[node], request.share, sim.state.guard):
        return False
    device = sim.devices[_fullest_device(sim, request, node)]
    return device.used > 0 and _can_share(device, request)


@inline
def _fullest_device(sim: Sim, request: Request, node: int) -> int:
    """The GPU on which a fraction leaves the least over; an unused one if it fits on no other."""
    best, best_used = sim.nodes[node].first_device, -1
    for device in range(sim.nodes[node].first_device, sim.nodes[node].end_device):
        used = sim.devices[device].used
        if used > best_used and (used == 0 or _can_share(sim.devices[device], request)):
            best, best_used = device, used
    return best


@inline
def _can_share(device: Device, request: Request) -> bool:
    gpu = request.need - request.share
    return device.gpu & gpu == gpu and device.used + request.gpu_slice <= WHOLE_GPU


@inline
def take(sim: Sim, request: Request, job: int) -> None:
    """Give the job the nodes in its slots."""
    until = sim.state.now + request.limit_s
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        node = sim.placed[slot]
        hold(sim, node, request.share, until)
        if request.gpu_slice:
            if sim.device_of[slot] == NO_DEVICE:
                sim.device_of[slot] = _fullest_device(sim, request, node)
            _share_device(sim, request, slot, request.gpu_slice, until)


@inline
def give_back(sim: Sim, request: Request, job: int, until: int) -> None:
    """`until` is when plans expected it."""
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        node = sim.placed[slot]
        hold(sim, node, -request.share, until)
        if request.gpu_slice:
            _share_device(sim, request, slot, -signed(request.gpu_slice), until)
        open_node(sim, sim.pools[request.pool], node)


@inline
def hold(sim: Sim, node: int, amount: int, until: int) -> None:
    if amount:  # a job may take a fraction of a GPU and nothing else
        sim.free[node] -= amount
        add_change(sim.timeline, sim.nodes[node], gives_at(until), amount)
        if len(sim.touched):
            sim.touched[sim.state.touches & (len(sim.touched) - 1)] = node
            sim.state.touches += 1


@inline
def _share_device(sim: Sim, request: Request, slot: int, milli: int, until: int) -> None:
    """A GPU that anyone shares is held whole, until the last of their limits."""
    node, device = sim.placed[slot], sim.devices[sim.device_of[slot]]
    if device.used:
        hold(sim, node, -device.gpu, device.until)
        until = max(until, device.until)
    else:
        device.gpu = request.need - request.share
    device.used += milli
    device.until = until
    if device.used:
        hold(sim, node, device.gpu, until)


@inline
def open_node(sim: Sim, pool: Pool, node: int) -> None:
    """Note that jobs which could not use this node may now."""
    pool.first_unseen = 0
    if pool.flat:
        pool.planned_for = NO_REQUEST
    elif not sim.nodes[node].opened:
        sim.nodes[node].opened = True
        sim.opened[pool.end_opened] = node
        pool.end_opened += 1


@inline
def close_nodes(sim: Sim, pool: Pool) -> None:
    for i in range(pool.first_node, pool.end_opened):
        sim.nodes[sim.opened[i]].opened = False
    pool.end_opened = pool.first_node


@kernel
def count_slots(work: Workload, capacity: Ints, guard: int, found: Ints) -> None:
    """For each request, how many of its slots the empty cluster has room for."""
    for index in range(len(work.requests)):
        request = work.requests[index]
        for node in range(request.first_node, request.end_node):
            for nth in range(1, allows(work, request, node) * most_on_a_node(request) + 1):
                if not covers(capacity[node] | guard, nth * request.need, guard):
                    break
                found[index] += 1
            if found[index] >= request.slots:
                break
