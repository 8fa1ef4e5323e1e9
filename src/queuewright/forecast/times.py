"""Times as a table or a user gives them, as numbers: seconds, or the table's own unit."""

import math
import re
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.errors import InputError
from queuewright.formats.clock import EARLIEST_UNIX_S
from queuewright.formats.period import bounds
from queuewright.model.history import History

Moment = str | float | date
"""A number on the source's clock, a date, or a share of its rows, such as "80%"."""


def as_numbers(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("ms") / 1000
    check_numbers(column, "times")
    return column.cast(pl.Float64).fill_nan(None)


def check_numbers(column: pl.Series, what: str) -> None:
    if column.dtype.is_nested():
        raise InputError(f"`{column.name}` must hold {what}, not {column.dtype}.")
    text = column if column.dtype.is_numeric() else column.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    for row in (
        (text.is_not_null() & (numbers.is_null() | numbers.is_infinite())).arg_true().head(1)
    ):
        raise InputError(
            f"`{column.name}` must hold {what}, and its row {row + 1:,} has {text[row]!r}."
            " Correct it, or leave it empty."
        )


def place(moment: Moment, times: NDArray[np.float64], clock: History | pl.Series) -> int:
    """The first of the sorted `times` that is at or after the moment. There must be one."""
    if share := re.fullmatch(r"\s*([0-9]{1,2}(?:\.[0-9]+)?)\s*%\s*", str(moment)):
        number = times[int(len(times) * float(share[1]) / 100)]
    else:
        number = _number(moment, times, clock)
    if not number <= times[-1]:
        raise InputError(f"Nothing is as late as {moment}, so there is nothing to test. Try 80%.")
    return int(np.searchsorted(times, number))


def _number(moment: Moment, times: NDArray[np.float64], clock: History | pl.Series) -> float:
    if isinstance(moment, int | float):
        return moment
    text = str(moment)
    if isinstance(clock, History):
        return bounds(text.removesuffix(".0"), None, clock.epoch_s, clock.timezone)[0]
    if clock.dtype.is_temporal():
        return bounds(text, None, 0, getattr(clock.dtype, "time_zone", None) or "UTC")[0]
    with suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    if times[0] < EARLIEST_UNIX_S:
        raise InputError(f"`{clock.name}` holds numbers, so give a number and not {text!r}.")
    return bounds(text, None, 0, "UTC")[0]
