"""What was running and waiting over time, in a fixed number of bins however many jobs there are."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Bins(NamedTuple):
    first: int
    width_s: int
    number: int

    @classmethod
    def covering(cls, first: int, last: int, most: int) -> "Bins":
        span_s = max(last - first, 1)
        width_s = -(-span_s // most)
        return cls(first, width_s, -(-span_s // width_s))

    @property
    def middles(self) -> NDArray[np.int64]:
        return self.first + self.width_s * np.arange(self.number) + self.width_s // 2


def mean_level(
    bins: Bins,
    begin: pl.Series,
    end: pl.Series,
    weight: pl.Series | None = None,
    lane: pl.Series | None = None,
    lanes: int = 1,
) -> NDArray[np.float64]:
    """By lane and bin, the exact time average of the weights whose [begin, end) is open."""
    size = bins.number + 2
    offset = 0 if lane is None else lane.to_numpy().astype(np.int64) * size
    weights = np.ones(len(begin)) if weight is None else weight.to_numpy().astype(np.float64)
    steps = np.zeros(lanes * size)
    for times, sign in ((begin, 1), (end, -1)):
        # A step inside a bin counts for part of that bin, and for the whole of the later ones.
        position = np.clip((times.to_numpy() - bins.first) / bins.width_s, 0, bins.number)
        index = position.astype(np.int64)
        late = position - index
        steps += sign * np.bincount(offset + index, weights * (1 - late), len(steps))
        steps += sign * np.bincount(offset + index + 1, weights * late, len(steps))
    return steps.reshape(lanes, size).cumsum(axis=1)[:, : bins.number].clip(0)
