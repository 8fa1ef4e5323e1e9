"""What keeps jobs off the hardware, under any policy."""

from dataclasses import dataclass

from queuewright.errors import InputError

MAX_SECONDS = 10**11


@dataclass(frozen=True)
class Outage:
    """A time in which no job starts. Jobs that are running carry on."""

    start: int
    end: int

    def __post_init__(self) -> None:
        if not -MAX_SECONDS <= self.start < self.end <= MAX_SECONDS:
            raise InputError("An outage must end after it starts, and before the year 5138.")


@dataclass(frozen=True)
class UserLimit:
    """The most that one user's running jobs may hold at once. None is no limit."""

    jobs: int | None = None
    cpus: int | None = None
    gpus: int | None = None


@dataclass(frozen=True)
class Rules:
    outages: tuple[Outage, ...] = ()
    user_limit: UserLimit = UserLimit()
