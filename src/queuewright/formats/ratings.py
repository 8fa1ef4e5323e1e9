"""Ratings from CSV, TSV, Parquet, MovieLens (`::`) and LIBMF (spaces) files."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from queuewright.formats.ledger import Ledger
from queuewright.formats.source import line_blocks, open_bytes, reading, text_chunks

_NAMES = {
    "user": r"(user|customer|cust|reviewer|row|u)(id)?",
    "item": r"(item|movie|film|product|book|song|joke|col|column|i)(id)?|asin|isbn",
    "rating": r"ratings?|score|stars|value|overall",
}
_DELIMITERS = ("::", "\t", ";", ",", "|", " ")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|-?(nan|inf)", re.I)
_SAMPLE_LINES = 100
_CURE = "Each row needs a user, an item and a rating. --columns says which columns hold them."


@dataclass(frozen=True)
class Ratings:
    table: pl.DataFrame
    """`user`, `item` and `rating`. Ids are whole numbers if all of a column's are, or else text."""
    source: str
    rows_read: int
    skipped: dict[str, int]
    notes: list[str]

    def split(self, share: float, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows to train on, and a random `share` to score on."""
        is_held = np.zeros(len(self.table), bool)
        is_held[: int(share * len(is_held))] = True
        np.random.default_rng(seed).shuffle(is_held)
        return self.table.filter(~is_held), self.table.filter(is_held)

    def beside(self, test: "Ratings") -> tuple[pl.DataFrame, pl.DataFrame]:
        """Both tables, with ids as text in both if they are in either."""
        both = pl.concat([self.table, test.table], how="vertical_relaxed")
        return both[: len(self.table)], both[len(self.table) :]


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    width: int
    header: list[str]
    """Empty if there is none."""
    lines_above: int


def read_ratings(
    path: str | os.PathLike[str], columns: Sequence[str] = (), part: tuple[int, int] = (0, 1)
) -> Ratings:
    """Read a file, which may be compressed.

    Args:
        columns: The names, or numbers from 1, of the user's, the item's and the rating's columns.
        part: `(i, n)` keeps only the i-th of every n rows, for one of n ranks.
    """
    ledger = Ledger(str(path), cure=_CURE)
    kept, count = [], 0
    with open_bytes(Path(path), ledger) as stream:
        read = _parquet if stream.peek().startswith(b"PAR1") else _text
        for cells in read(stream, columns, ledger):
            rows = _checked(cells, ledger)
            kept.append(rows.gather_every(part[1], offset=(part[0] - count) % part[1]))
            count += len(rows)
    if not count:
        raise ledger.error("It has no ratings.")
    table = pl.concat(kept, how="vertical_relaxed")
    rows_read = count + ledger.skipped.total()
    return Ratings(table, Path(path).name, rows_read, dict(ledger.skipped), ledger.notes)


def _parquet(
    stream: io.BufferedReader, columns: Sequence[str], ledger: Ledger
) -> Iterator[pl.DataFrame]:
    ledger.has_lines = False
    with reading(ledger):
        content = stream.read()
        header = list(pl.read_parquet_schema(content))
    chosen = _chosen(header, len(header), columns, ledger)
    with reading(ledger):
        table = pl.scan_parquet(content).select(pl.nth(chosen)).collect()
    table.columns = list(_NAMES)
    for name, kind in table.schema.items():
        if kind.is_nested() or kind == pl.Binary:
            raise ledger.error(f"Its {name} column holds {kind}, and not numbers or text.")
    # A frame that once lacked an id keeps the others as floats.
    whole = [c for c in table[:, :2] if c.dtype.is_float() and (c == c.round()).all()]
    table = table.with_columns(column.cast(pl.Int64, strict=False) for column in whole)
    yield from table.with_row_index("line", offset=1).iter_slices(2**20)


def _text(
    stream: io.BufferedReader, columns: Sequence[str], ledger: Ledger
) -> Iterator[pl.DataFrame]:
    blocks = line_blocks(text_chunks(stream, ledger), ledger)
    line, block = next(blocks, (0, b""))
    if not block:
        return
    layout = _layout([row.decode() for row in block.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]])
    if layout is None or block.startswith(b"%%MatrixMarket"):
        raise ledger.error("It is not a table of three or more columns with a number in each row.")
    chosen = _chosen(layout.header, layout.width, columns, ledger)
    below = b"".join(block.split(b"\n", layout.lines_above)[layout.lines_above :])
    for first, text in chain([(line + layout.lines_above, below)], blocks):
        cells = _cells(text, first, layout, ledger)
        if layout.header:
            is_header = pl.all_horizontal(pl.col(str(i)) == layout.header[i] for i in chosen)
            cells = ledger.skip(cells, {"repeated header lines": is_header})
        yield cells.select("line", **{n: str(i) for n, i in zip(_NAMES, chosen, strict=True)})


def _split(line: str, delimiter: str) -> list[str]:
    line = line.replace("\0", "")
    if delimiter in ("::", " "):
        return [cell.strip() for cell in line.split(delimiter.strip() or None)]
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
    return [cell.strip() for cell in cells]


def _layout(lines: list[str]) -> _Layout | None:
    """The table is as wide as most lines with a number are. Titles and a header may lie above."""
    for delimiter in _DELIMITERS:
        rows = {n: cells for n, line in enumerate(lines) if any(cells := _split(line, delimiter))}
        numeric = [n for n, cells in rows.items() if any(map(_NUMBER.fullmatch, cells))]
        widths = sorted(len(rows[n]) for n in numeric)
        if not widths or (width := widths[len(widths) // 2]) < 3:
            continue
        # A title may hold a number too, but a damaged row must not pass for one.
        first = next(n for n in numeric if len(rows[n]) == width or _NUMBER.fullmatch(rows[n][0]))
        titles = [n for n, cells in rows.items() if n < first and sum(map(bool, cells)) >= 3]
        named = [n for n in titles if sum(map(bool, map(_role, rows[n]))) >= 2]
        if headers := named or [n for n in titles if len(rows[n]) == width]:
            return _Layout(delimiter, len(rows[headers[-1]]), rows[headers[-1]], headers[-1] + 1)
        return _Layout(delimiter, width, [], first)
    return None


def _role(title: str) -> str | None:
    plain = re.sub("[^a-z]", "", title.lower())
    return next((role for role, names in _NAMES.items() if re.fullmatch(names, plain)), None)


def _chosen(header: list[str], width: int, columns: Sequence[str], ledger: Ledger) -> list[int]:
    """Where the user, the item and the rating are."""
    has = f"It has {', '.join(header) or f'{width} columns and no header'}."
    if columns:
        places = {str(i + 1): i for i in range(width)}
        places |= {title.lower(): i for i, title in enumerate(header)}
        chosen = [places.get(name.strip().lower(), -1) for name in columns]
        if len(chosen) != 3 or len(set(chosen) - {-1}) != 3:
            cause = f"{','.join(columns)} are not three of its columns, by name or number from 1."
            raise ledger.error(f"{cause} {has}")
        return chosen
    if not header:
        ledger.notes += ["The first three columns were taken as user, item and rating."] * (
            width > 3
        )
        return [0, 1, 2]
    roles = [_role(title) for title in header]
    others = [i for i, title in enumerate(header) if title and not roles[i]]
    lacking = [role for role in _NAMES if role not in roles]
    if any(roles.count(role) > 1 for role in _NAMES) or (lacking and len(others) != len(lacking)):
        raise ledger.error(f"Its header does not say which columns to use. {has}")
    chosen = [roles.index(role) if role in roles else others.pop(0) for role in _NAMES]
    if lacking:
        names = ", ".join(header[i] for i in chosen)
        ledger.notes.append(f"The columns {names} were taken as user, item and rating.")
    return chosen


def _cells(text: bytes, line: int, layout: _Layout, ledger: Ledger) -> pl.DataFrame:
    """Columns of text named 0, 1, 2 and so on, without the empty rows."""
    separator = layout.delimiter
    if separator == "::":
        text, separator = text.replace(b"::", b"\x1f"), "\x1f"
    elif separator == " " and any(odd in b"\n" + text for odd in (b"  ", b"\n ", b"\t")):
        text = re.sub(rb"(?m)^ ", b"", re.sub(rb"[ \t]+", b" ", text))
    # One more column than there should be, to catch rows that overflow.
    names = [str(i) for i in range(layout.width + 1)]
    try:
        cells = pl.read_csv(
            f"{separator.join(names)}\n".encode() + text,
            separator=separator,
            quote_char='"' if layout.delimiter in "\t;,|" else None,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise ledger.error("From here on, its quotes are not those of a CSV file.", line) from error
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    cells = cells.with_row_index("line", offset=line)
    for overflowing in cells.drop_nulls(names[-1])["line"][:1]:
        raise ledger.error(f"The row has more than {layout.width} cells.", overflowing)
    return cells.filter(pl.any_horizontal(pl.col(names).is_not_null()))


def _checked(cells: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    def refuse(faulty: pl.Series, cause: str) -> None:
        for row in cells.filter(faulty).head(1).iter_rows(named=True):
            where = "" if ledger.has_lines else f"Row {row['line']:,}: "
            raise ledger.error(where + cause.format(str(row["rating"])[:40]), row["line"])

    for name in _NAMES:
        refuse(cells[name].is_null(), f"The {name} is missing.")
    written = cells["rating"]
    ratings = written.cast(pl.Float64, strict=False) if written.dtype.is_numeric() else None
    if ratings is None:
        written = written.cast(pl.String)
        if written.str.contains(",", literal=True).any():
            doubtful = written.str.contains(r"^[-+]?[1-9][0-9]{0,2},[0-9]{3}$")
            refuse(doubtful, "The comma in {!r} may mark decimals or thousands. Use a point.")
            written = written.str.replace(",", ".", literal=True)
        ratings = written.cast(pl.Float64, strict=False)
    refuse(ratings.is_null(), "The rating {!r} is not a number.")
    refuse(ratings.is_nan(), "The rating is NaN.")
    refuse(ratings.is_infinite(), "The rating is infinite.")
    return pl.DataFrame([_ids(cells["user"]), _ids(cells["item"]), ratings])


def _ids(column: pl.Series) -> pl.Series:
    """Numbers only if they would be written back the same, so that 007 stays apart from 7."""
    if not (text := column).dtype.is_integer():
        text = column.cast(pl.String)
        if text.str.contains(".0", literal=True).any():  # a frame has kept them as floats
            text = text.str.replace(r"^(-?[0-9]+)\.0+$", "$1")
    numbers = text.cast(pl.Int64, strict=False)
    is_exact = numbers.cast(text.dtype).eq_missing(text).all()
    return numbers if is_exact else text.cast(pl.String)
