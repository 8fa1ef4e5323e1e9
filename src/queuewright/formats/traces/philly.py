"""`cluster_job_log` of Microsoft's Philly trace: JSON, with each attempt of each job."""

import re
from collections.abc import Iterable

import msgspec
import polars as pl
from msgspec import Struct

from queuewright.formats import cells
from queuewright.formats.clock import Clock
from queuewright.formats.json_pieces import JsonKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.runs import after_requeues, with_run_times
from queuewright.formats.table import in_batches, joined
from queuewright.model.history import History

MARK = re.compile(r'\s*\[\s*\{[^}]{0,500}"(jobid|attempts)"')
_ZONE = "America/Los_Angeles"


class _Server(Struct, gc=False):
    ip: str
    gpus: list[str]


class _Attempt(Struct, gc=False):
    start_time: str | None = None
    end_time: str | None = None
    detail: tuple[_Server, ...] = ()


class _Job(Struct, gc=False):
    jobid: str
    submitted_time: str | None
    attempts: tuple[_Attempt, ...] = ()
    status: str | None = None
    vc: str | None = None
    user: str | None = None


_PHILLY = JsonKind(
    "the Philly trace",
    msgspec.json.Decoder(list[_Job]).decode,
    r'\}\s*(,)\s*\{\s*"status"',
    "[",
    "]",
)
_SCHEMA = {
    **dict.fromkeys(("job_id", "user", "account", "state", "submit", "start", "end"), pl.String),
    **{"node_list": pl.String, "nodes": pl.Int32, "gpus": pl.Int32, "is_last": pl.Boolean},
}


def read_philly(chunks: Iterable[str], timezone: str | None, ledger: Ledger) -> History:
    ledger.cure = "Give cluster_job_log as it is in the trace's archive."
    ledger.notes.append(
        "Read as the Philly trace, with a row for each attempt. Virtual clusters are accounts."
    )
    clock = Clock(timezone or _ZONE, ledger)
    batches = in_batches(map(_rows, _PHILLY.jobs(chunks, ledger)))
    jobs = joined([clock.unix_seconds(rows) for rows in batches])
    unstarted = pl.col("start").is_null() & (pl.col("nodes") > 0)
    jobs = ledger.skip(jobs, {"attempts whose start is not known": unstarted}).with_columns(
        pl.col("nodes").replace(0, None),
        state=pl.when(~pl.col("is_last"))
        .then(pl.lit("REQUEUED"))
        .when(pl.col("start").is_not_null() & pl.col("end").is_null())
        .then(pl.lit("RUNNING"))
        .otherwise(cells.state(pl.col("state"))),
        run_s=pl.col("elapsed_s"),
    )
    return ledger.history(with_run_times(after_requeues(jobs), ledger), timezone=timezone or _ZONE)


def _rows(jobs: list[_Job]) -> pl.DataFrame:
    rows = [
        (
            *(job.jobid, job.user, job.vc, job.status),
            *(job.submitted_time, attempt.start_time, attempt.end_time),
            ",".join([server.ip for server in attempt.detail]) or None,
            len(attempt.detail),
            sum([len(server.gpus) for server in attempt.detail]),
            number >= len(job.attempts),
        )
        for job in jobs
        for number, attempt in enumerate(job.attempts or [_Attempt()], start=1)
    ]
    return pl.DataFrame(rows, _SCHEMA, orient="row").with_columns(
        eligible=pl.lit(None, pl.String),
        elapsed_s=pl.lit(None, pl.Int64),
        line=pl.lit(None, pl.UInt32),
    )
