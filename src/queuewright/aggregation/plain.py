"""Tables as Python objects, on which the `@inline` functions run just as they are written."""

from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np

_T = TypeVar("_T")


def plain(value: _T) -> _T:
    """A copy in which arrays are lists and records have attributes."""
    copy: Any
    if isinstance(value, tuple):
        copy = type(value)(*map(plain, value))
    elif isinstance(value, np.void):
        copy = SimpleNamespace(**dict(zip(value.dtype.names or (), value.item(), strict=True)))
    else:
        array = np.asarray(value)
        copy = [plain(row) for row in array] if array.dtype.names else array.tolist()
    return cast(_T, copy)
