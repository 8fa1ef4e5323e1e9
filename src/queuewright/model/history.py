"""A site's record of its jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import Cluster

JOB_SCHEMA = pl.Schema(
    {
        "job_id": pl.String(),  # as the site writes it; repeats when a job was requeued
        "user": pl.Categorical(),
        "account": pl.Categorical(),
        "partition": pl.Categorical(),  # "a,b" where either will do
        "qos": pl.Categorical(),
        "name": pl.Categorical(),
        "state": pl.Categorical(),  # Slurm's word: COMPLETED, FAILED, RUNNING, PENDING, ...
        "reason": pl.Categorical(),  # the scheduler's last reason for keeping it waiting
        "submit": pl.Int64(),
        "eligible": pl.Int64(),  # when holds and dependencies let it go
        "start": pl.Int64(),  # null if it never started, or the log has no waits
        "end": pl.Int64(),  # null if it still waits or runs, or the log has no waits
        "run_s": pl.Int64(),  # null if it never started; so far, if it still runs
        "limit_s": pl.Int64(),
        "nodes": pl.Int32(),
        "min_nodes": pl.Int32(),  # as asked for; Slurm may spread a job over more
        "cpus": pl.Int32(),  # like memory and GPUs, the total over all of its nodes
        "mem_mb": pl.Int64(),
        "gpus": pl.Float64(),  # 0.25 is a quarter of one device
        "gpu_type": pl.Categorical(),  # the type asked for; null where any will do
        "constraint": pl.Categorical(),  # node features asked for, in Slurm's syntax
        "exclusive": pl.Boolean(),  # it asked to have its nodes to itself
        "reservation": pl.Categorical(),  # the advance reservation that it asked to run in
        "nice": pl.Int32(),  # taken off its priority by its owner
        "site_factor": pl.Int32(),  # added to its priority by an operator
        "gpu_type_given": pl.Categorical(),  # "a100,h100" where it was given both
        "node_list": pl.String(),  # the nodes it was given, as a host list
    }
)
"""One row for each run of a job. Null means not recorded. Times are whole seconds."""

MAX_SECONDS = 10**11
"""No time, run time or limit is larger: this is Unix time in the year 5138."""

_TIMES = ("submit", "eligible", "start", "end")
_AMOUNTS = ("run_s", "limit_s", "nodes", "min_nodes", "cpus", "mem_mb", "gpus")


@dataclass(frozen=True, eq=False)
class History:
    """Jobs in the order of their source, with an account of how they were read.

    `jobs` needs only `submit`. Other columns of `JOB_SCHEMA` are added as nulls, except that
    `job_id` counts from 1, `gpus` is 0 and `run_s` is `end - start`.
    """

    jobs: pl.DataFrame
    source: str = "a table"
    cluster: Cluster | None = None
    """The cluster, where the source describes it."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """Rows of the source that are not in `jobs`, counted by reason."""
    notes: tuple[str, ...] = ()
    """What was assumed in reading, as whole sentences."""
    caveat: str | None = None
    """A warning that jobs are missing, which readers of any result must see first."""
    epoch_s: int | None = 0
    """The Unix time of second 0. None where the log's clock has no date."""
    timezone: str = "UTC"
    """The site's zone, for showing dates."""
    generated: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "jobs", _completed(self.jobs))
        _check(self.jobs)

    @property
    def rows_read(self) -> int:
        return len(self.jobs) + sum(self.skipped.values())

    def has(self, column: str) -> bool:
        """Whether any job has a value in this column."""
        return self.jobs[column].null_count() < len(self.jobs)

    def __repr__(self) -> str:
        return f"<History of {len(self.jobs):,} jobs from {self.source}>"


def _completed(jobs: pl.DataFrame) -> pl.DataFrame:
    if "submit" not in jobs.columns:
        raise InputError("A history needs a `submit` column, in seconds.")
    for name in set(jobs.columns) & {*_TIMES, *_AMOUNTS}:
        if jobs[name].dtype.is_temporal():
            raise InputError(f"`{name}` must be in seconds, not {jobs[name].dtype}.")
        if name in ("nodes", "cpus") and jobs[name].dtype.is_float() and (jobs[name] % 1 > 0).any():
            raise InputError(f"`{name}` must be whole numbers. Round them up with `.ceil()`.")
    if "job_id" not in jobs.columns:
        jobs = jobs.with_row_index("job_id", offset=1)

    def typed(name: str, dtype: pl.DataType) -> pl.Expr:
        # As a literal, a column of nulls takes no memory.
        if name not in jobs.columns or jobs[name].null_count() == len(jobs) > 0:
            return pl.lit(None, dtype).alias(name)
        if dtype == pl.Categorical() and jobs[name].dtype != dtype:
            return pl.col(name).cast(pl.String).cast(dtype)
        return pl.col(name).cast(dtype)

    try:
        jobs = jobs.with_columns(typed(name, dtype) for name, dtype in JOB_SCHEMA.items())
    except pl.exceptions.InvalidOperationError as error:
        raise InputError(f"A column of the history has the wrong type: {error}") from error
    return jobs.select(JOB_SCHEMA.names()).with_columns(
        pl.col("gpus").fill_null(0),
        pl.when(pl.col("gpus") > 0).then("gpu_type"),
        pl.col("run_s").fill_null(pl.col("end") - pl.col("start")),
    )


def _check(jobs: pl.DataFrame) -> None:
    """Refuse what the compiled engine, which checks no bounds, could not survive."""
    faults = {
        "has no submit time": pl.col("submit").is_null(),
        "starts before it was submitted": pl.col("start") < pl.col("submit"),
        "has a time out of range": pl.any_horizontal(pl.col(_TIMES).abs() > MAX_SECONDS),
        "has a size or duration out of range": pl.any_horizontal(
            ~pl.col(_AMOUNTS).is_between(0, MAX_SECONDS)
        ),
    }
    rows = jobs.select(**{fault: test.arg_true().first() for fault, test in faults.items()})
    for fault, row in rows.row(0, named=True).items():
        if row is not None:
            raise InputError(f"Job {jobs['job_id'][row]} (row {row}) {fault}.")
