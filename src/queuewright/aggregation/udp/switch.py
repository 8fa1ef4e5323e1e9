"""The switch: `slots.py`, with real values in the slots."""

import time

from queuewright.aggregation.plain import plain
from queuewright.aggregation.slots import BYPASS, PS_PER_S, Slot, add, claim, release
from queuewright.aggregation.udp.fixed_point import plus
from queuewright.aggregation.udp.packet import (
    ANSWER,
    COLLIDED,
    CONGESTED,
    FLOATS,
    RESEND,
    SUMMED,
    Packet,
)
from queuewright.aggregation.udp.port import Address, Port, Setup
from queuewright.records import zeros

_LEASE_SILENCES = 3  # by then the workers of a live fragment have sent it again


class Switch:
    def __init__(self, port: Port, setup: Setup) -> None:
        self._port, self._setup = port, setup
        self._slots = plain(zeros(Slot, setup.mapping.pool))
        self._sums: dict[int, Packet] = {}
        self._workers: list[dict[int, Address]] = [{} for _ in setup.jobs]
        silence_s = max(map(setup.silence_s, range(len(setup.jobs))))
        self._lease = round(_LEASE_SILENCES * silence_s * PS_PER_S)

    def step(self) -> None:
        if not (received := self._port.receive(time.monotonic() + 1)):
            return
        packet, source = received
        if packet.flags & ANSWER and source == self._setup.server:
            self._multicast(packet)
        elif not packet.flags & ANSWER and packet.workers.bit_count() == 1:
            self._workers[packet.job][packet.workers] = source
            if onward := self._aggregate(packet):
                self._forward(onward)
        else:
            self._port.counts["malformed"] += 1

    def _multicast(self, answer: Packet) -> None:
        if answer.slot != BYPASS:
            release(self._slots[answer.slot], answer.job, answer.seq)
        packet_s = self._setup.jobs[answer.job].packet_s(self._setup.network)
        for address in self._workers[answer.job].values():
            self._port.send(answer, address, packet_s)

    def _aggregate(self, packet: Packet) -> Packet | None:
        if packet.slot == BYPASS or packet.flags & FLOATS:
            return packet
        slot, resend = self._slots[packet.slot], bool(packet.flags & RESEND)
        now = int(time.monotonic() * PS_PER_S)
        if not claim(slot, packet.job, packet.seq, resend, now, self._lease):
            return packet if resend else packet._replace(flags=packet.flags | COLLIDED)
        total = self._sums[packet.slot] if slot.workers else packet
        if total.length != packet.length:
            return packet
        if slot.workers and not slot.workers & packet.workers:
            total = total._replace(values=plus(total.values, packet.values))
        self._sums[packet.slot] = total
        everyone = 2 ** self._setup.jobs[packet.job].workers - 1
        workers = add(slot, packet.workers, everyone, resend)
        return total._replace(flags=SUMMED, workers=workers) if workers else None

    def _forward(self, packet: Packet) -> None:
        server, network = self._setup.server, self._setup.network
        packet_s = self._setup.jobs[packet.job].packet_s(network)
        if self._port.backlog_s(server, packet.job) > network.ecn_packets * packet_s:
            packet = packet._replace(flags=packet.flags | CONGESTED)
        self._port.send(packet, server, packet_s)
