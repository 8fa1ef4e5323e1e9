"""A binary heap of events, the earliest first.

It counts from 1. Entry 0 is earlier than any event and the entry after the last is NEVER, so that
neither loop has a bound to check.
"""

from queuewright.engine.state import NEVER, Event
from queuewright.jit import ONE, inline, unsigned
from queuewright.records import Table


@inline
def push(heap: Table[Event], size: int, time: int, job: int) -> None:
    """`size` counts the new entry."""
    heap[size + ONE].time = NEVER
    lift(heap, size, time, job)


@inline
def lift(heap: Table[Event], at: int, time: int, job: int) -> None:
    """Give the entry at this position an earlier time."""
    while heap[at >> ONE].time > time:
        heap[at] = heap[at >> ONE]
        at >>= ONE
    heap[at].time = time
    heap[at].job = job


@inline
def pop(heap: Table[Event], size: int) -> None:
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
