"""A cluster file as text, and the place in it that a message is about."""

import gc
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.ledger import Ledger
from queuewright.formats.source import open_bytes, text_chunks
from queuewright.model.cluster import MAX_NODES
from queuewright.model.hostlist import HostListError, names_in

HEAD_CHARS = 1_000_000
"""How far into a file its kind is looked for."""
MAX_TEXT_MB = 256
MAX_TEXT_LINES = 8_000_000
MAX_MENTIONS = 10 * MAX_NODES
"""A node is named again for each of its partitions, switches and devices."""

AnyPath = str | os.PathLike[str]


class ClusterLedger(Ledger):
    """Its errors do not end in the command that saves a history."""

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self.place if line is None else at(self.place, line)}: {cause}")


def at(file: str, line: int) -> str:
    return f"{file}, line {line}"


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def matches_by_line(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match with its line, in one pass over the text."""
    line, position = 1, 0
    for match in pattern.finditer(text):
        line += text.count("\n", position, position := match.start())
        yield line, match


def text_of(path: AnyPath) -> str:
    ledger = ClusterLedger(os.fspath(path))
    text, lines = "", 0
    with open_bytes(Path(path), ledger) as stream, closing(text_chunks(stream, ledger)) as chunks:
        for chunk in chunks:
            if not text and "\0" in chunk:
                raise ledger.error("It is not text. Unpack an archive, or save a workbook as CSV.")
            text += chunk
            lines += chunk.count("\n")
            if len(text) > MAX_TEXT_MB * 10**6 or lines > MAX_TEXT_LINES:
                limit = f"{MAX_TEXT_MB} MB of text or {MAX_TEXT_LINES:,} lines"
                raise ledger.error(f"It holds more than {limit}.")
    # What a terminal, a web page or a chat adds to text that is copied from it.
    if "\x1b" in text or "```" in text:
        text = re.sub(r"(?m)\x1b\[[0-9;]{0,20}m|^```\w*$", "", text)
    return text.replace("\N{NO-BREAK SPACE}", " ")


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Name the place in the errors of code that does not know it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


@contextmanager
def collector_paused() -> Iterator[None]:
    """Python would spend half the time looking for garbage among the nodes as they are made."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def names_at(host_lists: Sequence[tuple[str, str]], most: int = MAX_NODES) -> list[list[str]]:
    """The names in each pair of a host list and its place."""
    try:
        return names_in([text for text, _ in host_lists], most)
    except HostListError as error:
        raise InputError(f"{host_lists[error.index][1]}: {error}") from error
