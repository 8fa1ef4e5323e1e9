"""Any table with a row for each job, in text or Parquet: our own, a site's or a public trace."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import polars as pl
import polars.selectors as cs

from queuewright.formats import cells
from queuewright.formats.clock import is_zone
from queuewright.formats.conversion import Conversion, Stated, formulas_for
from queuewright.formats.layout import Column, Layout, TableKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.mapping import WELL_KNOWN, Formula, key, parse_mapping
from queuewright.formats.source import reading
from queuewright.formats.table import read_table
from queuewright.formats.traces.declared import TRACES
from queuewright.model.history import History

MAX_PARQUET_BYTES = 2**32
MAP_CURE = "Say which column is which, as in --map submit=queued_at,run_s=minutes*60"

_TOTALS = pl.any_horizontal(False, pl.col("^c0$").str.contains("(?i)^(grand )?totals?:?$"))


def clock_metadata(history: History) -> dict[str, str]:
    return {"queuewright.epoch_s": str(history.epoch_s), "queuewright.timezone": history.timezone}


def jobs_kind(mapping: Stated) -> TableKind:
    """Knows every name that may give a column of ours, those in the user's `mapping` too."""
    formulas = [
        *(formula for known in WELL_KNOWN.values() for formula in known),
        *(Formula(tuple(trace.marks.split())) for trace in TRACES),
        *(formula for trace in TRACES for formula in parse_mapping(trace.mapping).values()),
        *mapping.values(),
    ]
    names = {key(name): name for formula in reversed(formulas) for name in formula.columns}
    return TableKind(dict.fromkeys(names.values(), Column()), key, partial(_lacks, mapping=mapping))


def _lacks(names: Sequence[str], mapping: Stated) -> list[str]:
    mapped = (name for formula in mapping.values() for name in formula.columns)
    if absent := [name for name in mapped if key(name) not in map(key, names)]:
        return absent
    given = formulas_for(names, mapping).keys()
    has_run = "run_s" in given or ("end" in given and not given.isdisjoint({"start", "wait_s"}))
    needs = {"a submit time": "submit" in given, "a run time (or start and end)": has_run}
    return [need for need, is_met in needs.items() if not is_met]


def read_jobs_text(
    chunks: Iterable[str], layout: Layout, mapping: Stated, timezone: str | None, ledger: Ledger
) -> History:
    table = Conversion(layout.names, mapping, timezone, ledger)
    names = tuple(f"c{i}" for i in range(len(layout.names)))
    read = dict.fromkeys(["c0", *(names[i] for i in table.places)], Column(dtype=pl.String()))
    layout = replace(
        layout, kind=TableKind(read, other_rows={"rows of totals": _TOTALS}), names=names
    )

    def checked(rows: pl.DataFrame) -> pl.DataFrame:
        if layout.delimiter in (";", "\t"):
            for i in set(table.places) - set(table.label_places):
                cells.check_points(rows[f"c{i}"], rows, ledger)
        return rows.with_columns(cells.from_text_cells(rows[f"c{i}"]) for i in table.label_places)

    return table.history(map(checked, read_table(chunks, layout, ledger)))


def read_jobs_parquet(
    stream: io.BufferedReader, mapping: Stated, timezone: str | None, ledger: Ledger
) -> History:
    data = io.BytesIO()
    with reading(ledger):
        while data.tell() <= MAX_PARQUET_BYTES and data.write(stream.read(2**24)):
            pass
    if data.tell() > MAX_PARQUET_BYTES:
        raise ledger.error(f"It is over {MAX_PARQUET_BYTES >> 30} GiB. Save a shorter period.")
    content = data.getvalue()
    with reading(ledger):
        count = pl.scan_parquet(content).select(pl.len()).collect().item()
        names = list(pl.read_parquet_schema(content))
        metadata = pl.read_parquet_metadata(content)
    ledger.check_size(count)
    ledger.cure = MAP_CURE
    ledger.check_columns(_lacks(names, mapping), names)

    zone = metadata.get("queuewright.timezone", "")
    timezone = timezone or (zone if zone and is_zone(zone) else None)
    table = Conversion(names, mapping, timezone, ledger)
    with reading(ledger):
        rows = pl.read_parquet(content, columns=table.places)
    for name, dtype in rows.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Time):
            raise ledger.error(f"`{name}` holds {dtype}, and not text, numbers or dates.")
    rows = rows.with_columns(
        cs.duration().dt.total_seconds(),
        cs.datetime(time_zone="*").dt.epoch("s"),
        (cs.datetime(time_zone=None) | cs.date())
        .cast(pl.Datetime("ns"), strict=False)
        .dt.strftime("%FT%T"),
    )
    rows.columns = [f"c{names.index(name)}" for name in rows.columns]
    history = table.history([rows.with_columns(line=pl.lit(None, pl.UInt32))])
    if re.fullmatch("[0-9]{1,10}", saved_epoch := metadata.get("queuewright.epoch_s", "")):
        return replace(history, epoch_s=int(saved_epoch))
    return history
