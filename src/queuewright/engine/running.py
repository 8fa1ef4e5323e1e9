"""Starting and ending jobs. Only this module reads their true run times."""

from queuewright.engine.nodes import give_back, take
from queuewright.engine.queue import wake_all
from queuewright.engine.state import NEVER, NO_USER, Event, Request, Sim
from queuewright.jit import ONE, inline, unsigned
from queuewright.records import Table


@inline
def start_job(sim: Sim, request: Request, job: int) -> None:
    """Start a job on the nodes in its slots."""
    state = sim.state
    sim.start[job] = state.now
    take(sim, request, job)
    _count_usage(sim, request, 1)
    state.running += 1
    _push(sim.endings, unsigned(state.running), state.now + sim.work.run_s[job], job)


@inline
def next_end(sim: Sim) -> int:
    return sim.endings[1].time


@inline
def end_next_job(sim: Sim) -> None:
    state = sim.state
    job = sim.endings[1].job
    _pop(sim.endings, unsigned(state.running))
    state.running -= 1
    state.finished += 1
    request = sim.work.requests[sim.work.request_of[job]]
    give_back(sim, request, job)
    _count_usage(sim, request, -1)
    sim.pools[request.pool].due = True
    if state.limited:  # its user may be waiting in any pool
        wake_all(sim)


@inline
def _count_usage(sim: Sim, request: Request, sign: int) -> None:
    if sim.state.limited and request.user != NO_USER:
        used = sim.usage[request.user]
        used.jobs += sign
        used.cpus += sign * request.cpus
        used.gpu_milli += sign * request.gpu_milli


# The heap counts from 1. Entry 0 is earlier than any end and the entry after the last is NEVER,
# so that neither loop has a bound to check.


@inline
def _push(heap: Table[Event], size: int, time: int, job: int) -> None:
    heap[size + ONE].time = NEVER
    at = size
    while heap[at >> ONE].time > time:
        heap[at] = heap[at >> ONE]
        at >>= ONE
    heap[at].time = time
    heap[at].job = job


@inline
def _pop(heap: Table[Event], size: int) -> None:
    time, job = heap[size].time, heap[size].job
    heap[size].time = NEVER
    if size == ONE:
        return
    at = ONE
    while True:
        child = min(at << ONE, size)
        child += unsigned(heap[child + ONE].time < heap[child].time)
        if heap[child].time >= time:
            break
        heap[at] = heap[child]
        at = child
    heap[at].time = time
    heap[at].job = job
