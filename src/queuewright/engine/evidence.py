"""Follow a record, and at regular moments look for jobs that its scheduler *passed over*.

Such a job is under no known limit, fits, and would delay no reservation. The record does not say
who had one, so it must spare every job that may have: the oldest that does not fit, and any that
really started by the time that a reservation would have given it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.by_reference import by_reference
from queuewright.engine.limits import at_limit, count_usage
from queuewright.engine.nodes import Minding, find_nodes
from queuewright.engine.reservation import forget, reserve
from queuewright.engine.state import NEVER, NO_JOB, Pool, Sim
from queuewright.engine.trail import Trail, next_step, step
from queuewright.jit import inline, kernel, signed
from queuewright.records import I64, U32, Indices, Ints, Record, Table

_ROOM_AHEAD_S = 86_400
_MOST_RESERVATIONS = 32  # tried at one look


class Sighting(Record):
    time: I64
    job: U32  # the first of its line


class Looks(Record):
    time: I64  # of the next
    step_s: I64
    first: I64  # the time of the first
    spell_s: I64  # a job must be passed over for this long to count as held
    started: I64  # jobs so far
    found: I64  # sightings so far


class Watch(NamedTuple):
    trail: Trail
    looks: Looks
    sightings: Table[Sighting]
    blocked: Indices  # scratch: the first job of each line that does not fit
    peaks: NDArray[np.float64]  # [pool, look]: the most in use until the next, as a share
    weight: NDArray[np.float64]  # by request: its size, as such a share
    seen_at: Ints  # by job: the last look at which it was passed over
    seen_since: Ints  # by job: the first of that spell
    held_until: Ints  # by job: the end of its last spell that was long enough


@kernel
def watch_record(replay: Sim, notes: Watch) -> None:
    """Go on until every job has started, or there may be no room for more sightings."""
    sim, watch = by_reference(replay), by_reference(notes)
    looks = watch.looks
    while looks.started < len(sim.start) and looks.found + len(sim.lines) <= len(watch.sightings):
        now = next_step(sim, watch.trail, looks.started)
        if now <= looks.time:
            looks.started = step(sim, watch.trail, looks.started, now)
            continue
        sim.state.now, before = looks.time, looks.found
        for i in range(len(sim.pools)):
            _look(sim, watch, sim.pools[i])
        for i in range(before, looks.found):
            _mark_line(sim, watch, watch.sightings[i].job)
        looks.time += looks.step_s


@inline
def _look(sim: Sim, watch: Watch, pool: Pool) -> None:
    looks, first, blocked, longest_s = watch.looks, watch.looks.found, 0, 0
    for i in range(pool.first_line, pool.end_line):
        line = sim.lines[i]
        request = sim.work.requests[line.request]
        if at_limit(sim, request) or not watch.trail.possible[line.request]:
            continue
        if find_nodes(sim, request, line.job, Minding.NONE.value):
            sighting = watch.sightings[looks.found]
            sighting.time, sighting.job = looks.time, line.job
            looks.found, longest_s = looks.found + 1, max(longest_s, request.limit_s)
        else:
            watch.blocked[blocked], blocked = line.job, blocked + 1

    tried = 0
    for i in range(blocked):
        job, start = watch.blocked[i], watch.trail.start[watch.blocked[i]]
        if looks.found == first or tried == _MOST_RESERVATIONS:
            break
        if i == 0 or start < looks.time + longest_s:
            forget(sim, pool)
            reserve(sim, pool, sim.work.request_of[job])
            tried += 1
            if i == 0 or start <= pool.shadow:
                _drop_those_in_the_way(sim, watch, pool, first)


@inline
def _drop_those_in_the_way(sim: Sim, watch: Watch, pool: Pool, first: int) -> None:
    end, watch.looks.found = watch.looks.found, first
    for i in range(first, end):
        job = watch.sightings[i].job
        request = sim.work.requests[sim.work.request_of[job]]
        ends_in_time = sim.state.now + request.limit_s <= pool.shadow
        if ends_in_time or find_nodes(sim, request, job, Minding.CLAIMS.value):
            watch.sightings[watch.looks.found].job = job
            watch.looks.found += 1


@inline
def _mark_line(sim: Sim, watch: Watch, first: int) -> None:
    """Mark it, and the identical jobs behind it as far as their limits allow, if the record had
    room for it through its time limit. A job may well wait for a reservation that we cannot see."""
    index, now = sim.work.request_of[first], sim.state.now
    request, marked, job = sim.work.requests[index], 0, signed(first)
    peaks, peak, step_s = watch.peaks[request.pool], 0.0, watch.looks.step_s
    look = (now - watch.looks.first) // step_s
    for i in range(look, min(look + 1 + min(request.limit_s, _ROOM_AHEAD_S) // step_s, len(peaks))):
        peak = max(peak, peaks[i])
    if peak + watch.weight[index] > 1 + 1e-9:
        return
    while job != NO_JOB and not at_limit(sim, request):
        if sim.start[job] == NEVER:
            if watch.seen_at[job] != now - step_s:
                watch.seen_since[job] = now
            if now - watch.seen_since[job] >= watch.looks.spell_s:
                watch.held_until[job] = now
            watch.seen_at[job], marked = now, marked + 1
            count_usage(sim, request, now, 1)
        job = signed(sim.behind[job])
    count_usage(sim, request, now, -marked)
