"""Cutting a request into the equal slots that the engine places."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS
from queuewright.records import Indices, Ints

_MOST_SINGLE_CPUS = 256  # wider jobs are cut into larger pieces, where those divide every node


class Offer(NamedTuple):
    """The nodes that each request may use."""

    node_set: Indices  # by request
    granted: NDArray[np.bool_]  # [node set, node]
    capacity: Ints  # [node, resource]
    pooled: NDArray[np.bool_]  # by node


def split(totals: Ints, had: Ints, asked: Ints, offer: Offer) -> tuple[Ints, NDArray[np.bool_]]:
    """Each request's number of slots, and whether they stack.

    A job has a slot for each node that it `had`, unless it was clearly not split evenly, as after
    `sbatch -n 40`. Then it has one for each GPU or else each CPU, and they go wherever there is
    room. `had` and `asked` count nodes, and are 0 where not known.
    """
    slots, stacks = np.ones(len(totals), np.int64), np.zeros(len(totals), bool)
    if offer.pooled.all():
        return slots, stacks
    for granted, which in zip(offer.granted, _by_value(offer.node_set), strict=True):
        if offer.pooled[granted].all():
            continue
        usable, has_pool = offer.capacity[granted], offer.pooled[granted].any()
        uneven = _is_uneven(totals[which], had[which], asked[which], usable) | (
            has_pool & (had[which] > 1)
        )
        pieces = _pieces(totals[which], usable) if len(usable) > 1 else 1
        slots[which] = np.where(uneven, pieces, np.maximum(had[which], 1))
        stacks[which] = uneven & (slots[which] > 1)
    return slots, stacks


def _is_uneven(totals: Ints, had: Ints, asked: Ints, usable: Ints) -> NDArray[np.bool_]:
    cpus, gpus, nodes = totals[:, CPUS], totals[:, GPUS], np.maximum(had, 1)
    indivisible = (cpus % nodes > 0) | ((gpus > nodes) & (gpus % nodes > 0))
    spread = (asked > 0) & (asked < had) & ~np.isin(cpus / nodes, usable[:, CPUS])
    fits_one = (gpus > 0) & (totals <= usable.max(axis=0))[:, [CPUS, GPUS]].all(axis=1)
    unknown = (had == 0) & ~fits_one
    return np.asarray(
        indivisible | spread | unknown | _needs_unlike_nodes(cpus, nodes, usable[:, CPUS])
    )


def _pieces(totals: Ints, usable: Ints) -> Ints:
    cpus, gpus = totals[:, CPUS], totals[:, GPUS]
    piece = np.where(cpus > _MOST_SINGLE_CPUS, np.gcd(cpus, np.gcd.reduce(usable[:, CPUS])), 1)
    return np.where(gpus > 0, gpus, cpus // piece)


def _by_value(values: Indices) -> list[NDArray[np.intp]]:
    return np.split(np.argsort(values, kind="stable"), np.bincount(values).cumsum()[:-1])


def _needs_unlike_nodes(cpus: Ints, nodes: Ints, node_cpus: Ints) -> NDArray[np.bool_]:
    """Whether that many nodes hold the job, but only if they take unequal shares of it."""
    largest = np.sort(node_cpus)[::-1]
    last = np.minimum(nodes, len(largest)) - 1
    held = (nodes <= len(largest)) & (largest.cumsum()[last] >= cpus)
    return np.asarray(held & (largest[last] * nodes < cpus))
