"""Timing and printing, for every benchmark."""

import json
import time
from collections.abc import Callable

from rich.console import Console
from rich.table import Table


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def show(rows: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"results": rows}, indent=2))
        return
    columns = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(*columns, box=None)
    for row in rows:
        cells = (row.get(name, "") for name in columns)
        table.add_row(*(cell if isinstance(cell, str) else f"{cell:,}" for cell in cells))
    Console(width=140).print(table)
