"""Commands that move a history from one form to another."""

import queuewright as qw
from queuewright.cli.app import app
from queuewright.cli.options import Common, Output, check_output
from queuewright.cli.reading import HistoryFile, Reading


@app.command(sort_key=20)
def export(
    history: HistoryFile,
    /,
    *,
    output: Output,
    select: str | None = None,
    reading: Reading = Reading(),
    common: Common = Common(),
) -> None:
    """Write the history as a clean table, with one row for each run of a job.

    Args:
        output: The file to write: .csv, .parquet or .swf.
        select: Only these columns of the table, such as job_id,user,submit.
    """
    check_output(output, history)
    with common.working() as stage:
        from queuewright.cli.results import histories as results

        jobs = reading.history(history, stage)
        stage(f"Writing {output.name}")
        qw.write_jobs(jobs, output, select and select.replace(",", " ").lower().split())
    common.show(results.of_export(jobs, output))
