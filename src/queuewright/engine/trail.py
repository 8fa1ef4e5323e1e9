"""Following a finished schedule: its jobs start when and where it says, whatever the rules."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS, covers
from queuewright.engine.loop import apply_events, next_event
from queuewright.engine.nodes import Minding, allows, find_nodes, hosts
from queuewright.engine.queue import dequeue, wake_all
from queuewright.engine.running import (
    end_next_job,
    give_up_on_next,
    next_end,
    next_really_ends,
    start_job,
)
from queuewright.engine.state import NEVER, NO_NODE, Edge, Request, Sim
from queuewright.jit import ONE, inline, signed, unsigned
from queuewright.records import Indices, Ints


class Trail(NamedTuple):
    """The schedule to follow. Its amounts are unpacked, with GPUs in thousandths."""

    guessed: bool  # some jobs stack, and the record does not say how
    start: Ints  # by job, then NEVER
    by_start: Indices  # the jobs in order of starting, then their number
    placed: Indices  # by slot; NO_NODE past the nodes that the record names
    possible: NDArray[np.bool_]  # by request: it would fit the empty cluster
    share: Ints  # [request, resource]
    capacity: Ints  # [node, resource]
    share_out: NDArray[np.float64]  # by node: how much of it is out of service
    set_capacity: Ints  # [node set, resource]: summed over its nodes
    set_unused: Ints  # the same, less what jobs hold
    set_out: Ints  # what is out of service
    sets_of_nodes: Ints  # each node's sets, one node after another
    first_set: Ints  # by node, then the total: its part of those
    overbooked: NDArray[np.bool_]  # by job: it started where there was no room for it


@inline
def next_step(sim: Sim, trail: Trail, started: int) -> int:
    return min(next_event(sim), signed(trail.start[trail.by_start[started]]))


@inline
def step(sim: Sim, trail: Trail, started: int, now: int) -> int:
    """Apply all that happens in this second, and return how many jobs have started by then."""
    sim.state.now, edge = now, signed(sim.state.edges)
    while next_end(sim) == now:
        if next_really_ends(sim):
            _count_unused(sim, trail, sim.endings[1].job, 1)
            end_next_job(sim, now)
        else:
            give_up_on_next(sim)
    apply_events(sim, now)
    for i in range(edge, sim.state.edges):
        _count_out(sim, trail, sim.work.edges[i])
    while trail.start[trail.by_start[started]] == now:
        _start(sim, trail, trail.by_start[started])
        started += 1
    return started


@inline
def _start(sim: Sim, trail: Trail, job: int) -> None:
    index = sim.work.request_of[job]
    request = sim.work.requests[index]
    pool = sim.pools[request.pool]
    sim.start[job] = sim.state.now
    if sim.work.run_s[job] > 0 and _place(sim, trail, request, job):
        start_job(sim, request, job)
        _count_unused(sim, trail, job, -1)
    pool.due = True
    if sim.state.limited:
        wake_all(sim)

    # Records start jobs out of line. Such a job stays in its line until it reaches the front.
    at = unsigned(pool.first_line)
    while at < pool.end_line:
        if sim.lines[at].request != index:
            at += ONE
        elif sim.start[sim.lines[at].job] != NEVER:
            dequeue(sim, pool, at)
        else:
            break


@inline
def _place(sim: Sim, trail: Trail, request: Request, job: int) -> bool:
    """Fill the job's slots. False if its nodes are too far overbooked to keep count."""
    index, guard = sim.work.request_of[job], sim.state.guard
    first, end = signed(sim.work.first_slot[job]), signed(sim.work.first_slot[job + 1])
    slot = first
    while slot < end and trail.placed[slot] != NO_NODE:
        sim.placed[slot] = trail.placed[slot]
        slot += 1
    if (
        slot == first
        and trail.possible[index]
        and find_nodes(sim, request, job, Minding.NONE.value)
    ):
        slot = end
    elif slot == first:
        for node in range(request.first_node, request.end_node):
            if slot < end and allows(sim.work, request, node):
                sim.placed[slot] = node
                slot += 1
    if request.stacks:
        slot = _stack_rest(sim, request, first, slot, end)

    fits = countable = slot == end
    for node in sim.placed[first:slot]:
        fits &= hosts(sim, request, node)
        countable &= covers(sim.free[node] + (guard >> 1), request.need, guard)
        countable &= sim.nodes[node].first_change >= sim.nodes[node].min_change + 3
    # Where the split of jobs over their nodes is guessed, only the total is evidence.
    trail.overbooked[job] = not (
        enough_in_all(trail, request, index, False) if trail.guessed else fits
    )
    return countable


@inline
def _stack_rest(sim: Sim, request: Request, first: int, slot: int, end: int) -> int:
    """A record names a job's nodes but not its share of each. Fill them in turn, as Slurm does."""
    guard, named = sim.state.guard, slot
    for slack in (0, guard >> 1):
        for node in sim.placed[first:named]:
            if slot == end:
                break
            nth = 1
            for taken in sim.placed[first:slot]:
                nth += taken == node
            while slot < end and covers(sim.free[node] + slack, nth * request.need, guard):
                sim.placed[slot] = node
                slot, nth = slot + 1, nth + 1
    return slot


@inline
def enough_in_all(trail: Trail, request: Request, index: int, in_service: bool) -> bool:
    """Whether the request's nodes have room for it between them."""
    for resource in range(trail.share.shape[1]):
        room = trail.set_unused[request.node_set, resource]
        room -= in_service * trail.set_out[request.node_set, resource]
        if request.slots * trail.share[index, resource] > max(room, 0):
            return False
    return True


@inline
def all_out(trail: Trail, request: Request) -> bool:
    out, capacity = trail.set_out[request.node_set], trail.set_capacity[request.node_set]
    return bool(0 < out[CPUS] + out[GPUS] == capacity[CPUS] + capacity[GPUS])


@inline
def _count_unused(sim: Sim, trail: Trail, job: int, sign: int) -> None:
    share = trail.share[sim.work.request_of[job]]
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        node = sim.placed[slot]
        for node_set in trail.sets_of_nodes[trail.first_set[node] : trail.first_set[node + 1]]:
            for resource in range(len(share)):
                trail.set_unused[node_set, resource] += sign * share[resource]


@inline
def _count_out(sim: Sim, trail: Trail, edge: Edge) -> None:
    for node in sim.work.edge_nodes[edge.first : edge.end]:
        for node_set in trail.sets_of_nodes[trail.first_set[node] : trail.first_set[node + 1]]:
            for resource, amount in enumerate(trail.capacity[node]):
                before, after = amount * trail.share_out[node], amount * edge.share
                trail.set_out[node_set, resource] += int(after + 0.5) - int(before + 0.5)
        trail.share_out[node] = edge.share
