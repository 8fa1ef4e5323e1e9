"""A switch adds 32-bit integers. A value that does not fit becomes SATURATED, and stays so."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SATURATED = 2**31 - 1

Values = NDArray[Any]  # int32, or float64 after an overflow


def to_fixed(numbers: NDArray[np.float64], scale: float) -> NDArray[np.int32]:
    with np.errstate(over="ignore"):
        scaled = np.rint(numbers * scale)
    return np.where(np.abs(scaled) < SATURATED, scaled, SATURATED).astype(np.int32)


def plus(a: Values, b: Values) -> Values:
    if a.dtype.kind == "f":
        with np.errstate(all="ignore"):
            return np.asarray(a + b)
    total = a.astype(np.int64) + b
    fits = (np.abs(total) < SATURATED) & (np.maximum(a, b) < SATURATED)
    return np.where(fits, total, SATURATED).astype(np.int32)
