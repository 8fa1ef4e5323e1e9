"""`sacct --json`, from Slurm 21.08 on, as the same rows that sacct prints as text."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import msgspec
import polars as pl
from msgspec import Raw, Struct, field

from queuewright.formats.json_pieces import JsonKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.sacct_text import as_sacct_rows
from queuewright.formats.table import in_batches

_NO_VALUE = 0xFFFFFFFE
"""Slurm's NO_VAL. One more is INFINITE."""
_FLAGS_SHOWN = ("REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESIZING", "REVOKED")


class _Flagged(Struct, gc=False):
    """How Slurm writes a number from 23.02 on."""

    set: bool = True
    infinite: bool = False
    number: int = 0


class _Time(Struct, gc=False):
    submission: int | _Flagged | None
    eligible: int | _Flagged | None = None
    start: int | _Flagged | None = None
    end: int | _Flagged | None = None
    elapsed: int | _Flagged | None = None
    suspended: int | _Flagged | None = None
    limit: int | _Flagged | None = None


class _Array(Struct, frozen=True, gc=False):
    job_id: int | None = None
    task_id: int | _Flagged | None = None
    task: str | None = None


class _Het(Struct, frozen=True, gc=False):
    job_id: int | None = None
    job_offset: int | _Flagged | None = None


class _State(Struct, frozen=True, gc=False):
    current: str | list[str] | None = None
    reason: str | None = None


class _Amount(Struct, gc=False):
    type: str
    name: str | None = None
    count: int | None = None


class _Tres(Struct, gc=False):
    allocated: list[_Amount] | None = None
    requested: list[_Amount] | None = None


class _Required(Struct, frozen=True, gc=False):
    cpus: int | None = field(default=None, name="CPUs")


class _Reservation(Struct, frozen=True, gc=False):
    name: str | int | None = None
    """Up to 22.05 it is the reservation's number, and 0 for none."""


class _Job(Struct, gc=False):
    job_id: int
    time: _Time
    tres: Raw = Raw(b"{}")
    """It is long, and the same for many jobs, so each is decoded only once."""
    array: _Array = _Array()
    het: _Het = _Het()
    state: _State = _State()
    required: _Required = _Required()
    reservation: _Reservation = _Reservation()
    allocation_nodes: int | None = None
    cluster: str | None = None
    user: str | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None
    name: str | None = None
    constraints: str | None = None
    nodes: str | None = None
    submit_line: str | None = None


class _Document(Struct):
    jobs: list[_Job]


_DECODER = msgspec.json.Decoder(_Document, strict=False)
_SACCT = JsonKind(
    "sacct --json",
    lambda text: _rows([job for document in _DECODER.decode_lines(text) for job in document.jobs]),
    r'\}\s*(,)\s*\{\s*"account"',  # every release opens a job with its account
    '{"jobs":[',
    "]}",
    "Output of squeue, sinfo or slurmrestd's job list holds no history.",
)


def read_sacct_json(chunks: Iterable[str], ledger: Ledger) -> Iterator[pl.DataFrame]:
    """Batches of rows like those of sacct's text."""
    for rows in in_batches(_SACCT.rows(chunks, ledger)):
        yield rows.with_columns(line=pl.lit(None, pl.UInt32))


def _rows(jobs: list[_Job]) -> pl.DataFrame:
    tres = [_tres(bytes(job.tres)) for job in jobs]
    columns = {
        "JobID": [_job_id(job) for job in jobs],
        "Cluster": [job.cluster for job in jobs],
        "User": [job.user for job in jobs],
        "Account": [job.account for job in jobs],
        "Partition": [job.partition for job in jobs],
        "QOS": [job.qos for job in jobs],
        "JobName": [job.name for job in jobs],
        "State": [_state(job.state.current) for job in jobs],
        "Reason": [job.state.reason for job in jobs],
        "Submit": [_number(job.time.submission) for job in jobs],
        "Eligible": [_number(job.time.eligible) for job in jobs],
        "Start": [_number(job.time.start) for job in jobs],
        "End": [_number(job.time.end) for job in jobs],
        "ElapsedRaw": [_number(job.time.elapsed) for job in jobs],
        "Suspended": [_number(job.time.suspended) for job in jobs],
        "TimelimitRaw": [_number(job.time.limit) for job in jobs],
        "AllocNodes": [_number(job.allocation_nodes) for job in jobs],
        "ReqCPUS": [_number(job.required.cpus) for job in jobs],
        "ReqTRES": [asked for asked, _ in tres],
        "AllocTRES": [given for _, given in tres],
        "Constraints": [job.constraints for job in jobs],
        "NodeList": [job.nodes for job in jobs],
        "Reservation": [str(job.reservation.name or "") for job in jobs],
        "SubmitLine": [job.submit_line for job in jobs],
    }
    rows = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    return as_sacct_rows(rows.select(pl.all().replace("", None)))


def _number(value: int | _Flagged | None) -> str | None:
    if isinstance(value, _Flagged):
        value = value.number if value.set and not value.infinite else None
    return str(value) if value is not None and 0 <= value < _NO_VALUE else None


def _state(current: str | list[str] | None) -> str | None:
    """From 23.11 on it is a list. A requeued run is `PENDING, REQUEUED`: text shows the flag."""
    if isinstance(current, list):
        return next((flag for flag in current if flag in _FLAGS_SHOWN), " ".join(current))
    return current


@lru_cache(maxsize=8192)
def _tres(text: bytes) -> tuple[str, str]:
    tres = msgspec.json.decode(text, type=_Tres, strict=False)
    return _listed(tres.requested), _listed(tres.allocated)


def _listed(amounts: list[_Amount] | None) -> str:
    return ",".join(
        [f"{a.type}/{a.name}={a.count}" if a.name else f"{a.type}={a.count}" for a in amounts or ()]
    )


def _job_id(job: _Job) -> str:
    if job.array.job_id and job.array.task:
        return f"{job.array.job_id}_[{_task_list(job.array.task)}]"
    if job.array.job_id and (task := _number(job.array.task_id)):
        return f"{job.array.job_id}_{task}"
    if job.het.job_id and (offset := _number(job.het.job_offset)):
        return f"{job.het.job_id}+{offset}"
    return str(job.job_id)


def _task_list(tasks: str) -> str:
    """The database holds waiting tasks as a bit mask, and some releases pass that on."""
    if not re.fullmatch("0x[0-9A-Fa-f]+", tasks):
        return tasks
    bits = f"{int(tasks, 16):b}"[::-1]
    if evenly := re.fullmatch(r"(0*)1(0+1)\2+", bits):
        return f"{len(evenly[1])}-{len(bits) - 1}:{len(evenly[2])}"
    runs = (ones.span() for ones in re.finditer("1+", bits))
    return ",".join(f"{low}-{high - 1}" if high - low > 1 else str(low) for low, high in runs)
