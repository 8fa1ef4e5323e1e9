"""Jobs and the network that they share, as values."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from queuewright.errors import InputError

# ATP's packet: 34 bytes of Ethernet and IP, 26 of header, and 62 values of 32 bits.
PACKET_BYTES, PAYLOAD_BYTES, VALUES = 308, 248, 62
MAX_POOL = 2**16  # the header names a slot in 16 bits
MAX_JOBS = 64

# Four bytes for each parameter of ResNet-50, VGG-16 and BERT-base.
MODELS = {
    "resnet50": {"gradient_mb": 102.2, "compute_ms": 100.0},
    "vgg16": {"gradient_mb": 553.4, "compute_ms": 150.0},
    "bert": {"gradient_mb": 437.9, "compute_ms": 200.0},
}

Mode = Literal["fair", "weighted", "guaranteed", "throughput"]
MODES: tuple[Mode, ...] = get_args(Mode)


@dataclass(frozen=True)
class Network:
    link_gbps: float = 100.0
    round_trip_us: float = 10.0
    """From a worker through the switch to the server and back, in four equal hops."""
    window: int = 1200
    """The most packets that a worker has unanswered."""
    loss: float = 0.0
    """The chance that a packet is lost, on each hop."""
    hand_over_us: float = 100.0
    """From a job's asking for slots that another holds idle, to its having them."""
    ecn_packets: int = 250
    """A longer queue to a server marks packets as congested. ATP's is 1,000 cells of 80 bytes."""

    def __post_init__(self) -> None:
        _check_ranges(
            self,
            link_gbps=(1e-4, 3200),
            round_trip_us=(0.1, 1e6),
            window=(1, 8000),
            loss=(0, 0.2),
            hand_over_us=(0, 1e7),
            ecn_packets=(0, 10**6),
        )


@dataclass(frozen=True)
class Job:
    """Workers that compute, then sum their gradients through a server of their own, and repeat."""

    id: int
    """What ATP hashes."""
    workers: int
    gradient_mb: float
    compute_ms: float
    name: str = ""
    iterations: int = 10
    start_s: float = 0.0
    jitter: float = 0.05
    """Each iteration computes for up to this share longer or shorter."""
    weight: float = 1.0
    minimum: int = 0
    """Slots that the guaranteed mode never takes from it."""
    link_gbps: float | None = None
    straggler_ms: float = 0.0
    """One worker computes this much longer."""
    straggler_gbps: float | None = None
    """That worker sends no faster than this."""

    def __post_init__(self) -> None:
        _check_ranges(
            self,
            id=(0, 2**16 - 1),
            workers=(2, 32),
            gradient_mb=(1e-6, 1e6),
            compute_ms=(0, 60_000),
            iterations=(1, 10_000),
            start_s=(0, 86_400),
            jitter=(0, 1),
            weight=(1e-3, 1e3),
            minimum=(0, 10**9),
            link_gbps=(1e-4, 3200),
            straggler_ms=(0, 10_000),
            straggler_gbps=(1e-4, 3200),
        )

    @property
    def label(self) -> str:
        return self.name or f"job {self.id}"

    @property
    def fragments(self) -> int:
        """Packets that each worker sends in an iteration."""
        return math.ceil(round(self.gradient_mb * 1e6) / PAYLOAD_BYTES)

    def packet_s(self, network: Network) -> float:
        return PACKET_BYTES * 8e-9 / (self.link_gbps or network.link_gbps)

    def slowest_packet_s(self, network: Network) -> float:
        return max(self.packet_s(network), PACKET_BYTES * 8e-9 / (self.straggler_gbps or math.inf))

    def silence_s(self, network: Network) -> float:
        """How long a worker waits before it sends again: ATP's 200 µs at a 10 µs round trip."""
        return 20 * max(network.round_trip_us / 1e6, self.workers * self.slowest_packet_s(network))


def check_sharing(jobs: Sequence[Job], pool: int) -> None:
    if not 1 <= len(jobs) <= MAX_JOBS:
        raise InputError(f"There are {len(jobs):,} jobs. Give from 1 to {MAX_JOBS}.")
    if not 0 <= pool <= MAX_POOL:
        raise InputError(f"The pool is {pool:,} slots. It must be from 0 to {MAX_POOL:,}.")
    job_id, count = Counter(job.id for job in jobs).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} jobs have the id {job_id}. Give each an id of its own.")


def check_guarantees(jobs: Sequence[Job], pool: int) -> None:
    if (promised := sum(job.minimum for job in jobs)) > pool:
        raise InputError(
            f"The jobs are guaranteed {promised:,} slots, and the pool of {pool:,} is"
            f" {promised - pool:,} short. Lower a minimum, or enlarge the pool."
        )


def _check_ranges(values: object, **ranges: tuple[float, float]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(values, name)
        if value is not None and not low <= value <= high:
            raise InputError(f"{name} is {value}. It must be from {low:,.10g} to {high:,.10g}.")


DEFAULT_NETWORK = Network()
