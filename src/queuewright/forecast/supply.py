"""The GPUs that a cluster has for each series of demand, and the cluster with more of them."""

import math
from dataclasses import replace

from queuewright.forecast.demand.from_jobs import By
from queuewright.model.cluster import Cluster, Node


def capacity(cluster: Cluster, by: By, name: str) -> int:
    return sum(_gpus(node, by, name) for node in cluster.nodes)


def grown(cluster: Cluster, by: By, name: str, share: float) -> Cluster:
    """With at least that `share` more, in whole nodes where the cluster has nodes."""
    serving = [node for node in cluster.nodes if _gpus(node, by, name)]
    if not any(node.pooled for node in serving):
        more = math.ceil(share * len(serving))
        return cluster.resized([(serving, len(serving) + more)], f"with more {name} nodes")

    def larger(pool: Node) -> Node:
        return replace(
            pool,
            cpus=math.ceil(pool.cpus * (1 + share)),
            mem_mb=pool.mem_mb and math.ceil(pool.mem_mb * (1 + share)),
            gpus={kind: math.ceil(count * (1 + share)) for kind, count in pool.gpus.items()},
        )

    nodes = (larger(it) if it.pooled and _gpus(it, by, name) else it for it in cluster.nodes)
    return replace(cluster, nodes=tuple(nodes))


def _gpus(node: Node, by: By, name: str) -> int:
    if by == "type":
        return sum(n for kind, n in node.gpus.items() if name.lower() in kind.lower().split(","))
    is_open = by != "partition" or name in node.partitions or not node.partitions
    return node.gpu_count * is_open
