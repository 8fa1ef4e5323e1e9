"""Split records whose text holds the delimiter or a line end, neither of them escaped.

The patterns of the columns are joined into one regular expression for a whole record, so the
columns with a fixed shape (ids, times, counts) decide where the free text between them ends.
"""

from itertools import starmap

import polars as pl

from queuewright.formats.layout import Column, Layout


class Repairer:
    """Works on frames of `line` and `text`, split by a `separator` of one byte."""

    def __init__(self, layout: Layout, separator: str) -> None:
        self._columns = layout.columns
        self._schema = layout.schema
        self._character = separator
        self._separator = rf"\x{ord(separator):02x}"
        self._record = self._pattern()
        # A comma or a colon is also part of lists and times, so counting those proves nothing.
        free = [name for name, column in self._columns.items() if column.free]
        self._suspects = [] if separator in ",:-/.=+_" else free

    def fits(self) -> pl.Expr:
        """Whether `text` is one whole record."""
        return pl.col("text").str.contains(f"^{self._record}$")

    def continues(self) -> pl.Expr:
        """Whether `text` may be more of the last column of the record above it."""
        if not list(self._columns.values())[-1].runs_on:
            return pl.lit(False)
        opening = self._pattern(slice(2)) + self._separator
        return ~pl.col("text").str.contains(f"^{opening}")

    def ends_whole(self) -> pl.Expr:
        """Whether `text` ends in a whole value of the last column."""
        last = self._pattern(slice(-1, None))
        return pl.col("text").str.contains(f"{self._separator}{last}$")

    def join(self, pieces: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The records that span lines of the same `run`, and the lines that are left over."""
        record = f"(?m)^{self._record}$"
        runs = pieces.group_by("run", maintain_order=True).agg(
            pl.col("line").first(), pl.col("text").str.join("\n")
        )

        def each(texts: pl.Expr) -> pl.DataFrame:
            found = runs.select("line", texts).explode("text").filter(pl.col("text") != "")
            height = pl.col("text").str.count_matches("\n") + 1
            return found.with_columns(pl.col("line") + (height.cum_sum() - height).over("line"))

        text = pl.col("text").str
        return each(text.extract_all(record)), each(text.replace_all(record, "").str.split("\n"))

    def split(self, records: pl.DataFrame) -> pl.DataFrame:
        """`line` and the columns of records that fit, and whether the split is `in_doubt`."""
        parts = []
        if self._suspects:
            # Nearly always one column alone explains the surplus, and then counting is enough.
            explains = records.select(
                pl.col("text").str.contains(f"^{self._pattern(only=name)}$").alias(name)
                for name in self._suspects
            )
            clear = explains.sum_horizontal() == 1
            parts = [self._counted(records.filter(it & clear), it.name) for it in explains]
            records = records.filter(~clear)
        return pl.concat([*parts, self._matched(records)])

    def _counted(self, records: pl.DataFrame, wide: str) -> pl.DataFrame:
        """Count fields from both ends, and give the column named `wide` what lies between."""
        names = list(self._columns)
        at, cells = names.index(wide), pl.col("text").list

        def value(i: int) -> pl.Expr:
            if i == at:
                return cells.slice(at, cells.len() - (len(names) - 1)).list.join(self._character)
            return cells.get(i if i < at else i - len(names))

        return records.with_columns(pl.col("text").str.split(self._character)).select(
            "line",
            *(value(names.index(name)).replace("", None).alias(name) for name in self._schema),
            in_doubt=False,
        )

    def _matched(self, records: pl.DataFrame) -> pl.DataFrame:
        """Read each record twice, with its free columns as short and as long as they can be."""

        def fields(mirrored: bool) -> pl.Expr:
            pattern = self._pattern(capture=True, mirrored=mirrored)
            return pl.col("text").str.extract_groups(f"^{pattern}$")

        readings = records.select("line", first=fields(False), second=fields(True))
        first, second = pl.col("first").struct, pl.col("second").struct
        # Text may shift between two free columns. That is harmless unless others shift too.
        fixed = (name for name in self._schema if not self._columns[name].free)
        in_doubt = pl.any_horizontal(False, *(first[name] != second[name] for name in fixed))
        return readings.select("line", first.unnest().replace("", None), in_doubt=in_doubt)

    def _pattern(
        self,
        part: slice = slice(None),
        *,
        only: str | None = None,
        capture: bool = False,
        mirrored: bool = False,
    ) -> str:
        """A `part` of the columns. With `only`, no other column may hold the separator."""

        def cell(name: str, column: Column) -> str:
            if column.free and only not in (None, name):
                column = Column()
            if column.pattern:
                value = column.pattern if column.always_filled else f"(?:{column.pattern})?"
            else:
                value = "(?s:.*?)" if column.free else rf"[^\n{self._separator}]*"
            value = f"(?U:{value})" if mirrored and column.free else f"(?:{value})"
            value = f"(?P<{name}>{value})" if capture and name in self._schema else value
            return f" *{value} *" if column.pattern else value

        return self._separator.join(starmap(cell, list(self._columns.items())[part]))
