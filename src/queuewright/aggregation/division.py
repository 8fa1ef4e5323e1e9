"""How many slots each job should have, given what the jobs are doing.

Each slot goes to the job that gains most by it, and the mode says what a gain is. In every mode,
the sizes at which all jobs gain alike are `slope * level - offset` for one common level, so the
pool is filled as water fills a basin.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from queuewright.aggregation.plain import plain
from queuewright.aggregation.setting import (
    DEFAULT_NETWORK,
    Job,
    Mode,
    Network,
    check_guarantees,
    check_sharing,
)
from queuewright.jit import inline
from queuewright.records import F64, I64, Record, Table, zeros

ABSENT, COMPUTING, SENDING = range(3)


class Share(Record):
    phase: I64  # as far as the controller has heard
    minimum: I64
    need: I64  # more slots than this gain it next to nothing
    most: I64
    slope: F64
    offset: F64
    limit: I64  # of the step in hand
    size: I64


class Region(NamedTuple):
    job: int
    base: int
    size: int


def plan(
    jobs: Sequence[Job], pool: int, mode: Mode = "fair", network: Network = DEFAULT_NETWORK
) -> list[Region]:
    """Each job's region while all of them send, which is the least that it is ever due."""
    shares = new_shares(jobs, pool, mode, network)
    shares["phase"] = SENDING
    shares = plain(shares)
    divide(shares, pool)
    sizes = [shares[i].size for i in range(len(jobs))]
    return [Region(job.id, sum(sizes[:i]), sizes[i]) for i, job in enumerate(jobs)]


def per_round_trip(job: Job, network: Network, packet_s: float) -> int:
    """How many packets a link must have in flight, never to be idle."""
    delay_s = network.round_trip_us / 1e6 + job.slowest_packet_s(network) + job.packet_s(network)
    return math.ceil(delay_s / packet_s)


def line_rate_slots(job: Job, network: Network) -> int:
    return min(per_round_trip(job, network, job.slowest_packet_s(network)), network.window)


def new_shares(jobs: Sequence[Job], pool: int, mode: Mode, network: Network) -> Table[Share]:
    check_sharing(jobs, pool)
    shares = zeros(Share, len(jobs))
    shares["most"], shares["slope"] = network.window, 1
    # After a loss, a longer window keeps the link busy while the hole is mended.
    shares["need"] = network.window if network.loss else [line_rate_slots(j, network) for j in jobs]
    if mode in ("weighted", "guaranteed"):
        shares["slope"] = [job.weight for job in jobs]
    if mode == "guaranteed":
        check_guarantees(jobs, pool)
        shares["minimum"] = [job.minimum for job in jobs]
    if mode == "throughput":
        shares["slope"], shares["offset"] = zip(*(_gain(job, network) for job in jobs), strict=True)
    return shares


def _gain(job: Job, network: Network) -> tuple[float, float]:
    """Slope and offset, where the gain is in iterations a second.

    A job sends its n fragments at r = unaided + k * size a second and computes for c, so it does
    r / (c r + n) iterations a second, and one more slot adds k n / (c r + n)². Setting that to
    1 / level² gives the size.
    """
    round_trip_s = network.round_trip_us / 1e6
    c, n = max((job.compute_ms + job.straggler_ms) / 1e3, round_trip_s), job.fragments
    unaided, k = 1 / (job.workers * job.packet_s(network)), (1 - 1 / job.workers) / round_trip_s
    return math.sqrt(n / k) / c, (n / c + unaided) / k


@inline
def divide(shares: Table[Share], pool: int) -> None:
    """After guarantees: what senders need, what the others will need, and then the rest."""
    for i in range(len(shares)):
        shares[i].size = 0 if shares[i].phase == ABSENT else shares[i].minimum
    for step in range(3):
        for i in range(len(shares)):
            share = shares[i]
            served = share.phase >= (SENDING if step == 0 else COMPUTING)
            wanted = share.most if step == 2 else share.need
            share.limit = max(share.size, wanted if served else 0)
        _fill(shares, pool)


@inline
def _fill(shares: Table[Share], pool: int) -> None:
    low = high = 0.0
    for i in range(len(shares)):
        high = max(high, (shares[i].limit + 1 + shares[i].offset) / shares[i].slope)
    for _ in range(64):
        middle = (low + high) / 2
        if _total_at(shares, middle) <= pool:
            low = middle
        else:
            high = middle
    left = pool - _total_at(shares, low)
    for i in range(len(shares)):
        size = _size_at(shares[i], low)
        tied = min(_size_at(shares[i], high) - size, left)
        shares[i].size = size + tied
        left -= tied


@inline
def _total_at(shares: Table[Share], level: float) -> int:
    total = 0
    for i in range(len(shares)):
        total += _size_at(shares[i], level)
    return total


@inline
def _size_at(share: Share, level: float) -> int:
    return int(min(max(share.slope * level - share.offset, share.size), share.limit))
