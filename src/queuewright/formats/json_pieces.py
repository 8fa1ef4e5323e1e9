"""A long list of jobs in JSON, decoded a few megabytes at a time.

A job takes several kilobytes, so a year of them does not fit in a login node's memory at once.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from queuewright.formats.ledger import Ledger

MAX_PIECE_CHARS = 2**30
_Job = TypeVar("_Job")


@dataclass(frozen=True)
class JsonKind(Generic[_Job]):
    title: str
    decode: Callable[[str], list[_Job]]
    between: str
    """Matches from one job into the next, with their comma as group 1. It has a key's quotes,
    which no string can hold unescaped."""
    opening: str
    """With `closing`, this makes a document of some jobs."""
    closing: str
    remark: str = ""

    def jobs(self, chunks: Iterable[str], ledger: Ledger) -> Iterator[list[_Job]]:
        count = 0
        for line, piece in self._pieces(chunks, ledger):
            try:
                jobs = self.decode(piece)
            except msgspec.ValidationError as error:
                cause = f"It is JSON, but not that of {self.title} ({error}). {self.remark}"
                raise ledger.error(cause.strip()) from error
            except (msgspec.DecodeError, RecursionError) as error:
                byte = re.search(r"\(byte ([0-9]+)\)", str(error))
                line += piece.encode()[: int(byte[1]) if byte else None].count(b"\n")
                raise ledger.error("The JSON is cut off or damaged here.", line) from error
            ledger.check_size(count := count + len(jobs))
            yield jobs

    def _pieces(self, chunks: Iterable[str], ledger: Ledger) -> Iterator[tuple[int, str]]:
        """Small documents, each with its first line's number."""
        line, held = 1, list[str]()
        for chunk in chunks:
            if held and (cut := re.search(self.between, chunk)):
                piece = "".join([*held, chunk[: cut.start(1)], self.closing])
                yield line, piece
                line += piece.count("\n")
                held, chunk = [self.opening], chunk[cut.end(1) :]
            held.append(chunk)
            if sum(map(len, held)) > MAX_PIECE_CHARS:
                raise ledger.error(f"It is JSON, but a gigabyte of it has no job of {self.title}.")
        yield line, "".join(held)
