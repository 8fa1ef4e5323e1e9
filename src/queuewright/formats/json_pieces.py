"""A long list of jobs in JSON, decoded a few megabytes at a time.

A job takes several kilobytes, so a year of them does not fit in a login node's memory at once.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import msgspec
import polars as pl

from queuewright.formats.ledger import Ledger

MAX_PIECE_CHARS = 2**30


@dataclass(frozen=True)
class JsonKind:
    title: str
    decode: Callable[[str], pl.DataFrame]
    between: str
    """Matches from one job into the next, with their comma as group 1. It has a key's quotes,
    which no string can hold unescaped."""
    opening: str
    """With `closing`, this makes a document of some jobs."""
    closing: str
    remark: str = ""

    def rows(self, chunks: Iterable[str], ledger: Ledger) -> Iterator[pl.DataFrame]:
        count = 0
        for line, piece in self._pieces(chunks, ledger):
            try:
                rows = self.decode(piece)
            except msgspec.ValidationError as error:
                cause = f"It is JSON, but not that of {self.title} ({error}). {self.remark}"
                raise ledger.error(cause.strip()) from error
            except (msgspec.DecodeError, RecursionError) as error:
                byte = re.search(r"\(byte ([0-9]+)\)", str(error))
                line += piece.encode()[: int(byte[1]) if byte else None].count(b"\n")
                raise ledger.error("The JSON is cut off or damaged here.", line) from error
            ledger.check_size(count := count + len(rows))
            yield rows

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
