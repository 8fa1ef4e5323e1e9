"""The hand-over of item blocks from each worker to the next.

Workers sit in a ring, and each starts with a few blocks *in hand*, so that it need not wait for
its neighbour. Blocks never overtake each other, so a worker's step number says which block it is
on, and a link needs only one counter: how many blocks have been passed along it.

A counter has one writer. Passing a block is one store with release order, and looking for one is
one load with acquire order: there is no lock and no retry. A worker may take step `t` once its
neighbour has finished step `t - in_hand`, which was on the same block. So a block has one owner,
and the result does not depend on timing.
"""

import time
from typing import NamedTuple

import numpy as np

from queuewright.factorize.machine import load_acquire, store_release
from queuewright.jit import inline, kernel
from queuewright.records import Ints

IN_FLIGHT = 3
"""In hand where blocks must be copied: one arrives, one is computed on, and one leaves."""
_SPINS = 50_000
"""Some tens of microseconds, which is what a sleep would cost."""
_COUNTER_STRIDE = 16
"""Counters lie 128 bytes apart, since some processors fetch cache lines in pairs."""


class StoppedError(Exception):
    """Another worker, or the user, has stopped the ring."""


class Seat(NamedTuple):
    inbox: Ints
    outbox: Ints
    stop: Ints
    """Shared by the whole ring. Each of the three is a counter."""
    first_block: int
    blocks: int
    in_hand: int


def counters(count: int) -> list[Ints]:
    return list(np.zeros((count, _COUNTER_STRIDE), np.int64))


def first_block(position: int, seats: int, in_hand: int) -> int:
    """The worker at `position` holds this block and the next few, before and after an epoch."""
    return -position % seats * in_hand


def alone(blocks: int) -> Seat:
    """In a ring of one."""
    link, stop = counters(2)
    return Seat(link, link, stop, 0, blocks, blocks)


@inline
def block_at(seat: Seat, step: int) -> int:
    return (seat.first_block + step) % seat.blocks


@inline
def may_take(seat: Seat, step: int) -> bool:
    """False if the ring has stopped, or the block does not come very soon."""
    for _ in range(_SPINS):
        if step < load_acquire(seat.inbox, 0) + seat.in_hand:
            return not load_acquire(seat.stop, 0)
    return False


@inline
def pass_on(seat: Seat, step: int) -> None:
    store_release(seat.outbox, 0, step + 1)


@kernel
def read(counter: Ints) -> int:
    return int(load_acquire(counter, 0))


@kernel
def publish(counter: Ints, count: int) -> None:
    store_release(counter, 0, count)


def has_arrived(seat: Seat, step: int) -> bool:
    if read(seat.stop):
        raise StoppedError
    return step < read(seat.inbox) + seat.in_hand


def wait_for(seat: Seat, step: int) -> float:
    """The seconds until the block came. Sleeping leaves the core to a neighbour that shares it."""
    began = time.perf_counter()
    while not has_arrived(seat, step):
        nap(time.perf_counter() - began)
    return time.perf_counter() - began


def nap(idle_s: float) -> None:
    """The longer nothing has happened, the less often it is worth looking."""
    time.sleep(min(idle_s / 8, 0.001))
