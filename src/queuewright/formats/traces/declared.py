"""The traces that are one plain table, each as what it adds to the well-known column names."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import polars as pl

from queuewright.formats.mapping import Formula


@dataclass(frozen=True)
class Trace:
    marks: str
    """The columns that, together, only it has."""
    mapping: str = ""
    """Entries whose columns a file lacks do not apply, so one serves a trace and its extracts."""
    note: str = ""
    timezone: str | None = None
    adjust: Callable[[pl.DataFrame], pl.DataFrame] = lambda jobs: jobs
    """Gets the mapped columns, with times in seconds."""


def _pods(jobs: pl.DataFrame) -> pl.DataFrame:
    """A pod has the phase in which it was deleted. Those left at the end share the last time."""
    alive = pl.col("state").is_in(["RUNNING", "PENDING"])
    deleted = pl.col("end") < pl.max("end")
    return jobs.with_columns(
        run_s=pl.col("end") - pl.col("start"),
        end=pl.when(deleted | ~alive).then("end"),
        state=pl.when(alive & deleted).then(pl.lit("CANCELLED", pl.Categorical)).otherwise("state"),
        nodes=1,
    )


def _workers(jobs: pl.DataFrame) -> pl.DataFrame:
    """Several workers may share a node, so only a job of one has a known node count."""
    return jobs.with_columns(nodes=pl.when(pl.col("nodes") == 1).then(1))


def _kalos(jobs: pl.DataFrame) -> pl.DataFrame:
    """Despite the schema, a duration in Kalos, whose ids start with dlc, runs from submission."""
    if "end" in jobs or not {"job_id", "wait_s", "run_s"} <= set(jobs.columns):
        return jobs
    is_kalos = jobs["job_id"].str.starts_with("dlc").any()
    return jobs.with_columns(pl.col("run_s") - pl.col("wait_s").fill_null(0)) if is_kalos else jobs


TRACES = (
    Trace(
        "cpu_milli gpu_milli pod_phase creation_time scheduled_time deletion_time",
        "job_id=name, gpus=gpu_milli*num_gpu/1000, gpu_type=gpu_spec, state=pod_phase,"
        " end=deletion_time",
        "Read as Alibaba's GPU trace of 2023. A pod that was deleted while it ran or waited counts"
        " as cancelled.",
        adjust=_pods,
    ),
    Trace(
        "instance_sn app_name creation_time deletion_time",
        "job_id=instance_sn, name=app_name, end=deletion_time, mem_mb=memory_request*1024",
        "Read as Alibaba's GPU trace of 2025. Instances older than the trace have no times.",
    ),
    Trace(
        "job_name organization gpu_request worker_num",
        "job_id=job_name, qos=job_type, nodes=worker_num, cpus=cpu_request*worker_num,"
        " gpus=gpu_request*worker_num",
        "Read as Alibaba's spot GPU trace. A job's size is that of all its workers together.",
        adjust=_workers,
    ),
    Trace(
        "num_inst num_cpu num_gpu gpu_type",
        "gpu_type_given=gpu_type, nodes=num_inst",
        "Read as the simulator's sample of Alibaba PAI, whose GPU type is the one assigned.",
        adjust=_workers,
    ),
    Trace(
        "timestamp duration num_gpus gpu_time cluster",
        "submit=timestamp, account=cluster",
        "Read as an extract of the Philly trace. Virtual clusters are accounts.",
        timezone="America/Los_Angeles",
    ),
    Trace(
        "vc gpu_num submit_time duration",
        "partition=vc, wait_s=queue",
        "Read as the Helios trace. Virtual clusters are partitions.",
        timezone="Asia/Shanghai",
    ),
    Trace(
        "gpu_num submit_time queue duration",
        "wait_s=queue, name=type, mem_mb=mem_per_pod_gb*node_num*1024",
        "Read as the Acme trace, whose queue is the wait. In Kalos, a duration includes the wait.",
        adjust=_kalos,
    ),
)
"""Microsoft's ITP trace needs no entry: all its names are well known."""


def trace_of(names: Collection[str]) -> Trace:
    fitting = (trace for trace in TRACES if Formula(tuple(trace.marks.split())).among(names))
    return next(fitting, Trace(""))
