"""Cutting a history into weeks, or into days or hours where it is too short for weeks."""

from typing import NamedTuple

import polars as pl


class Period(NamedTuple):
    name: str
    seconds: int


_PERIODS = (Period("week", 604_800), Period("day", 86_400), Period("hour", 3600))
LEAST_PERIODS = 8


def period_for(submit: pl.Series) -> Period:
    """The longest period of which the history spans enough."""
    span_s = submit.to_frame().select(pl.all().max() - pl.all().min()).item()
    return next((p for p in _PERIODS if span_s >= LEAST_PERIODS * p.seconds), _PERIODS[-1])


def period_start(period: Period) -> pl.Expr:
    submit = pl.col("submit")
    return (submit - (submit - submit.min()) % period.seconds).alias("period")
