"""The results of replays, comparisons and reports."""

from dataclasses import asdict
from pathlib import Path

from rich.table import Table

from queuewright.analysis.comparison import Outcome
from queuewright.analysis.fidelity import fidelity, plain_fidelity
from queuewright.analysis.metrics import summarize
from queuewright.analysis.study import Study
from queuewright.cli.results.histories import source
from queuewright.cli.terminal import Result, table
from queuewright.model.history import History
from queuewright.model.slurm import Settings
from queuewright.model.twin import Twin
from queuewright.report import accounting, answer, rules
from queuewright.report.words import counted, duration, interval, percent, signed_percent, who_loses
from queuewright.simulation.replay import recorded, replay
from queuewright.simulation.schedule import Schedule


def of_replay(schedule: Schedule, settings: Settings, output: Path | None) -> Result:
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
    return Result(
        figures, [said, *[f"Wrote {output}"] * bool(output)], [*_notes(schedule), *settings.notes]
    )


def of_comparison(outcomes: list[Outcome], settings: Settings) -> Result:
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
            outcome.name,
            duration(outcome.summary.mean_wait_s),
            "" if outcome is baseline else signed_percent(outcome.change.mean_wait),
            "" if outcome is baseline else interval(outcome.change),
            f"{outcome.summary.mean_bounded_slowdown:,.1f}",
            duration(outcome.summary.max_wait_s),
            "" if outcome is baseline else who_loses(outcome.change.loser),
        ]
        for outcome in outcomes
    ]
    if baseline.without_holds:
        headings.insert(4, "With holds, without")
        for row, outcome in zip(rows, outcomes, strict=True):
            both = (it.mean_wait for it in (outcome.with_holds, outcome.without_holds) if it)
            row.insert(4, "" if outcome is baseline else ", ".join(map(signed_percent, both)))
    lines: list[str | Table] = [table(headings, rows)]
    lines += [
        f"Under {it.name}, {counted(lost, 'job')} can never run, so its waits cannot be compared."
        for it in outcomes
        if (lost := len(it.schedule.never_fit) - len(baseline.schedule.never_fit)) > 0
    ]
    history, twin = baseline.schedule.history, baseline.schedule.twin
    if twin and history.has("start"):
        lines += ["", *_fit(recorded(history, twin=twin), baseline.schedule)[1]]
    figures = _setting(baseline.schedule) | {
        "policies": [outcome.figures() for outcome in outcomes]
    }
    return Result(figures, lines, [*_notes(baseline.schedule), *settings.notes])


def of_twin(twin: Twin, history: History, output: Path) -> Result:
    schedule, its = replay(history, twin=twin), twin.cluster.rules
    figures, said = (
        _fit(recorded(history, twin=twin), schedule)
        if history.has("start")
        else ({"held_share": 0.0}, [])
    )
    counts = {"outages": len(its.outages), "limits": len(its.limits), "output": str(output)}
    described = (f"{title}: {text}" for title, text in rules.of_twin(twin, history).items())
    return Result(
        _setting(schedule) | figures | counts,
        [*described, "", *said, f"Wrote {output}"],
        _notes(schedule),
    )


def _fit(record: Schedule, twins: Schedule) -> tuple[dict[str, object], list[str]]:
    fit, plain = fidelity(record, twins), plain_fidelity(record)
    figures = {
        "error": fit.error,
        "plain_error": plain.error,
        "grade": fit.grade,
        "recorded_mean_wait_s": fit.recorded_mean_wait_s,
        "replayed_mean_wait_s": fit.replayed_mean_wait_s,
        "held_share": record.held_share,
    }
    return dict(figures), [answer.trust(fit, plain), *answer.holds(record)]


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
        "twin": study.twin is not None,
        "grade": record and record.fidelity.grade,
        "held_share": record and record.schedule.held_share,
        "replayed_causes_s": replays and replays.causes.total_s,
        "accurate_limits_change": limits and limits.change.mean_wait,
        "policies": replays and [outcome.figures() for outcome in replays.policies],
        "output": str(output),
    }
    lines: list[str | Table] = [
        *["This site and its jobs are generated."] * study.history.generated,
        " ".join(answer.sentences(study)),
        *(f"  {signed_percent(s.mean_wait_change)} mean wait: {s.title}" for s in suggestions),
        *([answer.trust(record.fidelity, record.plain)] if record else []),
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
