"""The options that say how to read a history."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from queuewright.analysis.study import Stages
    from queuewright.model.history import History

HistoryFile = Annotated[
    Path, Parameter(help="Output of sacct, or an SWF log. It may be compressed.")
]


@Parameter(name="*", group="Reading the history")
@dataclass(frozen=True)
class Reading:
    columns: str | None = None
    """For a file without a header: its fields, as given to sacct's --format."""
    timezone: str | None = None
    """The cluster's zone, such as Europe/Oslo. By default this machine's."""

    def history(self, path: Path | None, stage: "Stages") -> "History":
        from queuewright.formats import read_history, read_live_history

        if path is None:
            return read_live_history(on_slice=stage("Asking sacct for the last 90 days"))
        stage(f"Reading {path.name}")
        return read_history(path, columns=self.columns, timezone=self.timezone)
