"""The time that a history covers, and its weeks, or days or hours where it is too short."""

from typing import NamedTuple

import numpy as np
import polars as pl

from queuewright.model.history import History


class Period(NamedTuple):
    name: str
    seconds: int


_PERIODS = (Period("week", 604_800), Period("day", 86_400), Period("hour", 3600))
LEAST_PERIODS = 8
FEWEST_JOBS = 20
"""A period with no more than this is noise."""
_LEAST_LEAD_IN_S, _THINNER = 86_400, 2


def period_for(submit: pl.Series) -> Period:
    """The longest period of which the history spans enough."""
    span_s = submit.to_frame().select(pl.all().max() - pl.all().min()).item() or 0
    return next((p for p in _PERIODS if span_s >= LEAST_PERIODS * p.seconds), _PERIODS[-1])


def period_start(period: Period) -> pl.Expr:
    submit = pl.col("submit")
    return (submit - (submit - submit.min()) % period.seconds).alias("period")


def complete_from(history: History) -> int:
    """The time from which the history holds every job that ran: usually its first submission.

    Asked for a period, sacct adds the older jobs that were still there, but not those that had
    ended. That shows as a long, thinly populated lead-in during which no job ends. A trace that
    was recorded over a period, such as Alibaba's of 2023, begins in the same way.
    """
    submit = history.jobs["submit"].to_numpy()
    first_submit, last_submit = int(submit.min()), int(submit.max())
    first_end = history.jobs.select(pl.min("end")).item()
    if first_end is None or not first_submit + _LEAST_LEAD_IN_S < first_end < last_submit:
        return first_submit
    early = np.count_nonzero(submit < first_end)
    rate_before, rate_after = (
        early / (first_end - first_submit),
        (len(submit) - early) / (last_submit - first_end),
    )
    is_lead_in = len(submit) - early >= FEWEST_JOBS and _THINNER * rate_before < rate_after
    return int(first_end) if is_lead_in else first_submit
