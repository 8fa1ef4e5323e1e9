"""Our allocator: the controller, and the servers' side of its protocol.

A slot is a token that exists once. It is with the controller, idle at one job's server, or granted
to one fragment, and it comes back when that fragment is answered. Only an idle slot changes hands,
so regions are resized under traffic without a collision, and the switch's program stays ATP's.

The controller learns only what servers report, after the fact. A report and the order that follows
take one `delay`, and a returned slot takes another to reach its next holder.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.aggregation.division import (
    COMPUTING,
    SENDING,
    Share,
    divide,
    line_rate_slots,
    new_shares,
    per_round_trip,
)
from queuewright.aggregation.mappings import Mapping
from queuewright.aggregation.setting import Job, Network
from queuewright.aggregation.slots import BYPASS, NEVER
from queuewright.jit import inline
from queuewright.records import I64, Record, Table, zeros

NO_GRANT = -2


class Holder(Record):
    """A job's server, as a holder of slots."""

    workers: I64
    enough: I64  # fragments in flight that keep its workers' links busy
    capacity: I64  # packets that its own link carries in a round trip
    idle: I64  # slots
    busy: I64
    bypassing: I64  # fragments granted without one
    phase: I64
    reported: I64  # the phase last sent to the controller
    heard_at: I64  # when that takes effect; NEVER once it has


class Returned(Record):
    ready: I64
    slot: I64


class Controller(Record):
    due: I64  # when `hand_over` next has work
    delay: I64
    head: I64  # of `Lending.returned`
    tail: I64
    recalled: I64  # slots so far that were taken from a job in the middle of a gradient


class Lending(NamedTuple):
    controller: Controller
    shares: Table[Share]  # by job
    holders: Table[Holder]  # by job
    idle: NDArray[np.int32]  # [job, i]: a stack
    returned: Table[Returned]  # a ring as long as the pool


def new_lending(jobs: Sequence[Job], mapping: Mapping, network: Network) -> Lending:
    """No job has arrived, and the controller has every slot."""
    pool = mapping.pool if mapping.lending else 0
    shares = new_shares(jobs, pool, mapping.lending or "fair", network)
    controller = zeros(Controller, 1)[0]
    controller["due"], controller["tail"] = NEVER, pool
    controller["delay"] = round(network.hand_over_us * 1e6 / 2)
    holders = zeros(Holder, len(jobs))
    holders["workers"], holders["heard_at"] = [job.workers for job in jobs], NEVER
    holders["enough"] = [line_rate_slots(job, network) for job in jobs]
    holders["capacity"] = [per_round_trip(job, network, job.packet_s(network)) for job in jobs]
    holders["bypassing"] = [len(window) for window in mapping.windows]
    returned = zeros(Returned, pool)
    returned["slot"] = np.arange(pool)
    return Lending(controller, shares, holders, np.zeros((len(jobs), pool), np.int32), returned)


@inline
def report(lending: Lending, job: int, phase: int, now: int) -> None:
    """A server has one report on its way at a time, and the next one says what is true by then."""
    holder, controller = lending.holders[job], lending.controller
    holder.phase = phase
    if holder.heard_at == NEVER and phase != holder.reported:
        holder.reported, holder.heard_at = phase, now + controller.delay
        controller.due = min(controller.due, holder.heard_at)


@inline
def take_back(lending: Lending, job: int, slot: int, now: int) -> None:
    """The fragment that had this slot is done with it."""
    holder = lending.holders[job]
    if slot == BYPASS:
        holder.bypassing -= 1
    else:
        holder.busy -= 1
        _keep(lending, job, slot)
        _return_surplus(lending, job, now)


@inline
def next_grant(lending: Lending, job: int) -> int:
    """A slot for one more fragment. Failing that BYPASS, while the server's link has room."""
    holder = lending.holders[job]
    if holder.idle:
        holder.idle -= 1
        holder.busy += 1
        return int(lending.idle[job][holder.idle])
    packets = holder.busy + holder.bypassing * holder.workers
    if holder.busy + holder.bypassing < holder.enough and packets < holder.capacity:
        holder.bypassing += 1
        return BYPASS
    return NO_GRANT


@inline
def hand_over(lending: Lending, now: int) -> None:
    """Carry out the controller's orders that have arrived by now."""
    controller, shares, returned = lending.controller, lending.shares, lending.returned
    controller.due, news = NEVER, False
    for job in range(len(shares)):
        holder = lending.holders[job]
        if holder.heard_at <= now:
            shares[job].phase, holder.heard_at, news = holder.reported, NEVER, True
            report(lending, job, holder.phase, now)
        controller.due = min(controller.due, holder.heard_at)
    if news:
        divide(shares, len(returned))
        for job in range(len(shares)):
            _return_surplus(lending, job, now)
    for phase in (SENDING, COMPUTING):
        for job in range(len(shares)):
            if shares[job].phase == phase:
                _top_up(lending, job, now)


@inline
def _top_up(lending: Lending, job: int, now: int) -> None:
    controller, holder = lending.controller, lending.holders[job]
    while holder.idle + holder.busy < lending.shares[job].size:
        first = lending.returned[controller.head % len(lending.returned)]
        if controller.head == controller.tail:
            return
        if first.ready > now:
            controller.due = min(controller.due, first.ready)
            return
        controller.head += 1
        _keep(lending, job, first.slot)


@inline
def _keep(lending: Lending, job: int, slot: int) -> None:
    holder = lending.holders[job]
    lending.idle[job][holder.idle] = slot
    holder.idle += 1


@inline
def _return_surplus(lending: Lending, job: int, now: int) -> None:
    controller, holder = lending.controller, lending.holders[job]
    while holder.idle and holder.idle + holder.busy > lending.shares[job].size:
        holder.idle -= 1
        last = lending.returned[controller.tail % len(lending.returned)]
        last.slot, last.ready = lending.idle[job][holder.idle], now + controller.delay
        controller.tail += 1
        controller.due = min(controller.due, last.ready)
        controller.recalled += holder.phase == SENDING
