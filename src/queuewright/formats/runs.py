"""The runs of a job, as records that were made at different times tell them."""

from collections.abc import Sequence

import polars as pl

from queuewright.formats.ledger import Ledger
from queuewright.model.history import History

REPEATS = "repeated rows"
NO_IDS = "No column gives job ids, so the jobs are numbered from 1."

_SUBMIT, _START, _END, _RUN_S, _STATE = map(pl.col, ("submit", "start", "end", "run_s", "state"))
_LATEST = pl.max_horizontal(_SUBMIT, _START, _END, _START + _RUN_S).max()
"""A record was made no earlier than this."""
# A log without waits has run times, but neither starts nor ends.
_FINISHED = _END.is_not_null() | (_START.is_null() & _RUN_S.is_not_null())


def with_run_times(jobs: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """A job that still runs gets its time so far. One that is over and has no end is skipped."""
    state = _STATE if "state" in jobs else pl.lit(None, pl.String)
    runs_on = state.is_in(["RUNNING", "SUSPENDED"]).fill_null(_END.is_null())
    jobs = jobs.with_columns(
        run_s=pl.when(_START.is_not_null() | state.ne_missing("PENDING")).then(
            pl.coalesce(_RUN_S, _END - _START, pl.when(runs_on).then(_LATEST - _START))
        ),
        end=_END.fill_null(pl.when(~runs_on).then(_START + _RUN_S)),
    )
    endless = _START.is_not_null() & _RUN_S.is_null()
    return ledger.skip(jobs, {"jobs whose run time is not known": endless})


def after_requeues(jobs: pl.DataFrame) -> pl.DataFrame:
    """As in Slurm, a job that is requeued counts as submitted again, and waits from then."""
    requeued = jobs.filter(_STATE == "REQUEUED", _END.is_not_null())
    if requeued.is_empty():
        return jobs
    rows = jobs.select("job_id", "submit", "start", "end").with_row_index()
    again = rows.filter(pl.col("job_id").is_in(requeued["job_id"].implode()), _START.is_not_null())
    again = again.sort("start", "end", nulls_last=True).with_columns(
        was_requeued=pl.struct("job_id", "end").is_in(
            requeued.select(pl.struct("job_id", "end")).to_series().implode()
        )
    )
    back_at = pl.when("was_requeued").then(_END).shift().over("job_id")
    again = again.select("index", submit=pl.max_horizontal(_SUBMIT, back_at).clip(None, _START))
    submit = jobs["submit"].clone().scatter(again["index"], again["submit"])
    return jobs.with_columns(submit).with_columns(pl.col("^eligible$").clip(_SUBMIT))


def as_record(history: History) -> pl.DataFrame:
    """Its jobs, ready to be `merged`."""
    jobs = history.jobs.with_columns(seen=_LATEST)
    if NO_IDS not in history.notes:
        return jobs
    # A row's number differs between files that overlap, but not its place in its second.
    nth = pl.int_range(1, pl.len() + 1).over("submit")
    return jobs.with_columns(job_id=pl.format("{}-{}", "submit", nth))


def merged(records: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each run once, as the latest record tells it. `seen` is when a row's record was made.

    Rows of one record are never merged with each other, however alike.
    """
    rows = pl.concat(
        [jobs.with_columns(record=pl.lit(i, pl.UInt32)) for i, jobs in enumerate(records)],
        how="diagonal_relaxed",
    )
    if sum(not jobs.is_empty() for jobs in records) > 1:
        family = pl.col("job_id").str.split_exact("_", 1).struct[0]
        rows = rows.with_columns(family=family.hash())
        shared = rows.select((pl.min("record") < pl.max("record")).over("family")).to_series()
        kept = _without_outdated(after_requeues(_one_row_a_run(rows.filter(shared))))
        rows = pl.concat([rows.filter(~shared), kept.select(rows.columns)]).drop("family")
    return rows.drop("record")


def _one_row_a_run(rows: pl.DataFrame) -> pl.DataFrame:
    """Ids come round again and requeues keep them, but no job starts twice in one second."""
    run = ("job_id", "start", "queued")
    rows = rows.with_columns(queued=pl.when(_START.is_null()).then(_SUBMIT))
    rows = rows.with_columns(nth=pl.int_range(pl.len()).over("record", *run))
    outcome, highest = ("state", "end", "run_s"), ("submit", "gpus", "seen", "record")
    return (
        rows.sort(_FINISHED, "seen", "record", maintain_order=True)
        .group_by(*run, "nth", maintain_order=True)
        .agg(
            pl.col(outcome).last(),
            pl.col(highest).max(),
            # A record that was saved with fewer fields erases nothing.
            pl.exclude(*outcome, *highest).last(ignore_nulls=True),
        )
    )


def _without_outdated(rows: pl.DataFrame) -> pl.DataFrame:
    """Less what was seen waiting or running, and which another record shows further on."""
    rows = rows.with_columns(progress=_START.is_not_null() + 2 * _FINISHED)

    def passed(rank: Sequence[str], *group: str) -> pl.Expr:
        return pl.col("record").sort_by(rank).last().over(*group, "submit") != pl.col("record")

    # The row for an array's waiting tasks, 12_[3-9], has another id once some have started.
    is_array = pl.col("job_id").str.contains("_[", literal=True)
    outdated = passed(("progress", "seen", "record"), "job_id") | (
        is_array & passed(("seen", "record"), "family")
    )
    return rows.filter(_FINISHED | ~outdated)
