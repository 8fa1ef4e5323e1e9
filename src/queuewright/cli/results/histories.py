"""The results of exports and imports."""

from dataclasses import asdict
from pathlib import Path

from queuewright.cli.terminal import Result
from queuewright.formats.site import Imported
from queuewright.model.history import History
from queuewright.report import accounting
from queuewright.report.words import counted


def of_export(history: History, output: Path) -> Result:
    figures = source(history) | {"jobs": len(history.jobs), "output": str(output)}
    notes = accounting.of_reading(history)
    if history.cluster and ".swf" not in output.name.lower():
        notes.append(
            f"A table has no place for the log's capacity, {accounting.describe(history.cluster)}."
            " To replay it on that, give --cluster."
        )
    return Result(figures, [f"Wrote {output}"], notes)


def of_import(history: History, imported: Imported, site: Path) -> Result:
    said = (
        f"Added {counted(imported.added, 'job')} to {site}, and updated {imported.updated:,}."
        f" It now holds {imported.jobs:,}."
    )
    figures = source(history) | asdict(imported) | {"site": str(site)}
    return Result(figures, [said], accounting.of_reading(history))


def source(history: History) -> dict[str, object]:
    return {
        "source": history.source,
        "rows_read": history.rows_read,
        "skipped": dict(history.skipped),
    }
