"""Follow a finished schedule, and put each second of each wait down to one cause.

Identical jobs wait for the same reason, so each request has a clock for each cause. A job's
seconds are the difference between those clocks at its start and at its arrival.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.amounts import covers
from queuewright.engine.easy import opened_room
from queuewright.engine.loop import apply_events, in_outage, next_event
from queuewright.engine.nodes import allows, close_nodes, find_nodes, hosts, in_set
from queuewright.engine.queue import at_limit, dequeue, wake_all
from queuewright.engine.running import end_next_job, next_end, start_job
from queuewright.engine.state import NEVER, NO_NODE, Line, Pool, Request, Sim
from queuewright.jit import ONE, inline, kernel, signed, unsigned
from queuewright.records import Indices, Ints


class Cause(IntEnum):
    """Of those that hold at once, the first counts."""

    NOT_ELIGIBLE = 0
    OUTAGE = 1
    LIMIT = 2
    NOT_ENOUGH_FREE = 3
    FRAGMENTED = 4
    KEPT_BACK = 5
    UNEXPLAINED = 6


class Audit(NamedTuple):
    """The schedule to follow, and what is learned of it."""

    recorded: bool  # else it is a replay, in which a job that fits waits only for one ahead
    guessed: bool  # some jobs stack, and the record does not say how
    start: Ints  # by job
    by_start: Indices  # the jobs in order of starting
    placed: Indices  # by slot; NO_NODE past the nodes that the record names
    possible: NDArray[np.bool_]  # by request: it would fit the empty cluster
    share: Ints  # [request, resource], unpacked, with GPUs in thousandths
    set_free: Ints  # [node set, resource]: summed over its nodes
    sets_of_nodes: Ints  # each node's sets, one node after another
    first_set: Ints  # by node, then the total: its part of those
    wanted_sets: Indices  # scratch: the node sets of the lines that do not fit
    soonest: Ints  # scratch, by node set: the first start of any of those lines
    soonest_older: Ints  # the same, of those seen so far
    cause: Ints  # by request: at present
    since: Ints  # by request: when its clocks were last read
    clock: Ints  # [request, cause]
    waited_s: Ints  # [job, cause]
    overbooked: NDArray[np.bool_]  # by job: it started where there was no room for it


@kernel
def follow(sim: Sim, audit: Audit, started: int, max_events: int) -> int:
    """Go on from where `started` jobs have started, and return how many have now."""
    state, n_jobs = sim.state, len(audit.start)
    for _ in range(max_events):
        if started == n_jobs:
            break
        now = min(next_event(sim), audit.start[audit.by_start[started]])
        while next_end(sim) == now:
            _count_free(sim, audit, sim.endings[1].job, 1)
            end_next_job(sim)
        first_new = state.arrived
        apply_events(sim, now)
        for job in range(first_new, state.arrived):
            _read_clocks(sim, audit, job, -1)
        while started < n_jobs and audit.start[audit.by_start[started]] == now:
            _start(sim, audit, audit.by_start[started])
            started += 1
        for i in range(len(sim.pools)):
            if sim.pools[i].due:
                _judge(sim, audit, sim.pools[i])
    return started


@inline
def _start(sim: Sim, audit: Audit, job: int) -> None:
    _read_clocks(sim, audit, job, 1)
    index = sim.work.request_of[job]
    request = sim.work.requests[index]
    pool = sim.pools[request.pool]
    sim.start[job] = sim.state.now
    if sim.work.run_s[job] > 0 and _place(sim, audit, request, job):
        start_job(sim, request, job)
        _count_free(sim, audit, job, -1)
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
def _place(sim: Sim, audit: Audit, request: Request, job: int) -> bool:
    """Fill the job's slots. False if its nodes are too far overbooked to keep count."""
    index, guard = sim.work.request_of[job], sim.state.guard
    first, end = signed(sim.work.first_slot[job]), signed(sim.work.first_slot[job + 1])
    slot = first
    while slot < end and audit.placed[slot] != NO_NODE:
        sim.placed[slot] = audit.placed[slot]
        slot += 1
    if slot == first and audit.possible[index] and find_nodes(sim, request, job, False):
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
        countable &= sim.nodes[node].first_change >= sim.nodes[node].min_change + 2
    # Where the split of jobs over their nodes is guessed, only the total is evidence.
    audit.overbooked[job] = not (_enough_in_all(audit, request, index) if audit.guessed else fits)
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
def _judge(sim: Sim, audit: Audit, pool: Pool) -> None:
    """Set the present cause of each line."""
    pool.due = False
    room = opened_room(sim, pool)[0]
    close_nodes(sim, pool)
    for at in range(pool.first_line, pool.end_line):
        line = sim.lines[at]
        cause = _cause(sim, audit, line, room)
        _tick(sim, audit, line.request)
        audit.cause[line.request] = cause
    if audit.recorded:
        _find_unexplained(sim, audit, pool)


@inline
def _cause(sim: Sim, audit: Audit, line: Line, room: int) -> int:
    request, possible = sim.work.requests[line.request], audit.possible[line.request]
    hopeful = possible and covers(room, line.probe, sim.state.guard)
    line.probe = 0
    if in_outage(sim):
        return Cause.OUTAGE.value
    if at_limit(sim, request):
        return Cause.LIMIT.value
    if hopeful and find_nodes(sim, request, line.job, False):
        return Cause.KEPT_BACK.value
    line.probe = request.share
    splittable = request.first_node + 1 < request.end_node or request.gpu_slice > 0
    if possible and splittable and _enough_in_all(audit, request, line.request):
        return Cause.FRAGMENTED.value
    return Cause.NOT_ENOUGH_FREE.value


@inline
def _find_unexplained(sim: Sim, audit: Audit, pool: Pool) -> None:
    """A job that fits is kept back only if, by its limit, it would have held a node that a job
    ahead could use when that one really started.

    A record shows neither priorities nor reservations, so a job that does not fit counts as
    ahead if it came or started sooner. `find_nodes` has left each job's nodes in its slots.
    """
    lines, count = sim.lines[pool.first_line : pool.end_line], 0
    for i in range(len(lines)):
        if _is_blocked(audit, lines[i]):
            node_set = sim.work.requests[lines[i].request].node_set
            if audit.soonest[node_set] == NEVER:
                audit.wanted_sets[count] = node_set
                count += 1
            audit.soonest[node_set] = min(audit.soonest[node_set], audit.start[lines[i].job])

    for i in range(len(lines)):  # oldest first
        line = lines[i]
        if _is_blocked(audit, line):
            node_set = sim.work.requests[line.request].node_set
            audit.soonest_older[node_set] = min(
                audit.soonest_older[node_set], audit.start[line.job]
            )
        elif audit.cause[line.request] == Cause.KEPT_BACK.value and not _in_the_way(
            sim, audit, line, count
        ):
            audit.cause[line.request] = Cause.UNEXPLAINED.value

    for node_set in audit.wanted_sets[:count]:
        audit.soonest[node_set] = audit.soonest_older[node_set] = NEVER


@inline
def _is_blocked(audit: Audit, line: Line) -> bool:
    return (
        Cause.NOT_ENOUGH_FREE.value <= signed(audit.cause[line.request]) <= Cause.FRAGMENTED.value
    )


@inline
def _in_the_way(sim: Sim, audit: Audit, line: Line, wanted_sets: int) -> bool:
    job, until = line.job, sim.state.now + line.limit_s
    for node_set in audit.wanted_sets[:wanted_sets]:
        if audit.soonest_older[node_set] < until or audit.soonest[node_set] < min(
            until, audit.start[job]
        ):
            for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
                if in_set(sim.work, node_set, sim.placed[slot]):
                    return True
    return False


@inline
def _enough_in_all(audit: Audit, request: Request, index: int) -> bool:
    for resource in range(audit.share.shape[1]):
        wanted = request.slots * audit.share[index, resource]
        if wanted > max(audit.set_free[request.node_set, resource], 0):
            return False
    return True


@inline
def _count_free(sim: Sim, audit: Audit, job: int, sign: int) -> None:
    share = audit.share[sim.work.request_of[job]]
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        node = sim.placed[slot]
        for node_set in audit.sets_of_nodes[audit.first_set[node] : audit.first_set[node + 1]]:
            for resource in range(len(share)):
                audit.set_free[node_set, resource] += sign * share[resource]


@inline
def _tick(sim: Sim, audit: Audit, index: int) -> None:
    audit.clock[index, audit.cause[index]] += sim.state.now - audit.since[index]
    audit.since[index] = sim.state.now


@inline
def _read_clocks(sim: Sim, audit: Audit, job: int, sign: int) -> None:
    index = sim.work.request_of[job]
    _tick(sim, audit, index)
    for cause in range(audit.clock.shape[1]):
        audit.waited_s[job, cause] += sign * audit.clock[index, cause]
