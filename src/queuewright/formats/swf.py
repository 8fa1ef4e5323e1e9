"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import IO

import numpy as np
import polars as pl

from queuewright.errors import InputError
from queuewright.formats.clock import EARLIEST_UNIX_S, is_zone
from queuewright.formats.ledger import Ledger
from queuewright.formats.source import line_blocks
from queuewright.formats.table import CUT_OFF, joined
from queuewright.model.cluster import Cluster
from queuewright.model.history import MAX_SECONDS, History

_FIELDS = (
    *("job_id", "submit", "wait_s", "run_s", "cpus", "cpu_time_s", "used_kb"),
    *("asked_cpus", "limit_s", "asked_kb", "status", "user", "account", "name"),
    *("qos", "partition", "preceding_job", "think_time_s"),
)
_UNUSED = ("cpu_time_s", "used_kb", "asked_kb", "preceding_job")
_NUMBERS = ("submit", "wait_s", "run_s", "cpus", "asked_cpus", "limit_s", "status", "think_time_s")
_LABELS = ("user", "account", "name", "qos", "partition")
_HEADER_KEYS = {"qos": "Queue", "partition": "Partition"}
_FAILED, _COMPLETED, _CANCELLED = 0, 1, 5
_STATES = {_FAILED: "FAILED", _COMPLETED: "COMPLETED", _CANCELLED: "CANCELLED"}
_RECORD = re.compile(r"\s*(-?[0-9.]+\s+){17}-?[0-9]")
_COMMENTS = re.compile(rb"(?:[ \t]*(?:;.*)?\n|[^0-9\s].*\n)*+")


def is_swf(lines: Sequence[str]) -> bool:
    marks = re.compile(r"\s*;\s*(Version|MaxProcs|MaxNodes|MaxJobs|UnixStartTime)\s*:", re.I)
    return any(marks.match(line) or _RECORD.match(line) for line in lines)


def read_swf(chunks: Iterable[str], timezone: str | None, ledger: Ledger) -> History:
    header, parts, count = "", [], 0
    for line, block in line_blocks(chunks, ledger):
        if line == 1 and (comments := _COMMENTS.match(block)):
            header = comments[0].decode()
            line, block = line + header.count("\n"), block[comments.end() :]
        records = _records(block, line)
        if len(records) and not block.endswith(b"\n") and records["think_time_s"][-1] is None:
            raise ledger.error(CUT_OFF, line)
        parts.append(_jobs(_usable(records, ledger), header))
        ledger.check_size(count := count + len(records))
    jobs = joined(parts)

    epoch_s = _header_number(header, "UnixStartTime")
    if (jobs["submit"] >= EARLIEST_UNIX_S).all() and not epoch_s:
        epoch_s = 0
    cpus = _header_number(header, "MaxProcs") or _header_number(header, "MaxNodes")
    zone = re.search(r"(?im)^[ \t]*;[ \t]*TimeZoneString:[ \t]*(\S+)", header)
    return ledger.history(
        jobs,
        cluster=Cluster.flat(cpus, origin="taken from the log's header") if cpus else None,
        epoch_s=epoch_s,
        timezone=timezone or (zone[1] if zone and is_zone(zone[1]) else "UTC"),
    )


def _records(block: bytes, line: int) -> pl.DataFrame:
    # Polars splits on single spaces, so keep only the blanks that follow a value.
    text = np.frombuffer(f"{' '.join(_FIELDS)}\n".encode() + block.replace(b"\t", b" "), np.uint8)
    keep = text != ord(" ")
    keep[1:] |= text[:-1] > ord(" ")
    records = pl.read_csv(
        np.compress(keep, text).tobytes(),
        separator=" ",
        quote_char=None,
        columns=[name for name in _FIELDS if name not in _UNUSED],
        infer_schema=False,
        schema_overrides=dict.fromkeys(_NUMBERS, pl.Float64)
        | dict.fromkeys(_LABELS, pl.Categorical),
        ignore_errors=True,
        truncate_ragged_lines=True,
    )
    return records.with_row_index("line", offset=line).filter(
        ~pl.col("job_id").str.starts_with(";")
    )


def _usable(records: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    incomplete = pl.any_horizontal(pl.col(_NUMBERS).is_null())
    cancelled = pl.col("status") == _CANCELLED
    return ledger.skip(
        ledger.reject(records, {"rows that are not 18 numbers": incomplete}),
        {
            "parts of jobs that ran in several pieces": pl.col("status").is_between(2, 4),
            "jobs with no processor count": (pl.col("cpus") <= 0) & (pl.col("asked_cpus") <= 0),
            "jobs whose run time is not known": (pl.col("run_s") < 0) & ~cancelled,
        },
    )


def _jobs(records: pl.DataFrame, header: str) -> pl.DataFrame:
    def known(name: str, least: int = 0) -> pl.Expr:
        whole = pl.col(name).clip(-1, 2 * MAX_SECONDS).round().cast(pl.Int64, strict=False)
        return pl.when(whole >= least).then(whole)

    def label(name: str) -> pl.Expr:
        names = _header_names(header, _HEADER_KEYS[name]) if name in _HEADER_KEYS else {}
        known = pl.when(pl.col(name) != "-1").then(name)
        return known.cast(pl.String).replace(names) if names else known

    # For a job cancelled in the queue, the wait is the time until it was cancelled.
    started = (pl.col("status") != _CANCELLED) | (pl.col("run_s") > 0)
    left_queue = known("submit") + known("wait_s")
    return records.select(
        "line",
        "job_id",
        *map(label, _LABELS),
        state=known("status").replace_strict(_STATES, default=None, return_dtype=pl.Categorical),
        submit=known("submit"),
        start=pl.when(started).then(left_queue),
        end=left_queue + known("run_s").fill_null(0),
        run_s=pl.when(started).then(known("run_s")),
        limit_s=known("limit_s", least=1),
        cpus=pl.coalesce(known("cpus", least=1), known("asked_cpus", least=1)),
    )


def _header_number(header: str, key: str) -> int | None:
    found = re.search(rf"(?im)^[ \t]*;[ \t]*{key}:[ \t]*([0-9]{{1,10}})\b", header)
    return int(found[1]) if found else None


def _header_names(header: str, key: str) -> dict[str, str]:
    """Queue or partition names by number, where they read as names and tell them apart."""
    pattern = rf"(?im)^[ \t]*;[ \t]*{key}:[ \t]*([0-9]+)[ \t]+\[?([a-z][-\w.]*)(?=[\s:]|$)"
    names = dict(re.findall(pattern, header))
    uses = Counter(names.values())
    return {number: name for number, name in names.items() if uses[name] == 1}


def write_swf(history: History, file: IO[bytes]) -> None:
    """SWF has fields for neither GPUs nor node lists, and numbers where a history has names."""
    if not history.has("cpus"):
        raise InputError(f"SWF needs the CPUs of each job, and {history.source} has none.")
    jobs = history.jobs
    header = ["Version: 2.2", f"MaxJobs: {len(jobs)}", f"MaxRecords: {len(jobs)}"]
    if history.epoch_s is not None:
        header += [f"UnixStartTime: {history.epoch_s}", f"TimeZoneString: {history.timezone}"]
    if history.cluster:
        header.append(f"MaxProcs: {history.cluster.cpus}")

    def are_numbers(name: str) -> bool:
        return jobs[name].cast(pl.String).str.contains("^[0-9]{1,18}$").all()

    fields = {name: pl.col(name) for name in ("submit", "run_s", "cpus", "limit_s")}
    fields["job_id"] = pl.col("job_id") if are_numbers("job_id") else pl.int_range(pl.len()) + 1
    for name in _LABELS:
        fields[name] = pl.col(name).cast(pl.String)
        if not are_numbers(name):
            labels = jobs[name].drop_nulls().unique(maintain_order=True)
            numbers = {label: str(number) for number, label in enumerate(labels, start=1)}
            fields[name] = fields[name].replace(numbers)
            if key := _HEADER_KEYS.get(name):
                header += [f"{key}: {n} {' '.join(label.split())}" for label, n in numbers.items()]
    state, run_s = pl.col("state"), pl.col("run_s")
    fields["asked_cpus"] = pl.col("cpus")
    fields["wait_s"] = pl.coalesce("start", pl.when(run_s.is_null()).then("end")) - pl.col("submit")
    fields["status"] = (
        pl.when(run_s.is_null() | ((state == "CANCELLED") & (run_s > 0)))
        .then(_CANCELLED)
        .when(state == "COMPLETED")
        .then(_COMPLETED)
        .when(~state.is_in(["RUNNING", "SUSPENDED"]))
        .then(_FAILED)
    )
    file.write("".join(f"; {entry}\n" for entry in header).encode())
    records = jobs.select(fields.get(name, pl.lit(None, pl.Int64)).alias(name) for name in _FIELDS)
    for rows in records.iter_slices(200_000):
        file.write(rows.write_csv(separator=" ", include_header=False, null_value="-1").encode())
