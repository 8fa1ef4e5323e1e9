"""Ids of any hashable kind, numbered from zero.

Whole numbers go through a compiled hash table, and all other ids through a dict.
"""

import json
from collections import defaultdict
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np

from queuewright import records
from queuewright.errors import InputError
from queuewright.factorize.machine import prefetch
from queuewright.factorize.state import Array, mix
from queuewright.jit import ONE, inline, kernel, signed, unsigned
from queuewright.records import I64, U32, Indices, Ints, Record, Table

UNSEEN = 2**32 - 1
_AHEAD = 16


class _Slot(Record):
    id: I64
    code: U32
    uses: U32
    """Zero in a free slot."""


@inline
def _slot_of(slots: Table[_Slot], id: int) -> _Slot:
    """Ids are mostly dense, so they try their own place first. Others then leap by a hash."""
    mask = unsigned(len(slots) - 1)
    place = unsigned(id) & mask
    while slots[place].uses and slots[place].id != id:
        place = (place + (mix(id) | ONE)) & mask
    return slots[place]


@kernel
def _enter(
    slots: Table[_Slot], known: int, column: Ints, codes: Indices, first: int
) -> tuple[int, int]:
    """Until the end, or the table is half full. Gives where it stopped, and how many it knows."""
    for i in range(first, len(column)):
        if i + _AHEAD < len(column):
            prefetch(slots, signed(column[unsigned(i + _AHEAD)]) & (len(slots) - 1))
        id = signed(column[unsigned(i)])
        slot = _slot_of(slots, id)
        if not slot.uses:
            if 2 * known >= len(slots):
                return i, known
            slot.id, slot.code = id, known
            known += 1
        slot.uses += 1
        codes[unsigned(i)] = slot.code
    return len(column), known


@kernel
def _move(old: Table[_Slot], slots: Table[_Slot]) -> None:
    for i in range(len(old)):
        if old[i].uses:
            slot = _slot_of(slots, old[i].id)
            slot.id, slot.code, slot.uses = old[i].id, old[i].code, old[i].uses


@kernel
def _list(slots: Table[_Slot], ids: Ints, uses: Ints) -> None:
    for i in range(len(slots)):
        if slots[i].uses:
            ids[slots[i].code], uses[slots[i].code] = slots[i].id, slots[i].uses


@kernel
def _look_up(slots: Table[_Slot], column: Ints, codes: Indices) -> None:
    for i in range(len(column)):
        slot = _slot_of(slots, signed(column[i]))
        codes[i] = slot.code if slot.uses else UNSEEN


@kernel
def renumber(codes: Indices, new: Indices) -> None:
    for i in range(len(codes)):
        codes[i] = new[codes[i]]


def _hash_table(column: Array, codes: Indices) -> tuple[Table[_Slot], int]:
    slots = records.zeros(_Slot, 2**12)
    done, known = _enter(slots, 0, column, codes, 0)
    while done < len(column):
        old, slots = slots, records.zeros(_Slot, 4 * len(slots))
        _move(old, slots)
        done, known = _enter(slots, known, column, codes, done)
    return slots, known


def number(column: Array) -> tuple[Array, Ints, Indices]:
    """The different ids in the order they appear, how often each does, and the column as codes."""
    if column.dtype == object:
        code_of: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(code_of.__getitem__, column), np.uint32, len(column))
        return np.fromiter(code_of, object), np.bincount(codes), codes
    codes = np.empty(len(column), np.uint32)
    slots, known = _hash_table(column, codes)
    ids, uses = np.empty((2, known), np.int64)
    _list(slots, ids, uses)
    return ids, uses, codes


class Index:
    """Which id each row of factors belongs to."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    def find(self, column: Array) -> Indices:
        """The row of each id, or `UNSEEN`."""
        if object in (column.dtype, self.ids.dtype):
            rows = map(self._dict.get, column.tolist(), repeat(UNSEEN))
            return np.fromiter(rows, np.uint32, len(column))
        codes = np.empty(len(column), np.uint32)
        _look_up(self._slots, column, codes)
        return codes

    @cached_property
    def in_order(self) -> Ints:
        """The rows, by id. Ids that cannot be compared go by how they are written."""
        try:
            return np.argsort(self.ids)
        except TypeError:
            return np.argsort([repr(id) for id in self.ids])

    @cached_property
    def _dict(self) -> dict[Any, int]:
        return dict(zip(self.ids.tolist(), count()))

    @cached_property
    def _slots(self) -> Table[_Slot]:
        return _hash_table(self.ids, np.empty(len(self.ids), np.uint32))[0]


def pack(ids: Array) -> Array:
    """For a file or a message: whole numbers as they are, and other ids as the bytes of JSON."""

    def plain(id: object) -> object:
        if isinstance(id, np.number | np.bool_):
            return id.item()
        raise InputError(
            f"The id {id!r} cannot be saved or sent. Use text, numbers, or tuples of those."
        )

    if ids.dtype != object:
        return ids
    return np.frombuffer(json.dumps(ids.tolist(), default=plain).encode(), np.uint8)


def unpack(packed: Array) -> Array:
    def hashable(id: object) -> object:
        return tuple(map(hashable, id)) if isinstance(id, list) else id

    if packed.dtype != np.uint8:
        return packed.astype(np.int64, casting="safe")
    return np.fromiter(map(hashable, json.loads(packed.tobytes())), object)
