"""The top of the report: what happened, and what is worth changing."""

from dataclasses import dataclass

import polars as pl

from queuewright.analysis.fidelity import Fidelity
from queuewright.analysis.study import Replays, Study
from queuewright.analysis.what_if import MAX_WAIT_RATIO, WhatIf
from queuewright.model.cluster import Cluster
from queuewright.report import words
from queuewright.report.words import CAUSE_WORDS, counted, duration, percent


@dataclass(frozen=True)
class Suggestion:
    title: str
    gain: str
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
    if not suggestions(study):
        said.append("No change that was tried clearly shortens waits without starving some job.")
    return said


def suggestions(study: Study) -> list[Suggestion]:
    """The changes whose gain is beyond doubt, largest first."""
    if (replays := study.replays) is None:
        return []
    found: list[tuple[WhatIf, Suggestion]] = []
    if (
        (order := replays.best_order)
        and order.helps
        and order.change.max_wait_ratio <= MAX_WAIT_RATIO
    ):
        assert order.schedule.policy is not None
        title = f"Order the queue by {order.schedule.name}: {order.schedule.policy.summary}"
        tested = f"Chosen on the jobs before {words.day(study.history, order.since)}, measured on the later ones."
        how = "Stock Slurm has no setting for exactly this order. The figure shows what order alone is worth."
        found.append((order, _suggestion(replays, order, title, tested, how)))
    if (limits := replays.accurate_limits).helps:
        title = "Get users to give accurate time limits"
        tested = "A bound, not a forecast: every limit was set to the job's true run time."
        how = "Show users how much of their limits they use, and set a short DefaultTime."
        found.append((limits, _suggestion(replays, limits, title, tested, how)))
    return [suggestion for _, suggestion in sorted(found, key=lambda f: f[0].change.mean_wait or 0)]


def _suggestion(replays: Replays, what_if: WhatIf, title: str, tested: str, how: str) -> Suggestion:
    change = what_if.change
    return Suggestion(
        title=title,
        gain=words.signed_percent(change.mean_wait),
        evidence=f"90% interval {words.interval(change)}. {tested}",
        worth=_as_hardware(what_if.hardware_worth, replays.baseline.cluster),
        loses=f"{words.who_loses(change.loser).capitalize()}. The worst wait becomes {change.max_wait_ratio:.1f}× as long.",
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
