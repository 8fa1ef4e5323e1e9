"""The shortest ring through a set of workers: exact for a few, and by local search for more."""

import numpy as np

from queuewright.factorize.state import Floats

MOST_EXACT = 14
_STARTS = 8


def shortest_ring(costs: Floats) -> list[int]:
    """An order, from worker 0. `costs[a, b]` is that of passing a block from a to b."""
    if len(costs) <= 2:
        return list(range(len(costs)))
    if len(costs) <= MOST_EXACT:
        return _held_karp(costs)
    starts = np.linspace(0, len(costs) - 1, _STARTS, dtype=int)
    rings = (_improved(_nearest_first(costs, int(start)), costs) for start in starts)
    best = min(rings, key=lambda ring: length(ring, costs))
    return best[best.index(0) :] + best[: best.index(0)]


def length(ring: list[int], costs: Floats) -> float:
    return float(costs[ring, np.roll(ring, -1)].sum())


def _held_karp(costs: Floats) -> list[int]:
    """`best[seen, last]` is the shortest path from 0, through the set `seen`, to `last`."""
    workers = np.arange(len(costs))
    best = np.full((1 << len(costs), len(costs)), np.inf)
    best[1, 0] = 0
    for seen in range(3, len(best), 2):
        lasts = workers[1:][seen >> workers[1:] & 1 == 1]
        best[seen, lasts] = (best[seen ^ 1 << lasts] + costs.T[lasts]).min(axis=1)
    backwards, seen = [0], len(best) - 1
    while seen > 1:
        backwards.append(int(np.argmin(best[seen] + costs[:, backwards[-1]])))
        seen ^= 1 << backwards[-1]
    return [0, *backwards[:0:-1]]


def _nearest_first(costs: Floats, start: int) -> list[int]:
    ring, left = [start], np.delete(np.arange(len(costs)), start)
    while len(left):
        nearest = np.argmin(costs[ring[-1], left])
        ring.append(int(left[nearest]))
        left = np.delete(left, nearest)
    return ring


def _improved(ring: list[int], costs: Floats) -> list[int]:
    """Make the best move until none helps: turn a stretch round, or move a short one elsewhere."""
    while True:
        other = min(_neighbours(ring, costs), key=lambda ring: length(ring, costs))
        if length(other, costs) >= length(ring, costs):
            return ring
        ring = other


def _neighbours(ring: list[int], costs: Floats) -> list[list[int]]:
    """The best ring of each kind of move. Link i leads from `ring[i]` to the next worker."""
    here, there = np.array(ring), np.roll(ring, -1)
    link = costs[here, there]
    i, j = np.indices(costs.shape)
    # A link may cost more one way than the other, so turning changes the links inside too.
    turned = np.cumsum(costs[there, here] - link)
    change = costs[here[i], here[j]] + costs[there[i], there[j]] - link[i] - link[j]
    a, b = divmod(int(np.where(i < j, change + turned[j - 1] - turned[i], 0).argmin()), len(ring))
    rings = [ring[: a + 1] + ring[b:a:-1] + ring[b + 1 :]]
    for size in (1, 2, 3):
        end = (i + size) % len(ring)
        closed = costs[here[i], there[end]] - link[i] - link[end]
        opened = costs[here[j], there[i]] + costs[here[end], there[j]] - link[j]
        apart = (j - i) % len(ring) > size
        a, b = divmod(int(np.where(apart, closed + opened, np.inf).argmin()), len(ring))
        rolled, after = ring[a + 1 :] + ring[: a + 1], (b - a) % len(ring)
        rings.append(rolled[size:after] + rolled[:size] + rolled[after:])
    return rings
