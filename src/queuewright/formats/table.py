"""The one reader of tables in text: delimited, quoted by a spreadsheet, or of fixed width."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from queuewright.formats.layout import Layout
from queuewright.formats.ledger import Ledger
from queuewright.formats.repair import Repairer
from queuewright.formats.source import MAX_LINE_CHARS, line_blocks

MAX_BROKEN_LINES = 5_000_000
REPEATED_HEADERS = "repeated header lines"
CUT_OFF = "It is cut off in the middle of its last row."
_UNIT_SEPARATOR = "\x1f"
_SPREADSHEET_DELIMITERS = (",", ";", "\t")

Blocks = Iterator[tuple[int, str]]


def read_table(chunks: Iterable[str], layout: Layout, ledger: Ledger) -> pl.DataFrame:
    """The columns of `layout.schema` as text, null where empty, and the `line` of each row."""
    blocks = _below_header(line_blocks(chunks, ledger), layout.first_line)
    if layout.spans:
        parts = _fixed_width(blocks, layout, ledger)
    else:
        parts = _Delimited(layout, ledger).read(blocks)

    names = layout.schema.names()
    header_cells = re.findall(r"[\w%]+", layout.header or "")
    is_header = pl.all_horizontal(pl.col(names[:3]).is_in([*header_cells, *names]))
    other_rows = {REPEATED_HEADERS: is_header, **layout.kind.other_rows}
    table, count = [layout.schema.to_frame().with_columns(line=pl.lit(0, pl.UInt32))], 0
    for part in parts:
        part = part.select(*names, "line").filter(pl.any_horizontal(pl.col(names).is_not_null()))
        table.append(ledger.skip(part.cast(layout.schema), other_rows))
        ledger.check_size(count := count + len(table[-1]))
    rows = pl.concat(table)
    return rows if rows["line"].is_sorted() else rows.sort("line", maintain_order=True)


def _below_header(blocks: Blocks, first_line: int) -> Blocks:
    for line, block in blocks:
        if line < first_line:
            block = "".join(block.split("\n", first_line - line)[first_line - line :])
        if block:
            yield max(line, first_line), block


def _lines(data: bytes, line: int) -> pl.DataFrame:
    return pl.read_lines(data, name="text").slice(1).with_row_index("line", offset=line)


def _trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.cast(pl.String).str.strip_chars().replace("", None)


def _fixed_width(blocks: Blocks, layout: Layout, ledger: Ledger) -> Iterator[pl.DataFrame]:
    spans = dict(zip(layout.names, layout.spans, strict=True))
    text = pl.col("text")
    # Columns are padded to a width in bytes, so pad each character to as many as it has bytes.
    by_byte = text
    for wide in (r"[\u0080-\ufffc]", r"[\u0800-\ufffc]", *[r"[\U00010000-\U0010ffff]"] * 3):
        by_byte = by_byte.str.replace_all(wide, "${0}\0")
    out_of_line = pl.any_horizontal(text.str.slice(end, 1) > " " for _, end in layout.spans)

    for line, block in blocks:
        if not block.endswith("\n") and 0 < len(block.strip()) <= layout.spans[-1][0]:
            raise ledger.error(CUT_OFF, line)
        lines = _lines(f"\n{block}".encode(), line).filter(text.str.contains("[^- ]"))
        lines = lines if block.isascii() else lines.with_columns(by_byte)
        lines = ledger.reject(lines, {"rows that do not line up with the header": out_of_line})
        yield lines.with_columns(
            _trimmed(text.str.slice(start, end - start).str.replace_all("\0", "")).alias(name)
            for name, (start, end) in spans.items()
            if name in layout.schema
        )


class _Delimited:
    """Polars splits the lines that have the right number of fields. The few others are repaired."""

    def __init__(self, layout: Layout, ledger: Ledger) -> None:
        self._layout, self._ledger = layout, ledger
        one_byte = len(layout.delimiter.encode()) == 1
        self._separator = layout.delimiter if one_byte else _UNIT_SEPARATOR
        self._repairer = Repairer(layout, self._separator)
        header = layout.header or ""
        self._padded = f" {layout.delimiter}" in header or f"{layout.delimiter} " in header
        self._may_quote = layout.delimiter in _SPREADSHEET_DELIMITERS or '"' in header
        self._whole_lines = 0
        self._pieces: list[pl.DataFrame] = []

    def read(self, blocks: Blocks) -> Iterator[pl.DataFrame]:
        for part in self._parts(blocks):
            yield part.with_columns(_trimmed(pl.exclude("line"))) if self._padded else part

    def _parts(self, blocks: Blocks) -> Iterator[pl.DataFrame]:
        open_line = None
        for line, block in blocks:
            quoted = self._is_quoted(block)
            # A quoted cell with a line end in it may reach into the next block.
            while quoted and block.count('"') % 2:
                more = next(blocks, None)
                if more is None or len(block) > MAX_LINE_CHARS * 4:
                    raise self._ledger.error("It is cut off, or a quote is not closed.", line)
                block += more[1]
            open_line = None if block.endswith("\n") else line
            if self._separator != self._layout.delimiter:
                block = block.replace(self._layout.delimiter, self._separator)
            data = f"{self._separator.join(self._layout.names)}\n{block}".encode()
            if quoted:
                if open_line and block.count(self._separator) < len(self._layout.names) - 1:
                    raise self._ledger.error(CUT_OFF, line)
                yield self._cells(data, line, quote='"')
            else:
                yield from self._unquoted(data, line, is_open=open_line is not None)
        if self._pieces:
            yield self._joined(pl.concat(self._pieces), open_line)

    def _is_quoted(self, block: str) -> bool:
        return self._may_quote and (
            block.startswith('"') or f'{self._layout.delimiter}"' in block or '\n"' in block
        )

    def _cells(self, data: bytes, line: int, quote: str | None) -> pl.DataFrame:
        schema = self._layout.schema
        try:
            cells = pl.read_csv(
                data,
                separator=self._separator,
                quote_char=quote,
                columns=schema.names(),
                infer_schema=False,
                schema_overrides=schema,
                null_values="" if quote else None,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError as error:
            cause = "From here on, its quotes are not those of a CSV file."
            raise self._ledger.error(cause, line) from error
        return cells.with_row_index("line", offset=line)

    def _unquoted(self, data: bytes, line: int, is_open: bool) -> Iterator[pl.DataFrame]:
        text = pl.col("text")
        surplus = text.str.count_matches(self._separator, literal=True).cast(pl.Int64) - (
            len(self._layout.names) - 1
        )
        lines = _lines(data, line).with_columns(surplus=surplus, blank=text.is_in(["", " "]))
        # A piece of a record can have the right count by chance, but then its neighbour is short.
        short = (pl.col("surplus") < 0) & ~pl.col("blank")
        beside_short = short.shift(1, fill_value=False) | short.shift(-1, fill_value=False)
        odd = lines.select((pl.col("surplus") != 0) | beside_short | is_open).to_series()
        cells = self._cells(data, line, quote=None)
        if not odd.any():
            self._whole_lines += len(lines)
            yield cells
            return
        yield cells.filter(~odd)

        # Pieces of one record have the same number of whole lines above them.
        lines = lines.with_columns(run=(~odd).cum_sum() + self._whole_lines).filter(odd)
        lines = lines.filter(text.str.strip_chars(f" \t{self._separator}") != "")
        fits = lines.select(self._repairer.fits()).to_series()
        yield self._split(lines.filter(fits))
        self._pieces.append(lines.with_columns(pl.col("run") + fits.cum_sum()).filter(~fits))
        self._whole_lines += int((~odd).sum()) + int(fits.sum())
        if sum(map(len, self._pieces)) > MAX_BROKEN_LINES:
            cause = f"More than {MAX_BROKEN_LINES:,} lines do not fit its columns."
            raise self._ledger.error(cause, pl.concat(self._pieces)["line"][0])

    def _joined(self, pieces: pl.DataFrame, open_line: int | None) -> pl.DataFrame:
        records, leftovers = self._repairer.join(pieces)
        leftovers = leftovers.filter(~self._repairer.continues())
        last = pieces.row(-1, named=True)
        if last["line"] == open_line and last["text"] in leftovers["text"].tail(1):
            raise self._ledger.error(CUT_OFF, open_line)
        self._ledger.reject(leftovers, {"rows that do not fit the columns": pl.lit(True)})
        return self._split(records)

    def _split(self, records: pl.DataFrame) -> pl.DataFrame:
        rows = self._repairer.split(records)
        reason = "rows that a delimiter in their text makes ambiguous"
        rows = self._ledger.reject(rows, {reason: pl.col("in_doubt")}).drop("in_doubt")
        delimiter = self._layout.delimiter
        return rows.with_columns(
            pl.exclude("line").str.replace_many([self._separator], [delimiter])
        )
