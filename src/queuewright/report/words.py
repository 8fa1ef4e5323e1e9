"""Numbers, times and causes as people say them."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from queuewright.analysis.comparison import Change, Loser
from queuewright.model.history import History


class CauseWords(NamedTuple):
    name: str
    clause: str  # completes "jobs waited because ..."
    meaning: str


CAUSE_WORDS = {
    "not_eligible": CauseWords(
        "Not yet eligible",
        "they were held, or waited for other jobs",
        "Held, or waiting for a dependency, a begin time or an array's throttle.",
    ),
    "held": CauseWords(
        "Held",
        "their owners seem to have held them",
        "The scheduler passed it over, until this time, when it could have run.",
    ),
    "outage": CauseWords(
        "Outage",
        "nodes were down, or draining",
        "Its nodes were out of service, or it would not have ended before they were.",
    ),
    "limit": CauseWords(
        "A limit", "their owners were at a limit", "Its user, account or QOS was at a limit."
    ),
    "not_enough_free": CauseWords(
        "Not enough free",
        "too little was free",
        "The nodes it may use had too few CPUs or GPUs, or too little memory, free in all.",
    ),
    "fragmented": CauseWords(
        "Fragmented",
        "what was free was scattered over too many nodes",
        "Enough was free in total, but not on as few nodes as it needs.",
    ),
    "kept_back": CauseWords(
        "Kept back",
        "room was being kept for a job ahead",
        "It fitted, but on nodes that a job ahead of it was waiting for.",
    ),
    "unexplained": CauseWords(
        "Unexplained",
        "of something that the history does not show: they fitted, and did not start",
        "It fitted and did not start. Usually a hold, limit, reservation or drained node that"
        " the history does not show, or jobs that are missing from it.",
    ),
}


def duration(seconds: float) -> str:
    for unit_s, unit, from_units in ((86_400, "days", 2), (3600, "h", 1.5), (60, "min", 1.5)):
        if (amount := seconds / unit_s) >= from_units:
            return f"{amount:,.{int(amount < 9.95)}f}\N{NO-BREAK SPACE}{unit}"
    return f"{seconds:.0f}\N{NO-BREAK SPACE}s"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return "<1%" if 0 < share < 0.005 else f"{share:,.0%}"


def signed_percent(change: float | None) -> str:
    if change is None:
        return "–"
    if change >= 9:
        return f"{change + 1:,.0f}×"
    return f"{change:+,.0%}".replace("-", "−") if abs(change) >= 0.005 else "0%"


def interval(change: Change) -> str:
    return " to ".join(map(signed_percent, change.interval)) if change.interval else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def who_loses(loser: Loser | None) -> str:
    if loser is None:
        return "no group"
    group = f"jobs of {loser.group}" if loser.by == "size" else f"{loser.by} {loser.group}"
    return f"{group}, by {duration(loser.extra_wait_s)}"


def day(history: History, time: int) -> str:
    if history.epoch_s is None:
        return f"day {time // 86_400:,}"
    moment = datetime.fromtimestamp(history.epoch_s + time, ZoneInfo(history.timezone))
    return f"{moment.day} {moment:%b %Y}"
