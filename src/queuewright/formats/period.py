"""The jobs of one period, as `--since` and `--until` name it."""

import re
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.ledger import NoJobsError
from queuewright.model.history import MAX_SECONDS, History

OUTSIDE = "jobs submitted outside the period"

Moment = str | int | date
"""A date, with a time or not; a while ago, such as "90d"; or seconds on the history's clock."""

_AGO = re.compile(r"(?:now ?- ?)?([0-9]{1,5}) ?(h|hours?|d|days?|w|weeks?)(?: ago)?")
_YEAR = "(?:19|20)[0-9][0-9]"
_UNIT_S = {"h": 3600, "d": 86_400, "w": 604_800}


def bounds(
    since: Moment | None, until: Moment | None, epoch_s: int | None, timezone: str
) -> tuple[int, int]:
    """In seconds on a history's clock."""
    first = -MAX_SECONDS if since is None else _seconds(since, epoch_s, timezone)
    last = MAX_SECONDS + 1 if until is None else _seconds(until, epoch_s, timezone)
    if first >= last:
        raise InputError(f"The period from {since} until {until} is empty. Is the order wrong?")
    return first, last


def _seconds(moment: Moment, epoch_s: int | None, timezone: str) -> int:
    text = str(moment).strip()
    if isinstance(moment, int) or _is_seconds(text, epoch_s):
        return int(text)
    if epoch_s is None:
        raise InputError(f"This history's clock has no dates. Give seconds, and not {text!r}.")
    if text.lower() == "now":
        return int(time.time()) - epoch_s
    if ago := _AGO.fullmatch(text.lower()):
        return int(time.time()) - int(ago[1]) * _UNIT_S[ago[2][0]] - epoch_s
    with suppress(ValueError, OverflowError):
        first_day = f"{text}-01-01"[:10] if re.fullmatch(f"{_YEAR}(-[0-9][0-9])?", text) else text
        local = datetime.fromisoformat(first_day)
        return int(local.replace(tzinfo=local.tzinfo or ZoneInfo(timezone)).timestamp()) - epoch_s
    raise InputError(f"{text!r} is not a time. Give 2025-01-31, 2025-01-31T13:00 or 90d, for ago.")


def _is_seconds(text: str, epoch_s: int | None) -> bool:
    """Whoever types 2025 means the year, and 30 or 20250131 is no Unix time that a log has."""
    if epoch_s is not None and re.fullmatch(_YEAR, text):
        return False
    return bool(re.fullmatch("[0-9]{9,11}" if epoch_s == 0 else "-?[0-9]{1,11}", text))


def within(history: History, since: Moment | None, until: Moment | None) -> History:
    """The jobs submitted in the period. Those of periods that adjoin are all the jobs, once."""
    if since is None and until is None:
        return history
    first, last = bounds(since, until, history.epoch_s, history.timezone)
    submit = pl.col("submit")
    jobs = history.jobs.filter(submit >= first, submit < last)
    if jobs.is_empty():
        span = history.jobs.select(first=submit.min(), last=submit.max()).row(0)
        raise outside(history.source, span, history.epoch_s, history.timezone)
    notes = history.notes
    ran_on = pl.col("start").is_not_null() & (pl.col("end") > first).fill_null(True)
    if earlier := history.jobs.select(((submit < first) & ran_on).sum()).item():
        notes += (
            f"{earlier:,} of the earlier jobs ran in the period too. Without them, the cluster"
            " looks emptier at its start than it was.",
        )
    skipped = dict(history.skipped)
    if left_out := len(history.jobs) - len(jobs):
        skipped[OUTSIDE] = skipped.get(OUTSIDE, 0) + left_out
    return replace(history, jobs=jobs, skipped=skipped, notes=notes)


def outside(source: str, span: tuple[int, ...], epoch_s: int | None, timezone: str) -> NoJobsError:
    def shown(second: int) -> str:
        if epoch_s is None or second + epoch_s < 0:
            return f"second {second}"
        return f"{datetime.fromtimestamp(second + epoch_s, ZoneInfo(timezone)):%Y-%m-%dT%H:%M}"

    return NoJobsError(
        f"{source} has no jobs in that period. They run from {shown(span[0])} to {shown(span[1])}."
    )
