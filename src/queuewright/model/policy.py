"""Queue policies: an order for the queue, and a rule for who may overtake."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuewright.errors import InputError
from queuewright.model.slurm import Slurm


class Order(IntEnum):
    """How a job is scored, from its limit r, size n, arrival s and wait w. The lowest leads."""

    ARRIVAL = 0
    PRODUCT = 1  # limit_form(r) * size_form(n) + arrival_weight * log10(s)
    WFP3 = 2  # -(w / r)^3 * n
    UNICEP = 3  # -w / (log2(n) * r)
    FUNCTION = 4  # scored in Python
    MULTIFACTOR = 5  # Slurm's tiers and priorities, the highest first


class Form(IntEnum):
    ONE = 0
    LINEAR = 1
    SQRT = 2
    LOG10 = 3


class Backfill(IntEnum):
    """Whom a job must not delay in order to start out of turn."""

    NONE = 0  # it may not
    EASY = 1  # the first job in the queue
    CONSERVATIVE = 2  # every job ahead of it
    SLURM = 3  # those that Slurm's backfill loop has reserved nodes for


@dataclass(frozen=True)
class Queue:
    """What is known of the waiting jobs at one moment. Each array has an entry for each job."""

    now: int
    row: NDArray[np.int64]
    """The job's row in `History.jobs`."""
    wait_s: NDArray[np.float64]
    limit_s: NDArray[np.float64]
    nodes: NDArray[np.float64]
    cpus: NDArray[np.float64]
    mem_mb: NDArray[np.float64]
    gpus: NDArray[np.float64]
    user: NDArray[np.object_]
    account: NDArray[np.object_]
    partition: NDArray[np.object_]
    qos: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.row)


Score = Callable[[Queue], ArrayLike]
"""A user's own order: one number for each waiting job, the lowest first."""


@dataclass(frozen=True)
class Policy:
    """A built-in policy is data, so that trying another never recompiles the engine."""

    name: str
    summary: str = ""
    order: Order = Order.ARRIVAL
    limit_form: Form = Form.ONE
    size_form: Form = Form.ONE
    arrival_weight: float = 0.0
    backfill: Backfill = Backfill.EASY
    score: Score | None = None
    """A user's own order, in place of `order`."""
    slurm: Slurm = field(default_factory=Slurm)
    """The settings of `Order.MULTIFACTOR` and `Backfill.SLURM`."""

    @property
    def uses_slurm(self) -> bool:
        return self.order == Order.MULTIFACTOR or self.backfill == Backfill.SLURM

    @property
    def preempts(self) -> bool:
        return self.backfill == Backfill.SLURM and self.slurm.preemption.by != "none"

    @classmethod
    def of(cls, policy: "str | Score | Policy") -> "Policy":
        """The policy that a name or a scoring function stands for."""
        if isinstance(policy, Policy):
            return policy
        if callable(policy):
            name = getattr(policy, "__name__", "function")
            return cls(name, "your own order", score=policy)
        if (known := POLICIES.get(str(policy).strip().lower())) is None:
            raise InputError(f"There is no policy {policy!r}. Choose from {', '.join(POLICIES)}.")
        return known


def _product(name: str, summary: str, limit: Form, size: Form, weight: float = 0.0) -> Policy:
    return Policy(name, summary, Order.PRODUCT, limit, size, weight)


POLICIES = {
    policy.name: policy
    for policy in (
        Policy("fcfs", "oldest first, no backfill", backfill=Backfill.NONE),
        Policy("easy", "oldest first"),
        Policy("conservative", "oldest first, delaying no job", backfill=Backfill.CONSERVATIVE),
        Policy("slurm", "Slurm's priorities", Order.MULTIFACTOR, backfill=Backfill.SLURM),
        _product("sjf", "shortest limit first", Form.LINEAR, Form.ONE),
        _product("saf", "least limit times size first", Form.LINEAR, Form.LINEAR),
        Policy("wfp3", "longest wait for its limit, wide jobs first", Order.WFP3),
        Policy("unicep", "longest wait for its limit, narrow jobs first", Order.UNICEP),
        # The four formulas learned by Carastan-Santos and de Camargo, SC 2017.
        _product("f1", "narrow and old first", Form.LOG10, Form.LINEAR, 870),
        _product("f2", "narrow, short and old first", Form.SQRT, Form.LINEAR, 25_600),
        _product("f3", "small and old first", Form.LINEAR, Form.LINEAR, 6.86e6),
        _product("f4", "short and old first", Form.LINEAR, Form.SQRT, 5.3e5),
    )
}
