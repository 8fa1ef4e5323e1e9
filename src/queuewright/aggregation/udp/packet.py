"""A packet's bytes: a header, the slots that an answer grants, and 62 values."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuewright.aggregation.server import MAX_GRANTS
from queuewright.aggregation.setting import VALUES, Job
from queuewright.aggregation.slots import BYPASS
from queuewright.aggregation.udp.fixed_point import Values

ANSWER, RESEND, COLLIDED, CONGESTED, SUMMED, FLOATS, OVERFLOW = (1 << bit for bit in range(7))

_HEADER = struct.Struct("<8sBHIiQQQQB")
MAX_BYTES = _HEADER.size + 4 * MAX_GRANTS + 8 * VALUES


class Packet(NamedTuple):
    flags: int
    job: int  # its position among the jobs
    workers: int
    slot: int
    seq: int
    end: int  # the fragment after the array's last
    length: int  # of the array, so that arrays of different lengths are never summed
    first_grant: int
    grants: Sequence[int]
    values: Values


def encode(packet: Packet, key: bytes) -> bytes:
    fields, grants = packet[:-2], packet.grants
    header = _HEADER.pack(key, *fields, len(grants)) + struct.pack(f"<{len(grants)}i", *grants)
    return header + packet.values.astype(_value_type(packet.flags)).tobytes()


def decode(data: bytes, key: bytes, jobs: Sequence[Job], pool: int) -> Packet | None:
    """None if it is malformed, or belongs to another fabric."""
    if len(data) < _HEADER.size:
        return None
    its_key, flags, job, workers, slot, seq, end, length, first, count = _HEADER.unpack_from(data)
    values_at, kind = _HEADER.size + 4 * count, _value_type(flags)
    if its_key != key or count > MAX_GRANTS or len(data) != values_at + VALUES * kind.itemsize:
        return None
    grants = struct.unpack_from(f"<{count}i", data, _HEADER.size)
    if not (job < len(jobs) and 0 < workers < 2 ** jobs[job].workers and seq < end):
        return None
    if not all(BYPASS <= named < pool for named in (slot, *grants)):
        return None
    values = np.frombuffer(data, kind, offset=values_at)
    return Packet(flags, job, workers, slot, seq, end, length, first, grants, values)


def _value_type(flags: int) -> np.dtype[np.generic]:
    return np.dtype("<f8" if flags & FLOATS else "<i4")
