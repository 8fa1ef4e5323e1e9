"""A history from whatever the user names: a file, several, a folder of them, or a site folder."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clock import check_zone
from queuewright.formats.layout import head_lines
from queuewright.formats.ledger import Ledger, NoJobsError
from queuewright.formats.mapping import parse_mapping
from queuewright.formats.pbs.log import is_pbs_log, read_pbs_log
from queuewright.formats.period import Moment, within
from queuewright.formats.recognise import Reader
from queuewright.formats.runs import REPEATS, as_record, merged
from queuewright.formats.site import is_site, read_site
from queuewright.formats.source import chunks_of, head_of
from queuewright.formats.traces import pai
from queuewright.model.history import History

MAX_FILES = 20_000

Place = str | os.PathLike[str]


def read_history(
    path: Place | Sequence[Place],
    *,
    columns: str | Sequence[str] | None = None,
    mapping: str | Mapping[str, str] | None = None,
    timezone: str | None = None,
    since: Moment | None = None,
    until: Moment | None = None,
) -> History:
    """Read a file in any known format, compressed or not, or several, a folder or a site folder.

    `columns` names the fields of a table that has no header, as sacct's `--format` did.
    `mapping` says which of a table's columns give ours, as in `{"run_s": "minutes*60"}`.
    `timezone` is the cluster's, such as "Europe/Oslo". By default it is this machine's.
    `since` and `until` keep the jobs submitted from the one up to, but not at, the other.
    """
    check_zone(timezone)
    reader = Reader(columns, parse_mapping(mapping), timezone)
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else [*map(Path, path)]
    if len(paths) == 1 and is_site(paths[0]):
        return read_site(paths[0], timezone, since, until)
    if len(paths) == 1 and not paths[0].is_dir():
        return within(_one(paths[0], reader), since, until)
    place = str(paths[0]) if len(paths) == 1 else f"{len(paths):,} files"
    files = [file for it in paths for file in files_in(it)]
    return within(_several(files, reader, place), since, until)


def files_in(path: Path) -> list[Path]:
    """What is read when `path` is given. A site folder counts as one file."""
    if not path.is_dir() or is_site(path):
        return [path]
    try:
        files = sorted(it for it in path.iterdir() if it.is_file() and not it.name.startswith("."))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if len(files) > MAX_FILES:
        raise InputError(f"{path} has more than {MAX_FILES:,} files. Give some of them.")
    return files


def _one(path: Path, reader: Reader) -> History:
    return read_site(path, reader.timezone) if is_site(path) else reader.read(path)


def _several(files: Sequence[Path], reader: Reader, place: str) -> History:
    """Days of a PBS log are one log, and PAI's tables one trace. Other files are merged."""
    ledger = Ledger(place, has_lines=False)
    logs = dict.fromkeys(file for file in files if is_pbs_log(head_lines(head_of(file))))
    others = [file for file in files if file not in logs]
    if tables := reader.pai_tables(others, ledger):
        if unread := len(files) - len(tables):
            ledger.notes.append(f"{unread:,} of the files are not needed, and were not read.")
        return pai.pai_history(tables, ledger)
    histories = []
    if logs:
        with closing(chunks_of(*logs)) as chunks:
            histories.append(read_pbs_log(chunks, reader.timezone, ledger))
    empty = 0
    for file in others:
        try:
            histories.append(_one(file, reader))
        except NoJobsError:
            empty += 1
        ledger.check_size(sum(len(history.jobs) for history in histories))
    if not histories:
        raise NoJobsError(f"{place}: No file in it has jobs, and it is not a site folder.")
    notes = [f"{empty:,} of the files had no jobs."] if empty else []
    return _merged(histories, Path(place).name or place, notes)


def _merged(histories: Sequence[History], source: str, notes: list[str]) -> History:
    first, jobs = histories[0], histories[0].jobs
    if other := next((it for it in histories if it.epoch_s != first.epoch_s), None):
        raise InputError(
            f"{first.source} and {other.source} count time from different moments. Give one."
        )
    if len(histories) > 1:
        jobs = merged([as_record(it) for it in histories]).sort("submit", maintain_order=True)
    skipped = sum((Counter(history.skipped) for history in histories), Counter[str]())
    skipped[REPEATS] += sum(len(history.jobs) for history in histories) - len(jobs)
    return replace(
        first,
        jobs=jobs,
        source=source,
        skipped=dict((+skipped).most_common()),
        notes=(*dict.fromkeys(note for it in histories for note in it.notes), *notes),
        caveat=next(filter(None, (history.caveat for history in histories)), None),
    )
