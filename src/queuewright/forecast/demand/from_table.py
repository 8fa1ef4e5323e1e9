"""Demand from a table: a column for each series, or a row for each time and series."""

import numpy as np
import polars as pl

from queuewright.errors import InputError
from queuewright.forecast.demand.series import DAY_S, Series, check_size
from queuewright.forecast.times import as_numbers, check_numbers
from queuewright.formats.clock import EARLIEST_UNIX_S
from queuewright.formats.mapping import key

_UNITS_S = {"second": 1, "minute": 60, "hour": 3600, "day": DAY_S, "week": 7 * DAY_S}
_TIME_NAMES = ("time", "timestamp", "date", "datetime", "t", "ds", "step", *_UNITS_S)
_MOST_REPEATS = 0.01


def time_column(table: pl.DataFrame, name: str | None = None) -> pl.Series:
    """The one named, or else the first with dates, or with a time's name, or of all."""
    if name is None:
        dated = [it.name for it in table if it.dtype.is_temporal()]
        named = [it for it in table.columns if key(it).removesuffix("s") in _TIME_NAMES]
        return table[(dated or named or table.columns)[0]]
    for column in table:
        if key(column.name) == key(name):
            return column
    raise InputError(f"There is no column {name!r}. There are {', '.join(table.columns[:50])}.")


def series_of(table: pl.DataFrame, clock: pl.Series, step_s: float | None = None) -> Series:
    notes: list[str] = []
    cells = _cells(table.drop(clock.name, "index", strict=False), as_numbers(clock), notes)
    times = cells["time"].unique().sort().to_numpy()
    if len(times) < 2:
        raise InputError("A series needs values at several times.")
    stride = float(np.quantile(np.diff(times), 0.5, method="lower"))
    names = cells["series"].unique(maintain_order=True).to_list()
    step = np.rint((cells["time"].to_numpy() - times[0]) / stride)
    check_size(int(step.max()) + 1, len(names))

    lane = cells["series"].replace_strict(names, range(len(names))).to_numpy()
    places = pl.Series(step.astype(np.int64) * len(names) + lane)
    if len(repeats := (~places.is_first_distinct()).arg_true()):
        if len(repeats) > _MOST_REPEATS * len(places):
            raise InputError(
                f"{len(repeats):,} values share a step of `{clock.name}` with another. A series"
                " needs one value for each time, at even steps. Name its times with --time."
            )
        notes.append(
            f"{len(repeats):,} values repeat a time, as when clocks go back. The last counts."
        )
    values = np.full((int(step.max()) + 1, len(names)), np.nan)
    values.flat[places.to_numpy()] = cells["value"].to_numpy()
    if gaps := int(np.isnan(values).sum()):
        notes.append(f"{gaps:,} values are missing. They are neither learned from nor scored.")
    if step_s is None and not (step_s := _stated_step_s(clock, times[0], stride)):
        step_s = 3600
        notes.append(f"`{clock.name}` has no unit, so a step is taken to be an hour. See --step.")
    return Series(tuple(names), values, float(times[0]), stride, step_s, tuple(notes))


def _cells(table: pl.DataFrame, time: pl.Series, notes: list[str]) -> pl.DataFrame:
    """The `time`, `series` and `value` of each value."""
    others = [it.name for it in table if it.dtype.is_nested() or not it.count() or _is_label(it)]
    is_long = len(others) == 1 and table.width == 2 and time.n_unique() < 0.9 * len(time)
    names = table[others[0]].cast(pl.String, strict=False) if is_long else None
    if others and not is_long:
        notes.append(f"These columns hold no amounts, and are left out: `{'`, `'.join(others)}`.")
    table = table.drop(others)
    for column in table:
        check_numbers(column, "amounts")
    parts = [
        pl.DataFrame({"time": time, "value": column.cast(pl.Float64).fill_nan(None)}).with_columns(
            series=pl.lit(column.name) if names is None else names
        )
        for column in table
    ]
    if not parts:
        raise InputError("A series needs a column of times, and at least one of amounts.")
    cells = pl.concat(parts).drop_nulls("value")
    if lost := len(cells) - len(cells.drop_nulls()):
        raise InputError(f"{lost:,} values have no time or no name. Fill it in, or leave them out.")
    for name, value in cells.filter(~pl.col("value").is_between(0, 1e15))[
        "series", "value"
    ].iter_rows():
        raise InputError(f"`{name}` holds {value:g}, which is no demand. Leave a gap empty.")
    return cells


def _is_label(column: pl.Series) -> bool:
    numbers = column.cast(pl.String).cast(pl.Float64, strict=False)
    return numbers.count() < column.count() / 2 or key(column.name) in ("series", "type", "gputype")


def _stated_step_s(clock: pl.Series, first: float, stride: float) -> float | None:
    if clock.dtype.is_temporal():
        return stride
    if first >= EARLIEST_UNIX_S:
        return stride / 1000 if first >= EARLIEST_UNIX_S * 1000 else stride
    unit_s = next((s for unit, s in _UNITS_S.items() if unit in key(clock.name)), None)
    return stride * unit_s if unit_s else stride if stride >= 60 else None
