"""One worker's end of an all-reduce."""

import time
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuewright.aggregation.plain import plain
from queuewright.aggregation.sender import (
    NOTHING,
    grant_at,
    hear,
    learn,
    new_senders,
    next_packet,
    time_out,
)
from queuewright.aggregation.setting import VALUES
from queuewright.aggregation.udp.fixed_point import to_fixed
from queuewright.aggregation.udp.packet import CONGESTED, FLOATS, OVERFLOW, RESEND, Packet
from queuewright.aggregation.udp.port import LOOPBACK, Port, Setup, bound_socket
from queuewright.errors import InputError


class Worker:
    """Worker `rank` of the job at position `job`. One worker serves for all of a job's arrays."""

    def __init__(self, setup: Setup, job: int, rank: int, host: str = LOOPBACK) -> None:
        if not (0 <= job < len(setup.jobs) and 0 <= rank < setup.jobs[job].workers):
            raise InputError(f"The fabric has no worker {rank} of a job at position {job}.")
        self._setup, self._job, self._rank = setup, job, rank
        own = setup.jobs[job]
        is_last = rank == own.workers - 1
        self._packet_s = (own.slowest_packet_s if is_last else own.packet_s)(setup.network)
        senders, rings = new_senders([job], setup.mapping, setup.network)
        self._sender, self._ring = plain(senders[0]), plain(rings[0])
        self._udp = bound_socket(host)
        self._port = Port(self._udp, setup, f"worker {job} {rank}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._udp.close()

    def all_reduce(self, array: ArrayLike) -> NDArray[np.float64]:
        """The sum of every worker's array, each rounded to a multiple of 1 / scale.

        A fragment that overflows 32 bits is summed in floats instead, unrounded.
        """
        given, setup, sender, ring = np.asarray(array), self._setup, self._sender, self._ring
        if given.dtype.kind not in "biuf":
            raise InputError(f"Only real numbers can be summed, and these are {given.dtype}.")
        if sender.answered != sender.end:
            raise TimeoutError("This worker's last all-reduce never ended.")
        numbers = np.pad(given.ravel().astype(float), (0, -given.size % VALUES)).reshape(-1, VALUES)
        fixed, total = to_fixed(numbers, setup.scale), np.empty_like(numbers)
        overflowed = np.zeros(len(numbers), bool)
        first = sender.end
        sender.end += len(numbers)

        def send(seq: int, resend: bool) -> None:
            in_floats = overflowed[seq - first]
            flags = (RESEND if resend else 0) | (FLOATS if in_floats else 0)
            header = flags, self._job, 1 << self._rank, grant_at(ring, seq).slot, seq, sender.end
            values = (numbers if in_floats else fixed)[seq - first]
            self._port.send(
                Packet(*header, given.size, 0, (), values), setup.switch, self._packet_s
            )

        silence_s, heard_at = setup.silence_s(self._job), time.monotonic()
        alarm = heard_at + max(silence_s, setup.timeout_s / 20)  # others may still be computing
        while sender.answered < sender.end:
            while (due := next_packet(sender, ring))[0] != NOTHING:
                send(*due)
            if time.monotonic() > heard_at + setup.timeout_s:
                raise TimeoutError(
                    f"{setup.jobs[self._job].label}, worker {self._rank}: no sum for"
                    f" {setup.timeout_s:g} s. A worker is dead, or has an array of another length."
                )
            received = self._port.receive(min(alarm, heard_at + setup.timeout_s))
            if received is None:
                time_out(sender)
                alarm = time.monotonic() + silence_s
                continue
            answer, source = received
            row = answer.seq - first
            if source != setup.switch or not sender.answered <= answer.seq < sender.sent:
                continue
            if answer.flags & OVERFLOW:
                if not overflowed[row]:
                    overflowed[row] = True
                    send(answer.seq, True)
            elif hear(sender, ring, answer.seq, bool(answer.flags & CONGESTED)):
                total[row] = answer.values / (1 if answer.flags & FLOATS else setup.scale)
                for seq, slot in enumerate(answer.grants, answer.first_grant):
                    learn(ring, seq, slot)
                heard_at = time.monotonic()
                alarm = heard_at + silence_s
        return total.ravel()[: given.size].reshape(given.shape)
