"""The cluster that files describe, completed from a history where they are silent."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Facts
from queuewright.formats.clusters.files import AnyPath
from queuewright.formats.clusters.merge import merge
from queuewright.formats.clusters.read import facts_in
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.simulation.replay import cluster_of


def described_cluster(paths: Iterable[AnyPath], history: History) -> Cluster:
    """Files that list no nodes, such as topology.conf, add to the history's own cluster."""
    files = facts_in(paths)
    if any(facts.nodes for facts in files):
        survey = merge(files)
        warning = " (where `qw cluster` finds contradictions)" * bool(survey.contradictions)
        cluster = replace(survey.cluster, origin=survey.cluster.origin + warning)
        return _with_enough_cpus(cluster, history)
    own, source = cluster_of(history), " and ".join(Path(facts.file).name for facts in files)
    if all(node.pooled for node in own.nodes):
        raise InputError(
            f"{source}: No node's size is given, and {history.source} names no nodes."
            " Add slurm.conf, the output of `scontrol show nodes`, or a cluster.toml."
        )
    # gres.conf knows of GPUs that no job used.
    listed = {name for facts in files for it in facts.devices for name in it.names or ()}
    nodes = [node.but(gpus={}) if node.name in listed else node for node in own.nodes]
    seen = Facts(history.source, "a history", nodes, max_time_s=dict(own.max_time_s))
    cluster = merge([seen, *files]).cluster
    return replace(cluster, rules=own.rules, origin=f"{own.origin}, and completed from {source}")


def _with_enough_cpus(cluster: Cluster, history: History) -> Cluster:
    """Where only a node's GPUs are known, its CPUs must not be what jobs wait for."""
    if all(node.cpus or not node.gpus for node in cluster.nodes):
        return cluster
    units = pl.when(pl.col("gpus") > 0).then("gpus").otherwise(pl.col("nodes").fill_null(1).clip(1))
    per_gpu = int(history.jobs.select((pl.col("cpus") / units).max().ceil()).item() or 1)
    nodes = (it.but(cpus=it.cpus or per_gpu * it.gpu_count) for it in cluster.nodes)
    origin = f"{cluster.origin}, with as many CPUs as the jobs could need"
    return replace(cluster, nodes=tuple(nodes), origin=origin)
