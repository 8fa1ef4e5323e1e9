"""Commands that replay a history."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import queuewright as qw
from queuewright.cli.app import app
from queuewright.cli.hardware import Changes, Hardware, TwinFile
from queuewright.cli.options import (
    OUTPUT,
    Common,
    Output,
    check_output,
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
    quick: bool = False,
    anonymize: bool = False,
    twin: TwinFile = None,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    common: Common = Common(),
) -> None:
    """Write one HTML file that says why jobs waited and what would help.

    Args:
        history: A log, a table of jobs or a site folder. By default, sacct's last 90 days.
        output: The HTML file to write.
        quick: Use a plain replay, and do not calibrate a twin.
        anonymize: Replace every name with a random one, so that the file can be shared.
    """
    check_output(output, history, twin, *hardware.cluster)
    with common.working() as stage:
        from queuewright.cli.results import replays as results

        site = hardware.site(reading.history(history, stage), twin)
        site = site.anonymized() if anonymize else site
        study = qw.write_report(
            site.history,
            output,
            cluster=site.cluster,
            settings=site.settings,
            twin=site.twin,
            quick=quick,
            workers=common.workers,
            stage=stage,
        )
    common.show(results.of_report(study, output))


@app.command(sort_key=3)
def calibrate(
    history: HistoryFile,
    /,
    *,
    output: Output = Path("twin.toml"),
    no_holds: bool = False,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    common: Common = Common(),
) -> None:
    """Find the rules under which a replay behaves like the site, and save them as a twin.

    Args:
        output: The TOML file to write.
        no_holds: Explain the waits by rules alone, and treat no job as held by its owner.
    """
    check_output(output, history, *hardware.cluster)
    with common.working() as stage:
        from queuewright.cli.results import replays as results

        site = hardware.site(reading.history(history, stage))
        twin = qw.calibrate(
            site.history,
            cluster=site.cluster,
            settings=site.settings,
            holds=not no_holds,
            workers=common.workers,
            stage=stage,
        )
        qw.write_twin(twin, output)
        stage("Checking the twin")
        result = results.of_twin(twin, site.history, output)
    common.show(result)


@app.command(sort_key=4)
def replay(
    history: HistoryFile,
    /,
    *,
    policy: str | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    twin: TwinFile = None,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    changes: Changes = Changes(),
    common: Common = Common(),
) -> None:
    """Run the history's jobs again under one policy.

    Args:
        policy: fcfs, easy, conservative, slurm, sjf, saf, wfp3, unicep, f1 to f4, or your own
            FILE.py. By default the twin's own, or else easy.
        output: Where to write the schedule, as .csv or .parquet.
    """
    check_output(output, history, twin, *hardware.cluster)
    with common.working() as stage:
        from queuewright.cli.results import replays as results
        from queuewright.formats import write_table

        site = hardware.site(reading.history(history, stage), twin)
        (it,) = changes.applied(site, [site.policy(policy)])
        schedule = qw.replay(
            site.history,
            it.policy,
            cluster=it.cluster,
            twin=site.twin,
            load=it.load,
            progress=stage("Replaying"),
        )
        if output:
            stage(f"Writing {output.name}")
            write_table(schedule.table_parts(), output)
    common.show(results.of_replay(schedule, site.settings, output))


@app.command(sort_key=5)
def compare(
    history: HistoryFile,
    /,
    *,
    policy: tuple[str, ...] = (),
    twin: TwinFile = None,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    changes: Changes = Changes(),
    common: Common = Common(),
) -> None:
    """Replay under several policies or changes, and show what each gains and who loses.

    The baseline is the twin as it is, or without one the first policy before any change.

    Args:
        policy: Give it once for each. By default, all but conservative and slurm.
    """
    with common.working() as stage:
        from queuewright.analysis.comparison import DEFAULT_POLICIES, Variant, outcomes
        from queuewright.cli.results import replays as results

        site = hardware.site(reading.history(history, stage), twin)
        names = policy or ((None,) if changes.words else DEFAULT_POLICIES)
        policies = [site.policy(name) for name in names]
        variants = [
            replace(variant, name=", ".join(filter(None, (its.name, changes.words))))
            for its, variant in zip(policies, changes.applied(site, policies), strict=True)
        ]
        if site.twin or changes.words:
            variants.insert(0, Variant(None if site.twin else policies[0], site.ruled))
        found = outcomes(site.history, variants, site.twin, common.workers, stage("Replaying"))
    common.show(results.of_comparison(found, site.settings))
