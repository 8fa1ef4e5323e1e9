"""Ratings made ready for training: numbered, counted and measured, over all ranks."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from queuewright.errors import InputError
from queuewright.factorize import ids
from queuewright.factorize.grid import Columns
from queuewright.factorize.ranks import Alone
from queuewright.factorize.state import Array, mix
from queuewright.jit import kernel, unsigned
from queuewright.records import Ints

OTHER_RUN = (
    "The checkpoint is of other ratings or other settings. Delete it, or give another name,"
    " to start afresh."
)


@dataclass(frozen=True)
class Problem:
    user_index: ids.Index
    item_index: ids.Index
    user_counts: Ints
    item_counts: Ints
    columns: Columns
    """This rank's ratings."""
    mean: float
    scale: float

    def checksum(self, ranks: Alone) -> int:
        """The same for the same ratings, in any order and however they are spread over ranks."""
        return int(ranks.total(np.array([_checksum(self.columns)], np.uint64))[0])


def prepare(
    triples: tuple[Array, Array, Array],
    seed: int,
    known: tuple[ids.Index, ids.Index] | None,
    pool: Executor,
    ranks: Alone,
) -> Problem:
    """Rows are in a random order, which evens out the cells, unless a checkpoint has set one."""
    mean, scale = _standard(triples[2], ranks)
    with ranks.together():
        numbered = list(pool.map(ids.number, triples[:2]))
        packed = [ids.pack(each[0]) for each in numbered] if ranks.size > 1 else []
    unions = [_union(ranks.gather(mine)) for mine in packed]

    def arrange(side: int) -> tuple[ids.Index, Ints]:
        mine, uses, codes = numbered[side]
        if known:
            index = known[side]
            rows = index.find(mine)
            if (rows == ids.UNSEEN).any():
                raise InputError(OTHER_RUN)
        else:
            all_ids = unions[side] if unions else mine
            rows = np.arange(len(all_ids), dtype=np.uint32)
            np.random.default_rng([seed, side]).shuffle(rows)
            index = ids.Index(np.empty_like(all_ids))
            index.ids[rows] = all_ids
            rows = index.find(mine) if unions else rows
        ids.renumber(codes, rows)
        counts = np.zeros(len(index.ids), np.int64)
        counts[rows] = uses
        return index, counts

    with ranks.together():
        (user_index, user_counts), (item_index, item_counts) = pool.map(arrange, (0, 1))
    counts = ranks.total(user_counts), ranks.total(item_counts)
    columns = Columns(numbered[0][2], numbered[1][2], triples[2])
    return Problem(user_index, item_index, *counts, columns, mean, scale)


def _union(packed: list[Array]) -> Array:
    return ids.number(np.concatenate([ids.unpack(part) for part in packed]))[0]


def _standard(values: Array, ranks: Alone) -> tuple[float, float]:
    """The mean and the deviation. Equal ratings have a scale of one."""
    some = np.concatenate(ranks.gather(values[:1].astype(np.float64)))
    if not len(some):
        raise InputError("The input is empty: there are no ratings to train on.")
    count, total, squares = ranks.total(np.array([len(values), *_sums(values, some[0])]))
    shift = total / count
    return float(some[0] + shift), math.sqrt(max(squares / count - shift**2, 0)) or 1.0


@kernel
def _sums(values: Array, origin: float) -> tuple[float, float]:
    """Measured from one of the values, so that a large offset does not swamp their spread."""
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i] - origin
        squares += (values[i] - origin) ** 2
    return total, squares


@kernel
def _checksum(columns: Columns) -> int:
    total = unsigned(0)
    for i in range(len(columns.users)):
        pair = mix(columns.users[i] << 32 | columns.items[i])
        total += mix(pair ^ unsigned(int(np.float64(columns.values[i]).view(np.int64))))
    return total
