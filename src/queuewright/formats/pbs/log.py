"""Accounting logs: a line for each time that a job is queued, starts, is rerun or ends."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from queuewright.formats.clock import EARLIEST_UNIX_S, machine_zone
from queuewright.formats.ledger import Ledger
from queuewright.formats.pbs import attributes
from queuewright.formats.pbs.attributes import RESOURCES
from queuewright.formats.table import joined
from queuewright.model.history import History

CURE = "The server keeps its logs in server_priv/accounting. Give that folder, or a file of it."
EARLIER = "other records of the same jobs"

_RECORD = re.compile(
    r"[0-9]{1,4}[-/.][0-9][-0-9/.T :APM]{8,20};[A-Za-z];(license;|[^;]*;(\w+=|[^;]*$))"
)
_TIMES = {"submit": "ctime", "eligible": "etime", "start": "start", "end": "end"}
_KEYS = (
    *("user", "group", "account", "project", "jobname", "queue", "resvname", "resvID"),
    *("exec_host", "exec_gpus", "Exit_status", "qtime", *_TIMES.values()),
    *(f"Resource_List.{name}" for name in RESOURCES),
)
# The records that describe a job, each outdating those before it. Q: queued, S: started,
# R: stopped to be run again, E: ended.
_PROGRESS = {"Q": 0, "S": 1, "R": 2, "E": 2}
# Those that may say no more than that it stopped. D: deleted, A: aborted.
_STOPS = {"R": "REQUEUED", "D": "CANCELLED", "A": "CANCELLED"}
_LONGEST_OVERRUN_S = 86_400
_TYPE, _ID = pl.col("type"), pl.col("job_id")


def is_pbs_log(lines: Sequence[str]) -> bool:
    return any(map(_RECORD.match, lines))


def read_pbs_log(chunks: Iterable[str], timezone: str | None, ledger: Ledger) -> History:
    from queuewright.formats.pairs import read_pairs  # it needs Numba, which is slow to import

    ledger.cure = CURE
    parts, stops, offset_s = [], [], None
    for records in read_pairs(chunks, _KEYS, ledger, lead=("stamp", "type", "job_id")):
        records = _timed(records, ledger)
        described = _TYPE.is_in(list(_PROGRESS)) & pl.col("submit").is_not_null()
        is_stop = _TYPE.is_in(list(_STOPS)) & ~described
        offsets_s = _offsets_s(records, is_stop, offset_s)
        offset_s = offsets_s[-1]
        stopped = records.filter(is_stop)
        stops.append(stopped.select(_ID, _TYPE, at=_local_s() - offsets_s.head(len(stopped))))
        terse = {"records of jobs that give neither their owner nor their size": ~described}
        parts.append(_jobs(_latest(ledger.skip(records, {EARLIER: is_stop, **terse}), ledger)))
    if not parts:
        raise ledger.error("It has no jobs.")
    jobs = _stopped(_latest(joined(parts), ledger), pl.concat(stops))
    # After a crash of the server, a job may have no further record. It did not run for ever.
    overdue_s = pl.max_horizontal(pl.max(*_TIMES)) - pl.col("start") - pl.col("limit_s")
    lost = (pl.col("state") == "RUNNING") & (overdue_s > _LONGEST_OVERRUN_S)
    jobs = ledger.skip(jobs, {"jobs whose end is missing, long after their limit": lost})
    return attributes.pbs_history(jobs, timezone or machine_zone() or "UTC", ledger)


def _timed(records: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    others = {
        "records of licences, reservations and the like": ~_TYPE.is_in([*_PROGRESS, *_STOPS]),
        attributes.ARRAY_PARENTS: attributes.IS_ARRAY_PARENT,
    }
    records = ledger.skip(records, others).with_columns(pl.coalesce("ctime", "qtime"))
    numbers = {name: pl.col(key).cast(pl.Int64, strict=False) for name, key in _TIMES.items()}
    unreadable = pl.any_horizontal(
        pl.col(key).is_not_null() & numbers[name].is_null() for name, key in _TIMES.items()
    )
    records = ledger.reject(records, {"records with an unreadable time": unreadable})
    return records.with_columns(
        **{n: pl.when(t >= EARLIEST_UNIX_S).then(t) for n, t in numbers.items()}
    )


def _local_s() -> pl.Expr:
    return pl.col("stamp").str.to_datetime("%m/%d/%Y %H:%M:%S", strict=False).dt.epoch("s")


def _offsets_s(records: pl.DataFrame, is_stop: pl.Expr, before: int | None) -> pl.Series:
    """How far the server's clock is ahead of UTC at each stop, and then at the batch's end.

    A stop has only the local time, but the other records have theirs in both forms.
    """
    queued_s = pl.when(_TYPE == "Q").then(pl.col("qtime").cast(pl.Int64, strict=False))
    unix_s = pl.when(_TYPE == "S").then("start").when(_TYPE == "E").then("end").otherwise(queued_s)
    offset_s = ((_local_s() - unix_s) / 900).round().cast(pl.Int64) * 900
    known = records.filter(is_stop | unix_s.is_not_null()).select(offset_s=offset_s, stop=is_stop)
    filled = known["offset_s"].forward_fill().backward_fill()
    offsets_s = filled.filter(known["stop"]).append(filled.tail(1).extend_constant(None, 1)[:1])
    return offsets_s if before is None else offsets_s.fill_null(before)


def _latest(records: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """For each run, the record that tells most. A queue record counts only if it has no run."""
    progress = _TYPE.replace_strict(_PROGRESS, default=0, return_dtype=pl.UInt8)
    ranked = (
        records.lazy()
        .select(
            job=pl.struct("job_id", "submit").hash(),
            start=pl.when(_TYPE != "Q").then("start"),
            # A job that is moved to another queue gets another Q, so the last one counts.
            rank=progress.cast(pl.Int64) * 2**32 + pl.int_range(pl.len()),
        )
        .select(
            (pl.col("rank") < pl.max("rank").over("job", "start"))
            | ((pl.col("rank") < 2**32) & (pl.max("rank").over("job") >= 2**32))
        )
    )
    return ledger.skip(records, {EARLIER: pl.lit(ranked.collect().to_series())})


def _jobs(records: pl.DataFrame) -> pl.DataFrame:
    return attributes.requests(
        records.select(
            *("line", "type", "job_id", "user", "exec_host", "exec_gpus", *_TIMES),
            *(pl.col(f"Resource_List.{name}").alias(name) for name in RESOURCES),
            account=attributes.account(pl.col("account"), pl.col("project"), pl.col("group")),
            partition="queue",
            name="jobname",
            reservation=pl.coalesce("resvname", "resvID"),
            exit_status=pl.col("Exit_status").cast(pl.Int32, strict=False),
        )
    )


def _stopped(jobs: pl.DataFrame, stops: pl.DataFrame) -> pl.DataFrame:
    """With `state`, and an end for each run that only a stop or a later start shows to be over."""
    start, end = pl.col("start"), pl.col("end")
    jobs = jobs.with_columns(start=pl.when(_TYPE != "Q").then(start)).with_row_index()
    unended = jobs.filter(end.is_null()).select(
        "index", _ID, since=start.fill_null(pl.col("submit"))
    )
    restarts = jobs.filter(_ID.is_in(unended["job_id"].implode())).select(
        _ID, type=pl.lit("R"), at=start, own="index"
    )
    candidates = pl.concat([stops, restarts], how="diagonal").drop_nulls("at").sort("at")
    # A start at `since` is the run's own, so only those a second later count.
    candidates = candidates.with_columns(by=pl.col("at") - pl.col("own").is_not_null()).sort("by")
    ends = unended.sort("since").join_asof(
        candidates, left_on="since", right_on="by", by="job_id", strategy="forward",
        check_sortedness=False,
    )  # fmt: skip
    ends = ends.drop_nulls("at").select("index", end="at", state=_TYPE.replace_strict(_STOPS))
    ongoing = pl.when(start.is_null()).then(pl.lit("PENDING")).otherwise(pl.lit("RUNNING"))
    state = pl.when(_TYPE == "R").then(pl.lit("REQUEUED")).when(end.is_null()).then(ongoing)
    jobs = jobs.with_columns(state=state)
    return jobs.with_columns(
        jobs[name].clone().scatter(ends["index"], ends[name]) for name in ("end", "state")
    ).drop("index")
