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
        if not list(self._columns.values())[-1].runs_on:
            return pl.lit(False)
        opening = self._pattern(list(self._columns)[:2], capture=False) + self._separator
        return ~pl.col("text").str.contains(f"^{opening}")

    def ends_whole(self) -> pl.Expr:
        """Whether `text` ends in a whole value of the last column."""
        last = self._pattern(list(self._columns)[-1:], capture=False)
        return pl.col("text").str.contains(f"{self._separator}{last}$")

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

        def fields(mirrored: bool) -> pl.Expr:
            pattern = self._pattern(list(self._columns), capture=True, mirrored=mirrored)
            return pl.col("text").str.extract_groups(f"^{pattern}$")

        readings = records.select("line", first=fields(False), second=fields(True))
        first, second = pl.col("first").struct, pl.col("second").struct
        # Text may shift between two free columns. That is harmless unless others shift too.
        shifts = (
            first[name] != second[name] for name in self._schema if not self._columns[name].free
        )
        return readings.select(
            "line", first.unnest().replace("", None), in_doubt=pl.any_horizontal(False, *shifts)
        )

    def _pattern(self, names: list[str], *, capture: bool, mirrored: bool = False) -> str:
        """With `mirrored`, free columns that would take as little as they can take the most."""

        def cell(name: str) -> str:
            column = self._columns[name]
            value = (
                f"(?U:{self._value(column)})" if mirrored and column.free else self._value(column)
            )
            value = f"(?P<{name}>{value})" if capture and name in self._schema else f"(?:{value})"
            return f" *{value} *" if column.pattern else value

        return self._separator.join(map(cell, names))

    def _value(self, column: Column) -> str:
        if column.pattern:
            return column.pattern if column.always_filled else f"(?:{column.pattern})?"
        return "(?s:.*?)" if column.free else rf"[^\n{self._separator}]*"
