"""CPUs, memory and GPUs packed into one integer, so that one subtraction compares them all.

Each resource has a field of bits with a guard bit above it. What a job needs is stored plain.
What a node has free is stored with the guard bits set: subtracting a need that is too large in
any field borrows that field's guard bit. The same bit is the sign where a record overbooks a node.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from queuewright.errors import InputError
from queuewright.jit import inline

CPUS, MEMORY, SEATS, GPUS = range(4)
"""The first fields. More follow where nodes mix GPU types. Where some jobs want nodes to
themselves, those take all of a node's seats, and any other job takes one."""

PLENTY = 2**63 - 1
"""Room that covers every need."""

_BITS = 63
_OVERHEAD_BITS = 2  # the guard, and one to count below zero
_LEAST_MEMORY_BITS = 10


class Layout(NamedTuple):
    """Where each resource lies in the integer."""

    shift: NDArray[np.int64]
    width: NDArray[np.int64]
    dropped: NDArray[np.int64]  # low bits left out where they do not all fit; only memory has any

    @classmethod
    def holding(cls, most: NDArray[np.int64]) -> Self:
        """The layout for amounts of at most `most`."""
        bits = np.array([int(amount + 1 + amount // 256).bit_length() for amount in most])
        left = _BITS - int((bits + _OVERHEAD_BITS).sum())
        dropped = np.zeros_like(bits)
        dropped[MEMORY] = max(-left, 0)
        if left < 0 and bits[MEMORY] + left < _LEAST_MEMORY_BITS:
            raise InputError(
                "A node is too large, or mixes too many GPU types, to be replayed. "
                "Describe a node that mixes GPU types as several nodes."
            )
        width = bits - dropped + 1 + max(left, 0) // len(bits)
        return cls(np.cumsum(width + 1) - width - 1, width, dropped)

    @property
    def guard(self) -> int:
        return int((1 << (self.shift + self.width)).sum())

    def pack(self, amounts: NDArray[np.int64]) -> NDArray[np.int64]:
        """One integer for each row of `amounts`, which has a column for each resource.

        An amount above all that the layout was made for stays above it.
        """
        units = np.minimum(-(-amounts >> self.dropped), (1 << self.width - 1) - 1)
        packed: NDArray[np.int64] = units @ (1 << self.shift)
        return packed


@inline
def covers(room: int, need: int, guard: int) -> bool:
    return (room - need) & guard == guard
