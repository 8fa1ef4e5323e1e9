"""What users pass in, as three columns. Large arrays are viewed, never copied."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from queuewright.errors import InputError
from queuewright.factorize.state import Array

MAX_RATINGS = 2**32 - 2
"""In one process."""
MAX_MAGNITUDE = 1e100
_PAIRS = "X must have two columns, user and item, or be a SciPy sparse matrix of ratings"


def pairs_of(pairs: Any) -> tuple[Array, Array]:
    """The users and the items. Of a sparse matrix, the rows and columns of its stored entries."""
    if _is_sparse(pairs):
        entries = pairs.tocoo(copy=False)
        return entries.row, entries.col
    if hasattr(pairs, "shape"):
        if len(pairs.shape) != 2 or pairs.shape[1] != 2:
            raise InputError(f"{_PAIRS}. Its shape is {tuple(pairs.shape)}.")
        # A frame's columns may differ in type, which one array of both would lose.
        columns = [pairs[name] for name in pairs.columns] if hasattr(pairs, "columns") else None
        users, items = map(np.asarray, columns or np.asarray(pairs).T)
    else:
        rows = list(pairs) if isinstance(pairs, Iterable) else [pairs]
        for row in rows:
            if not isinstance(row, tuple | list | np.ndarray) or len(row) != 2:
                raise InputError(f"{_PAIRS}. One of its rows is {row!r}.")
        users, items = (np.fromiter((row[side] for row in rows), object) for side in (0, 1))
    return ids_of(users, "user"), ids_of(items, "item")


def ids_of(column: Array, side: str) -> Array:
    """Integers if all the ids are whole numbers that fit 64 bits, and Python objects otherwise."""
    kind = column.dtype.kind
    if kind == "i" or (kind == "u" and column.max(initial=0) < 2**63):
        return column.astype(column.dtype.newbyteorder("="), copy=False)
    if kind == "f" and (np.abs(column) <= 2**53).all() and (column == column.round()).all():
        return column.astype(np.int64)
    column = column.astype(object, copy=False)
    kinds = set(map(type, column))
    if all(issubclass(each, int | np.integer) for each in kinds):
        if not len(column) or -(2**63) <= column.min() <= column.max() < 2**63:
            return column.astype(np.int64)
    elif kinds != {str}:
        for row, id in enumerate(column):
            if not isinstance(id, Hashable) or id is None or (id == id) not in (True, np.True_):
                raise InputError(f"Row {row} has {id!r} for its {side}, which cannot be an id.")
    return column


def ratings_of(pairs: Any, ratings: Any) -> tuple[Array, Array, Array]:
    """Users, items and ratings of equal length, which may be zero. Every rating is finite."""
    if _is_sparse(pairs):
        if ratings is not None:
            raise InputError("A sparse matrix holds its own ratings. Leave out y.")
        pairs = pairs.tocoo(copy=False)
        ratings = pairs.data
    users, items = pairs_of(pairs)
    if ratings is None:
        raise InputError("The ratings are missing. Give y, with one number for each row of X.")
    values = _numbers(ratings)
    if len(values) != len(users):
        raise InputError(
            f"The lengths differ: X has {len(users):,} pairs, and y has {len(values):,} ratings."
        )
    if len(values) > MAX_RATINGS:
        raise InputError(f"One process takes at most {MAX_RATINGS:,} ratings. Use several ranks.")
    if (
        not -MAX_MAGNITUDE
        < float(values.min(initial=0))
        <= float(values.max(initial=0))
        < MAX_MAGNITUDE
    ):
        row = int(np.argmin(np.abs(values, dtype=float) < MAX_MAGNITUDE))
        fault = "NaN" if np.isnan(values[row]) else "infinite" if np.isinf(values[row]) else "huge"
        raise InputError(
            f"The rating in row {row} is {fault}. Ratings must be finite, and within"
            f" ±{MAX_MAGNITUDE:g}: leave out the pairs that have none."
        )
    return users, items, values


def _is_sparse(pairs: Any) -> bool:
    return hasattr(pairs, "tocoo") and pairs.ndim == 2


def _numbers(ratings: Any) -> Array:
    try:
        values = np.asarray(ratings)
        if values.dtype.kind == "c":
            raise TypeError("they are complex")
        if values.dtype.char not in "bBhHiIlLqQfd" or not values.dtype.isnative:
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The ratings must be real numbers: {error}.") from error
    if values.ndim == 0 or values.size != len(values):
        raise InputError(f"y must be one column of ratings. Its shape is {values.shape}.")
    return values.reshape(-1)
