"""The schemes: which slot each fragment of each job uses."""

import functools
import itertools
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from queuewright.aggregation.division import line_rate_slots, plan
from queuewright.aggregation.setting import (
    DEFAULT_NETWORK,
    MODES,
    Job,
    Mode,
    Network,
    check_sharing,
)
from queuewright.aggregation.slots import BYPASS
from queuewright.errors import InputError

SCHEMES = {
    "none": "No aggregation",
    "atp": "ATP",
    "atp-rehash": "ATP with rehash",
    "atp-cc": "ATP with congestion control",
    "switchml": "SwitchML's equal pools",
    "regions": "Static regions",
    "fair": "Lending, fair",
    "weighted": "Lending, weighted",
    "guaranteed": "Lending, guaranteed",
    "throughput": "Lending, best throughput",
    "ideal": "Unlimited pool",
}


@dataclass(frozen=True)
class Mapping:
    """A scheme as data. The answer to each fragment tells the workers the slot of a later one."""

    pool: int
    windows: Sequence[Sequence[int]]
    """By job: the slots of its first fragments, or BYPASS. Later ones repeat the cycle."""
    spares: Sequence[Sequence[int]] = ()
    """By job: after a collision, that place in the cycle moves to the next of these."""
    congestion_control: bool = False
    lending: Mode | None = None
    """With a mode, there is no cycle: a controller deals out the slots."""

    def __post_init__(self) -> None:
        for slots in (*self.windows, *self.spares):
            if len(slots) and not BYPASS <= np.min(slots) <= np.max(slots) < self.pool:
                raise InputError(f"A mapping names a slot outside its pool of {self.pool:,}.")


def mapping(
    scheme: str, jobs: Sequence[Job], pool: int, network: Network = DEFAULT_NETWORK, seed: int = 0
) -> Mapping:
    if scheme not in SCHEMES:
        raise InputError(f"There is no scheme {scheme!r}. Choose from {', '.join(SCHEMES)}.")
    check_sharing(jobs, pool)
    window, unaided = network.window, [BYPASS] * network.window
    if scheme in MODES:
        # Workers begin every gradient without slots, so that those of a computing job are all in
        # its server's hands, and can be lent without asking the workers.
        openings = [unaided[: -(-line_rate_slots(job, network) // job.workers)] for job in jobs]
        return Mapping(pool, openings, lending=scheme)
    if scheme == "ideal":
        total = len(jobs) * window
        return Mapping(total, [range(base, base + window) for base in range(0, total, window)])
    if scheme == "none" or not pool:
        return Mapping(0, [unaided] * len(jobs))
    if scheme == "switchml":
        size = min(pool // len(jobs), window)
        return Mapping(pool, [range(i * size, (i + 1) * size) or unaided for i in range(len(jobs))])
    if scheme == "regions":
        cycles = [
            [*range(base, base + size)] * (window // size) if size else unaided
            for _, base, size in plan(jobs, pool, "weighted", network)
        ]
        return Mapping(pool, cycles)
    # ATP's hash never returns if the window is larger than the pool, so its users shorten that.
    hashed = [atp_slots(job.id, min(window, pool), pool) for job in jobs]
    if scheme == "atp":
        return Mapping(pool, hashed)
    random = np.random.default_rng(seed)
    spares = [random.permutation(np.setdiff1d(np.arange(pool), own)).tolist() for own in hashed]
    return Mapping(pool, hashed, spares, congestion_control=scheme == "atp-cc")


@functools.lru_cache(maxsize=256)
def atp_slots(job_id: int, count: int = 1200, pool: int = 20_000) -> tuple[int, ...]:
    """ATP's table: a CRC of job and window position, salted until the slot is new to the job."""
    if count > pool:
        raise InputError(f"A pool of {pool:,} has no {count:,} different slots.")
    slots: dict[int, None] = {}
    for position in range(count):
        for salt in itertools.count():
            # ATP's low byte of salt carries at 255.
            key = struct.pack("<HHBB", job_id, position, salt % 255, salt // 255)
            if (slot := (zlib.crc32(key) & 0xFFFF) % pool) not in slots:
                slots[slot] = None
                break
    return tuple(slots)
