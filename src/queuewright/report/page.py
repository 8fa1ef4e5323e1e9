"""The report as one HTML file that needs no network."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from queuewright.analysis.groups import labels, waits_by
from queuewright.analysis.study import Study, study
from queuewright.analysis.what_if import MAX_WAIT_RATIO
from queuewright.errors import InputError
from queuewright.formats import atomic_output
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.slurm import Settings
from queuewright.model.twin import Twin
from queuewright.report import accounting, answer, charts, demand, rules, words
from queuewright.report.html import filled
from queuewright.simulation.replay import with_rules
from queuewright.simulation.running import Stages
from queuewright.twin.calibrate import calibrate, why_no_twin

_GROUPS_SHOWN = 12
_GROUPINGS = {
    "size": "size",
    "partition": "partition",
    "gpu_type": "GPU type",
    "account": "account",
}


def write_report(
    history: History,
    path: str | os.PathLike[str] = "report.html",
    *,
    cluster: Cluster | None = None,
    settings: Settings | None = None,
    twin: Twin | None = None,
    quick: bool = False,
    workers: int | None = None,
    stage: Stages = lambda name: None,
) -> Study:
    """Study a history and write its report. Return the figures behind it.

    Unless a twin is given, or the report is to be `quick`, one is calibrated.
    """
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(f"{path}: The report is a web page, so its name must end in .html.")
    no_twin = (
        None
        if twin
        else "a quick report was asked for"
        if quick
        else why_no_twin(history, settings)
    )
    if twin is None and no_twin is None:
        twin = calibrate(history, cluster=cluster, settings=settings, workers=workers, stage=stage)
        cluster = None
    else:
        cluster = with_rules(history, cluster, twin, (settings or Settings()).rules)
    found = replace(study(history, cluster, twin, workers, stage), no_twin=no_twin)
    stage("Drawing the report")
    page = render(found)
    with atomic_output(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return found


def render(found: Study) -> str:
    return filled(
        "report.html",
        **vars(found),
        period=answer.period(found),
        sentences=answer.sentences(found),
        suggestions=answer.suggestions(found),
        trust=found.record and answer.trust(found.record.fidelity, found.record.plain),
        twin_rules=found.twin and rules.of_twin(found.twin, found.history),
        holds=found.record and answer.holds(found.record.schedule),
        cause_words=words.CAUSE_WORDS,
        max_wait_ratio=MAX_WAIT_RATIO,
        groups={title: (by, waits_by(found.jobs, by)) for by, title in _GROUPINGS.items()},
        groups_shown=_GROUPS_SHOWN,
        accounting=accounting.of_study(found),
        **_figures(found),
    )


def _figures(found: Study) -> dict[str, Any]:
    lane_kind = charts.lane_kind(found)
    cluster = found.replays.baseline.cluster if found.replays else None
    ahead = demand.demand_ahead(found.history, cluster, found.twin)
    figures = ahead.figures | {
        "use": charts.use_and_queue(found),
        "gantt": charts.gantt(found, labels(found.jobs, lane_kind)),
    }
    if found.record and len(found.record.fidelity.periods) > 1:
        figures["fidelity"] = charts.record_and_replay(found.history, found.record.fidelity)
    still_runs = pl.col("state").eq_missing("RUNNING")
    with_limit = found.jobs.filter(pl.col("limit_s") > 0, pl.col("run_s") >= 0, ~still_runs)
    limit_use = None
    if len(with_limit):
        figures["limits"] = charts.limits_against_use(with_limit)
        used = pl.col("run_s") / pl.col("limit_s")
        limit_use = with_limit.select(median=used.median(), to_the_end=(used >= 0.99).mean()).row(
            0, named=True
        )
    return {
        "figures": figures,
        "lane_kind": lane_kind.removesuffix("_id"),
        "limit_use": limit_use,
        "demand": ahead,
    }
