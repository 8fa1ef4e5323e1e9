"""`cluster_job_log` of Microsoft's Philly trace: JSON, with each attempt of each job."""

import re
from collections.abc import Iterable

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct

from queuewright.formats import cells
from queuewright.formats.clock import Clock
from queuewright.formats.json_pieces import JsonKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.runs import after_requeues, with_run_times
from queuewright.formats.slurm_values import per_distinct
from queuewright.formats.table import in_batches, joined
from queuewright.model.history import History

MARK = re.compile(r'\s*\[\s*\{[^}]{0,500}"(jobid|attempts)"')
_ZONE = "America/Los_Angeles"


class _Server(Struct, gc=False):
    ip: str
    gpus: tuple[str, ...]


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


_DECODER = msgspec.json.Decoder(list[_Job])
_PHILLY = JsonKind(
    "the Philly trace",
    lambda text: _rows(_DECODER.decode(text)),
    r'\}\s*(,)\s*\{\s*"status"',
    "[",
    "]",
)


def read_philly(chunks: Iterable[str], timezone: str | None, ledger: Ledger) -> History:
    ledger.cure = "Give cluster_job_log as it is in the trace's archive."
    ledger.notes.append(
        "Read as the Philly trace, with a row for each attempt. Virtual clusters are accounts."
    )
    clock = Clock(timezone or _ZONE, ledger)
    batches = in_batches(_PHILLY.rows(chunks, ledger))
    jobs = joined([clock.unix_seconds(rows) for rows in batches])
    (outcome,) = per_distinct(jobs["state"].cast(pl.Categorical), state=cells.state(pl.first()))
    unstarted = pl.col("start").is_null() & (pl.col("nodes") > 0)
    jobs = ledger.skip(jobs.with_columns(outcome), {"attempts whose start is not known": unstarted})
    jobs = jobs.with_columns(
        pl.col("nodes").replace(0, None),
        state=pl.when(~pl.col("is_last"))
        .then(pl.lit("REQUEUED"))
        .when(pl.col("start").is_not_null() & pl.col("end").is_null())
        .then(pl.lit("RUNNING"))
        .otherwise("state"),
        run_s=pl.col("elapsed_s"),
    )
    return ledger.history(with_run_times(after_requeues(jobs), ledger), timezone=timezone or _ZONE)


def _rows(jobs: list[_Job]) -> pl.DataFrame:
    attempts = [attempt for job in jobs for attempt in job.attempts or (_Attempt(),)]
    of_jobs = {
        "job_id": [job.jobid for job in jobs],
        "user": [job.user for job in jobs],
        "account": [job.vc for job in jobs],
        "state": [job.status for job in jobs],
        "submit": [job.submitted_time for job in jobs],
    }
    of_attempts = {
        "start": [it.start_time for it in attempts],
        "end": [it.end_time for it in attempts],
        "node_list": [",".join([server.ip for server in it.detail]) or None for it in attempts],
    }
    owner = np.repeat(np.arange(len(jobs)), [len(job.attempts) or 1 for job in jobs])
    return pl.DataFrame(of_jobs, dict.fromkeys(of_jobs, pl.String))[owner].with_columns(
        *pl.DataFrame(of_attempts, dict.fromkeys(of_attempts, pl.String)),
        nodes=pl.Series([len(it.detail) for it in attempts], dtype=pl.Int32),
        gpus=pl.Series([sum([len(s.gpus) for s in it.detail]) for it in attempts], dtype=pl.Int32),
        is_last=pl.Series(np.diff(owner, append=-1) != 0),
        eligible=pl.lit(None, pl.String),
        elapsed_s=pl.lit(None, pl.Int64),
        line=pl.lit(None, pl.UInt32),
    )
