"""The arrays that training works on.

Ratings are standardised to mean 0 and deviation 1, and one is predicted as the user's bias, plus
the item's, plus the dot product of their factors.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from queuewright import records
from queuewright.factorize.machine import CACHE_LINE_BYTES
from queuewright.jit import inline, unsigned
from queuewright.records import U32, Flag, Ints, Record, Table

F32 = Annotated[float, "f4"]
Floats = NDArray[np.float64]
Array = NDArray[Any]

single = cast(Callable[[float], float], np.float32)


MOST_ERROR = 5.0
"""A larger error pulls no harder, so that a wild rating cannot throw the factors off."""
PROBE = 2**31
"""Added to the item of a rating that is scored before it is learned from, if it ever is."""


class Rating(Record):
    user: U32
    item: U32
    value: F32


class Terms(Record):
    """A user's or item's bias, and how far one rating moves it and its factors."""

    bias: F32
    step: F32
    decay: F32
    """The share of the factors that is lost, before `Pace.decay`."""
    bias_decay: F32


class Pace(Record):
    """For one epoch: what the fields of `Terms` are multiplied by."""

    step: F32
    bias_step: F32
    decay: F32
    bias_decay: F32
    learns_probes: Flag
    batch: U32
    """The most ratings that a CPU worker takes for one change of a user."""


class Side(NamedTuple):
    """The users, or the items."""

    rows: Array
    """The factors, each row as one record, so that its width is known when compiling."""
    terms: Table[Terms]

    @classmethod
    def zeros(cls, count: int, n_factors: int) -> "Side":
        """Rows fill whole cache lines. The factors that pad them start at zero, and so stay."""
        per_line = CACHE_LINE_BYTES // 4
        row = np.dtype([("factors", "f4", (-(-n_factors // per_line) * per_line,))])
        memory = np.zeros(count * row.itemsize + CACHE_LINE_BYTES, np.uint8)
        rows = np.ndarray(count, row, memory, offset=-memory.ctypes.data % CACHE_LINE_BYTES)
        return cls(rows, records.zeros(Terms, count))

    def part(self, rows: slice) -> tuple[Array, Array]:
        """The factors and the terms of some rows, as views with a column for each number."""
        return self.rows["factors"][rows], cast(Array, self.terms).view(("f4", 4))[rows]


class Leg(NamedTuple):
    """Some epochs, which the ring runs without a pause."""

    users: Side
    items: Side
    block_edges: Ints
    """Rows of items. Every block is the same number of tiles."""
    paces: Table[Pace]

    def block(self, block: int) -> tuple[Array, Array]:
        return self.items.part(slice(*self.block_edges[block : block + 2]))


@inline
def mix(number: int) -> int:
    """64 bits that look random, by SplitMix64."""
    bits = unsigned(number) * unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    return bits ^ bits >> unsigned(31)
