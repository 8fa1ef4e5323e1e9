"""The settings of Slurm's scheduler. The defaults are Slurm's own.

A *TRES* is named as in Slurm, in lower case: "cpu", "mem" (in MB), "node", "gres/gpu" or
"gres/gpu:a100".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from queuewright.errors import InputError
from queuewright.model.bounds import Bounded
from queuewright.model.rules import Rules

PreemptMode = Literal["off", "requeue", "cancel"]


@dataclass(frozen=True)
class Priority(Bounded):
    """priority/multifactor. With no weights, it is priority/basic."""

    age: float = 0
    fairshare: float = 0
    size: float = 0
    partition: float = 0
    qos: float = 0
    association: float = 0
    tres: Mapping[str, float] = field(default_factory=dict)
    short: float = 0
    """Not Slurm's: favours short time limits, for twins of other schedulers."""
    max_age_s: int = 7 * 86_400
    half_life_s: int = 7 * 86_400
    """Of fair-share usage. With 0 it never decays."""
    calc_period_s: int = 300
    favor_small: bool = False
    size_relative_to_time: bool = False
    bill_largest: bool = False
    """The flag MAX_TRES."""
    raw: frozenset[Literal["association", "partition", "qos", "tres"]] = frozenset()
    """The factors that are not normalised: the flags NO_NORMAL_*."""

    POSITIVE = ("max_age_s", "calc_period_s")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_tres(self.tres)


@dataclass(frozen=True)
class BackfillLoop(Bounded):
    """Each is the SchedulerParameters option `bf_` and its name. For a count, 0 is no limit."""

    enabled: bool = True
    """False for sched/builtin."""
    interval_s: int = 30
    window_s: int = 86_400
    resolution_s: int = 60
    max_job_test: int = 500
    max_job_start: int = 0
    max_job_user: int = 0
    max_job_part: int = 0
    max_job_user_part: int = 0
    max_job_assoc: int = 0
    job_part_count_reserve: int = 0
    min_age_reserve_s: int = 0
    min_prio_reserve: int = 0

    POSITIVE = ("interval_s", "window_s", "resolution_s")


@dataclass(frozen=True)
class Preemption(Bounded):
    by: Literal["none", "partition", "qos"] = "none"
    mode: PreemptMode = "off"
    """What becomes of a preempted job, unless its partition or QOS says otherwise."""
    exempt_s: int = 0
    requeue_delay_s: int = 120


@dataclass(frozen=True)
class Partition(Bounded):
    tier: int = 1
    priority: float = 1
    """PriorityJobFactor."""
    billing: Mapping[str, float] = field(default_factory=dict)
    """Weights by TRES. Without any, a job is billed for its CPUs."""
    preempt_mode: PreemptMode | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_tres(self.billing)


@dataclass(frozen=True)
class Qos(Bounded):
    priority: float = 0
    usage_factor: float = 1
    preempts: frozenset[str] = frozenset()
    preempt_mode: PreemptMode | None = None
    no_reserve: bool = False


@dataclass(frozen=True)
class Association(Bounded):
    """A user's place in an account, or with no user the account's place in its parent."""

    account: str
    user: str | None = None
    parent: str = "root"
    shares: int | Literal["parent"] = 1
    priority: float = 0


@dataclass(frozen=True)
class Slurm:
    """Partitions, QOS and associations that are not listed have the defaults."""

    priority: Priority = field(default_factory=Priority)
    backfill: BackfillLoop = field(default_factory=BackfillLoop)
    preemption: Preemption = field(default_factory=Preemption)
    partitions: Mapping[str, Partition] = field(default_factory=dict)
    qos: Mapping[str, Qos] = field(default_factory=dict)
    associations: tuple[Association, ...] = ()


@dataclass(frozen=True)
class Settings:
    """What a site's configuration says."""

    slurm: Slurm = field(default_factory=Slurm)
    rules: Rules = field(default_factory=Rules)
    has_priorities: bool = False
    """slurm.conf or `scontrol show config` was among the files."""
    not_modelled: tuple[str, ...] = ()
    """Each setting seen that bears on scheduling, and that the values cannot express."""

    @property
    def notes(self) -> tuple[str, ...]:
        listed = ", ".join(f"`{setting}`" for setting in self.not_modelled)
        return (f"Seen in the configuration, but not modelled: {listed}.",) if listed else ()


def _check_tres(weights: Mapping[str, float]) -> None:
    for name in weights:
        if name.lower().partition(":")[0] not in ("cpu", "mem", "node", "gres/gpu"):
            raise InputError(f"{name} is no TRES that is modelled: cpu, mem, node or gres/gpu.")
