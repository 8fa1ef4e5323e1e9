"""The ratings, sorted once into cells so that the cache holds the factors that are in use.

Items are cut into *tiles*, whose factors fit the second-level cache, and users into *groups*. A
cell is one tile by one group. Cells lie tile after tile, and each is in the order of its users. A
worker's share is a range of groups, so shares can change without a rating being moved.
"""

import functools
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from queuewright import records
from queuewright.factorize.machine import prefetch
from queuewright.factorize.state import PROBE, Array, Floats, Rating, mix
from queuewright.jit import inline, kernel, unsigned
from queuewright.records import Indices, Ints, Table

LOOKAHEAD = 16
"""How far past a rating a worker may read, to fetch factors before they are needed."""
_FEWEST_GROUPS = 128
_GROUPS_PER_WORKER = 64
_MOST_SORTERS = 8
_PLACE_AHEAD = 24


class Columns(NamedTuple):
    """Ratings before they are sorted. Users and items are rows of factors."""

    users: Indices
    items: Indices
    values: Array

    def where(self, chosen: Array | slice) -> "Columns":
        return Columns(*(column[chosen] for column in self))


class Coding(NamedTuple):
    """How a rating is written into the grid."""

    mean: float
    scale: float
    probe_share: float


class Share(NamedTuple):
    """One worker's ratings: those of tile t are `ratings[first[t]:last[t]]`."""

    ratings: Table[Rating]
    first: Ints
    last: Ints
    users: tuple[int, int]
    """The first row, and the one past the last."""

    @property
    def size(self) -> int:
        return int((self.last - self.first).sum())


class _Cells(NamedTuple):
    tile_of_item: Indices
    first_user: int
    group_bits: int
    groups: int


@functools.cache
def cache_bytes() -> int:
    """The size of one core's second-level cache."""
    with suppress(OSError, ValueError):
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return 1024 * int(size.strip().removesuffix("K"))
    return 2**20


def cut(sizes: Ints, weights: Floats) -> Ints:
    """Edges that divide a run of things as nearly as can be in proportion to `weights`."""
    ends = np.cumsum(sizes)
    wanted = np.cumsum(weights[:-1]) / weights.sum() * sizes.sum()
    return np.concatenate([[0], np.searchsorted(ends - sizes / 2, wanted), [len(sizes)]])


class Grid:
    def __init__(
        self,
        columns: Columns,
        coding: Coding,
        users: range,
        tile_edges: Ints,
        pool: Executor,
        threads: int,
    ) -> None:
        """Two counting sorts: into cells, and within each. `users` has all those of `columns`."""
        count, tiles = len(columns.values), len(tile_edges) - 1
        groups = max(_FEWEST_GROUPS, _GROUPS_PER_WORKER * threads)
        group_bits = (len(users) // (2 * groups)).bit_length()
        groups = (len(users) >> group_bits) + 1
        tile_of_item = np.arange(tiles, dtype=np.uint32).repeat(np.diff(tile_edges))
        cells = _Cells(tile_of_item, users.start, group_bits, groups)

        edges = np.linspace(0, count, min(threads, _MOST_SORTERS) + 1, dtype=int)
        parts = [columns.where(slice(*edges[i : i + 2])) for i in range(len(edges) - 1)]
        sizes = np.zeros((len(parts), tiles * groups), np.uint32)
        list(pool.map(lambda part, out: _count(part, cells, out), parts, sizes))
        cell_sizes = sizes.sum(axis=0, dtype=np.int64)
        starts = np.concatenate([[0], cell_sizes.cumsum()])
        places = (starts[:-1] + sizes.cumsum(axis=0, dtype=np.int64) - sizes).astype(np.uint32)
        ratings = records.empty(Rating, count + LOOKAHEAD)
        ratings[count:] = 0
        probes = pool.map(lambda part, at: _place(part, cells, at, coding, ratings), parts, places)
        self.probes = sum(probes)

        def sort_cells(some: Ints) -> None:
            bins = np.empty((1 << group_bits) + 1, np.int64)
            spare = records.empty(Rating, int(cell_sizes.max()))
            _sort_by_user(ratings, starts, some, cells, bins, spare)

        if group_bits:
            list(pool.map(sort_cells, np.array_split(np.arange(len(cell_sizes)), len(parts))))

        self._ratings, self._starts, self._users, self._cells = ratings, starts, users, cells
        self._group_sizes = cell_sizes.reshape(tiles, groups).sum(axis=0)

    def shares(self, speeds: Floats) -> list[Share]:
        groups = cut(self._group_sizes, speeds)
        tiles = np.arange(0, len(self._starts) - 1, self._cells.groups)
        starts = [self._starts[tiles + group] for group in groups]
        rows = np.minimum(self._users.start + (groups << self._cells.group_bits), self._users.stop)
        return [
            Share(self._ratings, starts[i], starts[i + 1], (int(rows[i]), int(rows[i + 1])))
            for i in range(len(speeds))
        ]


@inline
def _cell(columns: Columns, cells: _Cells, i: int) -> int:
    group = (columns.users[i] - cells.first_user) >> cells.group_bits
    return unsigned(cells.tile_of_item[columns.items[i]] * cells.groups + group)


@kernel
def _count(columns: Columns, cells: _Cells, sizes: Indices) -> None:
    for i in range(len(columns.users)):
        sizes[_cell(columns, cells, i)] += 1


@kernel
def _place(
    columns: Columns, cells: _Cells, places: Indices, coding: Coding, out: Table[Rating]
) -> int:
    """Gives the number of probes. They go by the pair alone, so any layout has the same."""
    per_scale, probe_below, probes = 1 / coding.scale, unsigned(int(coding.probe_share * 2**32)), 0
    for i in range(len(columns.users)):
        if i + _PLACE_AHEAD < len(columns.users):
            prefetch(out, places[_cell(columns, cells, unsigned(i + _PLACE_AHEAD))] + 1)
        user, item, cell = columns.users[i], columns.items[i], _cell(columns, cells, i)
        is_probe = mix(user << 32 | item + 1) >> unsigned(32) < probe_below
        rating = out[places[cell]]
        rating.user, rating.item = user, item + PROBE * is_probe
        rating.value = (columns.values[i] - coding.mean) * per_scale
        places[cell] += 1
        probes += is_probe
    return probes


@kernel
def _sort_by_user(
    ratings: Table[Rating],
    starts: Ints,
    some: Ints,
    cells: _Cells,
    bins: Ints,
    spare: Table[Rating],
) -> None:
    mask = len(bins) - 2
    for cell in some:
        rows = ratings[starts[cell] : starts[cell + 1]]
        if 8 * len(rows) < len(bins):
            continue  # hardly a user has two ratings here
        for place in range(len(bins)):
            bins[place] = 0
        for i in range(len(rows)):
            spare[i] = rows[i]
            bins[unsigned((rows[i].user - cells.first_user & mask) + 1)] += 1
        for place in range(1, len(bins)):
            bins[place] += bins[place - 1]
        for i in range(len(rows)):
            place = unsigned(spare[i].user - cells.first_user & mask)
            rows[unsigned(bins[place])] = spare[i]
            bins[place] += 1
