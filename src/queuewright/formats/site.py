"""A site folder: the jobs of every import, each once, in a Parquet file for each month.

`site.json` names the files that count. An import writes new files under new names and then replaces
`site.json` in one step, so whenever it stops, the folder holds either all of it or none.
"""

import io
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import polars as pl
from filelock import FileLock, Timeout
from msgspec import Meta, Struct

from queuewright.errors import InputError
from queuewright.formats.clock import is_zone
from queuewright.formats.ledger import Ledger, NoJobsError
from queuewright.formats.period import OUTSIDE, Moment, bounds, outside, within
from queuewright.formats.runs import as_record, merged
from queuewright.formats.table import joined
from queuewright.model.cluster import Cluster
from queuewright.model.history import JOB_SCHEMA, History

VERSION = 1
MANIFEST = "site.json"
LOCK_TIMEOUT_S = 3600

_PART = r"jobs-[-+0-9]+\.[0-9a-f]{8}\.parquet"
_DRAFT, _LOCK = ".site.json.draft", ".lock"
_READ_ATTEMPTS = 20
_NOTES_KEPT = 20


class _Part(Struct):
    """The jobs submitted in one month, in UTC."""

    file: Annotated[str, Meta(pattern=f"^{_PART}$")]
    jobs: int
    first_submit: int
    last_submit: int
    latest: int
    """The last time at which any of them is known to have waited or run."""


class _Versioned(Struct):
    format: Literal["queuewright site"]
    version: int


class _Manifest(_Versioned):
    months: dict[str, _Part] = {}
    epoch_s: int | None = 0
    timezone: str = "UTC"
    pool_cpus: int | None = None
    """The capacity that a log's header stated."""
    notes: tuple[str, ...] = ()
    caveat: str | None = None
    generated: bool = False
    asked_until: int | None = None
    """sacct has been asked for everything up to this Unix time."""


@dataclass(frozen=True)
class Imported:
    added: int
    updated: int
    """Jobs that the site knew, in an earlier state or with fewer fields."""
    jobs: int
    """In the site, afterwards."""


def is_site(folder: Path) -> bool:
    return os.path.exists(folder / MANIFEST) or bool(_parts_in(folder))  # noqa: PTH110


def complete_until(folder: Path) -> int | None:
    """The Unix time from which sacct may have something new. None for a site without jobs."""
    if not is_site(folder) or not (site := _manifest(folder)).months:
        return None
    if site.epoch_s != 0:
        raise InputError(f"The jobs in {folder} have a clock of their own. Use another folder.")
    return site.asked_until or max(part.latest for part in site.months.values())


def read_site(
    folder: Path,
    timezone: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> History:
    """It takes no lock, so it needs no right to write, and never holds up an import."""
    for _ in range(_READ_ATTEMPTS):
        site = _manifest(folder)
        try:
            return _history(folder, site, timezone or site.timezone, since, until)
        except InputError:
            if _manifest(folder) == site:
                raise
    raise InputError(f"{folder} changed each time that it was read. Try when imports have ended.")


def _history(
    folder: Path, site: _Manifest, timezone: str, since: Moment | None, until: Moment | None
) -> History:
    parts = sorted(site.months.values(), key=lambda part: part.first_submit)
    if not parts:
        raise NoJobsError(f"{folder} has no jobs yet. Add some with qw import.")
    first, last = bounds(since, until, site.epoch_s, timezone)
    needed = [part for part in parts if part.latest >= first and part.first_submit < last]
    if not any(part.last_submit >= first for part in needed):
        span = parts[0].first_submit, parts[-1].last_submit
        raise outside(str(folder), span, site.epoch_s, timezone)
    Ledger(str(folder), cure="Pick one with --since.").check_size(sum(it.jobs for it in needed))
    unread = sum(part.jobs for part in parts) - sum(part.jobs for part in needed)
    origin = "taken from the log's header"
    history = History(
        _jobs(folder, needed),
        source=folder.resolve().name,
        cluster=Cluster.flat(site.pool_cpus, origin=origin) if site.pool_cpus else None,
        skipped={OUTSIDE: unread} if unread else {},
        notes=tuple(f"Noted in an import: {note}" for note in site.notes),
        caveat=site.caveat,
        epoch_s=site.epoch_s,
        timezone=timezone,
        generated=site.generated,
    )
    return within(history, since, until)


def import_history(
    history: History, site: str | os.PathLike[str], *, asked_until: int | None = None
) -> Imported:
    """Add the jobs to the site folder, which is made if need be. Another import is waited for."""
    folder = Path(site)
    with _locked(folder):
        old = _manifest(folder)
        if old.months and old.epoch_s != history.epoch_s:
            raise InputError(
                f"{history.source} counts time from another moment than the jobs in {folder}."
                " Import it into a folder of its own."
            )
        try:
            months, imported = _write_months(folder, old, history)
            _commit(folder, _described(old, history, months, asked_until))
        finally:
            _tidy(folder)
    return imported


def _write_months(
    folder: Path, old: _Manifest, history: History
) -> tuple[dict[str, _Part], Imported]:
    """Merge the jobs into each month that may hold an earlier state of one of them."""
    if (new := as_record(history)).is_empty():
        return old.months, Imported(0, 0, sum(part.jobs for part in old.months.values()))
    month = (
        pl.from_epoch(pl.col("submit") + (history.epoch_s or 0)).dt.truncate("1mo").alias("month")
    )
    earliest, months = new.select(pl.min("submit")).item(), dict(old.months)
    named = new.select(month.unique().dt.strftime("%Y-%m")).to_series().to_list()
    touched = [name for name, it in months.items() if name in named or it.latest >= earliest]
    before = _jobs(folder, [months.pop(name) for name in touched]) if touched else new.clear()
    after = merged([before, new])

    rows = after.select(month).with_row_index().group_by("month").agg("index")
    for name, chosen in zip(rows["month"].dt.strftime("%Y-%m"), rows["index"], strict=True):
        # Ids break ties as numbers would, so the order does not depend on that of the imports.
        order = "submit", pl.col("job_id").str.len_bytes(), "job_id", "start"
        jobs, content = after[chosen].sort(order, maintain_order=True), io.BytesIO()
        jobs.write_parquet(content)
        file = f"jobs-{name}.{secrets.token_hex(4)}.parquet"
        _write(folder / file, content.getvalue())
        submit, times = pl.col("submit"), pl.col("submit", "start", "end")
        span = jobs.select(a=submit.min(), b=submit.max(), c=pl.max_horizontal(times.max()))
        months[name] = _Part(file, len(jobs), *span.row(0))

    def fingerprints(jobs: pl.DataFrame) -> pl.Series:
        return jobs.select(JOB_SCHEMA.names()).hash_rows()

    changed = len(before) and (~fingerprints(before).is_in(fingerprints(after).implode())).sum()
    total = sum(part.jobs for part in months.values())
    return dict(sorted(months.items())), Imported(len(after) - len(before), int(changed), total)


def _described(
    old: _Manifest, history: History, months: dict[str, _Part], asked_until: int | None
) -> _Manifest:
    # Nightly notes differ only in their figures and examples. The latest stands for them all.
    notes = {re.sub("`[^`]*`|[0-9,]", "", note): note for note in (*old.notes, *history.notes)}
    is_pool = history.cluster and [node.pooled for node in history.cluster.nodes] == [True]
    return msgspec.structs.replace(
        old,
        months=months,
        epoch_s=history.epoch_s,
        timezone=old.timezone if old.months and old.timezone != "UTC" else history.timezone,
        pool_cpus=history.cluster.cpus if history.cluster and is_pool else old.pool_cpus,
        notes=tuple(notes.values())[-_NOTES_KEPT:],
        caveat=history.caveat or old.caveat,
        generated=history.generated or old.generated,
        asked_until=max(asked_until or 0, old.asked_until or 0) or None,
    )


def _manifest(folder: Path) -> _Manifest:
    path = folder / MANIFEST
    try:
        content = path.read_bytes()
        if (version := msgspec.json.decode(content, type=_Versioned).version) > VERSION:
            raise InputError(
                f"{folder} is in format {version}, and this release reads up to {VERSION}."
                " Upgrade Queuewright."
            )
        site = msgspec.json.decode(content, type=_Manifest)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or not Queuewright's ({error}).") from error
    return site if is_zone(site.timezone) else msgspec.structs.replace(site, timezone="UTC")


def _jobs(folder: Path, parts: list[_Part]) -> pl.DataFrame:
    """Columns that a file lacks, since a later release added them, are empty."""
    tables = [JOB_SCHEMA.to_frame()]
    for part in parts:
        path, cure = folder / part.file, "Restore it from a backup, or import into a new folder."
        try:
            tables.append(pl.read_parquet(path.read_bytes()))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. {cure}") from error
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{path} is damaged. {cure}") from error
        if len(tables[-1]) != part.jobs:
            raise InputError(f"{path} does not hold the {part.jobs:,} jobs it should. {cure}")
    whole = pl.concat(tables, how="diagonal_relaxed")
    tables.clear()
    return joined([whole])


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, timeout=LOCK_TIMEOUT_S, mode=0o600):
            # Jobs without a manifest are then always a sign of damage, and never tidied away.
            if not is_site(folder):
                _commit(folder, _Manifest("queuewright site", VERSION))
            yield
    except Timeout as error:
        raise InputError(f"Another import has held {folder} for {LOCK_TIMEOUT_S} s.") from error
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror or error}.") from error


def _write(path: Path, content: bytes) -> None:
    """For the owner alone, unless the owner has opened the manifest to others."""
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        with suppress(FileNotFoundError):
            path.chmod((path.parent / MANIFEST).stat().st_mode & 0o666)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _commit(folder: Path, site: _Manifest) -> None:
    _write(folder / _DRAFT, msgspec.json.format(msgspec.json.encode(site)) + b"\n")
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)  # after a power cut, the files must be there if the manifest is
        (folder / _DRAFT).replace(folder / MANIFEST)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _parts_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("jobs-*.parquet") if re.fullmatch(_PART, path.name)]


def _tidy(folder: Path) -> None:
    """Remove the files that an import has replaced, or that one left when it was stopped."""
    current = {part.file for part in _manifest(folder).months.values()}
    for path in (*_parts_in(folder), folder / _DRAFT):
        if path.name not in current:
            path.unlink(missing_ok=True)
