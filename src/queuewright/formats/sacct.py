"""What sacct's fields mean: from its rows, saved as text or as JSON, to a history."""

from collections.abc import Iterable

import polars as pl

from queuewright.formats import slurm_values as values
from queuewright.formats.clock import TIMES, Clock, machine_zone
from queuewright.formats.ledger import Ledger
from queuewright.formats.runs import REPEATS
from queuewright.formats.sacct_text import SACCT, STEPS
from queuewright.formats.slurm_values import per_distinct
from queuewright.formats.table import joined
from queuewright.model.history import History

OUTDATED = "outdated rows of jobs that went on"

_SIZE_FIELDS = [
    *("AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES", "ReqMem"),
    *("AllocNodes", "NNodes", "ReqNodes", "AllocCPUS", "NCPUS", "ReqCPUS"),
]
_TEXT = pl.first()
_NO_LIMIT = ["UNLIMITED", "PARTITION_LIMIT", "INVALID", "0", "00:00:00"]
_ON_NODES = ["RUNNING", "SUSPENDED"]
_CUT_STATES = {"CANCELLED+": "CANCELLED", "OUT_OF_ME+": "OUT_OF_MEMORY"}


def sacct_history(batches: Iterable[pl.DataFrame], timezone: str | None, ledger: Ledger) -> History:
    """Each batch has `line` and any of sacct's columns, as text, and no job steps."""
    clock, parts, saved = Clock(timezone, ledger), [], set[str]()
    for rows in batches:
        saved.update(rows.columns)
        parts.append(_timed(rows, clock, ledger))
    jobs = joined(parts)
    if {"JobID", "Partition"} <= saved and 0 < jobs["partition"].null_count() < len(jobs):
        # A spreadsheet turns step 12.0 into the number 12, but a step still has no partition.
        steps = pl.col("partition").is_null() & pl.col("job_id").is_duplicated()
        jobs = ledger.skip(jobs, {STEPS: steps})
    jobs = jobs.drop(_SIZE_FIELDS).hstack(_sizes(jobs))
    jobs = _runs(ledger.reject(jobs, {"rows with an unreadable size": pl.col("bad_size")}), saved)
    jobs = _each_run_once(_one_cluster(jobs, ledger), ledger)
    ledger.notes.extend(_notes(jobs, saved))
    return ledger.history(jobs, timezone=timezone or machine_zone() or "UTC")


def _timed(rows: pl.DataFrame, clock: Clock, ledger: Ledger) -> pl.DataFrame:
    """Times take several times the memory as text, so each batch's are read as it comes."""
    rows = rows.with_columns(
        pl.lit(None, column.dtype).alias(name)
        for name, column in SACCT.columns.items()
        if column.dtype and name not in rows
    )
    faults = {
        "rows with no job id": ~pl.col("job_id").str.contains("^[0-9]").fill_null(False),
        "rows with an unreadable time limit": pl.col("bad_limit"),
        "rows with an unreadable elapsed time": pl.col("bad_elapsed"),
    }
    jobs = pl.concat([_labels(rows), _durations(rows), rows[_SIZE_FIELDS]], how="horizontal")
    return clock.unix_seconds(ledger.reject(jobs, faults))


def _unless(column: str, *nothings: str) -> pl.Expr:
    return pl.when(~pl.col(column).is_in(nothings)).then(column)


def _labels(rows: pl.DataFrame) -> pl.DataFrame:
    word = _TEXT.str.extract(r"\S+", 0).str.to_uppercase().replace(_CUT_STATES)
    return rows.select(
        "line",
        *per_distinct(rows["State"], state=word.cast(pl.Categorical)),
        *(pl.col(name.title()).alias(name) for name in TIMES),
        job_id=pl.coalesce("JobID", "JobIDRaw"),
        cluster="Cluster",
        user="User",
        account="Account",
        partition="Partition",
        qos="QOS",
        name="JobName",
        reservation="Reservation",
        **values.submit_options(pl.col("SubmitLine")),
        reason=_unless("Reason", "None"),
        constraint=_unless("Constraints", "(null)"),
        node_list=_unless("NodeList", "None assigned", "(null)"),
        given_nothing=pl.col("NodeList").eq_missing("None assigned"),
    )


def _durations(rows: pl.DataFrame) -> pl.DataFrame:
    def parsed(text: pl.Series, name: str, bare_unit_s: int, nothings: list[str]) -> pl.DataFrame:
        # Few jobs share an elapsed time, so plain numbers are better read directly.
        if (
            text.dtype == pl.String
            and (plain := text.cast(pl.UInt32, strict=False)).count() == text.count()
        ):
            return pl.DataFrame(
                {f"{name}_s": plain.cast(pl.Int64) * bare_unit_s, f"bad_{name}": False}
            )
        stated = pl.when(~_TEXT.str.to_uppercase().is_in(nothings)).then(_TEXT)
        seconds = values.duration_s(stated, bare_unit_s)
        unreadable = stated.is_not_null() & seconds.is_null()
        parsers = {f"{name}_s": seconds, f"bad_{name}": unreadable}
        return per_distinct(text.cast(pl.Categorical), **parsers)

    limit = parsed(rows["TimelimitRaw"].fill_null(rows["Timelimit"]), "limit", 60, _NO_LIMIT)
    elapsed = parsed(rows["ElapsedRaw"].fill_null(rows["Elapsed"]), "elapsed", 1, ["INVALID"])
    # Elapsed leaves out the time that a job was suspended.
    suspended_s = parsed(rows["Suspended"], "suspended", 1, ["INVALID"])["suspended_s"]
    suspended_s = suspended_s.fill_null(0)
    return limit.hstack(elapsed).with_columns(pl.col("elapsed_s") + suspended_s, suspended_s)


def _sizes(rows: pl.DataFrame) -> pl.DataFrame:
    """Totals over all nodes: what was allocated, or else what was requested."""
    unreadable = []

    def parsed(name: str, **parsers: pl.Expr) -> pl.DataFrame:
        if rows[name].null_count() == len(rows):
            none = rows[name].clear(1).cast(pl.String).to_frame()
            return none.select(**parsers).clear(len(rows))
        return per_distinct(rows[name], **parsers)

    def count(name: str) -> pl.Series:
        counts = parsed(name, count=values.count(_TEXT)).to_series()
        unreadable.append(counts.is_null() & rows[name].is_not_null())
        return counts

    def first_known(*sizes: pl.Series | pl.Expr) -> pl.Expr:
        """sacct prints 0 for what a job has not been given yet."""
        exprs = (pl.lit(size) if isinstance(size, pl.Series) else size for size in sizes)
        return pl.coalesce(pl.when(size > 0).then(size) for size in exprs)

    # Most jobs get what they ask for, so the two columns share most of their values.
    tres = per_distinct(pl.concat([rows["AllocTRES"], rows["ReqTRES"]]), **values.tres(_TEXT))
    given, asked = tres.head(len(rows)), tres.tail(len(rows))
    given_gres, asked_gres = (parsed(n, **values.gres(_TEXT)) for n in ("AllocGRES", "ReqGRES"))
    memory = parsed(
        "ReqMem",
        mb=values.megabytes(_TEXT.str.strip_chars_end("cn?")),
        per=_TEXT.str.extract("[cn]$", 0),
    )
    unreadable.append(memory["mb"].is_null() & rows["ReqMem"].is_not_null())
    sizes = pl.select(
        nodes=first_known(
            given["nodes"], count("AllocNodes"), count("NNodes"), asked["nodes"], count("ReqNodes")
        ),
        min_nodes=first_known(asked["nodes"], count("ReqNodes")),
        cpus=first_known(
            given["cpus"], count("AllocCPUS"), count("NCPUS"), asked["cpus"], count("ReqCPUS")
        ),
    )
    nodes = pl.col("nodes").fill_null(1)
    # Before Slurm 21.08, ReqMem ends in c for each CPU or in n for each node.
    shares = pl.when(memory["per"] == "c").then("cpus").when(memory["per"] == "n").then(nodes)
    asked_mb = pl.lit(memory["mb"]) * shares.otherwise(1)
    return sizes.with_columns(
        mem_mb=first_known(given["mem_mb"], asked["mem_mb"], asked_mb),
        gpus=first_known(
            given["gpus"], given_gres["gpus"], asked["gpus"], nodes * asked_gres["gpus"]
        ).fill_null(0),
        gpu_type=pl.coalesce(asked["gpu_type"], asked_gres["gpu_type"]),
        gpu_type_given=pl.coalesce(given["gpu_type"], given_gres["gpu_type"]),
        allocated=rows["AllocTRES"].is_not_null(),
        has_shards=given["has_shards"],
        bad_size=pl.any_horizontal(unreadable),
    )


def _runs(jobs: pl.DataFrame, saved: set[str]) -> pl.DataFrame:
    """Settle `start`, `end` and `run_s` for jobs that ran, still run or never started."""
    start, end, elapsed_s, state = map(pl.col, ("start", "end", "elapsed_s", "state"))
    if "Start" not in saved:
        jobs = jobs.with_columns(start=end - elapsed_s)
    # Older releases give a job that was cancelled in the queue a Start equal to its End.
    given_nothing = pl.col("given_nothing")
    if "NodeList" not in saved:
        given_nothing = (state == "CANCELLED") & ~pl.col("allocated")
    no_time_passed = (end - start).fill_null(elapsed_s).fill_null(0) == 0
    never_started = (state == "PENDING") | (given_nothing & no_time_passed)
    jobs = jobs.with_columns(start=pl.when(~never_started.fill_null(False)).then(start))

    # Without a state, only a saved End that is empty shows that a job still runs.
    ongoing = state.is_in([*_ON_NODES, "PENDING"]).fill_null(end.is_null() & ("End" in saved))
    latest = pl.max_horizontal(pl.col("submit", "start", "end").max())
    jobs = jobs.with_columns(end=pl.when(~ongoing).then(end.fill_null(start + elapsed_s)))
    run_s = (pl.coalesce(end - start, elapsed_s, latest - start) - pl.col("suspended_s")).clip(0)
    return jobs.with_columns(run_s=pl.when(start.is_not_null()).then(run_s))


def _one_cluster(jobs: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Clusters share no queue and no nodes, so only the one with most jobs is kept."""
    clusters = jobs["cluster"].drop_nulls()
    if clusters.n_unique() <= 1:
        return jobs
    counts = clusters.cast(pl.String).value_counts().sort("count", "cluster", descending=True)
    kept, *others = counts["cluster"].head(10)
    ledger.notes.append(
        f"The file mixes clusters, and only the one with most jobs was read: `{kept}`, and not"
        f" `{', '.join(others)}`. To read another, save it with `sacct --clusters={others[0]}`."
    )
    return ledger.skip(jobs, {"jobs of other clusters": pl.col("cluster") != kept})


def _each_run_once(jobs: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Dumps of overlapping periods repeat a run, perhaps as it was while it waited or ran.

    A requeue gives a new submit time, and so does an id that comes round again.
    """
    if jobs.select(pl.struct("job_id", "submit").hash().n_unique()).item() == len(jobs):
        return jobs
    run = pl.struct("job_id", "submit", "start", "end")
    progress = pl.col("start").is_not_null() + 2 * pl.col("end").is_not_null()
    outdated = pl.col("end").is_null() & (progress < progress.max().over("job_id", "submit"))
    return ledger.skip(jobs, {REPEATS: ~run.is_last_distinct(), OUTDATED: outdated})


def _notes(jobs: pl.DataFrame, saved: set[str]) -> list[str]:
    notes = []
    job_id = pl.col("job_id")
    if jobs["cpus"].null_count() == len(jobs):
        notes.append("No column gives the jobs' CPUs. Add AllocTRES and ReqTRES to sacct's fields.")
    elif not saved & {"AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES"}:
        notes.append("No column gives the jobs' GPUs. Add AllocTRES and ReqTRES to sacct's fields.")
    elif not saved & {"ReqTRES", "ReqGRES"} and jobs["gpus"].sum():
        notes.append(
            "Without ReqTRES, the GPU types that jobs asked for are not known, so any type will"
            " do, and jobs that never started show no GPUs."
        )
    if sharing := jobs["has_shards"].sum():
        notes.append(
            f"sacct does not say what part of a GPU a shard is, so {sharing:,} of the jobs, which"
            " used gres/shard, count as using no GPU. Their waits for one cannot be explained."
        )
    arrays = jobs.select(job_id).filter(job_id.str.contains("[", literal=True))
    if len(arrays):
        tasks = arrays.select(values.array_tasks(job_id).sum()).item()
        notes.append(
            f"Rows such as `{arrays.item(0, 0)}` stand for several tasks of an array, and count as"
            f" one job each ({len(arrays):,} for {tasks:,} tasks)."
        )
    parts = jobs.select(job_id).filter(job_id.str.contains("+", literal=True))
    if len(parts):
        notes.append(
            f"Each component of a heterogeneous job, such as `{parts.item(0, 0)}`, counts as a job"
            f" ({len(parts):,} in all). A replay does not start the components together."
        )
    return notes
