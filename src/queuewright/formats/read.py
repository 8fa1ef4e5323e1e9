"""Recognise a history by its content, and hand it to the reader of its format."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clock import is_zone
from queuewright.formats.jobs_table import JOBS, read_jobs_csv, read_jobs_parquet
from queuewright.formats.layout import find_header, head_lines
from queuewright.formats.ledger import Ledger
from queuewright.formats.sacct import sacct_history
from queuewright.formats.sacct_json import read_sacct_json
from queuewright.formats.sacct_text import SACCT, column_names, headerless_layout, read_sacct_table
from queuewright.formats.source import open_bytes, text_chunks
from queuewright.formats.swf import is_swf, read_swf
from queuewright.model.history import History


def read_history(
    path: str | os.PathLike[str],
    *,
    columns: str | Sequence[str] | None = None,
    timezone: str | None = None,
) -> History:
    """Read sacct's output, an SWF log or an exported table of jobs, compressed or not.

    `columns` names the fields of sacct output that has no header, as sacct's `--format` did.
    `timezone` is the cluster's, such as "Europe/Oslo". By default it is this machine's.
    """
    if timezone is not None and not is_zone(timezone):
        raise InputError(f"{timezone!r} is not a time zone. Give a name such as Europe/Oslo.")
    ledger = Ledger(os.fspath(path))
    with open_bytes(Path(path), ledger) as stream:
        if stream.peek().startswith(b"PAR1"):
            return read_jobs_parquet(stream, timezone, ledger)
        with closing(text_chunks(stream, ledger)) as chunks:
            return _read_text(chunks, columns, timezone, ledger)


def _read_text(
    rest: Iterator[str], columns: str | Sequence[str] | None, timezone: str | None, ledger: Ledger
) -> History:
    head = next(rest, "")
    chunks = chain([head], rest)
    if not head or head.isspace():
        raise ledger.error("It is empty.")
    # Above JSON there may be a few lines of the command and its warnings.
    if above := re.match(r'(?:[^{\n|]*\n){0,9}?(?= *(\{\s*["}]|\[\s*[\]{"]))', head):
        chunks = chain(["\n" * above[0].count("\n") + head[above.end() :]], rest)
        return sacct_history(read_sacct_json(chunks, ledger), timezone, ledger)

    lines = head_lines(head)
    if is_swf(lines):
        return read_swf(chunks, timezone, ledger)
    layout = find_header(lines, [SACCT, JOBS])
    if layout and columns and len(column_names(columns)) != len([*filter(None, layout.header)]):
        raise InputError(
            f"{ledger.place} has a header, and --columns names the fields of a file without one."
            " To export only some columns, use --select."
        )
    layout = layout or headerless_layout(lines, columns, ledger)
    if layout is None and "\0" in head:
        raise ledger.error("It is not text. If it is a workbook or an archive, save it as text.")
    if layout is None:
        raise ledger.error(
            "It is neither an SWF log nor sacct output with a header. If sacct ran with"
            " --noheader, name its fields in order with --columns."
        )
    if layout.kind is JOBS:
        return read_jobs_csv(chunks, layout, timezone, ledger)
    return sacct_history(read_sacct_table(chunks, layout, ledger), timezone, ledger)
