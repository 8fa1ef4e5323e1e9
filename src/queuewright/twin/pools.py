"""Where a log states only its machine's size: which partitions have hardware of their own."""

from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from queuewright.model.cluster import Cluster, Node
from queuewright.simulation.peaks import partitions_that_share
from queuewright.twin.evidence import usage

_LEAST_SHARE = 0.01  # of the jobs; fewer say nothing of their hardware
_OFTEN = 0.97
_OF_THE_TIME = 0.999  # a record's highest peaks are errors in its clocks


def as_used(cluster: Cluster, jobs: pl.DataFrame) -> Cluster:
    """The one pool split by partitions, or made larger if the record often goes past it."""
    whole, *others = cluster.nodes
    if others or not whole.pooled or whole.gpus or whole.partitions:
        return cluster
    if len(groups := _groups(jobs)) > 1:
        pools = tuple(
            _pool(names, jobs.filter(pl.col("partition").is_in(names))) for names in groups
        )
        origin = "inferred from the most that was in use in each group of partitions"
        return replace(cluster, nodes=pools, origin=origin)
    if _most_in_use(jobs, _OFTEN) > whole.cpus:
        pool = replace(whole, cpus=_most_in_use(jobs, _OF_THE_TIME))
        return replace(
            cluster,
            nodes=(pool,),
            origin="inferred from the most that was in use, which is more than stated",
        )
    return cluster


def _groups(jobs: pl.DataFrame) -> list[list[str]]:
    if jobs["partition"].has_nulls():
        return []
    count = Counter(dict(jobs["partition"].value_counts().iter_rows()))
    groups = [
        g
        for g in partitions_that_share(jobs)
        if sum(count[n] for n in g) > _LEAST_SHARE * len(jobs)
    ]
    if groups:
        groups[0] += sorted(count.keys() - set(chain(*groups)))
    return groups


def _pool(names: list[str], jobs: pl.DataFrame) -> Node:
    cpus = max(_most_in_use(jobs, _OF_THE_TIME), int(jobs["cpus"].to_numpy().max()))
    partitions = frozenset(name for text in names for name in text.split(","))
    return Node("+".join(names), cpus, partitions=partitions, pooled=True)


def _most_in_use(jobs: pl.DataFrame, of_the_time: float) -> int:
    jobs = jobs.with_columns(pool=0, end=pl.col("start") + pl.col("run_s"), limit_s=0)
    used = usage(jobs.filter("known"), ["pool"], pl.col("cpus")).drop_nulls("hours")
    if used.is_empty():
        return 0
    hours = used["hours"].to_numpy()
    return int(np.quantile(used["held"], of_the_time, weights=hours, method="inverted_cdf"))
