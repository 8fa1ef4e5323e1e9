"""The options that say how to read a history."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from queuewright.model.history import History
    from queuewright.simulation.running import Stages

HistoryFile = Annotated[
    Path,
    Parameter(help="A Slurm, PBS or SWF log, a table of jobs, a folder of them, or a site folder."),
]


@Parameter(name="*", group="Reading the history")
@dataclass(frozen=True)
class Reading:
    since: str | None = None
    """Only jobs submitted from then on: 2025-01-31, 2025-01-31T13:00, or 30d for days ago."""
    until: str | None = None
    """Only jobs submitted before then."""
    columns: str | None = None
    """For a file without a header: its fields in order, as given to sacct's --format."""
    map: tuple[str, ...] = ()
    """For a table with names of its own: which is which, as in submit=queued,run_s=minutes*60."""
    timezone: str | None = None
    """The cluster's zone, such as Europe/Oslo. By default this machine's."""

    def history(self, path: Path | Sequence[Path] | None, stage: "Stages") -> "History":
        from queuewright.formats import read_history, read_live_history

        if not path:
            period = "the last 90 days" if self.since is self.until is None else "the period"
            on_slice = stage(f"Asking sacct for {period}")
            return read_live_history(
                since=self.since, until=self.until, timezone=self.timezone, on_slice=on_slice
            )
        paths = [path] if isinstance(path, Path) else path
        stage(f"Reading {paths[0].name}" if len(paths) == 1 else f"Reading {len(paths):,} files")
        return read_history(
            paths,
            columns=self.columns,
            mapping=",".join(self.map),
            timezone=self.timezone,
            since=self.since,
            until=self.until,
        )
