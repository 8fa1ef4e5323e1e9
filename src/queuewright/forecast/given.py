"""The GPU types that jobs were given, where a record names only their nodes."""

from dataclasses import replace

import polars as pl

from queuewright.model.cluster import UNTYPED, Cluster
from queuewright.model.history import History
from queuewright.model.hostlist import expand


def with_given_types(history: History, cluster: Cluster | None) -> History:
    """A job's type is that of its nodes, if the cluster knows one type for each of them."""
    cluster = cluster or history.cluster
    lacks = (pl.col("gpus") > 0) & pl.col("gpu_type_given").is_null()
    lists = history.jobs.select(pl.col("node_list").filter(lacks)).to_series().drop_nulls().unique()
    type_of = {
        node.name: kind.partition(",")[0]
        for node in (cluster.nodes if cluster else ())
        for kind in node.gpus
        if len(node.gpus) == 1 and kind != UNTYPED
    }
    if not (type_of and len(lists)):
        return history
    kind = pl.col("node").replace_strict(type_of, default=None)
    found = (
        expand(lists)
        .with_columns(kind=kind)
        .group_by("index")
        .agg(pl.col("kind").unique().sort().str.join(",", ignore_nulls=False))
    )
    of_nodes = pl.col("node_list").replace_strict(
        lists[found["index"]], found["kind"], default=None
    )
    given = pl.when(lacks).then(of_nodes).otherwise(pl.col("gpu_type_given").cast(pl.String))
    return replace(history, jobs=history.jobs.with_columns(gpu_type_given=given))
