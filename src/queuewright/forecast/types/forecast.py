"""Forecast each job's GPU type: for the jobs that have none yet, or as a back-test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from sklearn.metrics import f1_score

from queuewright.errors import InputError
from queuewright.forecast.cores import one_core
from queuewright.forecast.given import with_given_types
from queuewright.forecast.times import Moment, place
from queuewright.forecast.types import asm
from queuewright.forecast.types.gap import flows
from queuewright.forecast.types.importance import importance
from queuewright.forecast.types.memory import NO_TYPE, Timeline
from queuewright.forecast.types.requests import Requests, from_history, from_table
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.records import Ints
from queuewright.workers import default_workers

LEAST_ROWS = 10
_RECENT_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class TypeForecast:
    table: pl.DataFrame
    """In the source's order: the `row` there, counted from 1, or a history's `job_id`, then
    `actual`, `predicted`, the most trusted `model`, and each type's chance, as `p_a100`."""
    scores: pl.DataFrame
    """Each `model`'s `accuracy` and `macro_f1`, and the share of rows that `trusted` it most.
    They are of the back-test or, for the future, of one on the latest fifth of the jobs."""
    importance: pl.DataFrame
    """Each `feature`'s `gini` and `permutation` importance."""
    flows: pl.DataFrame | None
    """The `jobs` that `asked` for one type and were `given` another, where the source says."""
    tested: int
    notes: tuple[str, ...]


def forecast_type(
    source: History | pl.DataFrame,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    time: str | None = None,
    known_at: str | None = None,
    asked: str | None = None,
    test_from: Moment | None = None,
    cluster: Cluster | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> TypeForecast:
    """Forecast the jobs that await a type or, with `test_from`, each job from the earlier ones.

    A table needs the names of its `target`, `features` and `time`, and may name when each type
    became known and which was `asked` for. A history needs none of them. Where it
    names only jobs' nodes, the `cluster` tells their types.
    """
    clock: History | pl.Series
    if isinstance(source, History):
        if target or time or known_at or asked:
            raise InputError("Of a history, only the features can be chosen.")
        clock, requests = source, from_history(with_given_types(source, cluster), features)
    elif target and features and time:
        requests = from_table(
            source, target=target, features=features, time=time, known_at=known_at, asked=asked
        )
        clock = source[time]
    else:
        raise InputError("A table needs --target, --features and --time, to say which is which.")
    _check_enough(requests.given.count(), "in all")
    waiting = requests.given.is_null() if requests.waiting is None else requests.waiting
    if test_from is None:
        timeline = Timeline.of(_submitted_now(requests, waiting))
        typed = np.flatnonzero(timeline.given != NO_TYPE)
        first = int(typed[-min(len(typed) // 5, _RECENT_ROWS)])
    else:
        timeline = Timeline.of(requests)
        first = place(test_from, timeline.time, clock)
    known = timeline.known_before(timeline.time[first])
    _check_enough(len(known), "before the test" if test_from else "before the latest fifth")

    with one_core():
        verdict = asm.backtest(timeline, first, seed, workers or default_workers(), progress)
        features_behind = importance(requests, timeline, first, seed)
    given, notes = timeline.given[first:], list(requests.notes)
    if len(timeline.names) == 1:
        notes.append(f"Every job was given `{timeline.names[0]}`, so that is every forecast.")
    if new := sorted(timeline.names[i] for i in set(given) - {NO_TYPE, *timeline.given[known]}):
        notes.append(
            f"No job before the test was given `{'`, `'.join(new)}`, so it was missed at first."
        )
    table = _table(requests, timeline, first, verdict)
    if test_from is None:
        table = table.filter(waiting[np.sort(timeline.row[first:])])
    return TypeForecast(
        table,
        scores(verdict, given),
        features_behind,
        None if requests.asked is None else flows(requests.asked, requests.given),
        int((given != NO_TYPE).sum()),
        tuple(notes),
    )


def scores(verdict: asm.Verdict, given: Ints) -> pl.DataFrame:
    typed = given != NO_TYPE
    answers = [verdict.chances.argmax(axis=1), *verdict.answers.T]
    shares = [None, *np.bincount(verdict.trusted, minlength=len(asm.CANDIDATES)) / len(given)]
    rows = [
        (
            name,
            (said == given)[typed].mean(),
            f1_score(given[typed], said[typed], average="macro"),
            share,
        )
        for name, said, share in zip(("ASM", *asm.CANDIDATES), answers, shares, strict=True)
        if typed.any()
    ]
    return pl.DataFrame(rows, ["model", "accuracy", "macro_f1", "trusted"], orient="row")


def _check_enough(rows: int, where: str) -> None:
    if rows < LEAST_ROWS:
        raise InputError(
            f"Too little history: {rows} jobs with a known type {where}, and it takes {LEAST_ROWS}."
        )


def _submitted_now(requests: Requests, waiting: pl.Series) -> Requests:
    """The jobs that still wait may be judged by all that is known."""
    known_at = requests.known_at.filter(
        requests.given.is_not_null() & requests.known_at.is_finite()
    )
    now = max(known_at.to_numpy().max(initial=-np.inf), requests.time.to_numpy().max()) + 1
    return replace(requests, time=requests.time.set(waiting, now))


def _table(
    requests: Requests, timeline: Timeline, first: int, verdict: asm.Verdict
) -> pl.DataFrame:
    row = timeline.row[first:]
    ids = pl.Series("row", row + 1) if requests.ids is None else requests.ids[row]
    chances = dict(zip(timeline.names, verdict.chances.T.round(4), strict=True))
    table = ids.to_frame().with_columns(
        actual=requests.given[row],
        predicted=pl.Series(timeline.names)[verdict.chances.argmax(axis=1)],
        model=pl.Series(asm.CANDIDATES)[verdict.trusted],
        **{f"p_{name}": chances[name] for name in sorted(chances)},
    )
    return table[np.argsort(row)]
