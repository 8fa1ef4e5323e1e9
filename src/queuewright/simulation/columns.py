"""A history's columns as arrays.

A Polars query costs a tenth of a millisecond however little it does, and a whole replay of a
small log only three milliseconds. So columns are taken once, and the rest is done in NumPy.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.engine.grouping import group
from queuewright.records import Indices


def numbers(column: pl.Series, rows: Indices | None = None) -> NDArray[Any]:
    """With 0 for null."""
    if column.null_count() == len(column):
        return np.zeros(len(column if rows is None else rows), np.int64)
    values = (column.fill_null(0) if column.null_count() else column).to_numpy()
    return values if rows is None else values[rows]


def distinct(
    jobs: pl.DataFrame, names: Iterable[str], rows: Indices | None = None
) -> tuple[Indices, Indices]:
    """Number the combinations of these columns. Return each row's, and each one's first row."""
    keys = []
    for column in map(jobs.get_column, names):
        if column.null_count() < len(column):
            labels = column.dtype == pl.Categorical
            key = numbers(column.to_physical() + 1 if labels else column, rows)
            if key.any():
                keys.append(key.view(np.int64) if key.itemsize == 8 else key.astype(np.int64))
    number, first = group(keys, len(jobs if rows is None else rows))
    return number, first if rows is None else rows[first]


def takes_part(jobs: pl.DataFrame) -> NDArray[np.bool_]:
    """Which jobs ran, and have a size."""
    sized = (numbers(jobs["cpus"]) > 0) | (numbers(jobs["gpus"]) > 0)
    return sized & jobs["run_s"].is_not_null().to_numpy() if jobs["run_s"].has_nulls() else sized


def runnable(jobs: pl.DataFrame, without: Iterable[str] = ()) -> pl.DataFrame:
    """The jobs that take part, each with its `row` in the history, and `eligible` filled in."""
    eligible = jobs["submit"]
    if jobs["eligible"].count():
        eligible = jobs.select(
            pl.coalesce("eligible", "submit").clip("submit", "start")
        ).to_series()
    kept = takes_part(jobs)
    jobs = with_series(
        jobs.with_row_index("row"), eligible=eligible, cpus=pl.Series(numbers(jobs["cpus"]))
    )
    for name in without:
        jobs.drop_in_place(name)
    return jobs if kept.all() else jobs.filter(kept)


def without_preempted_runs(jobs: pl.DataFrame) -> pl.DataFrame:
    """Each requeued job once: its last run, submitted when its first was. For a replay that
    preempts jobs itself."""
    cut_short = pl.col("state").is_in(["PREEMPTED", "REQUEUED"]).fill_null(False)
    if not jobs.select(cut_short.any()).item():
        return jobs
    follows = cut_short.shift(fill_value=False).over("job_id", order_by="submit")
    return (
        jobs.with_columns(chain=(~follows).cum_sum().over("job_id", order_by="submit"))
        .with_columns(
            is_last=pl.col("submit").rank("ordinal", descending=True).over("job_id", "chain") == 1
        )
        .with_columns(pl.col("^(submit|eligible|released)$").min().over("job_id", "chain"))
        .filter("is_last")
        .drop("chain", "is_last")
    )


def for_evidence(jobs: pl.DataFrame) -> pl.DataFrame:
    """Every job with a user and a start. One whose start is not `known` still took up room."""
    known = pl.col("start").is_not_null()
    return with_stand_in_users(jobs).with_columns(
        start=pl.coalesce("start", "eligible"), known=known
    )


def with_stand_in_users(jobs: pl.DataFrame) -> pl.DataFrame:
    """Where no user is named, jobs with the same queue and time limit are taken to have one."""
    if jobs["user"].count():
        return jobs
    habit = pl.concat_str("partition", "qos", "limit_s", separator="/", ignore_nulls=True)
    return jobs.with_columns(user=habit.cast(pl.Categorical))


def with_series(table: pl.DataFrame, **columns: pl.Series) -> pl.DataFrame:
    return table.with_columns(column.alias(name) for name, column in columns.items())
