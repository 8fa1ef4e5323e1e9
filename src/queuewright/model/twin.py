"""A model of a site's scheduler."""

from dataclasses import dataclass

from queuewright.model.cluster import Cluster
from queuewright.model.policy import Backfill, Order, Policy
from queuewright.model.slurm import Slurm


@dataclass(frozen=True, eq=False)
class Twin:
    """Rules, and nothing about any one job."""

    cluster: Cluster
    """With the site's outages, limits and reservations."""
    policy: Policy
    holds: bool = False
    """Where a history has no eligible times, a job that it shows to have been passed over for no
    reason counts as held by its owner until then."""
    hold_spell_s: int = 600
    """For how long on end it must have been passed over."""
    notes: tuple[str, ...] = ()
    """How it was made, and what it leaves out, as whole sentences."""
    epoch_s: int | None = 0
    timezone: str = "UTC"
    """As in the history that it was made from, on whose clock its rules are."""

    def __repr__(self) -> str:
        rules = self.cluster.rules
        return f"<Twin with {len(rules.outages):,} outages and {len(rules.limits):,} limits>"


def twin_policy(slurm: Slurm, backfill: Backfill = Backfill.SLURM) -> Policy:
    return Policy("twin", "the site's own rules", Order.MULTIFACTOR, backfill=backfill, slurm=slurm)
