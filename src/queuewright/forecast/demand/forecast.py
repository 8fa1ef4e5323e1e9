"""Forecast demand: for the steps to come, or as a back-test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from queuewright.errors import InputError
from queuewright.forecast.cores import one_core
from queuewright.forecast.demand.from_jobs import By, Measure, Usage
from queuewright.forecast.demand.from_table import series_of, time_column
from queuewright.forecast.demand.models import chosen
from queuewright.forecast.demand.series import Floats, Series
from queuewright.forecast.demand.walk import Walk, ahead, backtest
from queuewright.forecast.given import with_given_types
from queuewright.forecast.times import Moment, place
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.records import Ints
from queuewright.workers import default_workers

INTERVAL = np.array([0.1, 0.9])
MAX_HORIZON = 1000
MAX_FORECASTS = 10_000


@dataclass(frozen=True, eq=False)
class DemandForecast:
    table: pl.DataFrame
    """`time`, `series`, `actual`, `predicted`, and the 80% interval from `low` to `high`."""
    scores: pl.DataFrame
    """Each `model`'s `rmse` and `mae`, as means over the series, and its last `weight` in the
    blend. They are of the back-test or, for the future, of one on the latest steps."""
    coverage: float | None
    """In a back-test, the share of actual values inside their intervals."""
    horizon: int
    step_s: float
    notes: tuple[str, ...]


def forecast_demand(
    source: History | pl.DataFrame,
    horizon: int = 24,
    *,
    test_from: Moment | None = None,
    time: str | None = None,
    step_s: int | None = None,
    by: By | None = None,
    measure: Measure | None = None,
    models: Sequence[str] | None = None,
    cluster: Cluster | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> DemandForecast:
    """Forecast the next `horizon` steps or, with `test_from`, each step from that many before.

    A table has a column of times, and either a column for each series, or one of names and one
    of amounts. A history gives the GPUs that were allocated and wanted, grouped `by` type where
    it has types, in steps of an hour. Where it names only jobs' nodes, the `cluster` tells their
    types. `models` are the candidates for the blend.
    """
    clock: History | pl.Series
    if isinstance(source, History):
        clock, series = (
            source,
            Usage.of(with_given_types(source, cluster), by, step_s or 3600).series(measure),
        )
    elif by or measure:
        raise InputError("--by and --measure are for a job history, and this is a series.")
    else:
        clock = time_column(source, time)
        series = series_of(source, clock, step_s)
    most = min(MAX_HORIZON, MAX_FORECASTS // len(series.names))
    if not 1 <= horizon <= most:
        raise InputError(
            f"The horizon must be 1 to {most:,} steps, not {horizon:,}."
            " To see further, take a longer step."
        )
    candidates = chosen(models, series, seed, workers or default_workers())

    with one_core():
        if test_from is None:
            walk = ahead(series, horizon, candidates, progress)
            scored, shown = walk.origins >= 0, walk.origins == len(series) - 1
        else:
            first = place(test_from, series.times(np.arange(len(series))), clock)
            walk = backtest(series, horizon, first, candidates, progress)
            scored = shown = walk.origins + horizon >= first
        table = _table(walk, np.flatnonzero(shown), clock)
    coverage = None
    if test_from is not None:
        table = table.drop_nulls("actual")
        coverage = table.select(pl.col("actual").is_between("low", "high").mean()).item()
    scores = _scores(walk, np.flatnonzero(scored), list(candidates))
    return DemandForecast(table, scores, coverage, horizon, series.step_s, series.notes)


def errors(predicted: Floats, actual: Floats) -> dict[str, float | None]:
    """The mean over the series, which are on the last axis, of each one's RMSE and MAE."""
    misses = np.ma.masked_invalid((predicted - actual).reshape(-1, actual.shape[-1]))
    if not misses.count():
        return {"rmse": None, "mae": None}
    return {
        "rmse": float(np.sqrt((misses**2).mean(axis=0)).mean()),
        "mae": float(abs(misses).mean(axis=0).mean()),
    }


def _table(walk: Walk, shown: Ints, clock: History | pl.Series) -> pl.DataFrame:
    names, predicted = walk.series.names, walk.blend[shown]
    low, high = np.stack([walk.quantiles(at, INTERVAL) for at in shown], axis=1)
    steps = (walk.origins[shown, None] + walk.leads).ravel().repeat(len(names))
    amounts = {"predicted": predicted, "low": low.clip(0, predicted), "high": high.clip(predicted)}
    return pl.DataFrame(
        {
            "time": _on_clock(walk.series, steps, clock),
            "series": pl.Series(names).gather(np.arange(len(steps)) % len(names)),
            "actual": pl.Series(walk.actual[shown].ravel(), nan_to_null=True),
            **{name: amount.ravel().round(3) for name, amount in amounts.items()},
        }
    )


def _on_clock(series: Series, steps: Ints, clock: History | pl.Series) -> pl.Series:
    times = pl.Series(series.times(steps))
    if isinstance(clock, History):
        return times.cast(pl.Int64)
    if not clock.dtype.is_temporal():
        return times.cast(pl.Int64) if clock.dtype.is_integer() else times.round(9)
    dates = (times * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    if zone := getattr(clock.dtype, "time_zone", None):
        dates = dates.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return dates.cast(clock.dtype)


def _scores(walk: Walk, scored: Ints, models: list[str]) -> pl.DataFrame:
    weights, actual = walk.weights[-1].mean(axis=(0, 1)), walk.actual[scored]
    rows = [
        {"model": name, **errors(walk.forecasts[scored, ..., i], actual), "weight": weights[i]}
        for i, name in enumerate(models)
    ]
    return pl.DataFrame(
        [{"model": "blend", **errors(walk.blend[scored], actual), "weight": None}, *rows]
    )
