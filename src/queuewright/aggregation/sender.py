"""A worker's window: what it may send, what it must send again, and ATP's congestion control."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from queuewright.aggregation.mappings import Mapping
from queuewright.aggregation.server import open_ring, ring_size
from queuewright.aggregation.setting import Network
from queuewright.aggregation.slots import I32
from queuewright.jit import inline, unsigned
from queuewright.records import I64, Flag, Record, Table, zeros

NOTHING = -1
FIRST_PATIENCE = 250  # silences, until a gradient's first answer: other workers may still compute
_THREAD_WINDOW, _THREAD_STEP = 100, 4  # ATP splits a window among threads, and each grows its part


class Grant(Record):
    seq: I64
    slot: I32
    answered: Flag


class Sender(Record):
    answered: I64  # every fragment before this one is
    sent: I64
    end: I64  # of the gradient
    resent: I64  # holes from here to `overtaken` are still to be sent again
    overtaken: I64
    window: I64
    max_window: I64
    threads: I64  # 0 without congestion control
    round_end: I64


def new_senders(
    jobs: Sequence[int], mapping: Mapping, network: Network
) -> tuple[Table[Sender], Sequence[Table[Grant]]]:
    """A sender and its ring of grants for each of `jobs`, which are positions in the mapping."""
    senders = zeros(Sender, len(jobs))
    most = [network.window if mapping.lending else len(mapping.windows[job]) for job in jobs]
    senders["window"] = senders["max_window"] = most
    if mapping.congestion_control:
        senders["threads"] = np.ceil(senders["window"] / _THREAD_WINDOW)
        senders["round_end"] = senders["window"] - 1
    rings = np.zeros((len(jobs), ring_size(network)), Grant.dtype)
    for ring, job in zip(rings, jobs, strict=True):
        open_ring(ring, mapping.windows[job])
    return senders, cast(Sequence[Table[Grant]], rings)


@inline
def grant_at(ring: Table[Grant], seq: int) -> Grant:
    return ring[unsigned(seq & (len(ring) - 1))]


@inline
def hear(sender: Sender, ring: Table[Grant], seq: int, congested: bool) -> bool:
    """Take in the answer to a fragment. Return whether it is news."""
    if not sender.answered <= seq < sender.sent or grant_at(ring, seq).answered:
        return False
    grant_at(ring, seq).answered = True
    sender.overtaken = max(sender.overtaken, seq)
    while sender.answered < sender.sent and grant_at(ring, sender.answered).answered:
        sender.answered += 1
    if sender.threads and seq >= sender.round_end:
        window = sender.window // 2 if congested else sender.window + _THREAD_STEP * sender.threads
        sender.window = min(max(window, sender.threads), sender.max_window)
        sender.round_end += sender.window
    return True


@inline
def learn(ring: Table[Grant], seq: int, slot: int) -> None:
    grant = grant_at(ring, seq)
    grant.seq, grant.slot, grant.answered = seq, slot, False


@inline
def time_out(sender: Sender) -> None:
    """Send the holes again, or else the first fragment. At the end, nothing can overtake a hole."""
    last = sender.sent if sender.sent == sender.end else sender.answered + 1
    sender.resent, sender.overtaken = sender.answered, max(sender.overtaken, last)


@inline
def next_packet(sender: Sender, ring: Table[Grant]) -> tuple[int, bool]:
    """The fragment to send now, or NOTHING, and whether it is a resend."""
    sender.resent = max(sender.resent, sender.answered)
    while sender.resent < sender.overtaken:
        sender.resent += 1
        if not grant_at(ring, sender.resent - 1).answered:
            return sender.resent - 1, True
    seq = sender.sent
    if seq < min(sender.end, sender.answered + sender.window) and grant_at(ring, seq).seq == seq:
        sender.sent += 1
        return seq, False
    return NOTHING, False
