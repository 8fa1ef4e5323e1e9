"""Write tables and histories, so that no file is ever left half written."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl
import polars.selectors as cs
from xopen import xopen

from queuewright.errors import InputError
from queuewright.formats.cells import as_text_cells
from queuewright.formats.jobs_table import clock_metadata
from queuewright.formats.swf import write_swf
from queuewright.model.history import JOB_SCHEMA, History

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_ROWS_PER_WRITE = 200_000


@contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, whose content replaces that of `path` only if the block succeeds.

    A link is followed, and a file that is replaced keeps its permissions. A pipe or a device,
    such as /dev/stdout, gets the content once it is complete.
    """
    path = Path(path)
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file.")
        streamed = _is_stream(path)
        target = path if streamed else Path(os.path.realpath(path))
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{path} cannot be written: it is read-only.")
        beside = None if streamed else target.parent
        # In a private folder the draft can have its real name, and get the usual permissions.
        with tempfile.TemporaryDirectory(prefix=".queuewright-", dir=beside) as folder:
            draft = Path(folder, path.name)
            yield draft
            with draft.open("rb") as content:
                if streamed:
                    with target.open("ab") as stream:
                        shutil.copyfileobj(content, stream)
                    return
                os.fsync(content.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def _is_stream(path: Path) -> bool:
    # /dev/stdout leads to a plain file when the shell redirects it, and that must not be replaced.
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/[0-9]+", str(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


def write_table(parts: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write the parts of a table as Parquet, or CSV that may be compressed, as the name says."""
    _write_parts(parts, Path(path), _ending(Path(path), (".csv", ".parquet")))


def write_jobs(
    history: History, path: str | os.PathLike[str], columns: Sequence[str] | None = None
) -> None:
    """Write the jobs, or some of their `columns`, as CSV, Parquet or SWF."""
    path = Path(path)
    ending = _ending(path, (".csv", ".parquet", ".swf"))
    if ending == ".swf":
        if columns:
            raise InputError("SWF has fixed columns. To choose them, write .csv or .parquet.")
        with _opened(path) as file:
            write_swf(history, file)
        return
    names = list(dict.fromkeys(columns or JOB_SCHEMA))
    if unknown := [name for name in names if name not in JOB_SCHEMA]:
        raise InputError(f"Jobs have no column {unknown[0]!r}. They have {', '.join(JOB_SCHEMA)}.")
    jobs = history.jobs.select(names)
    _write_parts(
        jobs.iter_slices(_ROWS_PER_WRITE) if len(jobs) else [jobs],
        path,
        ending,
        clock_metadata(history),
    )


def _ending(path: Path, endings: Sequence[str]) -> str:
    compressed = path.suffix in _COMPRESSED
    ending = (path.with_suffix("") if compressed else path).suffix.lower()
    if not ending and _is_stream(path):
        return ".csv"
    if ending not in endings or (compressed and ending == ".parquet"):
        raise InputError(
            f"{path}: The name must end in {' or '.join(endings)}."
            f" To compress text, add {' or '.join(_COMPRESSED)}."
        )
    return ending


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with atomic_output(path) as draft, xopen(draft, "wb", threads=0) as file:
        yield file


def _write_parts(
    parts: Iterable[pl.DataFrame], path: Path, ending: str, metadata: dict[str, str] | None = None
) -> None:
    with _opened(path) as file:
        if ending == ".parquet":
            pl.concat(parts).write_parquet(file, metadata=metadata)
            return
        for number, part in enumerate(parts):
            cells = part.with_columns(
                as_text_cells(cs.string(include_categorical=True) | cs.enum()),
                cs.float().cast(pl.String).str.strip_suffix(".0"),
            )
            # Given a compressed file, Polars would write past the compressor to its descriptor.
            file.write(cells.write_csv(include_header=number == 0).encode())
