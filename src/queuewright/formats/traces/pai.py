"""Alibaba's PAI trace of 2020: jobs, their tasks and their tags, in tables without headers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from queuewright.formats import cells
from queuewright.formats.layout import Column, Layout, TableKind, needing
from queuewright.formats.ledger import Ledger
from queuewright.formats.mapping import key
from queuewright.formats.runs import with_run_times
from queuewright.formats.slurm_values import per_distinct
from queuewright.formats.table import joined, read_table
from queuewright.model.history import History

CURE = "Give the folder with pai_job_table.csv, pai_task_table.csv and pai_group_tag_table.csv."

_HASH = Column("[0-9a-f]{12,}", dtype=pl.String(), always_filled=True)
_USER = replace(_HASH, dtype=pl.Categorical())
_NUMBER = Column(r"[0-9][-+0-9.e]*", dtype=pl.String())
_LABEL = Column(dtype=pl.Categorical())
_OUTCOME = {
    "status": Column("[A-Za-z]+", dtype=pl.Categorical(), always_filled=True),
    "start_time": _NUMBER,
    "end_time": _NUMBER,
}
JOB = TableKind(
    {"job_name": _HASH, "inst_id": _HASH, "user": _USER, **_OUTCOME},
    key,
    needing("job_name", "inst_id", "user", *_OUTCOME),
)
_PLAN = {"plan_cpu": _NUMBER, "plan_mem": _NUMBER, "plan_gpu": _NUMBER, "gpu_type": _LABEL}
TASK = TableKind(
    {"job_name": _HASH, "task_name": _LABEL, "inst_num": _NUMBER, **_OUTCOME, **_PLAN},
    key,
    needing("job_name", "task_name", *_OUTCOME, *_PLAN),
)
TAG = TableKind(
    {"inst_id": _HASH, "user": _USER, **dict.fromkeys(["gpu_type_spec", "group"], _LABEL)}
    | {"workload": Column()},
    key,
    needing("inst_id", "gpu_type_spec", "group"),
)
# Known only so that it is refused for the right reason, and passed over in a folder.
_INSTANCE = TableKind(
    dict.fromkeys(["job_name", "task_name", "inst_name", "worker_name", "inst_id"], _HASH)
    | {"task_name": _LABEL, **_OUTCOME, "machine": Column()},
    key,
    lambda names: ["submit times and sizes, which PAI keeps in its job and task tables"],
)
_KEYS = {"job": "job_name", "inst_id": "inst_id"}
TABLES = (JOB, TASK, TAG, _INSTANCE)


def beside(job_table: Path) -> list[Path]:
    return [*job_table.parent.glob("pai_task_table*"), *job_table.parent.glob("pai_group_tag*")]


def read_pai_table(chunks: Iterable[str], layout: Layout, ledger: Ledger) -> pl.DataFrame:
    names = [name for name, column in layout.columns.items() if column is _NUMBER]
    parts = []
    for rows in read_table(chunks, layout, ledger):
        numbers = {name: cells.amounts(rows[name], "", rows, ledger) for name in names}
        rows = rows.with_columns(it.bare.alias(name) for name, it in numbers.items())
        if odd := [it.unreadable for it in numbers.values() if it.unreadable is not None]:
            rows = ledger.reject(rows, {"rows with an unreadable number": pl.any_horizontal(odd)})
        # Long ids take most of the memory, and joining on numbers is several times as fast.
        keys = {new: pl.col(name).hash() for new, name in _KEYS.items() if name in rows}
        parts.append(rows.with_columns(**keys))
    return joined(parts)


def pai_history(tables: Mapping[TableKind, pl.DataFrame], ledger: Ledger) -> History:
    ledger.cure = CURE
    if TASK not in tables:
        raise ledger.error("It is part of the PAI trace, whose task table holds the jobs' sizes.")
    jobs = _tasks_by_job(tables[TASK])
    ledger.notes.append("Read as Alibaba's PAI trace. A job is all its tasks, started together.")
    if JOB in tables:
        jobs = _with_submissions(jobs, tables[JOB], tables.get(TAG), ledger)
    else:
        ledger.count("further tasks of the same jobs", len(tables[TASK]) - len(jobs))
        ledger.notes.append(
            "Without the job table there are no users and no waits: a job arrives at its launch."
        )
        jobs = jobs.with_columns(submit="start", run_s=pl.col("end") - pl.col("start"))
        jobs = ledger.skip(jobs, {"jobs whose run time is not known": pl.col("run_s").is_null()})
        jobs = jobs.with_columns(pl.lit(None, pl.Float64).alias(name) for name in ("start", "end"))
    word = cells.state(pl.first()).replace("TERMINATED", "COMPLETED").cast(pl.Categorical)
    jobs = jobs.with_columns(*per_distinct(jobs["status"], state=word), job_id="job_name")
    whole = pl.col("submit", "start", "end", "run_s", "cpus", "mem_mb")
    jobs = jobs.with_columns(whole.clip(-1e15, 1e15).round(6).ceil().cast(pl.Int64, strict=False))
    return ledger.history(with_run_times(jobs, ledger), epoch_s=None, timezone="Asia/Shanghai")


def _tasks_by_job(tasks: pl.DataFrame) -> pl.DataFrame:
    """Plans are for each instance, in hundredths of a CPU or GPU, and in GB."""
    if "inst_num" not in tasks:
        tasks = tasks.with_columns(inst_num=1)
    count, given = pl.col("inst_num").fill_null(1), pl.col("gpu_type")
    jobs = tasks.group_by("job", maintain_order=True).agg(
        pl.first("job_name", "status", "line"),
        start=pl.min("start_time"),
        end=pl.max("end_time"),
        cpus=(count * pl.col("plan_cpu")).sum() / 100,
        mem_mb=(count * pl.col("plan_mem")).sum() * 1024,
        gpus=(count * pl.col("plan_gpu")).sum() / 100,
        # Several instances may share a node, so only a job of one has a known node count.
        nodes=pl.when(count.sum() == 1).then(1),
        gpu_type_given=given.first(ignore_nulls=True),
        is_mixed=given.to_physical().min() < given.to_physical().max(),
    )
    mixed = (
        tasks.join(jobs.filter("is_mixed"), on="job", how="semi")
        .group_by("job")
        .agg(gpu_type_given=given.cast(pl.String).drop_nulls().unique().sort().str.join(","))
    )
    return jobs.update(mixed.cast({"gpu_type_given": pl.Categorical}), on="job")


def _with_submissions(
    launches: pl.DataFrame, jobs: pl.DataFrame, tags: pl.DataFrame | None, ledger: Ledger
) -> pl.DataFrame:
    """A job's start_time is its submission, and its first task's is its start."""
    jobs = jobs.rename({"start_time": "submit"}).join(
        launches.drop("job_name", "status", "line"), on="job", how="left", maintain_order="left"
    )
    if orphans := len(launches) - jobs["job"].filter(jobs["cpus"].is_not_null()).n_unique():
        ledger.notes.append(
            f"The tasks of {orphans:,} jobs are not read: the job table lacks them."
        )
    if tags is None:
        ledger.notes.append("Without the group tag table, the GPU types asked for are not known.")
    else:
        asked = tags.select("inst_id", gpu_type="gpu_type_spec", name="group")
        asked = asked.unique("inst_id", keep="first")
        jobs = jobs.join(asked, on="inst_id", how="left", maintain_order="left")
    runs_on = pl.col("status").is_in(["Running", "Waiting"])
    end = pl.when(~runs_on).then(pl.coalesce("end", "end_time"))
    return jobs.with_columns(end=end, run_s=end - pl.col("start"))
