"""What similar and recent jobs were given, as it stood when each job was submitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.forecast.types.requests import Requests
from queuewright.jit import inline, kernel
from queuewright.records import F64, I64, Ints, Record, Table, zeros

Seen = NDArray[np.float32]

NO_TYPE = -1
_KEPT = (0.0, 0.7, 0.97)
"""How much of a group's memory outlasts each new job: of the last one, the last few, and many."""
_MOST_GROUPINGS = 8
_ROW = "\0row"


class _Group(Record):
    jobs: I64
    last_type: I64
    last_at: F64
    streak: I64  # how many in a row got the last type
    changes: F64  # the share of its recent jobs that got another type than the one before


class _Jobs(NamedTuple):
    time: NDArray[np.float64]
    known_at: NDArray[np.float64]
    in_turn: Ints  # the jobs in order of `known_at`
    given: Ints
    group: Ints


class Recalled(NamedTuple):
    seen: Seen
    """By row, all that a classifier sees."""
    last_similar: Ints
    """The last type given in the closest of its groups that has had one: the last-type rule."""
    last_of_all: Ints


@dataclass(frozen=True, eq=False)
class Timeline:
    """Requests in order of time, as numbers. No number depends on a later request."""

    names: list[str]
    """Of the types, in the order in which they became known."""
    row: Ints
    """In the source."""
    time: NDArray[np.float64]
    known_at: NDArray[np.float64]
    given: Ints
    features: pl.DataFrame
    """A label is numbered by the first row that has it."""
    is_label: list[bool]

    @classmethod
    def of(cls, requests: Requests) -> "Timeline":
        row = np.argsort(requests.time.to_numpy(), kind="stable")
        known_at, given = requests.known_at.to_numpy()[row], requests.given[row]
        in_turn = given[np.argsort(known_at, kind="stable")]
        names = in_turn.drop_nulls().unique(maintain_order=True).to_list()
        code = given.replace_strict(
            names, range(len(names)), default=NO_TYPE, return_dtype=pl.Int64
        )
        features = requests.features[row]
        is_label = [not (it.is_numeric() or it.is_temporal()) for it in features.dtypes]
        numbers = features.with_row_index(_ROW).select(
            (_first_row(name) if label else pl.col(name).to_physical()).cast(pl.Float64).alias(name)
            for name, label in zip(features.columns, is_label, strict=True)
        )
        numbers = numbers.select(pl.all().fill_nan(None).fill_null(-1).clip(-1e30, 1e30))
        time = requests.time.to_numpy()[row]
        return cls(names, row, time, known_at, code.to_numpy(writable=True), numbers, is_label)

    def __len__(self) -> int:
        return len(self.row)

    def known_before(self, time: float) -> Ints:
        return np.flatnonzero((self.known_at < time) & (self.given != NO_TYPE))

    @cached_property
    def groups(self) -> list[Ints]:
        """Ways to be similar, the closest first: the same request, a label, the sizes, any job."""
        names = self.features.columns
        labels = [name for name, label in zip(names, self.is_label, strict=True) if label]
        sizes = tuple(name for name in names if name not in labels)
        ways = [tuple(names), *((name,) for name in labels), sizes, *((name,) for name in sizes)]
        ways = list(dict.fromkeys(filter(None, ways)))[: _MOST_GROUPINGS - 1]
        table = self.features.with_row_index(_ROW)
        firsts = (table.select(_first_row(*way)).to_series() for way in ways)
        numbered = [
            (first.rank("dense") - 1).cast(pl.Int64).to_numpy(writable=True) for first in firsts
        ]
        return [*numbered, np.zeros(len(self), np.int64)]

    def recalled(self, rows: Ints, types: int) -> Recalled:
        """For some rows, in order. It covers the first so many `types`."""
        given = np.where(self.given < types, self.given, NO_TYPE)
        parts, similar = [], np.full(len(rows), NO_TYPE)
        for group in self.groups:
            shares = np.zeros((len(rows), len(_KEPT), types), np.float32)
            facts = np.zeros((len(rows), 4), np.float32)
            memory = np.zeros((group.max() + 1, *shares.shape[1:]), np.float32)
            jobs = _Jobs(self.time, self.known_at, self._in_turn, given, group)
            _recall(jobs, rows, zeros(_Group, len(memory)), memory, shares, facts)
            last = np.where(facts[:, 0] > 0, shares[:, 0].argmax(axis=1), NO_TYPE)
            similar = np.where(similar == NO_TYPE, last, similar)
            parts += [shares.reshape(len(rows), -1), np.log1p(facts)]
        parts += [similar[:, None] == np.arange(types), np.arcsinh(self.features[rows].to_numpy())]
        return Recalled(np.hstack(parts, dtype=np.float32), similar, last)

    @cached_property
    def _in_turn(self) -> Ints:
        return np.argsort(self.known_at, kind="stable")


def _first_row(*names: str) -> pl.Expr:
    """A number for each value, that does not depend on which values come later."""
    return pl.col(_ROW).min().over(names)


@kernel
def _recall(
    jobs: _Jobs, rows: Ints, groups: Table[_Group], memory: Seen, shares: Seen, facts: Seen
) -> None:
    """Copy to `shares` and `facts` what each row's group remembered at its submission."""
    turn = 0
    for i, row in enumerate(rows):
        while turn < len(jobs.in_turn) and jobs.known_at[jobs.in_turn[turn]] < jobs.time[row]:
            job = jobs.in_turn[turn]
            if jobs.given[job] != NO_TYPE:
                _remember(jobs, job, groups[jobs.group[job]], memory[jobs.group[job]])
            turn += 1
        group = groups[jobs.group[row]]
        if group.jobs:
            for span in range(shares.shape[1]):
                for kind in range(shares.shape[2]):
                    shares[i, span, kind] = memory[jobs.group[row], span, kind]
            facts[i, 0], facts[i, 1] = min(group.jobs, 100), group.streak
            facts[i, 2], facts[i, 3] = min(jobs.time[row] - group.last_at, 1e30), group.changes


@inline
def _remember(jobs: _Jobs, job: int, group: _Group, memory: Seen) -> None:
    given = jobs.given[job]
    changed = group.jobs > 0 and group.last_type != given
    group.jobs += 1
    group.streak = 1 if changed else group.streak + 1
    group.changes += max(0.1, 1 / group.jobs) * (changed - group.changes)
    group.last_type, group.last_at = given, jobs.known_at[job]
    for span, kept in enumerate(_KEPT):
        rate = max(1 - kept, 1 / group.jobs)
        for kind in range(memory.shape[1]):
            memory[span, kind] += rate * ((kind == given) - memory[span, kind])
