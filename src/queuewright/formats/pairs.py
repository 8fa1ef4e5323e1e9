"""Logs whose lines are `key=value key=value`, as tables."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.formats.ledger import Ledger
from queuewright.formats.source import line_blocks
from queuewright.formats.table import in_batches, one_ahead
from queuewright.jit import ONE, inline, kernel, signed, unsigned

_Bytes = NDArray[np.uint8]
_Ints = NDArray[np.int64]

_SPACE, _EQUALS, _SEMICOLON, _LINE_END, _QUOTE, _APOSTROPHE, _SEPARATOR = b" =;\n\"'\x1f"
_SLOTS = 1024
_SHORTEST_RECORD = 20
_NONE = -1


def read_pairs(
    chunks: Iterable[str], keys: Sequence[str], ledger: Ledger, lead: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """Batches of `line`, the cells that `lead` a line, each ended by `;`, and the `keys`.

    Values are not escaped. With `lead`, as in PBS, one may be quoted, and it ends before the next
    word with a `=`. Without, it ends only before the next of `keys`.
    """
    return one_ahead(in_batches(_tables(chunks, keys, lead, ledger)))


def _tables(
    chunks: Iterable[str], keys: Sequence[str], lead: Sequence[str], ledger: Ledger
) -> Iterator[pl.DataFrame]:
    names = [*lead, *keys]
    known = np.full((_SLOTS, 2), _NONE)
    for column, name in enumerate(keys, start=len(lead)):
        _declare(np.frombuffer(f"{name}=".encode(), np.uint8), column, known)
    header = np.frombuffer(("\x1f".join(names) + "\n").encode(), np.uint8)
    spans, count = np.zeros((len(names), 2), np.int64), 0
    for line, block in line_blocks(chunks, ledger):
        text = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        lines = np.empty(len(text) // _SHORTEST_RECORD + 1, np.int64)
        table = np.empty(len(header) + len(text) + len(lines) * len(names), np.uint8)
        table[: len(header)] = header
        rows, size, strays = _tabulate(text, len(lead), known, spans, table[len(header) :], lines)
        ledger.count("lines that are not records", strays)
        ledger.check_size((count := count + rows) // 3)  # PBS writes three records for a job
        cells = pl.read_csv(
            table[: len(header) + size].tobytes(),
            separator="\x1f",
            quote_char=None,
            infer_schema=False,
        )
        yield cells.with_columns(line=pl.Series(lines[:rows] + line, dtype=pl.UInt32))


@inline
def _word(text: _Bytes, at: int) -> tuple[int, int]:
    """Where the word ends or has its `=`, and a hash of it up to there that ignores case."""
    code = unsigned(0)
    while text[at] != _EQUALS and text[at] != _SPACE and text[at] != _LINE_END:
        code = (code ^ unsigned(text[at] | 0x20)) * unsigned(0x100000001B3)
        at += ONE
    return at, signed(code >> ONE)


@inline
def _slot(known: _Ints, code: int) -> int:
    slot = (code >> 20) % _SLOTS
    while known[slot, 1] != _NONE and known[slot, 0] != code:
        slot = (slot + 1) % _SLOTS
    return slot


@kernel
def _declare(name: _Bytes, column: int, known: _Ints) -> None:
    code = _word(name, unsigned(0))[1]
    slot = _slot(known, code)
    known[slot, 0], known[slot, 1] = code, column


@inline
def _until(text: _Bytes, at: int, mark: int) -> int:
    while text[at] != mark and text[at] != _LINE_END:
        at += ONE
    return at


@inline
def _find_spans(text: _Bytes, at: int, lead: int, known: _Ints, spans: _Ints) -> int:
    """Note where each value of the line is, and return where the line ends."""
    for column in range(lead):
        end = _until(text, at, _SEMICOLON)
        if text[end] == _LINE_END:
            return end
        spans[column, 0], spans[column, 1], at = at, end, end + ONE
    column, may_quote = _NONE, lead > 0
    while text[at] != _LINE_END:
        if text[at] == _SPACE:
            at += ONE
            continue
        at, code = _word(text, at)
        named = known[_slot(known, code), 1]
        if text[at] == _EQUALS and (lead > 0 or named != _NONE):
            column, at = named, at + ONE
            if may_quote and (text[at] == _QUOTE or text[at] == _APOSTROPHE):
                end = _until(text, at + ONE, text[at])
                may_quote = text[end] != _LINE_END  # to look again would take quadratic time
                if may_quote:
                    if column != _NONE:
                        spans[column, 0], spans[column, 1] = at + ONE, end
                    column, at = _NONE, end
            if column != _NONE:
                spans[column, 0] = at
        at = _until(text, at, _SPACE)
        if column != _NONE:
            spans[column, 1] = at
    return at


@kernel
def _tabulate(
    text: _Bytes, lead: int, known: _Ints, spans: _Ints, table: _Bytes, lines: _Ints
) -> tuple[int, int, int]:
    """Write a row of `table` for each record. Count rows, their bytes, and other lines."""
    at, size, rows, line, strays = unsigned(0), unsigned(0), 0, 0, 0
    while at < unsigned(len(text)):
        for column in range(len(spans)):
            spans[column, 0], spans[column, 1] = 0, 0
        end = _find_spans(text, at, lead, known, spans)
        # The last cell of the lead, or else the first key, is the job's id.
        if spans[max(lead - 1, 0), 1] and signed(end - at) >= _SHORTEST_RECORD:
            for column in range(len(spans)):
                for i in range(unsigned(spans[column, 0]), unsigned(spans[column, 1])):
                    table[size] = _SPACE if text[i] == _SEPARATOR else text[i]
                    size += ONE
                table[size] = _SEPARATOR if column < len(spans) - 1 else _LINE_END
                size += ONE
            lines[rows] = line
            rows += 1
        elif end > at:
            strays += 1
        at, line = end + ONE, line + 1
    return rows, signed(size), strays
