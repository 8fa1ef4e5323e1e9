"""The most that a history's jobs had in use at once."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.model.history import MAX_SECONDS
from queuewright.simulation.columns import runnable

AMOUNTS = pl.col("cpus", "mem_mb", "gpus").cast(pl.Float64)
SLICE_JOBS = 500_000
_MOMENTS = 20_000


def slices(jobs: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The jobs that ran in each of some stretches of time, so that memory stays bounded.

    A job that cannot be trusted to have held its resources throughout gets no `start`.
    """
    began = jobs["start"].fill_null(jobs["submit"])
    ended = (jobs["start"] + jobs["run_s"]).fill_null(began)
    edges = began.sort().gather_every(SLICE_JOBS).unique(maintain_order=True).to_list()
    start, run_s, given = pl.col("start"), pl.col("run_s"), pl.col("gpu_type_given").cast(pl.String)
    suspended = (pl.col("end") - start > run_s).fill_null(False)
    for first, last in pairwise([*edges, MAX_SECONDS + 1]):
        yield runnable(jobs.filter((began < last) & (ended >= first))).select(
            pl.col("partition", "constraint").cast(pl.String),
            pl.col("node_list", "run_s", "cpus", "gpus"),
            pl.col("mem_mb").fill_null(0),
            asked_type=pl.col("gpu_type").cast(pl.String),
            gpu_type=pl.coalesce(
                pl.when(~given.str.contains(",")).then(given), pl.col("gpu_type").cast(pl.String)
            ),
            start=pl.when(~suspended).then(start),
            # A record's clocks let a job overlap the next by moments, which must not add up.
            end=start + run_s - (run_s // 100).clip(None, 60),
        )


def peaks(jobs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """For each group of a slice: the most in use at once, and its largest job, in a row each."""
    ran = jobs.lazy().filter(pl.col("start") < pl.col("end"))
    # Ends come first, since what ends makes room for what starts in the same second.
    changes = pl.concat(
        [ran.select(*by, -AMOUNTS, time="end"), ran.select(*by, AMOUNTS, time="start")]
    )
    in_use = changes.sort("time", maintain_order=True).group_by(by).agg(AMOUNTS.cum_sum().max())
    return pl.concat([in_use, jobs.lazy().group_by(by).agg(AMOUNTS.max())]).collect()


def highest(found: list[pl.DataFrame], by: list[str]) -> pl.DataFrame:
    return pl.concat(found).group_by(by).agg(AMOUNTS.max().round(4).ceil().cast(pl.Int64))


def partitions_that_share(jobs: pl.DataFrame) -> list[list[str]]:
    """Partitions in groups. One joins a group if it raises the group's peak by less than half of
    its own: it is busy only when the others are not, as if on the same hardware."""
    ran = jobs.select("partition", "start", "run_s", "cpus", "gpus").drop_nulls()
    moments = ran["start"].gather_every(len(ran) // _MOMENTS + 1).to_numpy()
    levels = {}
    for (name,), part in ran.group_by("partition"):
        resource = "gpus" if part["gpus"].sum() else "cpus"
        levels[str(name)] = resource, _level(part, resource, moments)

    groups: list[tuple[list[str], str, NDArray[np.float64]]] = []
    for name in sorted(levels, key=lambda name: (-levels[name][1].max(), name)):
        resource, level = levels[name]
        for names, its_resource, total in groups:
            if resource == its_resource and (total + level).max() < total.max() + level.max() / 2:
                names.append(name)
                total += level
                break
        else:
            groups.append(([name], resource, level))
    return [names for names, _, _ in groups]


def _level(jobs: pl.DataFrame, resource: str, moments: NDArray[np.int64]) -> NDArray[np.float64]:
    level, amount = np.zeros(len(moments)), jobs[resource].to_numpy()
    for sign, times in ((1, jobs["start"]), (-1, jobs["start"] + jobs["run_s"])):
        order = times.arg_sort().to_numpy()
        so_far = np.append(0, amount[order].cumsum(dtype=np.float64))
        level += sign * so_far[np.searchsorted(times.to_numpy()[order], moments, "right")]
    return level
