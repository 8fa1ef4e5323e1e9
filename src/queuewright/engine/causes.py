"""Follow a finished schedule, and put each second of each wait down to one cause.

Identical jobs wait for the same reason, so each request has a clock for each cause. A job's
seconds are the difference between those clocks at its start and at its arrival.
"""

from enum import IntEnum
from typing import NamedTuple

from queuewright.by_reference import by_reference
from queuewright.engine.amounts import covers
from queuewright.engine.easy import opened_room
from queuewright.engine.limits import at_limit
from queuewright.engine.nodes import Minding, close_nodes, find_nodes, in_set
from queuewright.engine.state import NEVER, Line, Pool, Sim
from queuewright.engine.trail import Trail, all_out, enough_in_all, next_step, step
from queuewright.jit import inline, kernel, signed
from queuewright.records import Indices, Ints


class Cause(IntEnum):
    """Of those that hold at once, the first counts."""

    NOT_ELIGIBLE = 0
    HELD = 1
    OUTAGE = 2
    LIMIT = 3
    NOT_ENOUGH_FREE = 4
    FRAGMENTED = 5
    KEPT_BACK = 6
    UNEXPLAINED = 7


class Audit(NamedTuple):
    """What is learned of a schedule."""

    recorded: bool  # else it is a replay, in which a job that fits waits only for one ahead
    trail: Trail
    wanted_sets: Indices  # scratch: the node sets of the lines that do not fit
    soonest: Ints  # scratch, by node set: the first start of any of those lines
    soonest_older: Ints  # the same, of those seen so far
    cause: Ints  # by request: at present
    since: Ints  # by request: when its clocks were last read
    clock: Ints  # [request, cause]
    waited_s: Ints  # [job, cause]


@kernel
def follow(replay: Sim, books: Audit, started: int, max_events: int) -> int:
    """Go on from where `started` jobs have started, and return how many have now."""
    sim, audit = by_reference(replay), by_reference(books)
    trail = audit.trail
    for _ in range(max_events):
        if started == len(sim.start):
            break
        first_new, first_started = sim.state.arrived, started
        started = step(sim, trail, started, next_step(sim, trail, started))
        for job in range(first_new, sim.state.arrived):
            _read_clocks(sim, audit, job, -1)
        for job in trail.by_start[first_started:started]:
            _read_clocks(sim, audit, job, 1)
        for i in range(len(sim.pools)):
            if sim.pools[i].due:
                _judge(sim, audit, sim.pools[i])
    return started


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
    trail, request = audit.trail, sim.work.requests[line.request]
    possible = trail.possible[line.request]
    hopeful = possible and covers(room, line.probe, sim.state.guard)
    line.probe = 0
    if all_out(trail, request):
        return Cause.OUTAGE.value
    if at_limit(sim, request):
        return Cause.LIMIT.value
    for but_for_drains in range(hopeful * (1 + (sim.pools[request.pool].draining > 0))):
        sim.state.fenced = not but_for_drains
        if find_nodes(sim, request, line.job, Minding.NONE.value):
            return Cause.OUTAGE.value if but_for_drains else Cause.KEPT_BACK.value
    line.probe = request.share
    if not (possible and enough_in_all(trail, request, line.request, False)):
        return Cause.NOT_ENOUGH_FREE.value
    if not enough_in_all(trail, request, line.request, True):
        return Cause.OUTAGE.value
    splittable = request.first_node + 1 < request.end_node or request.gpu_slice > 0
    return Cause.FRAGMENTED.value if splittable else Cause.NOT_ENOUGH_FREE.value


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
            audit.soonest[node_set] = min(audit.soonest[node_set], audit.trail.start[lines[i].job])

    for i in range(len(lines)):  # oldest first
        line = lines[i]
        if _is_blocked(audit, line):
            node_set = sim.work.requests[line.request].node_set
            audit.soonest_older[node_set] = min(
                audit.soonest_older[node_set], audit.trail.start[line.job]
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
            until, audit.trail.start[job]
        ):
            for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
                if in_set(sim.work, node_set, sim.placed[slot]):
                    return True
    return False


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
