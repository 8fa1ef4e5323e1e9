"""`qw forecast`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from queuewright.cli.app import app
from queuewright.cli.hardware import Hardware
from queuewright.cli.options import OUTPUT, Common, check_output
from queuewright.cli.reading import Reading
from queuewright.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from queuewright.formats.plain_table import PlainTable
    from queuewright.model.history import History
    from queuewright.simulation.running import Stages

Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))]

forecast = App(
    name="forecast",
    help="Forecast which GPU types jobs will get, and the demand for each.",
    sort_key=19,
)
app.command(forecast)


@forecast.command(name="type")
def type_(
    table: Path,
    /,
    *,
    target: str | None = None,
    features: str | None = None,
    time: str | None = None,
    known_at: str | None = None,
    asked: str | None = None,
    test_from: str | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    details: bool = False,
    seed: Seed = 0,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    common: Common = Common(),
) -> None:
    """Forecast the GPU type of each job that still waits, and show what decides it.

    Args:
        table: A job history, or any table of jobs with --target, --features and --time.
        target: The column of the GPU types that jobs were given.
        features: Columns known at submission, such as user,gpus,cpus.
        time: The column that orders the jobs: their submit times, or rising numbers.
        known_at: The column of when each job's type became known. By default its start.
        asked: The column of the GPU types that jobs asked for.
        test_from: Back-test instead: forecast each job from this time on, or from 80% of them.
        output: Where to write the forecasts, as .csv or .parquet.
        details: In a back-test too, write which job each row is, and each type's probability.
        seed: For the forests.
    """
    _check_table_name(output, table, *hardware.cluster)
    names = [name.strip() for name in (features or "").split(",") if name.strip()]
    with common.working() as stage:
        from queuewright.cli.results import forecast as results
        from queuewright.forecast.types.forecast import forecast_type
        from queuewright.forecast.types.requests import STARTS
        from queuewright.formats.plain_table import PlainTable

        source: History | PlainTable
        if target or time or known_at or asked:
            wanted = [*filter(None, (target, time, known_at, asked)), *names]
            source = _plain_table(table, reading, stage, wanted, STARTS)
        else:
            source = reading.history(table, stage)
        with _about(table):
            found = forecast_type(
                source.rows if isinstance(source, PlainTable) else source,
                target=target,
                features=names,
                time=time,
                known_at=known_at,
                asked=asked,
                test_from=test_from,
                cluster=None if isinstance(source, PlainTable) else hardware.site(source).cluster,
                seed=seed,
                workers=common.workers,
                progress=stage("Forecasting"),
            )
        is_test = test_from is not None
        _write(
            found.table["actual", "predicted"] if is_test and not details else found.table, output
        )
    common.show(results.of_types(found, source, is_test, output))


@forecast.command
def demand(
    series: Path,
    /,
    *,
    horizon: int = 24,
    test_from: str | None = None,
    output: Annotated[Path | None, OUTPUT] = None,
    time: str | None = None,
    step: str | None = None,
    by: Literal["type", "partition", "account", "all"] | None = None,
    measure: Literal["allocated", "wanted"] | None = None,
    model: str | None = None,
    seed: Seed = 0,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    common: Common = Common(),
) -> None:
    """Forecast how many GPUs of each type will be wanted, with 80% intervals.

    Args:
        series: A job history, or a table with a column of times and a column for each series.
        horizon: How many steps ahead.
        test_from: Back-test instead: forecast each step from this time on, or from 80% of them.
        output: Where to write the forecasts, as .csv or .parquet.
        time: A table's column of times. By default the first that looks like one.
        step: How long a step is, such as 30m or 1d. For a history it is 1h by default.
        by: How to group a history's GPUs. By default by type, or else by partition.
        measure: Only a history's GPUs allocated, or only those wanted, which adds queued jobs.
        model: Blend only these of persistence,seasonal,linear,trees,running-jobs,st-lstm,lstm.
        seed: For the LSTM.
    """
    _check_table_name(output, series, *hardware.cluster)
    step_s = None if step is None else _seconds(step)
    with common.working() as stage:
        from queuewright.cli.results import forecast as results
        from queuewright.forecast.demand.forecast import forecast_demand
        from queuewright.formats.plain_table import PlainTable, is_series

        source: History | PlainTable
        if time or (not (reading.map or reading.columns) and is_series(series)):
            source = _plain_table(series, reading, stage)
        else:
            source = reading.history(series, stage)
        with _about(series):
            found = forecast_demand(
                source.rows if isinstance(source, PlainTable) else source,
                horizon,
                test_from=test_from,
                time=time,
                step_s=step_s,
                by=by,
                measure=measure,
                models=model.replace(",", " ").split() if model else None,
                cluster=None if isinstance(source, PlainTable) else hardware.site(source).cluster,
                seed=seed,
                workers=common.workers,
                progress=stage("Forecasting"),
            )
        _write(found.table, output)
    common.show(results.of_demand(found, source, test_from is not None, output))


def _plain_table(
    path: Path,
    reading: Reading,
    stage: "Stages",
    columns: list[str] | None = None,
    optional: tuple[str, ...] = (),
) -> "PlainTable":
    from queuewright.formats.plain_table import read_plain_table

    if reading != Reading(timezone=reading.timezone):
        raise InputError(
            "--since, --until, --columns and --map are for a history, not a plain table."
        )
    stage(f"Reading {path.name}")
    return read_plain_table(path, columns, optional=optional, timezone=reading.timezone)


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error if path.name in str(error) else InputError(f"{path}: {error}") from None


def _check_table_name(output: Path | None, *inputs: Path) -> None:
    check_output(output, *inputs)
    if output and output.suffix and not {".csv", ".parquet"} & {*map(str.lower, output.suffixes)}:
        raise InputError(f"{output}: The name must end in .csv or .parquet.")


def _seconds(step: str) -> int:
    units_s = {"m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
    match = re.fullmatch(r"\s*([1-9][0-9]{0,3})\s*(m|min|h|d|w)\s*", step.lower())
    if not match:
        raise InputError(f"--step takes a length such as 30m, 1h or 1d, not {step!r}.")
    return int(match[1]) * units_s[match[2]]


def _write(table: "pl.DataFrame", output: Path | None) -> None:
    from queuewright.cli.results.forecast import with_dates_as_text
    from queuewright.formats import write_table

    if output:
        write_table([table if output.suffix == ".parquet" else with_dates_as_text(table)], output)
