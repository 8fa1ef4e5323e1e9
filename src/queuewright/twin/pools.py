"""Which partitions have hardware of their own, where a log states only the total."""

from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from queuewright.model.cluster import Cluster, Node
from queuewright.simulation.peaks import partitions_that_share
from queuewright.twin.evidence import usage

_LEAST_SHARE = 0.01  # of the jobs; fewer say nothing of their hardware
_OF_THE_TIME = 0.999  # a record's highest peaks are errors in its clocks


def split_into_pools(cluster: Cluster, jobs: pl.DataFrame) -> Cluster:
    whole, *others = cluster.nodes
    if (
        others
        or not whole.pooled
        or whole.gpus
        or whole.partitions
        or jobs["partition"].has_nulls()
    ):
        return cluster
    count = Counter(dict(jobs["partition"].value_counts().iter_rows()))
    groups = [
        g
        for g in partitions_that_share(jobs)
        if sum(count[n] for n in g) > _LEAST_SHARE * len(jobs)
    ]
    if len(groups) < 2:
        return cluster
    groups[0] += sorted(count.keys() - set(chain(*groups)))
    pools = tuple(_pool(names, jobs.filter(pl.col("partition").is_in(names))) for names in groups)
    origin = "inferred from the most that was in use in each group of partitions"
    return replace(cluster, nodes=pools, origin=origin)


def _pool(names: list[str], jobs: pl.DataFrame) -> Node:
    jobs = jobs.with_columns(pool=0, end=pl.col("start") + pl.col("run_s"))
    used = usage(jobs, ["pool"], pl.col("cpus")).drop_nulls("hours")
    cpus = jobs["cpus"].to_numpy().max()
    if len(used):
        hours = used["hours"].to_numpy()
        cpus = max(
            cpus, np.quantile(used["held"], _OF_THE_TIME, weights=hours, method="inverted_cdf")
        )
    partitions = frozenset(name for text in names for name in text.split(","))
    return Node("+".join(names), int(cpus), partitions=partitions, pooled=True)
