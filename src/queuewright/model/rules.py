"""What keeps jobs off the hardware, under any policy. Times are on the history's clock."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from queuewright.errors import InputError
from queuewright.model.bounds import Bounded

MAX_SECONDS = 10**11
"""No time, run time or limit is larger: this is Unix time in the year 5138."""


@dataclass(frozen=True)
class Period:
    start: int = -MAX_SECONDS
    end: int = MAX_SECONDS

    def __post_init__(self) -> None:
        if not -MAX_SECONDS <= self.start < self.end <= MAX_SECONDS:
            raise InputError("A period must end after it starts, and before the year 5138.")


@dataclass(frozen=True)
class Outage(Period):
    """A time in which nodes take no new job. Jobs that are running carry on."""

    nodes: frozenset[str] = frozenset()
    """With none, all of them."""
    share: float = 1.0
    """How much of each is lost, where only part of a pool is."""
    drain_s: int = 0
    """For this long beforehand, a job starts only if its limit lets it end in time."""
    evidence: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 < self.share <= 1 and 0 <= self.drain_s <= MAX_SECONDS):
            raise InputError("An outage needs a share above 0 and up to 1, and a drain from 0.")
        if self.drain_s and self.share < 1:
            raise InputError("Only an outage of whole nodes can have a drain.")


@dataclass(frozen=True, kw_only=True)
class Reservation(Period):
    """Nodes that are kept, and drained in time, for the jobs that ask for it by name."""

    name: str
    nodes: frozenset[str]


@dataclass(frozen=True)
class Scope:
    """The jobs that match every one of these that is not empty."""

    users: frozenset[str] = frozenset()
    accounts: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()
    qos: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Amounts(Bounded):
    """What running jobs hold. None is no limit."""

    jobs: int | None = None
    nodes: int | None = None
    cpus: int | None = None
    mem_mb: int | None = None
    gpus: int | None = None
    gpus_of_type: Mapping[str, int] = field(default_factory=dict)
    """Of the jobs that ask for that type."""
    cpu_run_s: int | None = None
    """CPUs times the seconds left of each job's limit, as in Slurm's GrpTRESRunMins."""
    gpu_run_s: int | None = None


@dataclass(frozen=True, kw_only=True)
class Limit(Period):
    """The most that running jobs may hold. A job that alone is too much runs alone."""

    most: Amounts
    per: tuple[Literal["user", "account"], ...] = ("user",)
    """Whose jobs are added up. With neither, all those in scope."""
    scope: Scope = Scope()
    exempt: Scope = Scope()
    """Jobs that match any of these count towards it, but are not held back by it."""
    evidence: str = ""


@dataclass(frozen=True)
class Rules:
    outages: tuple[Outage, ...] = ()
    limits: tuple[Limit, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    exclusive: frozenset[str] = frozenset()
    """The partitions in which every job has its nodes to itself."""

    def with_user_limit(self, measure: str, most: int | None) -> "Rules":
        """With this for every user, in place of all limits for each user on the same measure."""
        measures = [name for name in vars(Amounts()) if name != "gpus_of_type"]
        if measure not in measures:
            raise InputError(
                f"There is no limit on {measure!r}. Choose from {', '.join(measures)}."
            )
        none: dict[str, Any] = {measure: None}
        new: dict[str, Any] = {measure: most}
        others = (
            replace(it, most=replace(it.most, **none)) if "user" in it.per else it
            for it in self.limits
        )
        limits = (*others, Limit(most=Amounts(**new)))
        return replace(self, limits=tuple(limit for limit in limits if limit.most != Amounts()))

    @property
    def are_dated(self) -> bool:
        periods = (*self.outages, *self.limits, *self.reservations)
        return any(min(-it.start, it.end) < MAX_SECONDS for it in periods)

    def on(self, nodes: Set[str]) -> "Rules":
        """Without the outages and reservations that are only of other nodes."""
        return replace(
            self,
            outages=tuple(it for it in self.outages if not it.nodes or it.nodes & nodes),
            reservations=tuple(it for it in self.reservations if it.nodes & nodes),
        )

    def __add__(self, other: "Rules") -> "Rules":
        return Rules(
            self.outages + other.outages,
            self.limits + other.limits,
            self.reservations + other.reservations,
            self.exclusive | other.exclusive,
        )
