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
from queuewright.engine.records import Indices, Ints
from queuewright.engine.running import end_next_job, next_end, start_job
from queuewright.engine.state import NEVER, NO_NODE, Line, Pool, Request, Sim
from queuewright.jit import ONE, inline, kernel, signed, unsigned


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
    start: Ints  # by job
    by_start: Indices  # the jobs in order of starting
    placed: Indices  # by slot; NO_NODE where the record does not say
    possible: NDArray[np.bool_]  # by request: it would fit the empty cluster
    share: Ints  # [request, resource], unpacked, with GPUs in thousandths
    set_free: Ints  # [node set, resource]: summed over its nodes
    blocked: Indices  # scratch: the first jobs of the lines that do not fit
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
    first, end = sim.work.first_slot[job], sim.work.first_slot[job + 1]
    if audit.placed[first] != NO_NODE:
        for slot in range(first, end):
            sim.placed[slot] = audit.placed[slot]
    elif not (audit.possible[sim.work.request_of[job]] and find_nodes(sim, request, job, False)):
        audit.overbooked[job] = True
        slot = signed(first)
        for node in range(request.first_node, request.end_node):
            if slot < end and allows(sim.work, request, node):
                sim.placed[slot] = node
                slot += 1
        if slot < end:
            return False

    guard, countable = sim.state.guard, True
    for slot in range(first, end):
        node = sim.placed[slot]
        audit.overbooked[job] |= not hosts(sim, request, node)
        countable &= covers(sim.free[node] + (guard >> 1), request.need, guard)
        countable &= sim.nodes[node].end_change + 2 <= sim.nodes[node].max_change
    return countable


@inline
def _judge(sim: Sim, audit: Audit, pool: Pool) -> None:
    """Set the present cause of each line."""
    pool.due = False
    room = opened_room(sim, pool)[0]
    close_nodes(sim, pool)
    blocked = 0
    for at in range(pool.first_line, pool.end_line):
        line = sim.lines[at]
        index = line.request
        request, possible = sim.work.requests[index], audit.possible[index]
        hopeful = possible and covers(room, line.probe, sim.state.guard)
        if in_outage(sim) or at_limit(sim, request):
            cause, line.probe = Cause.OUTAGE if in_outage(sim) else Cause.LIMIT, 0
        elif hopeful and find_nodes(sim, request, line.job, False):
            cause, line.probe = Cause.KEPT_BACK, 0
        else:
            enough = possible and _enough_in_all(audit, request, index)
            cause, line.probe = Cause.FRAGMENTED if enough else Cause.NOT_ENOUGH_FREE, request.share
            audit.blocked[blocked] = line.job
            blocked += 1
        _tick(sim, audit, index)
        audit.cause[index] = cause.value

    if audit.recorded:
        for at in range(pool.first_line, pool.end_line):
            line = sim.lines[at]
            fits = audit.cause[line.request] == Cause.KEPT_BACK.value
            if fits and not _in_the_way(sim, audit, line, blocked):
                audit.cause[line.request] = Cause.UNEXPLAINED.value


@inline
def _in_the_way(sim: Sim, audit: Audit, line: Line, blocked: int) -> bool:
    """Whether a job that fits would, by its limit, have held a node that a job ahead could use
    when that one really started.

    A record shows neither priorities nor reservations, so a job that does not fit counts as
    ahead if it came or started sooner. `find_nodes` has left the nodes in the job's slots.
    """
    job, until = line.job, sim.state.now + line.limit_s
    for i in range(blocked):
        rival = audit.blocked[i]
        if audit.start[rival] < until and (rival < job or audit.start[rival] < audit.start[job]):
            wanted = sim.work.requests[sim.work.request_of[rival]]
            for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
                if allows(sim.work, wanted, sim.placed[slot]):
                    return True
    return False


@inline
def _enough_in_all(audit: Audit, request: Request, index: int) -> bool:
    if request.first_node + 1 == request.end_node and not request.gpu_slice:
        return False  # one node is short of something, if only by being overbooked
    for resource in range(audit.share.shape[1]):
        wanted = request.nodes * audit.share[index, resource]
        if wanted > max(audit.set_free[request.node_set, resource], 0):
            return False
    return True


@inline
def _count_free(sim: Sim, audit: Audit, job: int, sign: int) -> None:
    share = audit.share[sim.work.request_of[job]]
    for node_set in range(len(audit.set_free)):
        nodes = 0
        for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
            nodes += in_set(sim.work, node_set, sim.placed[slot])
        for resource in range(len(share)):
            audit.set_free[node_set, resource] += sign * nodes * share[resource]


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
