"""A cluster inferred from the jobs that ran on it. What was never used stays unseen."""

from bisect import bisect_left
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.model.cluster import UNTYPED, Cluster, Node
from queuewright.model.constraint import features_required
from queuewright.model.hostlist import expand
from queuewright.simulation.peaks import AMOUNTS, highest, partitions_that_share, peaks, slices

_LABELS = ("partition", "constraint", "gpu_type", "asked_type")
_SEEN = pl.col(_LABELS).drop_nulls().unique().sort()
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


def _nodes(jobs: pl.DataFrame) -> tuple[Node, ...]:
    by_node, by_type, by_partition, labels = [], [], [], []
    for part in slices(jobs):
        shares = _shares(part)
        by_node.append(peaks(shares, ["node"]))
        by_type.append(peaks(shares.drop_nulls("gpu_type"), ["node", "gpu_type"]))
        by_partition.append(peaks(part, ["partition"]))
        labels.append(shares.select("node", *_LABELS).unique())
    typed = highest(by_type, ["node", "gpu_type"]).sort("gpu_type")
    nodes = (
        highest(by_node, ["node"])
        .join(pl.concat(labels).group_by("node").agg(_SEEN), on="node")
        .join(typed.group_by("node").agg(by_type="gpus"), on="node", how="left")
        .sort("node")
    )
    for peak in highest(by_partition, ["partition"]).sort("partition").iter_rows(named=True):
        nodes = _holding(nodes, peak)
    # A node fills up in CPUs, or in GPUs if it has any. In other resources it may never, so
    # it gets at least what was seen on the typical node of its kind.
    kind = ["partition", "gpu_type", "gpus", pl.when(pl.col("gpus") == 0).then("cpus")]
    sized = pl.col("cpus", "mem_mb")
    nodes = nodes.with_columns(sized.clip(sized.quantile(0.5, "lower").over(kind)).cast(pl.Int64))
    # CPU nodes come first, so that jobs which may use either leave the GPU nodes free.
    rows = nodes.sort("gpus", "mem_mb", "node").iter_rows(named=True)
    return tuple(_node(row, pooled=False) for row in rows)


def _shares(jobs: pl.DataFrame) -> pl.DataFrame:
    """A row for each node of each job.

    A record gives only a job's totals. Its share of each of several nodes, in whole GPUs or
    CPUs, is a guess, so it gets no `start`, and is not added to others.
    """
    where = expand(jobs["node_list"]).unique()
    count = where.select(pl.len().over("index")).to_series()
    shares = jobs.drop("node_list")[where["index"]]
    units = pl.when(pl.col("gpus") > count).then("gpus").otherwise("cpus").clip(1)
    part = pl.when(units > count).then((units / count).ceil() / units).otherwise(1 / count)
    return shares.with_columns(
        AMOUNTS * part, node=where["node"], start=pl.when(count == 1).then("start")
    )


def _holding(nodes: pl.DataFrame, peak: dict[str, Any]) -> pl.DataFrame:
    """Raise a partition's smallest nodes, evenly, until together they hold its peak."""
    member = (
        pl.lit(True)
        if peak["partition"] is None
        else pl.col("partition").list.contains(peak["partition"])
    )
    for resource in ("cpus", "mem_mb", "gpus"):
        has_some = member & (pl.col(resource) > 0)
        level = _water_level(nodes.filter(has_some)[resource].to_numpy(), peak[resource])
        nodes = nodes.with_columns(
            pl.when(has_some).then(pl.col(resource).clip(level)).otherwise(resource)
        )
    return nodes


def _water_level(sizes: NDArray[np.int64], total: int) -> int:
    return bisect_left(range(total), total, key=lambda level: int(np.maximum(sizes, level).sum()))


def _pools(jobs: pl.DataFrame) -> tuple[Node, ...]:
    """Without node lists, partitions that share hardware are a pool, or one for each GPU type."""
    pool_of = {name: "+".join(names) for names in partitions_that_share(jobs) for name in names}
    pool = pl.col("partition").replace(pool_of).fill_null("pool")
    gpu_jobs = jobs.select("partition", "gpus", given="gpu_type_given").filter(pl.col("gpus") > 0)
    # Only a record of every job's one type says how many there are of each.
    given = pl.col("given").cast(pl.String)
    is_typed = ~given.str.contains(",").fill_null(True).any() & (given.n_unique() > 1)
    typed = gpu_jobs.cast({"partition": pl.String}).group_by(pool).agg(is_typed).filter("given")
    own_type = pl.when(pool.is_in(typed["partition"].to_list())).then("gpu_type")
    name = pl.concat_str(pool, own_type, separator=":", ignore_nulls=True)

    found, labels, work = [], [], []
    for part in slices(jobs):
        part = part.with_columns(node=name)
        found.append(peaks(part, ["node"]))
        labels.append(part.select("node", *_LABELS).unique())
        work.append(part.group_by("node").agg((AMOUNTS * pl.col("run_s")).sum()))
    if not jobs["start"].count():
        span_s = jobs.select((pl.col("submit") + pl.col("run_s")).max() - pl.min("submit")).item()
        found.append(
            pl.concat(work).group_by("node").agg(AMOUNTS.sum() / max(span_s, 1) / _ASSUMED_LOAD)
        )
    pools = highest(found, ["node"]).join(pl.concat(labels).group_by("node").agg(_SEEN), on="node")
    rows = pools.with_columns(mem_mb=0, by_type=None).sort("gpus", "node").iter_rows(named=True)
    return tuple(_node(row, pooled=True) for row in rows)


def _node(row: dict[str, Any], *, pooled: bool) -> Node:
    features = (features_required(text) or {text} for text in row["constraint"])
    return Node(
        name=row["node"],
        cpus=row["cpus"],
        mem_mb=row["mem_mb"] or None,
        gpus=_gpus(row["gpus"], row["gpu_type"], row["by_type"] or [], row["asked_type"]),
        features=frozenset().union(*features),
        partitions=frozenset(name for text in row["partition"] for name in text.split(",")),
        pooled=pooled,
    )


def _gpus(total: int, types: list[str], counts: list[int], asked: list[str]) -> dict[str, int]:
    """Types that were never in use together are names for the same cards."""
    if len(counts) > 1 and total > max(counts):
        rest = {UNTYPED: total - sum(counts)} if total > sum(counts) else {}
        return dict(zip(types, counts, strict=True)) | rest
    return {",".join(sorted({*types, *asked})): total} if total else {}
