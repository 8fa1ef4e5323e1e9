"""Distinct requests and a cluster's nodes, as the engine's records."""

from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS, MEMORY, Layout
from queuewright.engine.state import WHOLE_GPU, WORD, Hardware, Request
from queuewright.model.cluster import UNTYPED, Cluster, Node
from queuewright.records import Indices, Ints, Table, zeros
from queuewright.simulation.columns import distinct, numbers
from queuewright.simulation.node_sets import NodeIndex, Wish
from queuewright.simulation.slots import Offer, split

DEFAULT_LIMIT_S = 7 * 86_400
"""The limit of a job that states none, in a partition whose maximum is not known."""


class Encoded(NamedTuple):
    requests: Table[Request]
    allowed: NDArray[np.uint64]
    hardware: Hardware
    nodes: list[Node]  # in the engine's order
    shares: Ints  # [request, resource]: what it needs for each of its slots, unpacked
    capacity: Ints  # [node, resource]


def encode(jobs: pl.DataFrame, rows: Indices, cluster: Cluster, one_pool: bool) -> Encoded:
    """`rows` picks one job for each distinct request."""
    node_set, wish_rows = distinct(jobs, Wish._fields, rows)
    columns = [jobs[name] for name in Wish._fields]
    wishes = [Wish(*(column[row] for column in columns)) for row in wish_rows.tolist()]
    index = NodeIndex(cluster.nodes)
    pool_of = index.pools({None if one_pool else wish.partition for wish in wishes})
    order = np.argsort(pool_of, kind="stable")
    nodes, pool_of = [cluster.nodes[i] for i in order], pool_of[order]
    granted = np.array([index.granting(wish)[order] for wish in wishes])

    requests = zeros(Request, len(rows))
    _locate(requests, node_set, granted, pool_of)
    stated = numbers(jobs["limit_s"], rows)
    longest = [_longest_s(cluster, wish.partition) for wish in wishes]
    requests["limit_s"] = np.where(stated > 0, stated, np.take(longest, node_set))
    requests["cpus"] = numbers(jobs["cpus"], rows)
    requests["gpu_milli"] = np.ceil(numbers(jobs["gpus"], rows) * (WHOLE_GPU - 1e-9))
    as_cpus = requests["gpu_milli"] * _cpus_per_gpu(nodes) / WHOLE_GPU
    requests["size"] = np.maximum(np.maximum(requests["cpus"], as_cpus), 1)

    field_of = _gpu_fields(nodes)
    capacity = np.array([_capacity(node, field_of) for node in nodes])
    totals = np.zeros((len(rows), capacity.shape[1]), np.int64)
    totals[:, CPUS], totals[:, MEMORY] = requests["cpus"], numbers(jobs["mem_mb"], rows)
    totals[:, GPUS] = _divide_up(requests["gpu_milli"], WHOLE_GPU)
    if field_of:
        field = np.take([field_of.get((w.gpu_type or "").lower(), GPUS) for w in wishes], node_set)
        totals[np.arange(len(rows)), field] = totals[:, GPUS]

    had, asked = numbers(jobs["nodes"], rows), numbers(jobs["min_nodes"], rows)
    pooled = np.array([node.pooled for node in nodes])
    slots, requests["stacks"] = split(
        totals, had, asked, Offer(node_set, granted, capacity, pooled)
    )
    # Stacked slots are many and small, so rounding them up could ask for more than exists.
    shares = _divide_up(totals - (slots[:, None] - 1) * requests["stacks"][:, None], slots[:, None])
    gpu_slice = _divide_up(requests["gpu_milli"], slots)
    requests["gpu_slice"] = gpu_slice * (gpu_slice < WHOLE_GPU) * ~requests["stacks"]
    # A job that can never fit should not take up memory for slots that it will never get.
    enough = np.where(requests["stacks"], capacity[:, [CPUS, GPUS]].sum(), len(nodes))
    requests["slots"] = np.minimum(slots, enough + 1)
    _settle_memory(capacity, shares, nodes)
    hardware = _pack(requests, shares, capacity, pool_of, len(jobs))
    return Encoded(requests, _as_words(granted), hardware, nodes, shares, capacity)


def _longest_s(cluster: Cluster, partition: str | None) -> int:
    known = (cluster.max_time_s.get(name) for name in (partition or "").split(","))
    return min(filter(None, known), default=DEFAULT_LIMIT_S)


def _locate(
    requests: Table[Request], node_set: Indices, granted: NDArray[np.bool_], pool_of: Ints
) -> None:
    first = granted.argmax(axis=1)
    end = (granted.shape[1] - granted[:, ::-1].argmax(axis=1)) * granted.any(axis=1)
    requests["node_set"], requests["pool"] = node_set, pool_of[first].take(node_set)
    requests["first_node"], requests["end_node"] = first.take(node_set), end.take(node_set)


def _pack(
    requests: Table[Request], shares: Ints, capacity: Ints, pool_of: Ints, n_jobs: int
) -> Hardware:
    layout = Layout.holding(capacity.max(axis=0))
    need, sliced = shares.copy(), requests["gpu_slice"] > 0
    requests["need"] = layout.pack(need)
    need[sliced, GPUS:] = 0
    requests["share"] = layout.pack(need)

    least_slice = int(requests["gpu_slice"][sliced].min(initial=WHOLE_GPU))
    max_jobs = capacity[:, CPUS] + capacity[:, GPUS] * (WHOLE_GPU // least_slice)
    return Hardware(
        capacity=layout.pack(capacity),
        pool_of=pool_of,
        max_stack=np.clip(max_jobs, 1, requests["slots"][requests["stacks"]].max(initial=1)),
        max_jobs=np.minimum(max_jobs, n_jobs),
        shared_gpus=np.maximum(capacity[:, GPUS], 1) * (least_slice < WHOLE_GPU),
        guard=layout.guard,
    )


def _as_words(granted: NDArray[np.bool_]) -> NDArray[np.uint64]:
    sets, nodes = granted.shape
    padded = np.zeros((sets, -(-nodes // WORD) * WORD), bool)
    padded[:, :nodes] = granted
    return np.packbits(padded, axis=1, bitorder="little").view("<u8")


def _gpu_fields(nodes: list[Node]) -> dict[str, int]:
    """A field for each type that shares a node with another. For the rest, the choice of node
    is enough, and types that never meet can use the same field."""
    mixes = {frozenset(name.lower() for name in node.gpus) for node in nodes if len(node.gpus) > 1}
    field_of: dict[str, int] = {}
    for gpu_type in sorted(set().union(*mixes) - {UNTYPED}):
        taken = {field_of.get(other) for mix in mixes if gpu_type in mix for other in mix}
        field_of[gpu_type] = next(field for field in count(GPUS + 1) if field not in taken)
    return field_of


def _capacity(node: Node, field_of: dict[str, int]) -> list[int]:
    amounts = [node.cpus, node.mem_mb or 0, node.gpu_count]
    amounts += [0] * (max(field_of.values(), default=GPUS) - GPUS)
    for names, gpus in node.gpus.items():
        for name in field_of.keys() & names.lower().split(","):
            amounts[field_of[name]] = gpus
    return amounts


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
