"""The one reader of tables in text: delimited, quoted by a spreadsheet, or of fixed width."""

import csv
import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median_low

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.formats.layout import Layout
from queuewright.formats.ledger import Ledger
from queuewright.formats.repair import Repairer
from queuewright.formats.source import MAX_LINE_BYTES, count_of, line_blocks

MAX_BROKEN_LINES = 5_000_000
REPEATED_HEADERS = "repeated header lines"
CUT_OFF = "It is cut off in the middle of its last row."
_BATCH_ROWS = 200_000
_REPAIR_BATCH = 50_000
_UNIT_SEPARATOR = "\x1f"
_SPREADSHEET_DELIMITERS = (",", ";", "\t")

Blocks = Iterator[tuple[int, bytes]]


def read_table(chunks: Iterable[str], layout: Layout, ledger: Ledger) -> Iterator[pl.DataFrame]:
    """At least one batch of rows: the columns of `layout.schema`, null where empty, and `line`.

    Repaired rows come late. `Ledger.history` restores the order, when there is less to move.
    """
    blocks = _below_header(line_blocks(chunks, ledger), layout.first_line)
    if layout.spans:
        parts = _fixed_width(blocks, layout, ledger)
    else:
        parts = _Delimited(layout, ledger).read(blocks)

    names = layout.schema.names()
    titles = dict(zip(layout.names, layout.header or layout.names, strict=True))
    is_header = pl.all_horizontal(pl.col(name) == titles[name] for name in names[:3])
    other_rows = {REPEATED_HEADERS: is_header, **layout.kind.other_rows}
    filled, count = pl.any_horizontal(pl.col(names).is_not_null()), 0
    for batch in one_ahead(in_batches(part.select(*names, "line") for part in parts)):
        rows = batch.filter(filled) if batch[names[0]].has_nulls() else batch
        rows = ledger.skip(rows, other_rows).cast(layout.schema).rechunk()
        ledger.check_size(count := count + len(rows))
        yield rows
    if not count:
        yield layout.schema.to_frame().with_columns(line=pl.lit(0, pl.UInt32))


def joined(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """One frame of contiguous columns. The parts are used up, so that no row is held twice."""
    names = parts[0].columns
    return pl.DataFrame(
        [pl.concat([part.drop_in_place(name) for part in parts]).rechunk() for name in names]
    )


def in_batches(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Text becomes categorical twice as fast in large batches, which still bound the memory."""
    batch: list[pl.DataFrame] = []
    for part in parts:
        batch.append(part)
        if sum(map(len, batch)) > _BATCH_ROWS:
            yield pl.concat(batch)
            batch.clear()
    if batch:
        yield pl.concat(batch)


def one_ahead(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Split the next batch on another core while the caller parses this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _below_header(blocks: Blocks, first_line: int) -> Blocks:
    for line, block in blocks:
        if line < first_line:
            block = b"".join(block.split(b"\n", first_line - line)[first_line - line :])
        if block:
            yield max(line, first_line), block


def _trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().replace("", None)


def _fixed_width(blocks: Blocks, layout: Layout, ledger: Ledger) -> Iterator[pl.DataFrame]:
    spans = dict(zip(layout.names, layout.spans, strict=True))
    text = pl.col("text")
    # Columns are padded to a width in bytes, so pad each character to as many as it has bytes.
    by_byte = text
    for wide in (r"[\u0080-\ufffc]", r"[\u0800-\ufffc]", *[r"[\U00010000-\U0010ffff]"] * 3):
        by_byte = by_byte.str.replace_all(wide, "${0}\0")
    out_of_line = pl.any_horizontal(text.str.slice(end, 1) > " " for _, end in layout.spans)

    for line, block in blocks:
        if not block.endswith(b"\n") and len(block) < layout.spans[-1][1]:
            raise ledger.error(CUT_OFF, line)
        lines = (
            pl.Series("text", block.decode().split("\n"))
            .to_frame()
            .with_row_index("line", offset=line)
        )
        lines = lines.filter(text.str.contains("[^- ]"))
        lines = lines if block.isascii() else lines.with_columns(by_byte)
        lines = ledger.reject(lines, {"rows that do not line up with the header": out_of_line})
        yield lines.with_columns(
            _trimmed(text.str.slice(start, end - start).str.replace_all("\0", "")).alias(name)
            for name, (start, end) in spans.items()
            if name in layout.schema
        )


def _count_before(flags: NDArray[np.bool_], places: NDArray[np.intp]) -> NDArray[np.int64]:
    """How many flags are set before each place, counted 64 at a time."""
    bits = np.packbits(flags, bitorder="little")
    words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
    from_place_on = words[places >> 6] >> (places & 63).astype(np.uint64)
    through_word = np.bitwise_count(words).cumsum(dtype=np.int64)
    return np.asarray(through_word[places >> 6] - np.bitwise_count(from_place_on))


class _Delimited:
    """Polars splits the lines that have the right number of fields. The few others are repaired."""

    def __init__(self, layout: Layout, ledger: Ledger) -> None:
        self._layout, self._ledger = layout, ledger
        one_byte = len(layout.delimiter.encode()) == 1
        self._separator = layout.delimiter if one_byte else _UNIT_SEPARATOR
        self._repairer = Repairer(layout, self._separator)
        cells = layout.example.split(layout.delimiter)
        self._padded = sum(cell != cell.strip() for cell in cells) > len(cells) / 4
        self._may_quote = layout.delimiter in _SPREADSHEET_DELIMITERS or cells[0].startswith('"')
        self._odd_lines: list[pl.DataFrame] = []
        self._pieces: list[pl.DataFrame] = []
        self._plain_count = self._repaired_count = 0

    def read(self, blocks: Blocks) -> Iterator[pl.DataFrame]:
        for part in self._parts(blocks):
            yield part.with_columns(_trimmed(pl.exclude("line"))) if self._padded else part

    def _parts(self, blocks: Blocks) -> Iterator[pl.DataFrame]:
        delimiter, separator = self._layout.delimiter.encode(), self._separator.encode()
        header = f"{self._separator.join(self._layout.names)}\n".encode()
        open_line = None  # the number of a last line that has no line end
        for line, block in blocks:
            quoted = self._is_quoted(block)
            # A quoted cell with a line end in it may reach into the next block.
            while quoted and count_of(b'"', block) % 2:
                more = next(blocks, None)
                if more is None or len(block) > MAX_LINE_BYTES * 4:
                    raise self._ledger.error("It is cut off, or a quote is not closed.", line)
                block += more[1]
            open_line = None if block.endswith(b"\n") else line
            if separator != delimiter:
                block = block.replace(delimiter, separator)
            data = header + block
            if quoted:
                if open_line and block.count(separator) < len(self._layout.names) - 1:
                    raise self._ledger.error(CUT_OFF, line)
                yield self._cells(data, line, quote='"')
            else:
                plain = self._plain(data, line, is_open=open_line is not None)
                yield self._cells(data, line, keep=plain)
            if sum(map(len, self._odd_lines)) > _REPAIR_BATCH:
                yield self._repaired()
        if self._odd_lines:
            yield self._repaired()
        if self._pieces:
            yield from self._joined(open_line)

    def _is_quoted(self, block: bytes) -> bool:
        delimiter = self._layout.delimiter
        openings = (f'{delimiter}"'.encode(), b'\n"')
        # One byte is found many times faster than two.
        if not self._may_quote or (first := block.find(b'"')) < 0:
            return False
        if first and all(block.find(opening, max(first - 8, 0)) < 0 for opening in openings):
            return False
        # In sacct's own output a quote is only a character, and commas leave its rows too wide.
        sample = io.StringIO(
            block[:50_000].decode(errors="ignore").replace(delimiter, self._separator)
        )
        rows = csv.reader(sample, delimiter=self._separator)
        return median_low(map(len, rows)) <= len(self._layout.names)

    def _cells(
        self, data: bytes, line: int, quote: str | None = None, keep: pl.Series | bool = True
    ) -> pl.DataFrame:
        try:
            cells = pl.read_csv(
                data,
                separator=self._separator,
                quote_char=quote,
                columns=self._layout.schema.names(),
                infer_schema=False,
                null_values="" if quote else None,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError as error:
            cause = "From here on, its quotes are not those of a CSV file."
            raise self._ledger.error(cause, line) from error
        return cells.with_row_index("line", offset=line).filter(keep)

    def _plain(self, data: bytes, line: int, is_open: bool) -> pl.Series:
        """Which lines need no repair. The others are put aside."""
        # Counting bytes is faster than making a string of each line.
        text = np.frombuffer(data + b"\n" if is_open else data, np.uint8)
        breaks = np.flatnonzero(text == ord("\n"))
        starts, ends = breaks[:-1] + 1, breaks[1:]
        fields = np.diff(_count_before(text == ord(self._separator), breaks)) + 1
        width = len(self._layout.names)
        # A piece of a record can have the right count by chance, but then its neighbour is short.
        short = np.pad((fields < width) & (starts < ends), 1)
        plain = (fields == width) & ~short[:-2] & ~short[2:] & (not is_open)

        odd = np.flatnonzero(~plain & (starts < ends))
        if len(odd):
            spans = zip(starts[odd].tolist(), ends[odd].tolist(), strict=True)
            lines = pl.DataFrame(
                {
                    "line": (odd + line).astype(np.uint32),
                    "text": [data[start:end].decode() for start, end in spans],
                    "run": plain.cumsum()[odd] + self._plain_count,
                }
            )
            filled = pl.col("text").str.strip_chars(f" \t{self._separator}") != ""
            self._odd_lines.append(lines.filter(filled))
        self._plain_count += int(plain.sum())
        return pl.Series(plain)

    def _repaired(self) -> pl.DataFrame:
        """The odd lines that are whole records. The others may be pieces of one."""
        lines = pl.concat(self._odd_lines)
        self._odd_lines.clear()
        fits = lines.select(self._repairer.fits()).to_series()
        if not fits.all():
            # The pieces of one record have the same number of whole records above them.
            run = pl.col("run") + fits.cum_sum() + self._repaired_count
            self._pieces.append(lines.with_columns(run).filter(~fits))
        self._repaired_count += int(fits.sum())
        if sum(map(len, self._pieces)) > MAX_BROKEN_LINES:
            cause = f"More than {MAX_BROKEN_LINES:,} lines do not fit its columns."
            raise self._ledger.error(cause, self._pieces[0]["line"][0])
        return self._split(lines.filter(fits))

    def _joined(self, open_line: int | None) -> Iterator[pl.DataFrame]:
        pieces = pl.concat(self._pieces)
        records, strays = self._repairer.join(pieces)
        yield self._split(records)

        cells = pl.col("text").str.split(self._separator)
        is_full = cells.list.len() == len(self._layout.names)
        if pieces["line"][-1] == open_line:
            last = strays.tail(1).filter(pl.col("text") == pieces["text"][-1])
            if len(last.filter(~(is_full & self._repairer.ends_whole()))):
                raise self._ledger.error(CUT_OFF, open_line)
        is_header = cells == list(self._layout.header or self._layout.names)
        strays = strays.filter(is_header | ~self._repairer.continues())
        strays = self._ledger.reject(strays, {"rows that do not fit the columns": ~is_full})
        # These only look unusual. The reader of their values is the judge of them.
        fields = {name: cells.list.get(i) for i, name in enumerate(self._layout.names)}
        yield strays.select("line", **{n: cell.replace("", None) for n, cell in fields.items()})

    def _split(self, records: pl.DataFrame) -> pl.DataFrame:
        rows = self._repairer.split(records)
        reason = "rows that a delimiter in their text makes ambiguous"
        rows = self._ledger.reject(rows, {reason: pl.col("in_doubt")}).drop("in_doubt")
        delimiter = self._layout.delimiter
        return rows.with_columns(
            pl.exclude("line").str.replace_many([self._separator], [delimiter])
        )
