"""The results of `qw forecast`."""

from pathlib import Path

import polars as pl
import polars.selectors as cs
from rich.table import Table

from queuewright.cli.terminal import Result, table
from queuewright.forecast.demand.forecast import DemandForecast
from queuewright.forecast.types.forecast import TypeForecast
from queuewright.formats.plain_table import PlainTable
from queuewright.model.history import History
from queuewright.report import accounting, words

_MOST_ROWS = 20


def of_types(
    found: TypeForecast, source: History | PlainTable, is_test: bool, output: Path | None
) -> Result:
    overall = found.scores.row(0, named=True) if found.tested else {}
    forecasts = found.table["predicted"].value_counts().sort("predicted")
    figures: dict[str, object] = {
        "backtest": is_test,
        "rows": len(found.table),
        "tested": found.tested,
        "accuracy": overall.get("accuracy"),
        "macro_f1": overall.get("macro_f1"),
        "models": found.scores.to_dicts(),
        "predicted": dict(forecasts.iter_rows()),
        "importance": found.importance.to_dicts(),
        "flows": None if found.flows is None else found.flows.to_dicts(),
        "output": output and str(output),
    }
    lines: list[str | Table] = []
    if not is_test:
        counts = ", ".join(f"{jobs:,} {name}" for name, jobs in forecasts.iter_rows())
        lines += [f"Forecast for the jobs without a type yet: {counts or 'there are none'}."]
    if found.tested:
        lines += [
            f"Of the last {words.counted(found.tested, 'job')}, each forecast from earlier ones"
            f" only, {overall['accuracy']:.1%} got the type forecast.",
            *_numbers(
                ["Model", "Accuracy", "Macro-F1", "Most trusted for"],
                [
                    [name, f"{accuracy:.1%}", f"{f1:.2f}", words.percent(trusted)]
                    for name, accuracy, f1, trusted in found.scores.iter_rows()
                ],
            ),
        ]
    lines += _numbers(
        ["Feature", "Gini importance", "Accuracy lost when shuffled"],
        [
            [name, f"{gini:.1%}", "–" if lost is None else f"{lost:z.1%}"]
            for name, gini, lost in found.importance.iter_rows()
        ],
    )
    if found.flows is not None:
        pairs = found.flows.head(_MOST_ROWS).iter_rows()
        rows = [[f"{asked} to {given}", f"{jobs:,}"] for asked, given, jobs, _ in pairs]
        lines += _numbers(["Asked for, and given", "Jobs"], rows)
    return Result(figures, lines + _wrote(output), _notes(source) + list(found.notes))


def of_demand(
    found: DemandForecast, source: History | PlainTable, is_test: bool, output: Path | None
) -> Result:
    overall = found.scores.row(0, named=True)
    figures: dict[str, object] = {
        "backtest": is_test,
        "horizon": found.horizon,
        "step_s": found.step_s,
        "rows": len(found.table),
        "rmse": overall["rmse"],
        "mae": overall["mae"],
        "coverage": found.coverage,
        "models": found.scores.to_dicts(),
        "output": output and str(output),
    }
    span = words.duration(found.horizon * found.step_s)
    lines: list[str | Table]
    if is_test:
        lines = [
            f"Of {len(found.table):,} values, each forecast {span} ahead,"
            f" {words.percent(found.coverage)} fell in their 80% intervals."
        ]
    else:
        figures["forecast"] = with_dates_as_text(found.table.drop("actual")).to_dicts()
        outlook = found.table.group_by("series", maintain_order=True).agg(
            mean=pl.mean("predicted"),
            peak=pl.max("predicted"),
            last=pl.struct("predicted", "low", "high").last(),
        )
        rows = [
            [
                name,
                *map(_amount, (mean, peak, at["predicted"])),
                f"{_amount(at['low'])} to {_amount(at['high'])}",
            ]
            for name, mean, peak, at in outlook.iter_rows()
        ]
        lines = [
            f"Demand in the {span} after the data ends:",
            *_numbers(["Series", "Mean", "Highest", "At the end", "80% interval"], rows),
            "",
            "Errors of such forecasts in the latest part of the data:",
        ]
    lines += _numbers(
        ["Model", "RMSE", "MAE", "Weight in the blend"],
        [
            [name, _amount(rmse), _amount(mae), words.percent(weight)]
            for name, rmse, mae, weight in found.scores.iter_rows()
        ],
    )
    return Result(figures, lines + _wrote(output), _notes(source) + list(found.notes))


def with_dates_as_text(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        cs.date().dt.strftime("%F"),
        cs.datetime(time_zone=None).dt.strftime("%FT%T"),
        cs.datetime(time_zone="*").dt.strftime("%FT%T%:z"),
    )


def _notes(source: History | PlainTable) -> list[str]:
    if isinstance(source, History):
        return accounting.of_reading(source)
    return [f"Read {words.counted(len(source.rows), 'row')}.", *source.notes]


def _amount(value: float | None) -> str:
    return "–" if value is None else f"{value:,.{1 if value >= 10 else 2}f}"


def _numbers(headings: list[str], rows: list[list[str]]) -> list[str | Table]:
    grid = table(headings, rows)
    grid.columns[-1].justify = "right"
    return ["", grid]


def _wrote(output: Path | None) -> list[str | Table]:
    return ["", f"Wrote {output}"] if output else []
