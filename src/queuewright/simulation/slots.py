"""Cutting a request into the equal slots that the engine places."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS
from queuewright.engine.records import Indices, Ints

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
    if offer.pooled.all():
        return np.ones(len(totals), np.int64), np.zeros(len(totals), bool)
    cpus, gpus, nodes = totals[:, CPUS], totals[:, GPUS], np.maximum(had, 1)
    uneven = (cpus % nodes > 0) | ((gpus > nodes) & (gpus % nodes > 0))
    stacks = (had > 1) & (uneven | ((asked > 0) & (asked < had)))
    whole = np.zeros(len(totals), bool)
    for node_set, requests in enumerate(_by_value(offer.node_set)):
        granted = offer.granted[node_set]
        if not granted.any():
            continue
        usable = offer.capacity[granted]
        fits_one = (totals[requests] <= usable.max(axis=0))[:, [CPUS, GPUS]].all(axis=1)
        pooled = offer.pooled[granted]
        took_whole_nodes = np.isin(cpus[requests] / nodes[requests], usable[:, CPUS])
        stacks[requests] &= uneven[requests] | ~took_whole_nodes
        whole[requests] = pooled.all() or (len(usable) == 1) & (had[requests] <= 1)
        stacks[requests] |= (had[requests] == 0) & ~(fits_one & (gpus[requests] > 0))
        stacks[requests] |= (had[requests] > 1) & pooled.any()
        stacks[requests] |= _needs_unlike_nodes(cpus[requests], nodes[requests], usable[:, CPUS])

    piece = np.gcd(cpus, np.gcd.reduce(offer.capacity[:, CPUS]))
    pieces = np.where(
        gpus > 0, gpus, np.where(cpus > _MOST_SINGLE_CPUS, cpus // piece.clip(1), cpus)
    )
    stacks &= ~whole & (pieces > 1)
    return np.where(stacks, pieces, np.where(whole, 1, nodes)), stacks


def _by_value(values: Indices) -> list[NDArray[np.intp]]:
    return np.split(np.argsort(values, kind="stable"), np.bincount(values).cumsum()[:-1])


def _needs_unlike_nodes(cpus: Ints, nodes: Ints, node_cpus: Ints) -> NDArray[np.bool_]:
    """Whether that many nodes hold the job, but only if they take unequal shares of it."""
    largest = np.sort(node_cpus)[::-1]
    last = np.minimum(nodes, len(largest)) - 1
    held = (nodes <= len(largest)) & (largest.cumsum()[last] >= cpus)
    return np.asarray(held & (largest[last] * nodes < cpus))
