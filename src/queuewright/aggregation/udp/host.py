"""The host of every job's parameter server, and of the controller."""

import time

from queuewright.aggregation.division import ABSENT, COMPUTING, SENDING
from queuewright.aggregation.lending import hand_over, report, take_back
from queuewright.aggregation.plain import plain
from queuewright.aggregation.server import Fragment, finish, fragment_at, gather, new_servers
from queuewright.aggregation.slots import PS_PER_S
from queuewright.aggregation.udp.fixed_point import SATURATED, plus
from queuewright.aggregation.udp.packet import (
    ANSWER,
    COLLIDED,
    CONGESTED,
    FLOATS,
    OVERFLOW,
    SUMMED,
    Packet,
)
from queuewright.aggregation.udp.port import Port, Setup


class Host:
    def __init__(self, port: Port, setup: Setup) -> None:
        self._port, self._setup, self._began = port, setup, time.monotonic()
        self._servers = plain(new_servers(setup.jobs, setup.mapping, setup.network))
        self._sums: dict[tuple[int, int], Packet] = {}  # by job and place in its ring
        self._last_sum_at = [self._began] * len(setup.jobs)
        for job in range(len(setup.jobs)):
            report(self._servers.lending, job, COMPUTING, 0)

    @property
    def _now(self) -> int:
        return int((time.monotonic() - self._began) * PS_PER_S)

    def step(self) -> None:
        lending = self._servers.lending
        for job, last_sum_at in enumerate(self._last_sum_at):
            stalled = time.monotonic() - last_sum_at > self._setup.timeout_s
            if stalled and lending.holders[job].phase == SENDING:
                self._abandon(job)
        if lending.controller.due <= self._now:
            hand_over(lending, self._now)
        self._port.counts["recalled"] = lending.controller.recalled
        due = self._began + lending.controller.due / PS_PER_S
        if received := self._port.receive(min(due, time.monotonic() + self._setup.timeout_s / 10)):
            packet, source = received
            if source == self._setup.switch:
                self._serve(packet)
            else:
                self._port.counts["malformed"] += 1

    def _serve(self, packet: Packet) -> None:
        job, fragment = packet.job, fragment_at(self._servers, packet.job, packet.seq)
        if fragment.seq != packet.seq:
            return
        everyone = self._servers.jobs[job].everyone
        place = job, packet.seq % len(self._servers.fragments[job])
        if fragment.workers != everyone:
            total = self._add(fragment, self._sums.get(place), packet, everyone)
            self._sums[place] = total
            if total.flags & FLOATS and not packet.flags & FLOATS:
                self._answer(packet._replace(flags=ANSWER | OVERFLOW))
            if fragment.workers != everyone:
                return
            fragment.whole = bool(packet.flags & SUMMED) and packet.workers == everyone
            finish(self._servers, job, fragment, packet.end, self._now)
            self._last_sum_at[job] = time.monotonic()
            self._port.counts.update(
                fragments=1, in_switch=int(fragment.whole), collided=int(fragment.collided)
            )
        total, first = self._sums[place], fragment.first_grant
        later = [fragment_at(self._servers, job, first + i).slot for i in range(fragment.grants)]
        flags = ANSWER | total.flags & FLOATS | packet.flags & CONGESTED
        self._answer(total._replace(flags=flags, first_grant=first, grants=later))

    def _add(
        self, fragment: Fragment, total: Packet | None, packet: Packet, everyone: int
    ) -> Packet:
        """The sum so far, with this packet if it belongs. An overflow starts it over in floats."""
        if total is None or total.seq != packet.seq:
            total = packet
        if total.length != packet.length or (total.flags ^ packet.flags) & FLOATS:
            return total
        replaces = not fragment.workers or packet.workers == everyone
        if not gather(fragment, packet.workers, everyone, bool(packet.flags & COLLIDED)):
            return total
        values = packet.values if replaces else plus(total.values, packet.values)
        if not packet.flags & FLOATS and values.max() == SATURATED:
            fragment.workers = 0
            self._port.counts["overflowed"] += 1
            return total._replace(flags=FLOATS)
        return total._replace(values=values)

    def _answer(self, packet: Packet) -> None:
        packet_s = self._setup.jobs[packet.job].packet_s(self._setup.network)
        self._port.send(packet, self._setup.switch, packet_s)

    def _abandon(self, job: int) -> None:
        """Its workers have timed out, and would otherwise keep their slots for ever."""
        ring, lending = self._servers.fragments[job], self._servers.lending
        for fragment in (ring[i] for i in range(len(ring))):
            if fragment.seq >= 0 and fragment.workers != self._servers.jobs[job].everyone:
                take_back(lending, job, fragment.slot, self._now)
                fragment.seq = -1
        report(lending, job, ABSENT, self._now)
        self._port.counts["abandoned"] += 1
