"""Jobs as a classifier may see them: what was known at submission, and nothing later."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from queuewright.errors import InputError
from queuewright.forecast.times import as_numbers
from queuewright.model.history import JOB_SCHEMA, History

MAX_TYPES = 64
MAX_FEATURES = 32
STARTS = ("start", "start_time")

_SUBMITTED = (
    *("user", "account", "partition", "qos", "name", "gpu_type", "constraint", "reservation"),
    *("gpus", "cpus", "mem_mb", "min_nodes", "limit_s"),
)
_AFTERWARDS = re.compile(
    r"\b(end(ed|time|date)?|finish\w*|complet\w+|start(ed|time|date)?|launch\w*|duration|elapsed\w*"
    r"|run ?time|run s|(cpu|gpu|wall) ?time|wait\w*|status|state|exit\w*|reason|eligible"
    r"|machines?|host(name)?s?|node ?(list|name|id)|alloc\w*|given|assigned|usage|used|util\w*"
    r"|max ?rss|net (read|write)|scheduled|deletion)\b"
)
_ASKED_FOR = re.compile(r"\b(req\w*|plan\w*|asked|limit|est(imated?)?|expected)\b")
_BEGINNING = re.compile(r"\b(start|launch|eligible|scheduled)")


@dataclass(frozen=True, eq=False)
class Requests:
    """Columns of one length, in the order of their source."""

    features: pl.DataFrame
    time: pl.Series
    """When each was submitted."""
    given: pl.Series
    """Its type. Null where it has none, or none yet."""
    known_at: pl.Series
    """When its type became known."""
    asked: pl.Series | None = None
    """The type that it asked for, where the source says. Null for any."""
    ids: pl.Series | None = None
    waiting: pl.Series | None = None
    """Which still await a type. By default, all that have none."""
    notes: tuple[str, ...] = ()


def from_table(
    table: pl.DataFrame,
    *,
    target: str,
    features: Sequence[str],
    time: str,
    known_at: str | None = None,
    asked: str | None = None,
) -> Requests:
    """`time` and `known_at` are columns of numbers or of dates.

    By default a type is known from the row's start, where it has one as well as a submission.
    """
    features = list(dict.fromkeys([*features, *filter(None, [asked])]))
    for name in filter(None, (target, time, known_at, *features)):
        if name not in table.columns:
            raise InputError(f"There is no column {name!r}. There are {', '.join(table.columns)}.")
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(f"Give 1 to {MAX_FEATURES} features, not {len(features)}.")
    # Some traces record no submission, and then a job's launch must stand in for it.
    for name in (*features, time):
        is_launch = name == time and _BEGINNING.search(_words(name))
        if name in (target, known_at) or (is_known_afterwards(name) and not is_launch):
            raise InputError(
                f"`{name}` is known only once a job has started or ended, so it would leak the"
                " answer. Use only what is known at submission."
            )
    if nested := [name for name in (target, *features) if table[name].dtype.is_nested()]:
        raise InputError(f"`{nested[0]}` must hold text or numbers, not {table[nested[0]].dtype}.")
    submitted = as_numbers(table[time])
    if missing := submitted.null_count():
        raise InputError(f"{missing:,} rows have no `{time}`. Fill it in, or leave them out.")
    if known_at is None and re.search(r"submi|arriv|queued|creat", _words(time)):
        known_at = next((it for it in STARTS if it in table and table[it].count()), None)
    known = as_numbers(table[known_at]) if known_at else submitted
    given = table[target].cast(pl.String)
    if (count := given.drop_nulls().n_unique()) > MAX_TYPES:
        raise InputError(
            f"`{target}` has {count:,} different values, and at most {MAX_TYPES} can be told"
            " apart. Is it the column of GPU types?"
        )
    return Requests(
        table.select(features),
        submitted,
        given,
        known.fill_null(float("inf")).clip(submitted),
        table[asked].cast(pl.String) if asked else None,
        notes=(f"A job's type counts as known from its `{known_at}` on.",) * bool(known_at),
    )


def from_history(history: History, features: Sequence[str] | None = None) -> Requests:
    """Its GPU jobs. A type becomes known when its job starts."""
    if not history.has("gpu_type_given"):
        raise InputError(
            f"{history.source} does not say which GPU types its jobs were given. Add AllocTRES to"
            " sacct's --format, where AccountingStorageTRES lists types such as gres/gpu:a100."
            " For a plain table, name its columns with --target, --features and --time."
        )
    # A record holds what was allocated, and the size of a whole node would give its type away.
    shared = ~pl.col("exclusive").fill_null(False)
    jobs = history.jobs.filter(pl.col("gpus") > 0).with_columns(
        pl.when(shared).then(pl.col(name)).alias(name) for name in ("cpus", "mem_mb")
    )
    if unknown := [name for name in features or () if name not in JOB_SCHEMA]:
        raise InputError(
            f"Jobs have no column {unknown[0]!r}. Choose from {', '.join(_SUBMITTED)}."
        )
    requests = from_table(
        jobs.with_columns(pl.coalesce("start", "submit").alias("start")),
        target="gpu_type_given",
        features=features or [name for name in _SUBMITTED if jobs[name].count()] or ["gpus"],
        time="submit",
        known_at="start",
    )
    waits = jobs.select(pl.all_horizontal(pl.col("start", "end", "run_s").is_null())).to_series()
    others = len(history.jobs) - len(jobs)
    return replace(
        requests,
        asked=jobs["gpu_type"].cast(pl.String) if history.has("gpu_type") else None,
        ids=jobs["job_id"],
        waiting=waits & requests.given.is_null(),
        notes=(f"{others:,} jobs without GPUs are left out.",) * bool(others),
    )


def is_known_afterwards(column: str) -> bool:
    """Judged by its name: `duration` is, and `requested_duration` is not."""
    words = _words(column)
    return bool(_AFTERWARDS.search(words) and not _ASKED_FOR.search(words))


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
