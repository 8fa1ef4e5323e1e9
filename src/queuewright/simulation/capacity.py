"""A cluster inferred from the jobs that ran on it. What was never used stays unseen."""

from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from queuewright.model.cluster import UNTYPED, Cluster, Node
from queuewright.model.constraint import features_required
from queuewright.model.history import MAX_SECONDS
from queuewright.model.hostlist import expand
from queuewright.simulation.columns import runnable

_AMOUNTS = pl.col("cpus", "mem_mb", "gpus").cast(pl.Float64)
_LABELS = pl.col("partition", "constraint").drop_nulls().unique().sort()
SLICE_JOBS = 500_000
_ASSUMED_LOAD = 0.8  # where a log has no starts, and so no peak


def infer(jobs: pl.DataFrame) -> Cluster:
    """A cluster that each of a history's runnable jobs fits. It must have some."""
    longest = jobs.group_by("partition").agg(pl.max("limit_s")).drop_nulls()
    max_time_s = {partition: limit_s for partition, limit_s in longest.iter_rows() if limit_s}
    if jobs["node_list"].count() > jobs["run_s"].count() / 2:
        origin = "inferred from the most that was ever in use on each node"
        return Cluster(_nodes(jobs), max_time_s, origin=origin)
    if jobs["start"].count():
        origin = "inferred from the most that was ever in use in each partition"
    else:
        origin = f"assumed, as the size that these jobs would keep {_ASSUMED_LOAD:.0%} busy"
    return Cluster(_pools(jobs), max_time_s, origin=origin)


def _slices(jobs: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The jobs that ran in each of some stretches of time, so that memory stays bounded."""
    began = jobs["start"].fill_null(jobs["submit"])
    ended = (jobs["start"] + jobs["run_s"]).fill_null(began)
    edges = began.sort().gather_every(SLICE_JOBS).unique(maintain_order=True).to_list()
    for first, last in pairwise([*edges, MAX_SECONDS + 1]):
        yield runnable(jobs.filter((began < last) & (ended >= first))).select(
            pl.col("partition", "constraint").cast(pl.String),
            pl.col("node_list", "start", "run_s", "cpus", "gpus"),
            pl.col("mem_mb").fill_null(0),
            gpu_type=pl.coalesce("gpu_type_given", "gpu_type").cast(pl.String),
            end=pl.col("start") + pl.col("run_s"),
        )


def _shares(jobs: pl.DataFrame) -> pl.DataFrame:
    """A row for each node of each job."""
    where = expand(jobs["node_list"]).unique()
    count = where.select(pl.len().over("index")).to_series()
    gpus = pl.col("gpus") / count
    return jobs.drop("node_list")[where["index"]].with_columns(
        (pl.col("cpus", "mem_mb") / count).ceil(),
        node=where["node"],
        gpus=pl.when(gpus < 1).then(gpus).otherwise(gpus.ceil()),
        gpu_type=pl.when(gpus > 0).then("gpu_type"),
        # The record gives only totals. Where they do not divide evenly the shares are a guess,
        # and adding up guesses would make nodes larger than they are.
        start=pl.when(pl.col("cpus") % count == 0).then("start"),
    )


def _nodes(jobs: pl.DataFrame) -> tuple[Node, ...]:
    peaks, typed_peaks, labels = [], [], []
    for shares in map(_shares, _slices(jobs)):
        one_type = shares.filter(~pl.col("gpu_type").str.contains(",", literal=True))
        peaks.append(_peaks(shares, ["node"]))
        typed_peaks.append(_peaks(one_type, ["node", "gpu_type"]))
        labels.append(shares.select("node", "partition", "constraint").unique())
    by_type = _highest(typed_peaks, ["node", "gpu_type"]).sort("gpu_type")
    nodes = (
        _highest(peaks, ["node"])
        .join(by_type.group_by("node").agg("gpu_type", by_type="gpus"), on="node", how="left")
        .join(pl.concat(labels).group_by("node").agg(_LABELS), on="node")
    )
    # A node fills up in CPUs, or in GPUs if it has any. In other resources it may never, so
    # it gets at least what was seen on the typical node of its kind.
    kind = ["partition", "gpu_type", "gpus", pl.when(pl.col("gpus") == 0).then("cpus")]
    sized = pl.col("cpus", "mem_mb")
    nodes = nodes.with_columns(sized.clip(sized.quantile(0.5, "lower").over(kind)).cast(pl.Int64))
    # CPU nodes come first, so that jobs which may use either leave the GPU nodes free.
    nodes = nodes.sort("gpus", "mem_mb", "node")
    return tuple(
        Node(
            name=row["node"],
            cpus=row["cpus"],
            mem_mb=row["mem_mb"] or None,
            gpus=_gpus_by_type(row["gpus"], row["gpu_type"] or [], row["by_type"] or []),
            features=_features(row["constraint"]),
            partitions=_partitions(row["partition"]),
        )
        for row in nodes.iter_rows(named=True)
    )


def _pools(jobs: pl.DataFrame) -> tuple[Node, ...]:
    """Without node lists, each partition is a pool of CPUs and one for each type of GPU."""
    kind = ["partition", "gpu_type"]
    given = pl.col("gpu_type").str.split(",").list.first().fill_null(UNTYPED)
    span_s = jobs.select((pl.col("submit") + pl.col("run_s")).max() - pl.min("submit")).item()
    peaks, labels, work = [], [], []
    for part in _slices(jobs):
        part = part.with_columns(gpu_type=pl.when(pl.col("gpus") > 0).then(given))
        peaks.append(_peaks(part, kind))
        labels.append(part.select(*kind, "constraint").unique())
        work.append(part.group_by(kind).agg((_AMOUNTS * pl.col("run_s")).sum()))
    if not jobs["start"].count():
        busy = _AMOUNTS.sum() / max(span_s, 1) / _ASSUMED_LOAD
        peaks.append(pl.concat(work).group_by(kind).agg(busy))
    constraints = pl.concat(labels).group_by(kind).agg(pl.col("constraint").drop_nulls().unique())
    pools = _highest(peaks, kind).join(constraints, on=kind, nulls_equal=True).sort("gpus", *kind)
    return tuple(
        Node(
            name=f"{row['partition'] or 'pool'}"
            + ("" if row["gpu_type"] is None else f":{row['gpu_type'] or 'gpu'}"),
            cpus=row["cpus"],
            gpus={row["gpu_type"]: row["gpus"]} if row["gpus"] else {},
            features=_features(row["constraint"]),
            partitions=_partitions([row["partition"]]),
            pooled=True,
        )
        for row in pools.iter_rows(named=True)
    )


def _peaks(jobs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """The most of each resource in use at once in each group, and at least its largest job."""
    ran = jobs.lazy().filter(pl.col("start") < pl.col("end"))
    # Ends come first, since what ends makes room for what starts in the same second.
    changes = pl.concat(
        [ran.select(*by, -_AMOUNTS, time="end"), ran.select(*by, _AMOUNTS, time="start")]
    )
    in_use = changes.sort("time", maintain_order=True).group_by(by).agg(_AMOUNTS.cum_sum().max())
    return pl.concat([in_use, jobs.lazy().group_by(by).agg(_AMOUNTS.max())]).collect()


def _highest(peaks: list[pl.DataFrame], by: list[str]) -> pl.DataFrame:
    return pl.concat(peaks).group_by(by).agg(_AMOUNTS.max().round(4).ceil().cast(pl.Int64))


def _gpus_by_type(total: int, types: list[str], counts: list[int]) -> dict[str, int]:
    if len(types) > 1:
        by_type = dict(zip(types, counts, strict=True))
        return by_type | ({UNTYPED: total - sum(counts)} if total > sum(counts) else {})
    return {types[0] if types else UNTYPED: total} if total else {}


def _features(constraints: list[str]) -> frozenset[str]:
    return frozenset().union(*(features_required(text) or {text} for text in constraints))


def _partitions(names: list[str | None]) -> frozenset[str]:
    return frozenset(name for text in names if text for name in text.split(","))
