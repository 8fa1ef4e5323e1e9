"""Each node's expected future, by time limits: a sorted list of changes in what is free.

A change's *moment* is twice its time, plus one where a reservation takes rather than a job gives
back, so that at any one second what is given back comes first.
"""

from queuewright.engine.state import Change, NodeState
from queuewright.jit import ONE, inline, unsigned
from queuewright.records import Table


@inline
def gives_at(time: int) -> int:
    return 2 * time


@inline
def takes_at(time: int) -> int:
    return 2 * time + 1


@inline
def time_of(moment: int) -> int:
    return moment >> 1


@inline
def add_change(timeline: Table[Change], node: NodeState, moment: int, amount: int) -> None:
    """Changes at the same moment merge, so adding the opposite of a change removes it."""
    first, end = unsigned(node.first_change), unsigned(node.end_change)
    at = _search(timeline, first, end, moment)
    # The list grows at its early end, since most jobs are short.
    if at == end or timeline[at].moment != moment:
        while first < at:
            timeline[first - ONE] = timeline[first]
            first += ONE
        timeline[at - ONE].moment, timeline[at - ONE].amount = moment, amount
        node.first_change -= 1
    elif timeline[at].amount == -amount:
        while at > first:
            timeline[at] = timeline[at - ONE]
            at -= ONE
        node.first_change += 1
    else:
        timeline[at].amount += amount


@inline
def _search(timeline: Table[Change], first: int, end: int, moment: int) -> int:
    """The first change at or after `moment`. Halving pays only while the list is long."""
    while end - first > 24:
        middle = (first + end) >> ONE
        later = timeline[middle].moment >= moment
        first, end = (first, middle) if later else (middle, end)
    while first < end and timeline[first].moment < moment:
        first += ONE
    return first
