"""The waiting jobs: each pool's lines, kept in the order in which the policy takes them."""

import math

from queuewright.engine.priority import priority, update_points
from queuewright.engine.state import NO_JOB, Line, Pool, Sim
from queuewright.jit import ONE, inline, signed, unsigned
from queuewright.model.policy import Form, Order
from queuewright.records import Table


@inline
def enqueue(sim: Sim, job: int) -> None:
    index = sim.work.request_of[job]
    request = sim.work.requests[index]
    pool = sim.pools[request.pool]
    pool.due = True
    ahead, sim.last[index], sim.behind[job] = sim.last[index], job, NO_JOB
    if ahead != NO_JOB:
        sim.behind[ahead] = job
        return

    update_points(sim.slurm, index)
    at = unsigned(pool.end_line)
    pool.end_line += 1
    line = sim.lines[at]
    line.score, line.job, line.request = score(sim, job), job, index
    line.limit_s = request.limit_s
    line.probe = request.share if pool.flat else 0
    if not sim.state.in_turn:
        at = _rise(sim.lines, unsigned(pool.first_line), at)
    pool.first_unseen = min(unsigned(pool.first_unseen), at)


@inline
def dequeue(sim: Sim, pool: Pool, at: int) -> None:
    """Take the first job off the line at this position. No line ahead of it moves."""
    line = sim.lines[at]
    if sim.behind[line.job] == NO_JOB:
        sim.last[line.request] = NO_JOB
    pool.end_line = move_up(sim, sim.lines, at, unsigned(pool.end_line))


@inline
def move_up(sim: Sim, lines: Table[Line], at: int, end: int) -> int:
    """Let a line's next job stand for it, or drop it if it has none. Return the new end."""
    line = lines[at]
    job, request, limit_s, probe = sim.behind[line.job], line.request, line.limit_s, line.probe
    if job == NO_JOB:
        return drop_line(lines, at, end)
    rank = score(sim, job)
    while at + ONE < end and _precedes(lines[at + ONE], rank, job):
        lines[at] = lines[at + ONE]
        at += ONE
    _set(lines[at], rank, job, request, limit_s, probe)
    return end


@inline
def drop_line(lines: Table[Line], at: int, end: int) -> int:
    while at + ONE < end:
        lines[at] = lines[at + ONE]
        at += ONE
    return at


@inline
def reorder(sim: Sim, pool: Pool) -> None:
    """Score every line anew. Few overtake between two events, so insertion sort suits."""
    for at in range(pool.first_line, pool.end_line):
        update_points(sim.slurm, sim.lines[at].request)
        sim.lines[at].score = score(sim, sim.lines[at].job)
        _rise(sim.lines, unsigned(pool.first_line), unsigned(at))
    pool.first_unseen, pool.scored_at = pool.first_line, sim.slurm.clock.calc_at


@inline
def _rise(lines: Table[Line], first: int, at: int) -> int:
    line = lines[at]
    rank, job, request, limit_s, probe = (
        line.score,
        line.job,
        line.request,
        line.limit_s,
        line.probe,
    )
    while at > first and not _precedes(lines[at - ONE], rank, job):
        lines[at] = lines[at - ONE]
        at -= ONE
    _set(lines[at], rank, job, request, limit_s, probe)
    return at


@inline
def _set(line: Line, rank: float, job: int, request: int, limit_s: int, probe: int) -> None:
    line.score, line.job, line.request, line.limit_s, line.probe = (
        rank,
        job,
        request,
        limit_s,
        probe,
    )


@inline
def _precedes(line: Line, rank: float, job: int) -> bool:
    return (line.score < rank) | ((line.score == rank) & (line.job < job))


@inline
def wake_all(sim: Sim) -> None:
    """Have every line of every pool looked at again."""
    for i in range(len(sim.pools)):
        sim.pools[i].due, sim.pools[i].first_unseen = True, 0


@inline
def score(sim: Sim, job: int) -> float:
    """A job's place in the order. Of two identical jobs, the older never scores higher."""
    state = sim.state
    if state.in_turn:
        return 0.0
    index, since = unsigned(sim.work.request_of[job]), signed(sim.since[job])
    request, since_first_s = sim.work.requests[index], since - sim.state.first
    if state.order == Order.ARRIVAL:
        return float(since_first_s)
    if state.order == Order.MULTIFACTOR:  # the fraction lets the older go first in a tie
        level = sim.slurm.standing[index].tier + priority(sim.slurm, index, since)
        return since_first_s / 2.0**32 - level
    if state.order == Order.PRODUCT:
        value = _form(state.limit_form, request.limit_s) * _form(state.size_form, request.size)
        if state.arrival_weight:
            value += state.arrival_weight * math.log10(max(since_first_s, 1))
        return value
    stretch: float = (state.now - since) / request.limit_s
    if state.order == Order.WFP3:
        return -stretch * stretch * stretch * request.size
    return -stretch / max(math.log2(request.size), 1e-15)  # serial jobs before all others


@inline
def _form(form: int, value: float) -> float:
    if form == Form.SQRT:
        return math.sqrt(value)
    if form == Form.LOG10:
        return math.log10(value)
    return float(value) if form == Form.LINEAR else 1.0
