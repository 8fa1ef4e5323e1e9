"""Our own table of jobs, as `qw export` writes it in CSV or Parquet."""

import io
import re
from collections.abc import Iterable

import polars as pl

from queuewright.formats.clock import EARLIEST_UNIX_S, is_zone
from queuewright.formats.layout import Column, Layout, TableKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.source import reading
from queuewright.formats.table import read_table
from queuewright.model.history import JOB_SCHEMA, History

MAX_PARQUET_BYTES = 2**32
JOBS = TableKind(
    {name: Column(dtype=pl.String()) for name in JOB_SCHEMA},
    key=lambda name: name.lower().replace(" ", "_"),
    other_rows={
        "rows of totals": pl.any_horizontal(
            False, pl.col("^job_id$").str.contains("(?i)^(grand )?totals?$")
        )
    },
)

# Text that already has apostrophes before such a character gets one more, so none is lost.
_FORMULA = r"'*[-+=@\t\r]"


def as_text_cells(text: pl.Expr) -> pl.Expr:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    return text.cast(pl.String).str.replace(f"^({_FORMULA})", "'${1}")


def clock_metadata(history: History) -> dict[str, str]:
    return {"queuewright.epoch_s": str(history.epoch_s), "queuewright.timezone": history.timezone}


def read_jobs_csv(
    chunks: Iterable[str], layout: Layout, timezone: str | None, ledger: Ledger
) -> History:
    rows = pl.concat(read_table(chunks, layout, ledger))
    rows = rows.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA})", "${1}"))
    return _history(rows, {}, timezone, ledger)


def read_jobs_parquet(stream: io.BufferedReader, timezone: str | None, ledger: Ledger) -> History:
    data = io.BytesIO()
    with reading(ledger):
        while data.tell() <= MAX_PARQUET_BYTES and data.write(stream.read(2**24)):
            pass
    if data.tell() > MAX_PARQUET_BYTES:
        raise ledger.error(f"It is over {MAX_PARQUET_BYTES >> 30} GiB. Save a shorter period.")
    content = data.getvalue()
    with reading(ledger):
        count = pl.scan_parquet(content).select(pl.len()).collect().item()
    ledger.check_size(count)
    with reading(ledger):
        names = [name for name in pl.read_parquet_schema(content) if name in JOB_SCHEMA]
        rows = pl.read_parquet(content, columns=names)
        metadata = pl.read_parquet_metadata(content)
    return _history(rows, metadata, timezone, ledger)


def _history(
    rows: pl.DataFrame, metadata: dict[str, str], timezone: str | None, ledger: Ledger
) -> History:
    if "submit" not in rows or not ("run_s" in rows or {"start", "end"} <= set(rows.columns)):
        raise ledger.error("A table of jobs needs `submit`, and `run_s` or `start` and `end`.")
    for name, dtype in rows.schema.items():
        if dtype.is_temporal() or dtype.is_nested() or dtype == pl.Binary:
            raise ledger.error(f"`{name}` holds {dtype}. Times and durations must be in seconds.")

    def number(name: str) -> pl.Expr:
        value = pl.col(name).cast(pl.String).cast(pl.Float64, strict=False)
        return value if name == "gpus" else value.round().cast(pl.Int64, strict=False)

    if "exclusive" in rows:
        rows = rows.with_columns(pl.col("exclusive").cast(pl.String).str.to_lowercase() == "true")
    numeric = [name for name, dtype in JOB_SCHEMA.items() if dtype.is_numeric()]
    rows = rows.with_columns(pl.lit(None, pl.Int64).alias(n) for n in numeric if n not in rows)
    numbers = rows.select(map(number, numeric))
    unreadable = {
        f"rows whose `{name}` is not a number": pl.col(name).is_null() & rows[name].is_not_null()
        for name in numeric
    }
    jobs = ledger.reject(rows.with_columns(numbers), unreadable)
    jobs = jobs.with_columns(pl.col("run_s").fill_null(pl.col("end") - pl.col("start")))

    epoch_s = 0 if (jobs["submit"] >= EARLIEST_UNIX_S).all() else None
    if re.fullmatch("[0-9]{1,10}", saved_epoch := metadata.get("queuewright.epoch_s", "")):
        epoch_s = int(saved_epoch)
    zone = metadata.get("queuewright.timezone", "UTC")
    return ledger.history(
        jobs, epoch_s=epoch_s, timezone=timezone or (zone if is_zone(zone) else "UTC")
    )
