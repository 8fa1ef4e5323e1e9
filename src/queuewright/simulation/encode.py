"""Distinct requests and a cluster's nodes, as the engine's records."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS, MEMORY, Layout
from queuewright.engine.records import Indices, Ints, Table, zeros
from queuewright.engine.state import WHOLE_GPU, WORD, Hardware, Request
from queuewright.model.cluster import Cluster, Node
from queuewright.simulation.columns import distinct, numbers
from queuewright.simulation.node_sets import NodeIndex, Wish

DEFAULT_LIMIT_S = 7 * 86_400
"""The limit of a job that states none, in a partition whose maximum is not known."""


class Encoded(NamedTuple):
    requests: Table[Request]
    allowed: NDArray[np.uint64]
    hardware: Hardware
    nodes: list[Node]  # in the engine's order
    shares: Ints  # [request, resource]: what it needs of each of its nodes, unpacked
    capacity: Ints  # [node, resource]


def encode(jobs: pl.DataFrame, rows: Indices, cluster: Cluster) -> Encoded:
    """`rows` picks one job for each distinct request."""
    node_set, wish_rows = distinct(jobs, Wish._fields, rows)
    columns = [jobs[name] for name in Wish._fields]
    wishes = [Wish(*(column[row] for column in columns)) for row in wish_rows.tolist()]
    index = NodeIndex(cluster.nodes)
    pool_of = index.pools({wish.partition for wish in wishes})
    order = np.argsort(pool_of, kind="stable")
    nodes, pool_of = [cluster.nodes[i] for i in order], pool_of[order]
    granted = np.array([index.granting(wish)[order] for wish in wishes])

    requests = zeros(Request, len(rows))
    _locate(requests, node_set, granted, pool_of)
    maximum = [cluster.max_time_s.get(wish.partition or "", DEFAULT_LIMIT_S) for wish in wishes]
    stated = numbers(jobs["limit_s"], rows)
    requests["limit_s"] = np.where(stated > 0, stated, np.take(maximum, node_set))
    requests["cpus"] = numbers(jobs["cpus"], rows)
    requests["gpu_milli"] = np.ceil(numbers(jobs["gpus"], rows) * WHOLE_GPU - 1e-6)
    as_cpus = requests["gpu_milli"] * _cpus_per_gpu(nodes) / WHOLE_GPU
    requests["size"] = np.maximum(np.maximum(requests["cpus"], as_cpus), 1)

    mixed = _mixed_gpu_types(nodes, wishes)
    capacity = np.array([_capacity(node, mixed) for node in nodes])
    gpus = _divide_up(requests["gpu_milli"], WHOLE_GPU)
    gpu_types = np.array([(wish.gpu_type or "").lower() for wish in wishes])
    by_type = [gpus * (gpu_types == gpu_type)[node_set] for gpu_type in mixed]
    totals = np.column_stack([requests["cpus"], numbers(jobs["mem_mb"], rows), gpus, *by_type])

    count = _node_counts(numbers(jobs["nodes"], rows), totals, node_set, granted, capacity, nodes)
    shares = _divide_up(totals, count[:, None])
    gpu_slice = _divide_up(requests["gpu_milli"], count)
    requests["gpu_slice"] = gpu_slice * (gpu_slice < WHOLE_GPU)
    requests["nodes"] = np.minimum(count, len(nodes) + 1)
    _settle_memory(capacity, shares, nodes)
    hardware = _pack(requests, shares, capacity, pool_of, len(jobs))
    return Encoded(requests, _as_words(granted), hardware, nodes, shares, capacity)


def _locate(
    requests: Table[Request], node_set: Indices, granted: NDArray[np.bool_], pool_of: Ints
) -> None:
    first = granted.argmax(axis=1)
    end = (granted.shape[1] - granted[:, ::-1].argmax(axis=1)) * granted.any(axis=1)
    requests["node_set"], requests["pool"] = node_set, pool_of[first].take(node_set)
    requests["first_node"], requests["end_node"] = first.take(node_set), end.take(node_set)


def _node_counts(
    stated: Ints,
    totals: Ints,
    node_set: Indices,
    granted: NDArray[np.bool_],
    capacity: Ints,
    nodes: list[Node],
) -> Ints:
    """One for a pool, else as stated, else the fewest of the largest nodes that the job may use."""
    pooled = (granted & [node.pooled for node in nodes]).any(axis=1)
    count = np.where(pooled.take(node_set), 1, stated)
    if len(unknown := np.flatnonzero(count == 0)):
        largest = np.array([capacity[row].max(axis=0, initial=1) for row in granted])
        fewest = _divide_up(totals[unknown], largest[node_set[unknown]])
        count[unknown] = np.maximum(fewest[:, CPUS], fewest[:, GPUS])
    return count


def _pack(
    requests: Table[Request], shares: Ints, capacity: Ints, pool_of: Ints, n_jobs: int
) -> Hardware:
    most = capacity.max(axis=0) + 1  # a share above every node's capacity stays above it
    layout = Layout.holding(most)
    need, sliced = np.minimum(shares, most), requests["gpu_slice"] > 0
    requests["need"] = layout.pack(need)
    need[sliced, GPUS:] = 0
    requests["share"] = layout.pack(need)

    least_slice = int(requests["gpu_slice"][sliced].min(initial=WHOLE_GPU))
    max_jobs = capacity[:, CPUS] + capacity[:, GPUS] * (WHOLE_GPU // least_slice)
    return Hardware(
        capacity=layout.pack(capacity),
        pool_of=pool_of,
        max_jobs=np.minimum(max_jobs, n_jobs),
        shared_gpus=np.maximum(capacity[:, GPUS], 1) * (least_slice < WHOLE_GPU),
        guard=layout.guard,
    )


def _as_words(granted: NDArray[np.bool_]) -> NDArray[np.uint64]:
    sets, nodes = granted.shape
    padded = np.zeros((sets, -(-nodes // WORD) * WORD), bool)
    padded[:, :nodes] = granted
    return np.packbits(padded, axis=1, bitorder="little").view("<u8")


def _mixed_gpu_types(nodes: list[Node], wishes: list[Wish]) -> list[str]:
    """The types that need a count of their own. For the others, the choice of node is enough."""
    asked = {wish.gpu_type.lower() for wish in wishes if wish.gpu_type}
    return sorted({t.lower() for node in nodes if len(node.gpus) > 1 for t in node.gpus} & asked)


def _capacity(node: Node, mixed: list[str]) -> list[int]:
    by_type = {gpu_type.lower(): count for gpu_type, count in node.gpus.items()}
    return [node.cpus, node.mem_mb or 0, node.gpu_count, *(by_type.get(t, 0) for t in mixed)]


def _settle_memory(capacity: Ints, shares: Ints, nodes: list[Node]) -> None:
    """Make sure that memory never runs short on a node that does not state it."""
    unstated = np.array([node.mem_mb is None for node in nodes])
    if unstated.all():
        shares[:, MEMORY] = 0
    elif unstated.any():
        per_unit = _divide_up(shares[:, MEMORY], shares[:, CPUS] + shares[:, GPUS]).max()
        capacity[unstated, MEMORY] = (
            capacity[unstated, CPUS] + capacity[unstated, GPUS]
        ) * per_unit


def _cpus_per_gpu(nodes: list[Node]) -> float:
    """What a GPU counts for in a job's size: the CPUs that come with it."""
    with_gpus = [node for node in nodes if node.gpu_count]
    cpus, gpus = sum(n.cpus for n in with_gpus), sum(n.gpu_count for n in with_gpus)
    return max(cpus / gpus, 1.0) if gpus else 0.0


def _divide_up(amount: Ints, parts: Ints | int) -> Ints:
    return -(-amount // parts)
