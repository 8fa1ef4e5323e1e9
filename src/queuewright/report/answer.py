"""The top of the report: what happened, and what is worth changing."""

from dataclasses import dataclass

import polars as pl

from queuewright.analysis.fidelity import Fidelity
from queuewright.analysis.study import Study
from queuewright.analysis.what_if import MAX_WAIT_RATIO, WhatIf
from queuewright.model.cluster import Cluster
from queuewright.report import words
from queuewright.report.words import CAUSE_WORDS, counted, duration, percent


@dataclass(frozen=True)
class Suggestion:
    title: str
    mean_wait_change: float
    evidence: str
    worth: str
    loses: str
    how: str


def period(study: Study) -> str:
    first, last = study.history.jobs.select(first=pl.min("submit"), last=pl.max("submit")).row(0)
    days = dict.fromkeys(words.day(study.history, time) for time in (first, last))
    return " to ".join(days)


def sentences(study: Study) -> list[str]:
    waits, record, replays = study.waits, study.record, study.replays
    is_replayed = replays is not None and record is None
    said = ["The history has no start times, so these waits are from a replay."] * is_replayed
    if waits.max_wait_s == 0:
        return [*said, f"None of the {counted(waits.jobs, 'job')} had to wait."]
    said.append(
        f"The {counted(waits.jobs, 'job')} waited {duration(waits.mean_wait_s)} on average,"
        f" and the longest wait was {duration(waits.max_wait_s)}."
    )
    if replays is None:
        return [*said, "To say why, the history needs each job's size."]

    shares = (record or replays).causes.shares
    first, second = sorted(shares, key=lambda cause: -shares[cause])[:2]
    said.append(
        f"For {percent(shares[first])} of that time, this was because {CAUSE_WORDS[first].clause}."
    )
    if shares[second] >= 0.1:
        said.append(f"For {percent(shares[second])}, it was because {CAUSE_WORDS[second].clause}.")
    if record and study.lead_in_share >= 0.1:
        said.append(
            f"But {percent(study.lead_in_share)} of the waiting fell before"
            f" {words.day(study.history, study.complete_from)}, when the history lacks the other"
            " jobs that were running. A longer history would explain more."
        )
    if not suggestions(study):
        said.append("No change that was tried clearly shortens waits without starving some job.")
    return said


def suggestions(study: Study) -> list[Suggestion]:
    """The changes whose gain is beyond doubt, largest first."""
    if (replays := study.replays) is None:
        return []
    found = []
    order, limits = replays.best_order, replays.accurate_limits
    if order and order.helps and order.change.max_wait_ratio <= MAX_WAIT_RATIO:
        found.append(_new_order(order, words.day(study.history, order.since)))
    if limits.helps:
        found.append(_accurate_limits(limits))
    return sorted(found, key=lambda suggestion: suggestion.mean_wait_change)


def _new_order(order: WhatIf, since: str) -> Suggestion:
    assert order.schedule.policy is not None
    return _suggestion(
        order,
        title=f"Order the queue by {order.schedule.name} ({order.schedule.policy.summary})",
        tested=f"Chosen on the jobs before {since}, and measured on the later ones.",
        how="Stock Slurm has no setting for this order. The gain shows what order alone is worth.",
    )


def _accurate_limits(limits: WhatIf) -> Suggestion:
    return _suggestion(
        limits,
        title="Get users to give accurate time limits",
        tested="This is an oracle: every limit was set to the job's true run time.",
        how="Show users how much of their limits they use, and set a short DefaultTime.",
    )


def _suggestion(what_if: WhatIf, *, title: str, tested: str, how: str) -> Suggestion:
    change = what_if.change
    loses = words.who_loses(change.loser)
    worst = f"Change in the worst wait: {words.signed_percent(change.max_wait_ratio - 1)}."
    return Suggestion(
        title=title,
        mean_wait_change=change.mean_wait or 0,
        evidence=f"90% interval {words.interval(change)}. {tested}",
        worth=_as_hardware(what_if.hardware_worth, what_if.schedule.cluster),
        loses=f"{loses[0].upper()}{loses[1:]}. {worst}",
        how=how,
    )


def _as_hardware(share: float | None, cluster: Cluster) -> str:
    if share is None:
        return "More than doubling the cluster."
    amounts = {"CPU": round(share * cluster.cpus), "GPU": round(share * cluster.gpus)}
    more = " and ".join(counted(count, unit) for unit, count in amounts.items() if count)
    return f"About {percent(share)} more hardware" + (f": {more}." if more else ".")


def trust(fit: Fidelity) -> str:
    """How much weight the replay's figures can bear."""
    means = (
        f"The replay's mean wait is {duration(fit.replayed_mean_wait_s)},"
        f" against {duration(fit.recorded_mean_wait_s)} in the record"
    )
    if fit.error is None:
        return (
            f"{means}. There are too few jobs, or too little waiting, to say how well they match."
        )
    verdict = {
        "close": "That is a close match.",
        "rough": "That is a rough match: read the replay's gains as directions, not as amounts.",
        "poor": "That is a poor match: the site runs by rules that the replay does not know,"
        " so its gains may not carry over.",
    }[fit.grade]
    name = fit.period.name
    return f"{means}, and {name} by {name} it is off by {percent(fit.error)}. {verdict}"
