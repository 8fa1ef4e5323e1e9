"""The results of replays, comparisons and reports."""

from dataclasses import asdict
from pathlib import Path

from rich.table import Table

from queuewright.analysis.comparison import Outcome
from queuewright.analysis.metrics import summarize
from queuewright.analysis.study import Study
from queuewright.cli.results.histories import source
from queuewright.cli.terminal import Result, table
from queuewright.report import accounting, answer
from queuewright.report.words import counted, duration, interval, percent, signed_percent, who_loses
from queuewright.simulation.schedule import Schedule


def of_replay(schedule: Schedule, output: Path | None) -> Result:
    summary = summarize(schedule)
    use = {"CPUs": summary.cpu_use, "GPUs": summary.gpu_use}
    in_use = " and ".join(
        f"{percent(share)} of {name}" for name, share in use.items() if share is not None
    )
    said = (
        f"Under {schedule.name}, {counted(summary.jobs, 'job')} wait"
        f" {duration(summary.mean_wait_s)} on average and {duration(summary.max_wait_s)} at worst."
        " Mean bounded slowdown is"
        f" {summary.mean_bounded_slowdown:,.1f}, with {in_use} in use."
    )
    figures = _setting(schedule) | {"policy": schedule.name, **vars(summary)}
    figures["output"] = output and str(output)
    return Result(figures, [said, *[f"Wrote {output}"] * bool(output)], _notes(schedule))


def of_comparison(outcomes: list[Outcome]) -> Result:
    headings = [
        "Policy",
        "Mean wait",
        "Change",
        "90% interval",
        "Slowdown",
        "Worst wait",
        "Who waits longer",
    ]
    baseline = outcomes[0]
    rows = [
        [
            outcome.schedule.name,
            duration(outcome.summary.mean_wait_s),
            "" if outcome is baseline else signed_percent(outcome.change.mean_wait),
            "" if outcome is baseline else interval(outcome.change),
            f"{outcome.summary.mean_bounded_slowdown:,.1f}",
            duration(outcome.summary.max_wait_s),
            "" if outcome is baseline else who_loses(outcome.change.loser),
        ]
        for outcome in outcomes
    ]
    figures = _setting(baseline.schedule) | {
        "policies": [outcome.figures() for outcome in outcomes]
    }
    return Result(figures, [table(headings, rows)], _notes(baseline.schedule))


def of_report(study: Study, output: Path) -> Result:
    record, replays = study.record, study.replays
    suggestions, limits = answer.suggestions(study), replays and replays.accurate_limits
    figures = (_setting(replays.baseline) if replays else source(study.history)) | {
        **vars(study.waits),
        "generated": study.history.generated,
        "answer": answer.sentences(study),
        "suggestions": [asdict(suggestion) for suggestion in suggestions],
        "recorded_causes_s": record and record.causes.total_s,
        "overbooked_jobs": record and record.causes.overbooked_jobs,
        "replay_error": record and record.fidelity.error,
        "replayed_causes_s": replays and replays.causes.total_s,
        "accurate_limits_change": limits and limits.change.mean_wait,
        "policies": replays and [outcome.figures() for outcome in replays.policies],
        "output": str(output),
    }
    lines: list[str | Table] = [
        *["This site and its jobs are generated."] * study.history.generated,
        " ".join(answer.sentences(study)),
        *(f"  {signed_percent(s.mean_wait_change)} mean wait: {s.title}" for s in suggestions),
        *([answer.trust(record.fidelity)] if record else []),
        f"Wrote {output}",
    ]
    return Result(figures, lines, accounting.of_study(study))


def _setting(schedule: Schedule) -> dict[str, object]:
    cluster = schedule.cluster
    return source(schedule.history) | {
        "cluster": {
            "nodes": len(cluster.nodes),
            "cpus": cluster.cpus,
            "gpus": cluster.gpus,
            "origin": cluster.origin,
        },
        "never_fit": len(schedule.never_fit),
    }


def _notes(schedule: Schedule) -> list[str]:
    return accounting.of_reading(schedule.history) + accounting.of_replay(schedule)
