"""The layout of a table that has no header, from the names of its columns."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from queuewright.formats.layout import Layout, TableKind
from queuewright.formats.repair import Repairer

_LEAST_SHARE_THAT_FITS = 0.8


def column_names(columns: str | Sequence[str]) -> list[str]:
    return re.findall(r"[^,\s]+", columns) if isinstance(columns, str) else list(columns)


def layout_of(lines: Sequence[str], kind: TableKind, names: Sequence[str]) -> Layout | None:
    """The layout with the delimiter that gives most lines a field for each name."""
    lines = [line for line in lines if line.strip()]
    runs = re.findall(r'[^\w "]+', " ".join(lines[:10]))
    starts = Counter(run[:length] for run in runs for length in range(1, min(len(run), 8) + 1))
    candidates = [start for start, _ in starts.most_common(20)]
    scores = Counter[tuple[str, bool]]()
    for delimiter in candidates:
        for row in _rows(lines, delimiter):
            # sacct --parsable, unlike --parsable2, ends each line with the delimiter.
            trailing = len(row) > len(names) and not row[-1]
            scores[delimiter, trailing] += len(row) == len(names) + trailing
    best = max(+scores, key=lambda choice: (scores[choice], len(choice[0])), default=None)
    if best is None:
        return None
    delimiter, trailing = best
    example = max(lines, key=lambda line: line.count(delimiter))
    return Layout(kind, kind.names([*names, *[""] * trailing]), delimiter, example=example)


def layout_if_it_fits(lines: Sequence[str], kind: TableKind, names: Sequence[str]) -> Layout | None:
    """The same, if the values look like those of these columns."""
    if (layout := layout_of(lines, kind, names)) is None:
        return None
    rows = pl.DataFrame({"text": ["\x1f".join(row) for row in _rows(lines, layout.delimiter)]})
    share = rows.select(Repairer(layout, "\x1f").fits().mean()).item()
    return layout if (share or 0) >= _LEAST_SHARE_THAT_FITS else None


def _rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    rows = (next(csv.reader([it.replace(delimiter, "\x1f")], delimiter="\x1f")) for it in lines)
    return [[cell.replace("\x1f", delimiter) for cell in row] for row in rows if any(row[1:])]
