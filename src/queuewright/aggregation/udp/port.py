"""A UDP socket that acts out the links of a `Network`: their rate, delay and loss."""

import heapq
import random
import selectors
import socket
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection

from queuewright.aggregation.mappings import Mapping
from queuewright.aggregation.setting import Job, Network
from queuewright.aggregation.udp.packet import MAX_BYTES, Packet, decode, encode
from queuewright.errors import InputError

Address = tuple[str, int]
LOOPBACK = "127.0.0.1"
_LEAST_SILENCE_S = 0.1  # processes wait this long for a busy machine's cores
_REORDER_S = 0.005


@dataclass(frozen=True)
class Faults:
    """Chances on each hop, beside the network's loss."""

    duplicate: float = 0.0
    reorder: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class Setup:
    """What every process of a fabric knows."""

    jobs: Sequence[Job]
    mapping: Mapping
    network: Network
    faults: Faults
    scale: float
    timeout_s: float
    key: bytes
    switch: Address
    server: Address

    def silence_s(self, job: int) -> float:
        return max(self.jobs[job].silence_s(self.network), _LEAST_SILENCE_S)


def bound_socket(host: str) -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
        udp.bind((host, 0))
    except OSError as error:
        udp.close()
        raise InputError(f"No socket can be bound to {host}: {error.strerror}.") from error
    return udp


class Port:
    def __init__(
        self, udp: socket.socket, setup: Setup, name: str, stop: Connection | None = None
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._udp, self._setup = udp, setup
        self._random = random.Random(f"{setup.faults.seed} {name}")
        self._on_the_way: list[tuple[float, bytes, Address]] = []
        self._free_at: defaultdict[tuple[Address, int], float] = defaultdict(float)
        self._selector = selectors.PollSelector()
        self._selector.register(udp, selectors.EVENT_READ)
        if stop:
            self._selector.register(stop, selectors.EVENT_READ)

    def backlog_s(self, to: Address, job: int) -> float:
        return max(self._free_at[to, job] - time.monotonic(), 0)

    def send(self, packet: Packet, to: Address, packet_s: float) -> None:
        network, faults, chance = self._setup.network, self._setup.faults, self._random.random
        link = to, packet.job
        self._free_at[link] = max(self._free_at[link], time.monotonic()) + packet_s
        if chance() < network.loss:
            self.counts["lost"] += 1
            return
        data = encode(packet, self._setup.key)
        for _ in range(1 + (chance() < faults.duplicate)):
            late_s = _REORDER_S * chance() if chance() < faults.reorder else 0
            due = self._free_at[link] + network.round_trip_us / 4e6 + late_s
            heapq.heappush(self._on_the_way, (due, data, to))

    def receive(self, until: float) -> tuple[Packet, Address] | None:
        """The next good packet, or None at `until`. Raise EOFError when told to stop."""
        setup, waiting = self._setup, self._on_the_way
        while True:
            while waiting and waiting[0][0] <= time.monotonic():
                self._udp.sendto(*heapq.heappop(waiting)[1:])
            wake = min(until, waiting[0][0]) if waiting else until
            for ready, _ in self._selector.select(wake - time.monotonic()):
                if ready.fileobj is not self._udp:
                    raise EOFError
                data, source = self._udp.recvfrom(MAX_BYTES + 1)
                if packet := decode(data, setup.key, setup.jobs, setup.mapping.pool):
                    return packet, source
                self.counts["malformed"] += 1
            if time.monotonic() >= until:
                return None
