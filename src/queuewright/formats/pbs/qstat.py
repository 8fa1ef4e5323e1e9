"""`qstat -x -f -F json`, which is often not valid JSON."""

import json
import re
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgspec
import polars as pl

from queuewright.formats.clock import Clock, machine_zone
from queuewright.formats.json_pieces import JsonKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.pbs import attributes
from queuewright.formats.pbs.attributes import RESOURCES
from queuewright.formats.slurm_values import duration_s
from queuewright.formats.table import in_batches, joined
from queuewright.model.history import History

CURE = "On a PBS cluster, this saves a usable file:\n  qstat -x -f -t -F json > jobs.json"
OPENING = re.compile(r'\{\s*"(timestamp"\s*:\s*[0-9]+,\s*"pbs_version|Jobs)"')

_ATTRIBUTES = (
    *("Job_Name", "Job_Owner", "Account_Name", "project", "egroup", "queue", "job_state"),
    *("ctime", "etime", "stime", "obittime", "mtime", "exec_host", "exec_gpus", "Exit_status"),
)
_STATES = {
    **dict.fromkeys("QHWT", "PENDING"),
    **dict.fromkeys("RE", "RUNNING"),
    **dict.fromkeys("SU", "SUSPENDED"),
}
_ENVIRONMENT = re.compile(r'(?ms)^( +)"Variable_List": ?\{$(.*?)(?=^\1\}|\Z)')
_VALID = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt])*+"|-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?|true|false|null'
_INVALID = re.compile(rf'(?m)^( *"[\w.]+": ?+)(?!(?:{_VALID}|[\[{{].*),?$)(.*?)(,?)$')


def _record(name: str, fields: Iterable[str], **parts: Any) -> Any:
    """A value may be text or a number, by what it looks like: a job named 7 has a number."""
    plain = [(field, str | int | float | bool | None, None) for field in fields]
    nested = [(field, part, part()) for field, part in parts.items()]
    return msgspec.defstruct(name, [*plain, *nested], frozen=True, gc=False)


_Job = _record(
    "Job",
    _ATTRIBUTES,
    Resource_List=_record("Asked", RESOURCES),
    resources_used=_record("Used", ["walltime"]),
)
_DECODER: Any = msgspec.json.Decoder(
    msgspec.defstruct("Document", [("Jobs", dict[str, _Job], {})])  # type: ignore[valid-type]
)


def _decode(text: str) -> pl.DataFrame:
    try:
        documents = _DECODER.decode_lines(text)
    except msgspec.DecodeError:
        documents = _DECODER.decode_lines(_repaired(text))
    jobs = [job for document in documents for job in document.Jobs.values()]
    asked = [job.Resource_List for job in jobs]
    columns = {
        "job_id": [job_id for document in documents for job_id in document.Jobs],
        **{name: [*map(attrgetter(name), jobs)] for name in _ATTRIBUTES},
        **{name: [*map(attrgetter(name), asked)] for name in RESOURCES},
        "used": [job.resources_used.walltime for job in jobs],
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String), strict=False)


def _repaired(text: str) -> str:
    """qstat passes on users' quotes and backslashes, and takes 005 for a number."""

    def quoted(line: re.Match[str]) -> str:
        return line[1] + json.dumps(line[2].removeprefix('"').removesuffix('"')) + line[3]

    text = _ENVIRONMENT.sub(lambda it: f'{it[1]}"":{{' + "\n" * it[2].count("\n"), text)
    return _INVALID.sub(quoted, text)


_QSTAT = JsonKind(
    "qstat -f -F json", _decode, r'\}\s*(,)\s*"[^"\n]+":\s*\{\s*"Job_Name"', '{"Jobs":{', "}}"
)


def read_qstat_json(chunks: Iterable[str], timezone: str | None, ledger: Ledger) -> History:
    ledger.cure = CURE
    clock, parts = Clock(timezone, ledger), []
    for rows in in_batches(_QSTAT.rows(chunks, ledger)):
        others = {
            "jobs that moved to another server": pl.col("job_state") == "M",
            attributes.ARRAY_PARENTS: attributes.IS_ARRAY_PARENT,
        }
        parts.append(clock.unix_seconds(_jobs(ledger.skip(rows, others))))
    jobs = joined(parts)
    if ledger.skipped[attributes.ARRAY_PARENTS] and not jobs["job_id"].str.contains(r"\[").any():
        ledger.notes.append("The tasks of arrays are missing. To include them, give qstat -t.")
    start, used_s = pl.col("start"), pl.col("used_s")
    # Before obittime there is mtime, the last change, which may be long after the end.
    by_use = pl.when("is_rough").then(start + used_s)
    jobs = jobs.with_columns(
        end=pl.when(pl.col("state").is_null()).then(pl.coalesce(by_use, "end"))
    )
    return attributes.pbs_history(jobs, timezone or machine_zone() or "UTC", ledger)


def _jobs(rows: pl.DataFrame) -> pl.DataFrame:
    state = pl.col("job_state").replace_strict(_STATES, default=None, return_dtype=pl.String)
    # A job that waits to run again still shows its last attempt.
    has_run = state.ne_missing("PENDING")
    queue = pl.col("queue")
    return attributes.requests(
        rows.select(
            *("job_id", "exec_gpus", *RESOURCES),
            exec_host=pl.when(has_run).then("exec_host"),
            line=pl.lit(None, pl.UInt32),
            user=pl.col("Job_Owner").str.extract("^([^@]+)"),
            account=attributes.account(*map(pl.col, ("Account_Name", "project", "egroup"))),
            partition=queue,
            name="Job_Name",
            # A reservation has a queue of its own, named after its id.
            reservation=pl.when(queue.str.contains("^[RSM][0-9]+$")).then(queue),
            state=state,
            exit_status=pl.col("Exit_status")
            .cast(pl.Float64, strict=False)
            .cast(pl.Int32, strict=False),
            submit="ctime",
            eligible="etime",
            start=pl.when(has_run).then("stime"),
            end=pl.coalesce("obittime", "mtime"),
            is_rough=pl.col("obittime").is_null(),
            used_s=duration_s(pl.col("used"), 1),
            elapsed_s=pl.lit(None, pl.Int64),
        )
    )
