"""Distinct requests and a cluster's nodes, as the engine's records."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS, MEMORY, SEATS, Layout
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
    layout: Layout
    nodes: list[Node]  # in the engine's order
    reserved_for: list[str | None]  # by node
    islands: Ints  # by node: its pool, were pools not joined
    wishes: list[Wish]  # by node set
    shares: Ints  # [request, resource]: what it needs for each of its slots, unpacked
    capacity: Ints  # [node, resource]


def encode(jobs: pl.DataFrame, rows: Indices, cluster: Cluster, one_pool: bool) -> Encoded:
    """`rows` picks one job for each distinct request."""
    node_set, wish_rows = distinct(jobs, Wish._fields, rows)
    columns = [jobs[name] for name in Wish._fields]
    wishes = [Wish(*(column[row] for column in columns)) for row in wish_rows.tolist()]
    nodes, reserved_for = _with_reserved(cluster)
    index = NodeIndex(nodes, reserved_for)
    islands = index.pools({wish.partition for wish in wishes})
    order = np.argsort(islands, kind="stable")
    nodes, reserved_for = [nodes[i] for i in order], [reserved_for[i] for i in order]
    islands = islands[order]
    pool_of = islands * (not one_pool)
    granted = np.array([index.granting(wish)[order] for wish in wishes])

    requests = zeros(Request, len(rows))
    _locate(requests, node_set, granted, pool_of)
    stated = numbers(jobs["limit_s"], rows)
    longest = [_longest_s(cluster, wish.partition) for wish in wishes]
    requests["limit_s"] = np.where(stated > 0, stated, np.take(longest, node_set))
    cpus = numbers(jobs["cpus"], rows).astype(np.int64)
    gpu_milli = np.ceil(numbers(jobs["gpus"], rows) * (WHOLE_GPU - 1e-9)).astype(np.int64)
    requests["size"] = np.maximum(np.maximum(cpus, gpu_milli * _cpus_per_gpu(nodes) / WHOLE_GPU), 1)

    field_of = _gpu_fields(nodes)
    capacity = np.array([_capacity(node, field_of) for node in nodes])
    totals = np.zeros((len(rows), capacity.shape[1]), np.int64)
    totals[:, CPUS], totals[:, MEMORY] = cpus, numbers(jobs["mem_mb"], rows)
    totals[:, GPUS] = _divide_up(gpu_milli, WHOLE_GPU)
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
    gpu_slice = _divide_up(gpu_milli, slots)
    requests["gpu_slice"] = gpu_slice * (gpu_slice < WHOLE_GPU) * ~requests["stacks"]
    # A job that can never fit should not take up memory for slots that it will never get.
    enough = np.where(requests["stacks"], capacity[:, [CPUS, GPUS]].sum(), len(nodes))
    requests["slots"] = np.minimum(slots, enough + 1)
    _settle_memory(capacity, shares, nodes)
    wants_own = numbers(jobs["exclusive"].cast(pl.Int8), rows) > 0
    wants_own |= np.take([wish.partition in cluster.rules.exclusive for wish in wishes], node_set)
    max_jobs = _max_jobs(requests, capacity)
    if (wants_own := wants_own & ~requests["stacks"]).any() and not pooled.any():
        capacity[:, SEATS] = max_jobs.max()
        shares[:, SEATS] = np.where(wants_own, max_jobs.max(), 1)

    layout = Layout.holding(capacity.max(axis=0))
    _pack(requests, shares, layout)
    hardware = Hardware(
        capacity=layout.pack(capacity),
        pool_of=pool_of,
        pooled=pooled,
        max_stack=np.clip(max_jobs, 1, requests["slots"][requests["stacks"]].max(initial=1)),
        max_jobs=np.minimum(max_jobs, len(jobs)),
        shared_gpus=np.maximum(capacity[:, GPUS], 1) * requests["gpu_slice"].any(),
        guard=layout.guard,
    )
    return Encoded(
        requests,
        as_words(granted),
        hardware,
        layout,
        nodes,
        reserved_for,
        islands,
        wishes,
        shares,
        capacity,
    )


def _with_reserved(cluster: Cluster) -> tuple[list[Node], list[str | None]]:
    """A reservation's jobs run on copies of its nodes, which are in service when those are not."""
    nodes, names = list(cluster.nodes), defaultdict[str, set[str]](set)
    reserved_for: list[str | None] = [None] * len(nodes)
    for reservation in cluster.rules.reservations:
        names[reservation.name] |= reservation.nodes
    for name, its_nodes in names.items():
        nodes += [node for node in cluster.nodes if node.name in its_nodes]
        reserved_for += [name] * (len(nodes) - len(reserved_for))
    return nodes, reserved_for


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


def _pack(requests: Table[Request], shares: Ints, layout: Layout) -> None:
    need = shares.copy()
    requests["need"] = layout.pack(need)
    need[requests["gpu_slice"] > 0, GPUS:] = 0
    requests["share"] = layout.pack(need)


def _max_jobs(requests: Table[Request], capacity: Ints) -> Ints:
    slices = requests["gpu_slice"]
    least_slice = int(slices[slices > 0].min(initial=WHOLE_GPU))
    return capacity[:, CPUS] + capacity[:, GPUS] * (WHOLE_GPU // least_slice)


def as_words(granted: NDArray[np.bool_]) -> NDArray[np.uint64]:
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
    amounts = [node.cpus, node.mem_mb or 0, 0, node.gpu_count]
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
