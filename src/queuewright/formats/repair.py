"""Split records whose text holds the delimiter or a line end, neither of them escaped.

The patterns of the columns are joined into one regular expression for a whole record, so the
columns with a fixed shape (ids, times, counts) decide where the free text between them ends.
"""

import polars as pl

from queuewright.formats.layout import Column, Layout


class Repairer:
    """Works on frames of `line` and `text`, split by a `separator` of one byte."""

    def __init__(self, layout: Layout, separator: str) -> None:
        self._columns = layout.columns
        self._schema = layout.schema
        self._separator = rf"\x{ord(separator):02x}"
        self._record = self._pattern(list(self._columns), capture=False)

    def fits(self) -> pl.Expr:
        """Whether `text` is one whole record."""
        return pl.col("text").str.contains(f"^{self._record}$")

    def continues(self) -> pl.Expr:
        """Whether `text` may be more of the last column of the record above it."""
        if list(self._columns.values())[-1].free != "lines":
            return pl.lit(False)
        opening = self._pattern(list(self._columns)[:2], capture=False) + self._separator
        return ~pl.col("text").str.contains(f"^{opening}")

    def join(self, pieces: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records that span lines of the same `run`, and the lines that are left over."""
        record = f"(?m)^{self._record}$"
        runs = pieces.group_by("run", maintain_order=True).agg(
            pl.col("line").first(), pl.col("text").str.join("\n")
        )

        def each(texts: pl.Expr) -> pl.DataFrame:
            return runs.select("line", texts).explode("text").filter(pl.col("text") != "")

        text = pl.col("text").str
        return each(text.extract_all(record)), each(text.replace_all(record, "").str.split("\n"))

    def split(self, records: pl.DataFrame) -> pl.DataFrame:
        """`line` and the columns of records that fit, and whether the split is `in_doubt`."""

        def fields(greedy: bool) -> pl.DataFrame:
            pattern = self._pattern(list(self._columns), capture=True, greedy=greedy)
            groups = records["text"].str.extract_groups(f"^{pattern}$").struct.unnest()
            return groups.select(pl.all().replace("", None))

        rows = fields(greedy=False).with_columns(records["line"], in_doubt=False)
        free = [name for name, column in self._columns.items() if column.free]
        if len(free) > 1:
            # Text may shift between two free columns. That is harmless unless others shift too.
            other = fields(greedy=True).drop(free, strict=False)
            moved = (pl.col(column.name).ne_missing(column) for column in other)
            rows = rows.with_columns(in_doubt=pl.any_horizontal(False, *moved))
        return rows

    def _pattern(self, names: list[str], *, capture: bool, greedy: bool = False) -> str:
        def cell(name: str) -> str:
            group = f"?P<{name}>" if capture and name in self._schema else "?:"
            value = f"({group}{self._value(self._columns[name], greedy)})"
            return f" *{value} *" if self._columns[name].pattern else value

        return self._separator.join(map(cell, names))

    def _value(self, column: Column, greedy: bool) -> str:
        if column.pattern:
            return f"(?:{column.pattern})?"
        if column.free:
            return ("(?s:.)" if column.free == "lines" else ".") + ("*" if greedy else "*?")
        return rf"[^\n{self._separator}]*"
