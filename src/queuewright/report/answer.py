"""The top of the report: what happened, and what is worth changing."""

from dataclasses import dataclass

import polars as pl

from queuewright.analysis.fidelity import Fidelity
from queuewright.analysis.study import Replays, Study
from queuewright.analysis.what_if import MAX_WAIT_RATIO, WhatIf
from queuewright.model.cluster import Cluster
from queuewright.report import words
from queuewright.report.words import CAUSE_WORDS, counted, duration, percent
from queuewright.simulation.schedule import Schedule

_WORTH_SAYING = 0.1
_LEAST_MEAN_WAIT_S = 60
_LEAST_OF_RECORD, _MOST_OF_RECORD = 0.25, 1.25  # the replay's mean wait over the record's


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
    said = []
    if replays and not record:
        guessed = replays.baseline.cluster.origin.startswith("assumed")
        on = " on hardware of a guessed size, and may be far from the real ones" * guessed
        said.append(f"The history has no start times, so these waits are from a replay{on}.")
    ran = "The one job that ran" if waits.jobs == 1 else f"The {waits.jobs:,} jobs that ran"
    if waits.max_wait_s == 0:
        return [*said, f"{ran} did not have to wait.", *_never_started(study)]
    said.append(
        f"{ran} waited {duration(waits.mean_wait_s)} on average,"
        f" and {duration(waits.max_wait_s)} at most."
    )
    if replays is None:
        return [*said, *_never_started(study), "To say why, the history needs each job's size."]

    said += _causes(study, (record or replays).causes.shares) + _never_started(study)
    if doubt := _why_no_advice(study, replays):
        said.append(f"No change is suggested, because {doubt}.")
    elif not suggestions(study):
        said.append("No change that was tried clearly shortens waits without starving some job.")
    return said


def _causes(study: Study, shares: dict[str, float]) -> list[str]:
    first, second = sorted(shares, key=lambda cause: -shares[cause])[:2]
    said = [
        f"For {percent(shares[first])} of that time, this was because {CAUSE_WORDS[first].clause}."
    ]
    if shares[second] >= 0.1:
        said.append(f"For {percent(shares[second])}, it was because {CAUSE_WORDS[second].clause}.")
    if study.record and study.lead_in_share >= 0.1:
        said.append(
            f"But {percent(study.lead_in_share)} of the waiting fell before"
            f" {words.day(study.history, study.complete_from)}, when the history lacks the other"
            " jobs that were running. A longer history would explain more."
        )
    return said


def _never_started(study: Study) -> list[str]:
    """Left out of every other figure, so said here where they are a large part of the waiting."""
    jobs = study.never_started
    waited_s = float((jobs["left"] - jobs["submit"]).sum())
    if waited_s <= _WORTH_SAYING * study.waits.jobs * study.waits.mean_wait_s:
        return []
    each = duration(waited_s / len(jobs))
    return [f"Besides, {counted(len(jobs), 'job')} waited {each} on average and never started."]


def _why_no_advice(study: Study, replays: Replays) -> str | None:
    """What makes the replay too unlike the site for its gains to mean anything."""
    baseline, mean_s = replays.baseline, replays.policies[0].summary.mean_wait_s
    if len(baseline.never_fit) > _WORTH_SAYING * len(baseline.jobs):
        job_id, _, why = baseline.never_fit.row(0)
        return (
            f"the cluster's description has no room for {counted(len(baseline.never_fit), 'job')}"
            f" (job {job_id} {why}), which also makes those causes doubtful"
        )
    if mean_s < _LEAST_MEAN_WAIT_S:
        return "jobs hardly wait in the replay"
    if study.record is None:
        return None
    fit = study.record.fidelity
    ratio = fit.replayed_mean_wait_s / max(fit.recorded_mean_wait_s, 1)
    if ratio > _MOST_OF_RECORD:  # the site may have the gain already
        return "the site already does better than the replay that gains are measured against"
    if ratio < _LEAST_OF_RECORD or (study.twin and fit.grade == "poor"):
        return "the replay's waits are far from the recorded ones"
    return None


def suggestions(study: Study) -> list[Suggestion]:
    """The changes whose gain is beyond doubt, largest first."""
    if (replays := study.replays) is None or _why_no_advice(study, replays):
        return []
    found = []
    order, limits = replays.best_order, replays.accurate_limits
    if order and order.helps and order.change.max_wait_ratio <= MAX_WAIT_RATIO:
        found.append(_new_order(order, words.day(study.history, order.since)))
    if limits and limits.helps:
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
        return "More than the largest cluster that was tried, of about twice the size."
    amounts = {"CPU": round(share * cluster.cpus), "GPU": round(share * cluster.gpus)}
    more = " and ".join(counted(count, unit) for unit, count in amounts.items() if count)
    return f"About {percent(share)} more hardware" + (f": {more}." if more else ".")


def trust(fit: Fidelity, plain: Fidelity | None = None) -> str:
    """How much weight the replay's figures can bear. With `plain`, they are a twin's."""
    replay = "twin" if plain else "replay"
    means = (
        f"Over the {counted(fit.jobs, 'job')} that can be compared, the mean wait is"
        f" {duration(fit.replayed_mean_wait_s)} in the {replay} and"
        f" {duration(fit.recorded_mean_wait_s)} in the record"
    )
    if fit.error is None:
        return f"{means}. There are too few jobs, or too little waiting, to grade the match."
    verdict = {
        "close": "That is a close match.",
        "rough": f"That is a rough match: read the {replay}'s gains as directions, not as amounts.",
        "poor": f"That is a poor match: the site's rules or capacity differ from the {replay}'s,"
        " so its gains may not carry over.",
    }[fit.grade]
    name = fit.period.name
    beside = f", where plain EASY is off by {percent(plain.error)}" if plain else ""
    off = f"From {name} to {name} the {replay} is off by {percent(fit.error)}{beside}."
    return f"{means}. {off} {verdict}"


def holds(record: Schedule) -> list[str]:
    if not record.held_share:
        return []
    return [
        f"Holds stand for {percent(record.held_share)} of the waiting: the scheduler passed those"
        " jobs over when they could have run, so no policy can win that back. Each change is"
        " replayed with and without holds, and the smaller gain is given."
    ]
