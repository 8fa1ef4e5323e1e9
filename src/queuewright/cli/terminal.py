"""Progress on standard error, and results on standard output."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from queuewright.simulation.running import Progress as Follow
    from queuewright.simulation.running import Stages


@dataclass(frozen=True)
class Result:
    figures: dict[str, object]
    """For programs."""
    lines: list[str | Table]
    """For people."""
    notes: list[str]
    """For both: what was read, left out and assumed."""


@contextmanager
def progress() -> Iterator["Stages"]:
    """One bar, for the stage in hand. It shows only on a terminal, and is cleared at the end."""
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    # What a user's own policy prints must not end up among the results.
    with (
        redirect_stdout(sys.stderr),
        Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        ) as bars,
    ):

        def stage(description: str) -> "Follow":
            for finished in bars.task_ids:
                bars.remove_task(finished)
            task = bars.add_task(printable(description), total=None)
            return lambda done, total: bars.update(task, completed=done, total=total)

        yield stage


def show(result: Result, *, as_json: bool) -> None:
    if as_json:
        print(
            json.dumps(result.figures | {"notes": result.notes}, indent=2, allow_nan=False),
            flush=True,
        )
        return
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200  # a file or a pipe wants whole lines
    for note in result.notes:
        console.print(Text(printable(note), "dim"), soft_wrap=not console.is_terminal)
    console.print()
    for line in result.lines:
        if isinstance(line, Table):
            console.print(line)
        else:
            console.print(Text(printable(line)), soft_wrap=not console.is_terminal)


def table(headings: list[str], rows: list[list[str]]) -> Table:
    """The first and last columns are words, and the rest numbers."""
    grid = Table(box=None, pad_edge=False)
    for i, heading in enumerate(headings):
        is_number = 0 < i < len(headings) - 1
        grid.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def printable(text: str) -> str:
    """Names come from users, and a terminal would obey their control characters."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)
