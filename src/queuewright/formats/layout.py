"""What a kind of table may hold, and where the columns are in one file of that kind."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

HEAD_LINES = 100
"""How far down a header is looked for, below titles and pasted commands."""


@dataclass(frozen=True)
class Column:
    """What the values of a column look like. That pins the split where delimiters are unescaped."""

    pattern: str | None = None
    """A regular expression for a value. None is anything without the delimiter."""
    free: bool = False
    """Users type it, so it may hold the delimiter and, where its pattern allows, line ends."""
    runs_on: bool = False
    """It often has line ends. Where it is the last column, stray lines are more of it."""
    dtype: pl.DataType | None = None
    """Categorical where values repeat, and None for a column that is passed over."""
    always_filled: bool = False


def needing(*names: str) -> Callable[[Sequence[str]], list[str]]:
    return lambda present: [name for name in names if name not in present]


@dataclass(frozen=True, eq=False)
class TableKind:
    """A format that is a table, as a declaration."""

    columns: Mapping[str, Column]
    key: Callable[[str], str] = str.lower
    """Maps all spellings of a column's name to one."""
    lacks: Callable[[Sequence[str]], list[str]] = lambda names: ["jobs"]
    """What a history needs, and these columns do not give."""
    other_rows: Mapping[str, pl.Expr] = field(default_factory=dict)
    """Rows that are not jobs, by reason. They are dropped as the file is read."""

    def names(self, cells: Sequence[str]) -> tuple[str, ...]:
        """The declared name of each header cell. Unknown and repeated ones are numbered."""
        unused = dict(self._by_key)
        return tuple(unused.pop(self.key(cell), f"#{i}") for i, cell in enumerate(cells))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {self.key(name): name for name in self.columns}


@dataclass(frozen=True)
class Layout:
    """The columns of one file: between delimiters, or else at fixed `spans` of bytes."""

    kind: TableKind
    names: tuple[str, ...]
    delimiter: str = ""
    spans: tuple[tuple[int, int], ...] = ()
    header: tuple[str, ...] = ()
    """The names as the file spells them, where it does."""
    example: str = ""
    """A line that shows whether cells are quoted or padded: the header, or else a row."""
    first_line: int = 1

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self.kind.columns.get(name, Column()) for name in self.names}

    @property
    def schema(self) -> pl.Schema:
        """The columns that are read."""
        return pl.Schema({name: c.dtype for name, c in self.columns.items() if c.dtype})

    @property
    def known(self) -> int:
        return len(self.kind.columns.keys() & self.names)

    @property
    def fit(self) -> tuple[bool, int]:
        """Whether the columns make a history, and how many of them the kind knows."""
        return not self.kind.lacks(self.names), self.known


def head_lines(head: str) -> list[str]:
    return [line[:20_000] for line in head.split("\n", HEAD_LINES)[:HEAD_LINES]]


def find_header(lines: Sequence[str], kinds: Sequence[TableKind]) -> Layout | None:
    """The layout under the first line that is column names, for the kind that they fit best.

    Of two kinds that know `job_id` the one that spells it so wins, and then the earlier one.
    """
    for number, (line, below) in enumerate(zip(lines, [*lines[1:], ""], strict=True), start=1):
        if re.fullmatch(r"-+( -+)+ *", below):
            layouts = [_fixed_width(kind, line, below, number) for kind in kinds]
        elif delimiter := delimiter_of(line):
            cells = tuple(cell.strip(' "') for cell in line.split(delimiter))
            # A pasted `sacct -o JobID,User,...` lists the same names as the header below it.
            if re.search(r"\bsacct\b|(^|\s)--?\w|\w=\w", line):
                continue
            layouts = [
                Layout(
                    kind,
                    kind.names(cells),
                    delimiter,
                    header=cells,
                    example=line,
                    first_line=number + 1,
                )
                for kind in kinds
            ]
        else:
            continue
        if not (layouts := [it for it in layouts if it.known >= min(2, len(it.names))]):
            continue
        snake_case = set(re.findall(r"\w+_\w+", line.lower()))
        best = max(layouts, key=lambda it: (it.fit, len(snake_case & it.kind.columns.keys())))
        if not best.kind.lacks(best.names) or best.known >= min(3, len(best.names)):
            return best
    return None


def delimiter_of(line: str) -> str | None:
    """What most often stands between the words of a line. It may be several characters long."""
    gaps = [gap.strip(' "()[]%') for gap in re.findall(r"\W+", line)]
    usual = [gap for gap in gaps if re.search(r"[,;|\t]", gap)]  # names may hold . - and /
    return next((gap for gap, _ in Counter(filter(None, usual or gaps)).most_common(1)), None)


def _fixed_width(kind: TableKind, header: str, rule: str, number: int) -> Layout:
    spans = tuple(dashes.span() for dashes in re.finditer("-+", rule))

    def whole(cell: str) -> str:
        """A name is cut to the width of its column, as in `TimelimitR`."""
        fits = [name for name in kind.columns if name.lower().startswith(cell.lower())]
        return min(fits, key=len, default=cell).strip()

    cells = tuple(header[start:end] for start, end in spans)
    names = kind.names([whole(cell) for cell in cells])
    cells = tuple(cell.strip() for cell in cells)
    return Layout(kind, names, spans=spans, header=cells, first_line=number + 2)
