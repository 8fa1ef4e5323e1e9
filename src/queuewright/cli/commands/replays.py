"""Commands that replay a history."""

from pathlib import Path
from typing import Annotated

import queuewright as qw
from queuewright.cli.app import app
from queuewright.cli.hardware import Hardware, ScaledHardware
from queuewright.cli.options import (
    OUTPUT,
    Common,
    Output,
    check_output,
    policy_named,
)
from queuewright.cli.reading import HistoryFile, Reading


@app.command(sort_key=1)
def demo(*, output: Output = Path("report.html"), common: Common = Common()) -> None:
    """Report on a generated site. Needs no input.

    Args:
        output: The HTML file to write.
    """
    check_output(output)
    with common.working() as stage:
        from queuewright.cli.results import replays as results

        stage("Generating a site")
        study = qw.write_report(qw.demo_history(), output, workers=common.workers, stage=stage)
    common.show(results.of_report(study, output))


@app.command(sort_key=2)
def report(
    history: Path | None = None,
    /,
    *,
    output: Output = Path("report.html"),
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    common: Common = Common(),
) -> None:
    """Write one HTML file that says why jobs waited and what would help.

    Args:
        history: Output of sacct, or an SWF log. Without one, sacct is asked for the last 90 days.
        output: The HTML file to write.
    """
    check_output(output, history, *hardware.cluster)
    with common.working() as stage:
        from queuewright.cli.results import replays as results

        jobs = reading.history(history, stage)
        cluster = hardware.described(jobs)
        study = qw.write_report(jobs, output, cluster=cluster, workers=common.workers, stage=stage)
    common.show(results.of_report(study, output))


@app.command(sort_key=3)
def replay(
    history: HistoryFile,
    /,
    *,
    policy: str = "easy",
    output: Annotated[Path | None, OUTPUT] = None,
    reading: Reading = Reading(),
    hardware: ScaledHardware = ScaledHardware(),
    common: Common = Common(),
) -> None:
    """Run the history's jobs again under one policy.

    Args:
        policy: fcfs, easy, conservative, sjf, saf, wfp3, unicep, f1 to f4, or your own FILE.py.
        output: Where to write the schedule, as .csv or .parquet.
    """
    check_output(output, history, *hardware.cluster)
    with common.working() as stage:
        from queuewright.cli.results import replays as results
        from queuewright.formats import write_table

        chosen, jobs = policy_named(policy), reading.history(history, stage)
        cluster = hardware.described(jobs)
        schedule = qw.replay(jobs, chosen, cluster=cluster, progress=stage("Replaying"))
        if output:
            stage(f"Writing {output.name}")
            write_table(schedule.table_parts(), output)
    common.show(results.of_replay(schedule, output))


@app.command(sort_key=4)
def compare(
    history: HistoryFile,
    /,
    *,
    policy: tuple[str, ...] = (),
    reading: Reading = Reading(),
    hardware: ScaledHardware = ScaledHardware(),
    common: Common = Common(),
) -> None:
    """Replay under several policies, and show what each gains and who loses.

    Args:
        policy: Give it once for each, the baseline first. By default, all but conservative.
    """
    with common.working() as stage:
        from queuewright.analysis.comparison import DEFAULT_POLICIES, outcomes
        from queuewright.cli.results import replays as results

        chosen = [policy_named(name) for name in policy or DEFAULT_POLICIES]
        jobs = reading.history(history, stage)
        found = outcomes(jobs, chosen, hardware.described(jobs), common.workers, stage("Replaying"))
    common.show(results.of_comparison(found))
