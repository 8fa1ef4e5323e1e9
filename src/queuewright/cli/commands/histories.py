"""Commands that move a history from one form to another."""

from pathlib import Path

import queuewright as qw
from queuewright.cli.app import app
from queuewright.cli.options import Common, Output, check_output
from queuewright.cli.reading import HistoryFile, Reading
from queuewright.errors import InputError


@app.command(sort_key=20)
def export(
    history: HistoryFile,
    /,
    *,
    output: Output,
    select: str | None = None,
    anonymize: bool = False,
    reading: Reading = Reading(),
    common: Common = Common(),
) -> None:
    """Write the history as a clean table, with one row for each run of a job.

    Args:
        output: The file to write: .csv, .parquet or .swf.
        select: Only these columns of the table, such as job_id,user,submit.
        anonymize: Replace every name with a random one, so that the file can be shared.
    """
    check_output(output, history)
    with common.working() as stage:
        from queuewright.cli.results import histories as results
        from queuewright.formats import Anonymizer
        from queuewright.formats.read import files_in

        check_output(output, *files_in(history))
        jobs = reading.history(history, stage)
        if anonymize:
            stage("Replacing names")
            jobs = Anonymizer().history(jobs)
        stage(f"Writing {output.name}")
        qw.write_jobs(jobs, output, select and select.replace(",", " ").lower().split())
    common.show(results.of_export(jobs, output))


@app.command(name="import", sort_key=21)
def import_(
    *histories: Path, site: Path, reading: Reading = Reading(), common: Common = Common()
) -> None:
    """Add jobs to a site folder, which then serves as a history. Made to be run from cron.

    Args:
        histories: Files or folders. Without any, sacct is asked for what is new.
        site: The folder. It is made if need be, for its owner's eyes only.
    """
    if site.exists() and not site.is_dir():
        raise InputError(f"{site} is a file. Give --site a folder.")
    # Once it is a site folder, the files that are put in it would no longer be read.
    if site.exists() and any(path.exists() and path.samefile(site) for path in histories):
        raise InputError(f"{site} is also an input. Give --site a folder of its own.")
    with common.working() as stage:
        from queuewright.cli.results import histories as results
        from queuewright.formats.sacct_live import read_what_is_new
        from queuewright.formats.site import import_history

        if histories or reading.since or reading.until:
            jobs, asked_until = reading.history(histories, stage), None
        else:
            on_slice = stage("Asking sacct for what is new")
            jobs, asked_until = read_what_is_new(site, reading.timezone, on_slice)
        stage(f"Adding to {site.name}")
        imported = import_history(jobs, site, asked_until=asked_until)
    common.show(results.of_import(jobs, imported, site))
