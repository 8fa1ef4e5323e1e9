"""The result of `qw aggregate`."""

from collections.abc import Sequence
from pathlib import Path

from rich.table import Table

from queuewright.aggregation.study import Study
from queuewright.cli.terminal import Result, table
from queuewright.formats.aggregation_toml import plan_document
from queuewright.report import aggregation as words


def of_study(study: Study, outputs: Sequence[Path]) -> Result:
    schemes = {
        scheme: {
            "iterations_per_s": outcome.throughput,
            "gain_over_atp": study.gain_over_atp(outcome),
            "share_of_ideal": study.share_of_ideal(outcome),
            "share_in_switch": outcome.share_in_switch,
            "share_collided": outcome.share_collided,
            "completion_s": [job.completion_s for job in outcome.jobs],
        }
        for scheme, outcome in study.outcomes.items()
    }
    figures: dict[str, object] = {
        "simulation": True,
        "pool": study.pool,
        "mode": study.mode,
        "shrink": study.experiment.shrunk_by,
        **schemes[study.mode],
        "schemes": schemes,
        "target": study.target,
        "smallest_pools": study.smallest_pools,
        "plan": plan_document(study),
        "outputs": [str(path) for path in outputs],
    }
    lines: list[str | Table] = [
        " ".join(words.sentences(study)),
        "",
        _numbers(words.SCHEME_HEADINGS, list(words.scheme_rows(study).values())),
        "",
        _numbers(words.JOB_HEADINGS, words.job_rows(study)),
        *(f"Wrote {path}" for path in outputs),
    ]
    return Result(figures, lines, words.notes(study))


def _numbers(headings: list[str], rows: list[list[str]]) -> Table:
    grid = table(headings, rows)
    grid.columns[-1].justify = "right"
    return grid
