"""The ceiling, changing seldom, that best parts what was allowed from what was refused."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.model.rules import MAX_SECONDS

_MOST_LEVELS = 100
_QUANTILES = np.append(np.linspace(0, 0.9, _MOST_LEVELS // 2), 1 - np.geomspace(0.1, 1e-5, 49))


class Ceiling(NamedTuple):
    start: int
    end: int
    level: float
    explained_h: float


class Terms(NamedTuple):
    """What counts against a ceiling, in hours of refusal that it must explain."""

    grain_s: int
    """It can change only this often."""
    change_h: float
    """For each change."""
    upkeep_h: float
    """For each grain in which there is one."""
    breach: float
    """For each hour in which it was exceeded."""


def ceilings(
    refused: pl.DataFrame, allowed: pl.DataFrame, first: int, last: int, terms: Terms
) -> list[Ceiling]:
    """Each row is a `level` that was refused or allowed at a `time`, for so many `hours`.

    A ceiling that holds at the `first` or `last` moment is taken to reach beyond it.
    """
    if refused.is_empty() or (levels := _levels(allowed["level"].to_numpy())).size == 0:
        return []
    grains = (last - first) // terms.grain_s + 1

    def above(rows: pl.DataFrame) -> NDArray[np.float64]:
        """Hours by grain and level. The last column stands for no ceiling."""
        grain = np.clip((rows["time"].to_numpy() - first) // terms.grain_s, 0, grains - 1)
        cell = grain * (len(levels) + 1) + np.searchsorted(levels, rows["level"].to_numpy())
        at = np.bincount(cell, rows["hours"].to_numpy(), grains * (len(levels) + 1)).reshape(
            grains, -1
        )
        return np.asarray(at[:, ::-1].cumsum(axis=1)[:, ::-1] - at)

    explained = above(refused)
    gain = explained - terms.breach * above(allowed)
    gain[:, :-1] -= terms.upkeep_h
    path = _best_path(gain, terms.change_h)
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1)).tolist()
    return [
        Ceiling(
            first + begin * terms.grain_s if begin else -MAX_SECONDS,
            first + end * terms.grain_s if end < grains else MAX_SECONDS,
            float(levels[path[begin]]),
            float(explained[begin:end, path[begin]].sum()),
        )
        for begin, end in pairwise(edges)
        if path[begin] < len(levels)
    ]


def _levels(allowed: NDArray[np.float64]) -> NDArray[np.float64]:
    """A ceiling lies at a level that was reached."""
    allowed = allowed[allowed > 0]
    if len(levels := np.unique(allowed)) <= _MOST_LEVELS:
        return levels
    return np.union1d(np.quantile(allowed, _QUANTILES, method="higher"), levels[-1:])


def _best_path(gain: NDArray[np.float64], change: float) -> NDArray[np.int64]:
    """Viterbi's algorithm, starting from the last state."""
    states = np.arange(gain.shape[1])
    total, came_from = np.where(states == states[-1], 0, -np.inf), np.empty(gain.shape, np.int64)
    for i, row in enumerate(gain):
        best = total.argmax()
        came_from[i] = np.where(total[best] - change > total, best, states)
        total = np.maximum(total, total[best] - change) + row
    path = np.full(len(gain), total.argmax())
    for i in range(len(gain) - 1, 0, -1):
        path[i - 1] = came_from[i, path[i]]
    return path
