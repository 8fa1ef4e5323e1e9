"""The figures by which schedules are compared."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from queuewright.analysis.periods import complete_from
from queuewright.simulation.schedule import Schedule

SLOWDOWN_BOUND_S = 10

_WAIT, _RUN = pl.col("wait_s"), pl.col("run_s")


@dataclass(frozen=True)
class Waits:
    """A wait runs from submission to start."""

    jobs: int
    mean_wait_s: float
    median_wait_s: float
    p95_wait_s: float
    max_wait_s: int
    mean_bounded_slowdown: float


@dataclass(frozen=True)
class Summary(Waits):
    """Use is a share of capacity, from when the history is complete to its last submission."""

    cpu_use: float | None
    gpu_use: float | None


WAIT_FIGURES = {
    "jobs": pl.len(),
    "mean_wait_s": _WAIT.mean(),
    "max_wait_s": _WAIT.max(),
    "mean_bounded_slowdown": ((_WAIT + _RUN) / _RUN.clip(SLOWDOWN_BOUND_S)).clip(1).mean(),
}


def waits(jobs: pl.DataFrame) -> Waits:
    # Streamed, and the quantiles from one copy, to keep ten million jobs within 4 GB.
    figures = jobs.lazy().select(**WAIT_FIGURES).collect(engine="streaming").row(0, named=True)
    median_s, p95_s = np.quantile(jobs["wait_s"].to_numpy(), [0.5, 0.95]).tolist()
    return Waits(**figures, median_wait_s=median_s, p95_wait_s=p95_s)


def summarize(schedule: Schedule) -> Summary:
    """How long jobs waited, and how busy the cluster was."""
    jobs, cluster = schedule.jobs, schedule.cluster
    # After the last submission the cluster only drains, which says nothing of the site.
    first, last = complete_from(schedule.history), jobs.select(pl.max("submit")).item()
    last = last if last > first else max(jobs.select(pl.max("end")).item(), first)
    within_s = (pl.col("end").clip(first, last) - pl.col("start").clip(first, last)).cast(
        pl.Float64
    )
    used = jobs.lazy().select((pl.col("cpus", "gpus") * within_s).sum())
    cpu_s, gpu_s = used.collect(engine="streaming").row(0)
    span_s = max(last - first, 1)
    return Summary(
        **vars(waits(jobs)),
        cpu_use=cpu_s / span_s / cluster.cpus if cluster.cpus else None,
        gpu_use=gpu_s / span_s / cluster.gpus if cluster.gpus else None,
    )
