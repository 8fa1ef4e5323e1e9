"""A table that is not a job history, such as a series: any columns, typed by what they hold."""

import csv
import io
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import polars as pl

from queuewright.formats import cells
from queuewright.formats.clock import TIMES, Clock, check_zone
from queuewright.formats.jobs_table import MAX_PARQUET_BYTES
from queuewright.formats.layout import Column, Layout, TableKind, delimiter_of, head_lines
from queuewright.formats.ledger import Ledger
from queuewright.formats.mapping import key
from queuewright.formats.source import head_of, open_bytes, reading, text_chunks
from queuewright.formats.swf import is_swf
from queuewright.formats.table import joined, read_table

MAX_COLUMNS = 1000

_DATE = (
    r"^([0-9]{1,4}[-/. ]([0-9]{1,2}|[A-Za-z]{3})[-/. ][0-9]{2,4}|[A-Za-z]{3} .* [0-9]{4})($|[ T])"
)
_OFFSET = r":[0-9.]+(Z|[-+][0-9:]+)$"
_OF_JOBS = re.compile("job(id|name)|.*submi|duration|runtime|runs$|elapsed|end|finish|creat")
_IN_A_LOG = re.compile(r"[{=]|[0-9]:[0-9]|[0-9a-f]{9}")  # and not in a header
_TOTALS = pl.col("c0").str.contains("(?i)^(grand )?totals?:?$")


@dataclass(frozen=True)
class PlainTable:
    rows: pl.DataFrame
    notes: tuple[str, ...]


def read_plain_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    optional: Collection[str] = (),
    timezone: str | None = None,
) -> PlainTable:
    """All its columns, or else `columns` and what it has of the `optional`, named as given here.

    Dates stay as they are written, unless they state a zone or `timezone` does.
    """
    check_zone(timezone)
    ledger = Ledger(str(path), cure="Save it as CSV, with a header that names its columns.")
    with open_bytes(Path(path), ledger) as stream:
        if stream.peek().startswith(b"PAR1"):
            rows = _parquet(stream, ledger)
            places = _places(rows.columns, columns, optional, ledger)
            return PlainTable(rows.select(pl.nth(i).alias(name) for name, i in places.items()), ())
        with closing(text_chunks(stream, ledger)) as chunks:
            rows = _text(chunks, columns, optional, timezone, ledger)
    skips = (f"Skipped {count:,} {reason}." for reason, count in ledger.skipped.items())
    return PlainTable(rows, tuple(skips))


def is_series(path: Path) -> bool:
    """Whether it is a table with no sign of jobs. A pipe is not looked into."""
    header: Sequence[str] = ()
    if path.is_file() and path.suffix.lower() == ".parquet":
        with suppress(OSError, pl.exceptions.PolarsError):
            header = list(pl.read_parquet_schema(path))
    elif not is_swf(lines := head_lines(head_of(path))) and (found := _header(lines)):
        header = () if _IN_A_LOG.search(lines[found[0] - 1]) else found[2]
    return bool(header) and not any(_OF_JOBS.match(key(name)) for name in header)


def _header(lines: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """Its line number, delimiter and names. It is the first full line with a number below it."""
    filled = [(i, line) for i, line in enumerate(lines, start=1) if re.search(r"\w", line)]
    for (number, line), (_, below) in pairwise(filled):
        if (delimiter := delimiter_of(line)) and "\0" not in line + below:
            names, row = (_split(it, delimiter) for it in (line, below))
            has_number = any(
                re.match(r"[-+.]?[0-9]", cell) or re.match(_DATE, cell) for cell in row
            )
            is_full = len(names) == len(row) and all(
                name or not cell for name, cell in zip(names[1:], row[1:], strict=True)
            )
            if is_full and has_number and any(re.match(r"[^\W\d]", name) for name in names):
                return number, delimiter, names
    return None


def _split(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        return [cell.strip(' "') for cell in line.split(delimiter)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _parquet(stream: io.BufferedReader, ledger: Ledger) -> pl.DataFrame:
    with reading(ledger):
        content = b"".join(stream.read(2**24) for _ in range(MAX_PARQUET_BYTES >> 24))
        count = pl.scan_parquet(content).select(pl.len()).collect().item()
    ledger.check_size(count)
    with reading(ledger):
        return pl.read_parquet(content)


def _places(
    header: Sequence[str], columns: Sequence[str] | None, optional: Collection[str], ledger: Ledger
) -> dict[str, int]:
    named = [(name, i) for i, name in enumerate(header) if name]
    if columns is None:
        if len(named) > MAX_COLUMNS:
            raise ledger.error(f"It has more than {MAX_COLUMNS:,} columns.")
        if len(dict(named)) < len(named):
            twice = next(name for name, i in named if header.index(name) < i)
            raise ledger.error(f"It has two columns named `{twice}`.")
        # Pandas leaves its index without a name, and that is often the time.
        return dict(named) if header[0] or "time" in header else {"index": 0} | dict(named)
    place_of = {key(name): i for name, i in reversed(named)} | dict(reversed(named))
    found = {name: place_of.get(name, place_of.get(key(name))) for name in (*columns, *optional)}
    if absent := [name for name in columns if found[name] is None]:
        ledger.cure = f"Choose from {', '.join(name for name, _ in named[:50])}."
        raise ledger.error(f"It has no column `{absent[0]}`.")
    places = {name: i for name in columns if (i := found[name]) is not None}
    others = {name: i for name in optional if (i := found[name]) is not None}
    return places | {name: i for name, i in others.items() if i not in places.values()}


def _text(
    chunks: Iterator[str],
    columns: Sequence[str] | None,
    optional: Collection[str],
    timezone: str | None,
    ledger: Ledger,
) -> pl.DataFrame:
    lines = head_lines(head := next(chunks, ""))
    if not (found := _header(lines)):
        raise ledger.error("It has no header with rows below it.")
    number, delimiter, header = found
    places = _places(header, columns, optional, ledger)
    read = dict.fromkeys(
        (f"c{i}" for i in sorted({0, *places.values()})), Column(dtype=pl.String())
    )
    layout = Layout(
        TableKind(read, other_rows={"rows of totals": _TOTALS}),
        tuple(f"c{i}" for i in range(len(header))),
        delimiter,
        header=tuple(header),
        example=lines[number - 1],
        first_line=number + 1,
    )
    rows = joined(list(read_table(chain([head], chunks), layout, ledger))).sort("line")
    typed = []
    for name, i in places.items():
        text = rows.select(cells.stated(pl.col(f"c{i}").str.strip_chars()).alias(name)).to_series()
        # With decimal commas the delimiter is another, and then a point may mark thousands.
        if delimiter in (";", "\t"):
            cells.check_points(text, rows, ledger)
        typed.append(_typed(text, rows, timezone, ledger))
    return pl.DataFrame(typed)


def _typed(text: pl.Series, rows: pl.DataFrame, timezone: str | None, ledger: Ledger) -> pl.Series:
    if text.str.contains(_DATE).sum() > text.count() / 2:
        return _dates(text, rows, timezone, ledger)
    if (whole := text.cast(pl.Int64, strict=False)).count() == text.count():
        return whole
    if text.str.contains("^[-+.0-9]").sum() > text.count() / 2:
        numbers = cells.amounts(text, "", rows, ledger).bare
        if numbers.count() == text.count():
            return numbers.alias(text.name)
    return cells.from_text_cells(text)


def _dates(text: pl.Series, rows: pl.DataFrame, timezone: str | None, ledger: Ledger) -> pl.Series:
    zone = timezone or ("UTC" if text.str.contains(_OFFSET).any() else None)
    times = pl.DataFrame({"line": rows["line"]}).with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in TIMES[1:]),
        submit=text if text.str.contains(":").any() else text + " 00:00:00",
        elapsed_s=pl.lit(None, pl.Int64),
    )
    read = Clock(zone or "UTC", Ledger(ledger.place, cure=ledger.cure)).unix_seconds(times)
    for row in (~rows["line"].is_in(read["line"].implode())).arg_true().head(1):
        cause = f"In `{text.name}`, {text[row]!r} is not a time such as 2025-01-31T13:00:00."
        raise ledger.error(cause, rows["line"][row])
    dates = (read["submit"] * 1000).cast(pl.Datetime("ms")).alias(text.name)
    return dates.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else dates
