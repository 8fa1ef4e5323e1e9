"""A file or pipe as text, read once and a few megabytes at a time."""

import io
import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
from xopen import xopen

from queuewright.formats.ledger import Ledger

CHUNK_CHARS = 2**23
MAX_LINE_BYTES = 2**24
MAX_LINES = 200_000_000
MAX_TEXT_GB = 200


@contextmanager
def open_bytes(path: Path, ledger: Ledger) -> Iterator[io.BufferedReader]:
    """The content of `path`, decompressed."""
    try:
        file = io.FileIO(path)
    except OSError as error:
        raise ledger.error(f"It cannot be read: {error.strerror}.") from error
    # Without a name xopen goes by content, and browsers do unpack a download yet keep its `.gz`.
    file.name = ""
    with io.BufferedReader(file) as packed, xopen(packed, "rb", threads=0) as unpacked:
        stream = io.BufferedReader(cast(Any, unpacked))
        with reading(ledger):
            stream.peek()
        yield stream


@contextmanager
def reading(ledger: Ledger) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each decompressor has error classes of its own
        raise ledger.error(f"It is cut off or damaged ({error}).") from error


def text_chunks(stream: io.BufferedReader, ledger: Ledger, chars: int = 0) -> Generator[str]:
    """UTF-8 or UTF-16, with any kind of line end. Slurm passes on whatever bytes users type."""
    encoding = json.detect_encoding(stream.peek()[:4])
    with io.TextIOWrapper(stream, encoding, errors="replace") as text:
        for _ in range(MAX_TEXT_GB * 10**9 // CHUNK_CHARS):
            with reading(ledger):
                chunk = text.read(chars or CHUNK_CHARS)
            if not chunk:
                return
            yield chunk
    raise ledger.error(f"It holds more than {MAX_TEXT_GB} GB of text. Save a shorter period.")


def chunks_of(*files: Path, chars: int = 0) -> Generator[str]:
    """The text of the files, one below the other."""
    for file in files:
        ledger = Ledger(str(file))
        with open_bytes(file, ledger) as stream:
            yield from text_chunks(stream, ledger, chars)
        yield "\n"


def head_of(file: Path) -> str:
    """How it begins, if it is text. A pipe can be read only once, so it is not looked into."""
    if not file.is_file():
        return ""
    with closing(chunks_of(file, chars=2**16)) as chunks:
        return "" if "\0" in (head := next(chunks)) else head


def line_blocks(chunks: Iterable[str], ledger: Ledger) -> Iterator[tuple[int, bytes]]:
    """Whole lines in UTF-8, with the number of the first. Only the last may lack a line end."""
    line, rest = 1, b""
    for chunk in map(str.encode, chunks):
        if cut := chunk.rfind(b"\n") + 1:
            if not (block := rest + memoryview(chunk)[:cut]).isspace():
                yield line, block
            line, rest = line + count_of(b"\n", chunk), b""
        rest += chunk[cut:]
        if len(rest) > MAX_LINE_BYTES:
            raise ledger.error(f"The line is longer than {MAX_LINE_BYTES:,} bytes.", line)
        if line > MAX_LINES:
            raise ledger.error(f"It has more than {MAX_LINES:,} lines. Save a shorter period.")
    if rest.strip():
        yield line, rest


def count_of(byte: bytes, data: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))
