"""A cluster inferred from the jobs that ran on it. What was never used stays unseen."""

import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import UNTYPED, Cluster, Node
from queuewright.model.constraint import features_required
from queuewright.model.hostlist import expand

_RESOURCES = ("cpus", "mem_mb", "gpus")
_ASSUMED_LOAD = 0.8  # where a log has no starts, and so no peak


def infer(jobs: pl.DataFrame) -> Cluster:
    """`jobs` is from `runnable`. Each of them fits the result."""
    if jobs.is_empty():
        raise InputError("No job in this history ran, so there is nothing to infer capacity from.")
    jobs = jobs.with_columns(
        pl.col("partition", "constraint").cast(pl.String),
        pl.col("mem_mb").fill_null(0),
        gpu_type=pl.coalesce("gpu_type_given", "gpu_type").cast(pl.String),
        end=pl.col("start") + pl.col("run_s"),
    )
    limits = jobs.drop_nulls(["partition", "limit_s"]).group_by("partition").agg(pl.max("limit_s"))
    max_time_s = {partition: limit for partition, limit in limits.iter_rows() if limit}
    if jobs["node_list"].count() > len(jobs) / 2:
        origin = "inferred from the most that was ever in use on each node"
        return Cluster(_nodes(jobs.drop_nulls("node_list")), max_time_s, origin=origin)
    if jobs["start"].count():
        origin = "inferred from the most that was ever in use in each partition"
        return Cluster(_pools(jobs), max_time_s, origin=origin)
    origin = f"assumed, as the size that these jobs would keep {_ASSUMED_LOAD:.0%} busy"
    return Cluster(_pools(jobs), max_time_s, origin=origin)


def _nodes(jobs: pl.DataFrame) -> tuple[Node, ...]:
    where = expand(jobs["node_list"]).unique().with_columns(count=pl.len().over("index"))
    shares = pl.concat(
        [
            where.select(pl.col("node").cast(pl.Categorical), "count"),
            jobs.select("partition", "constraint", "gpu_type", "start", "end", *_RESOURCES)[
                where["index"]
            ],
        ],
        how="horizontal",
    ).with_columns(
        (pl.col("cpus", "mem_mb") / pl.col("count")).ceil(),
        gpus=(pl.col("gpus") / pl.col("count")).pipe(
            lambda share: pl.when(share < 1).then(share).otherwise(share.ceil())
        ),
        # The record gives only totals. Where they do not divide evenly the shares are a guess,
        # and adding up guesses would make nodes larger than they are.
        start=pl.when(pl.col("cpus") % pl.col("count") == 0).then("start"),
    )
    typed = shares.filter(pl.col("gpus") > 0, pl.col("gpu_type").is_not_null())
    one_type = typed.filter(~pl.col("gpu_type").str.contains(",", literal=True))
    by_type = (
        _peaks(one_type, ["node", "gpu_type"]).group_by("node").agg("gpu_type", by_type="gpus")
    )
    hint = typed.group_by("node").agg(hint=pl.col("gpu_type").min())
    nodes = (
        _peaks(shares, ["node"])
        .join(_labels(shares, ["node"]), on="node")
        .join(by_type, on="node", how="left")
        .join(hint, on="node", how="left")
    )
    # A node fills up in CPUs, or in GPUs if it has any. In other resources it may never, so
    # it gets at least what was seen on the typical node of its kind.
    kind = ["partition", "hint", "gpus", pl.when(pl.col("gpus") == 0).then("cpus")]
    sized = pl.col("cpus", "mem_mb")
    nodes = nodes.with_columns(sized.clip(sized.quantile(0.5, "lower").over(kind)).cast(pl.Int64))
    # CPU nodes come first, so that jobs which may use either leave the GPU nodes free.
    nodes = nodes.sort("gpus", "mem_mb", pl.col("node").cast(pl.String))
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
    jobs = jobs.with_columns(gpu_type=pl.when(pl.col("gpus") > 0).then(given))
    pools = _peaks(jobs, kind)
    if not jobs["start"].count():
        span_s = max(
            jobs.select((pl.col("submit") + pl.col("run_s")).max() - pl.min("submit")).item(), 1
        )
        busy = (
            (pl.col(_RESOURCES) * pl.col("run_s").cast(pl.Float64)).sum() / span_s / _ASSUMED_LOAD
        )
        loaded = jobs.group_by(kind).agg(busy.ceil().cast(pl.Int64))
        pools = pl.concat([pools, loaded]).group_by(kind).max()
    constraints = jobs.group_by(kind).agg(pl.col("constraint").drop_nulls().unique())
    pools = pools.join(constraints, on=kind, nulls_equal=True).sort("gpus", *kind)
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
    amounts = pl.col(_RESOURCES).cast(pl.Float64)
    ran = jobs.lazy().filter(pl.col("start") < pl.col("end"))
    changes = pl.concat(
        [
            ran.select(*by, -amounts, time="end"),  # first, as what ends makes room for what starts
            ran.select(*by, amounts, time="start"),
        ]
    )
    in_use = changes.sort("time", maintain_order=True).group_by(by).agg(amounts.cum_sum().max())
    largest = jobs.lazy().group_by(by).agg(amounts.max())
    whole = amounts.max().round(4).ceil().cast(pl.Int64)
    return pl.concat([in_use, largest]).group_by(by).agg(whole).collect()


def _labels(jobs: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    return jobs.group_by(by).agg(pl.col("partition", "constraint").drop_nulls().unique().sort())


def _gpus_by_type(total: int, types: list[str], counts: list[int]) -> dict[str, int]:
    if len(types) > 1:
        by_type = dict(sorted(zip(types, counts, strict=True)))
        return by_type | ({UNTYPED: total - sum(counts)} if total > sum(counts) else {})
    return {types[0] if types else UNTYPED: total} if total else {}


def _features(constraints: list[str]) -> frozenset[str]:
    return frozenset().union(*(features_required(text) or {text} for text in constraints))


def _partitions(names: list[str | None]) -> frozenset[str]:
    return frozenset(name for text in names if text for name in text.split(","))
