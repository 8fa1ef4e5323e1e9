"""What the switch does with an aggregator, in the packet model and over UDP alike.

A *fragment* is one packet's worth of a gradient, which every worker sends under the same
sequence number. A slot is tagged with the fragment that it sums, so a wrong choice of slot costs
time and never spoils a sum. Sets of workers are bitmaps.
"""

from typing import Annotated

from queuewright.jit import inline
from queuewright.records import I64, U32, Flag, Record

I32 = Annotated[int, "i4"]
BYPASS = -1  # in place of a slot: the fragment is summed by the server
NEVER = 2**62  # times are picoseconds
PS_PER_S = 10**12


class Slot(Record):
    seq: I64
    since: I64
    workers: U32  # summed so far
    job: Annotated[int, "u2"]
    taken: Flag


@inline
def claim(slot: Slot, job: int, seq: int, resend: bool, now: int, lease: int) -> bool:
    """Whether this packet may be added to the slot. If not, it goes on to the server as it is.

    The lease ends a claim that nothing else would: that of a late duplicate, or of a dead job.
    """
    if slot.taken and slot.job == job and slot.seq == seq:
        return True
    if resend or (slot.taken and now - slot.since < lease):
        return False
    slot.taken, slot.job, slot.seq, slot.since, slot.workers = True, job, seq, now, 0
    return True


@inline
def add(slot: Slot, workers: int, everyone: int, resend: bool) -> int:
    """The workers whose sum now leaves for the server, if any. A resend flushes a partial sum."""
    slot.workers |= workers
    if resend:
        slot.taken = False
    return slot.workers if resend or slot.workers == everyone else 0


@inline
def release(slot: Slot, job: int, seq: int) -> None:
    """The server's answer passes."""
    if slot.job == job and slot.seq == seq:
        slot.taken = False
