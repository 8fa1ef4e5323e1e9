"""What training leaves: factors, and the ids and scale that give them meaning."""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from queuewright.factorize.ids import UNSEEN, Index
from queuewright.factorize.machine import dot, load
from queuewright.factorize.state import Array, Floats, Side
from queuewright.jit import kernel
from queuewright.records import Indices

_WORTH_THREADS = 2**22


@dataclass(frozen=True)
class Model:
    user_index: Index
    item_index: Index
    users: Side
    items: Side
    n_factors: int
    mean: float
    scale: float

    def predict(self, user_rows: Indices, item_rows: Indices) -> Floats:
        ratings = np.empty(len(user_rows))
        _predict(self.users, self.items, user_rows, item_rows, self.mean, self.scale, ratings)
        return ratings

    def is_finite(self, pool: Executor) -> bool:
        arrays = [*self.users.part(slice(None)), *self.items.part(slice(None))]
        halves = [half for numbers in arrays for half in np.array_split(numbers.reshape(-1), 2)]
        each = pool.map if arrays[0].size > _WORTH_THREADS else map
        return all(each(_is_finite, halves))


@kernel
def _is_finite(numbers: Array) -> bool:
    finite = True
    for i in range(len(numbers)):
        finite &= np.isfinite(numbers[i])
    return finite


@kernel
def _predict(
    users: Side,
    items: Side,
    user_rows: Indices,
    item_rows: Indices,
    mean: float,
    scale: float,
    ratings: Floats,
) -> None:
    """An unseen id has no bias and no factors, which is the best guess at both."""
    for pair in range(len(ratings)):
        user, item, score = user_rows[pair], item_rows[pair], 0.0
        if user != UNSEEN:
            score += users.terms[user].bias
        if item != UNSEEN:
            score += items.terms[item].bias
        if user != UNSEEN and item != UNSEEN:
            score += dot(load(users.rows, user), load(items.rows, item))
        ratings[pair] = mean + scale * score
