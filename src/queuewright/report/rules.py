"""A twin's rules in words."""

from collections.abc import Sequence

from queuewright.model.history import History
from queuewright.model.policy import Backfill, Policy
from queuewright.model.rules import MAX_SECONDS, Limit, Outage, Period
from queuewright.model.twin import Twin
from queuewright.report.words import counted, day, duration

_LIMITS_SHOWN = 4
_FACTORS = {
    "age": "age",
    "fairshare": "fair-share",
    "size": "size",
    "short": "a short time limit",
    "partition": "partition",
    "qos": "QOS",
    "association": "association",
    "tres": "resources asked for",
}
_UNITS = {"jobs": "running job", "nodes": "node", "cpus": "CPU", "gpus": "GPU", "mem_mb": "MB"}


def of_twin(twin: Twin, history: History) -> dict[str, str]:
    """A few sentences for each kind of rule that it has."""
    rules = twin.cluster.rules
    whole = [outage for outage in rules.outages if outage.share == 1]
    said = {
        "Priority": _priority(twin.policy),
        "Backfill": _backfill(twin.policy),
        "Limits": _limits(rules.limits, history),
        "Outages": _outages(whole, history),
        "Capacity": _losses([outage for outage in rules.outages if outage.share < 1]),
        "Reservations": f"{len(rules.reservations):,}, as configured." * bool(rules.reservations),
    }
    return {title: text for title, text in said.items() if text}


def _priority(policy: Policy) -> str:
    weights = policy.slurm.priority
    words = _FACTORS | {"size": "a small size" if weights.favor_small else "a large size"}
    *first, last = [word for name, word in words.items() if getattr(weights, name)] or ["age"]
    tiers = len({partition.tier for partition in policy.slurm.partitions.values()}) > 1
    preempts = policy.preempts
    return (
        f"Goes by {', '.join(first)}{' and ' * bool(first)}{last}"
        f"{', within the tiers of partitions' * tiers}{', with preemption' * preempts}."
    )


def _backfill(policy: Policy) -> str:
    loop = policy.slurm.backfill
    if policy.backfill == Backfill.NONE or (policy.backfill == Backfill.SLURM and not loop.enabled):
        return "None."
    if policy.backfill != Backfill.SLURM:
        whom = "any job ahead" if policy.backfill == Backfill.CONSERVATIVE else "the first job"
        return f"Starts a job out of turn if that does not delay {whom}."
    whom = (
        f"the first {counted(n, 'job')} of a partition"
        if (n := loop.job_part_count_reserve)
        else "waiting jobs"
    )
    waited = f", once they have waited {duration(loop.min_age_reserve_s)}" * bool(
        loop.min_age_reserve_s
    )
    return f"Keeps room for {whom}, up to {duration(loop.window_s)} ahead{waited}."


def _limits(limits: Sequence[Limit], history: History) -> str:
    general = [limit for limit in limits if not limit.scope.users]
    said = [_limit(limit, history) for limit in general[:_LIMITS_SHOWN]]
    if len(general) > _LIMITS_SHOWN:
        said.append(f"There are {len(general) - _LIMITS_SHOWN:,} more.")
    if users := {user for limit in limits for user in limit.scope.users}:
        said.append(f"For {counted(len(users), 'user')}, there are limits of their own.")
    return " ".join(said)


def _limit(limit: Limit, history: History) -> str:
    most = limit.most
    amounts = [
        counted(n, unit) for name, unit in _UNITS.items() if (n := getattr(most, name)) is not None
    ]
    amounts += [counted(n, f"{kind} GPU") for kind, n in most.gpus_of_type.items()]
    for unit, seconds in (("CPU", most.cpu_run_s), ("GPU", most.gpu_run_s)):
        amounts += [] if seconds is None else [f"{seconds / 3600:,.0f} {unit}-hours still to run"]
    whose = f"for each {' and '.join(limit.per)}" if limit.per else "in all"
    names = sorted(limit.scope.accounts | limit.scope.partitions | limit.scope.qos)
    where = f" in {', '.join(names[:3])}{' and others' * (len(names) > 3)}" * bool(names)
    return f"{' and '.join(amounts) or 'Anything'} {whose}{where}{_when(limit, history)}."


def _when(period: Period, history: History) -> str:
    edges = {"from": period.start, "until": period.end}
    return "".join(
        f", {word} {day(history, t)}" for word, t in edges.items() if abs(t) < MAX_SECONDS
    )


def _outages(outages: Sequence[Outage], history: History) -> str:
    if not outages:
        return ""
    said = f"{len(outages):,}"
    if drained := sum(bool(outage.drain_s) for outage in outages):
        said += f", of which {drained:,} had a drain"
    said += "."
    if ended := [o for o in outages if max(-o.start, o.end) < MAX_SECONDS]:
        longest = max(ended, key=lambda outage: outage.end - outage.start)
        began, lasted = day(history, longest.start), duration(longest.end - longest.start)
        said += f" The longest began on {began} and lasted {lasted}."
    return said


def _losses(losses: Sequence[Outage]) -> str:
    if not losses:
        return ""
    usual = sorted(loss.share for loss in losses)[len(losses) // 2]
    return (
        f"Lower than its full size in {counted(len(losses), 'period')}, typically by {usual:.0%}."
    )
