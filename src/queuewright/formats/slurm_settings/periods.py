"""Node events and reservations, as periods on the history's clock."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.clock import Clock
from queuewright.formats.clusters.files import names_at
from queuewright.formats.slurm_settings.records import Record, StrictLedger
from queuewright.formats.slurm_settings.values import items
from queuewright.model.rules import MAX_SECONDS, Outage, Reservation

MAINTENANCE_NOTICE_S = 14 * 86_400
"""How long ahead maintenance is taken to have been announced. Slurm keeps no record of it."""
MAX_NODE_PERIODS = 20_000_000

# Slurm also records an event when it powers down an idle node, which can still be given a job.
_USABLE = re.compile("idle|alloc|mix|comp|pow|resv|plnd", re.IGNORECASE)
_PLAIN_FLAGS = {
    *("MAINT", "ALL_NODES", "SPEC_NODES", "PART_NODES", "STATIC", "STATIC_ALLOC"),
    *("IGNORE_JOBS", "OVERLAP", "NO_HOLD_JOBS_AFTER_END"),
}


def periods_of(
    records: Sequence[Record], timezone: str | None, epoch_s: int, not_modelled: list[str]
) -> tuple[tuple[Outage, ...], tuple[Reservation, ...]]:
    records = [record for record in records if _keeps_nodes(record, not_modelled)]
    nodes = names_at([(r.name("NodeName"), r.place) for r in records], MAX_NODE_PERIODS)
    down: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
    maintenance, reservations = set(), set()
    for record, names, times in zip(records, nodes, _times(records, timezone), strict=True):
        start, end = (max(-MAX_SECONDS, min(time - epoch_s, MAX_SECONDS)) for time in times)
        if start >= end:
            continue
        if record.kind == "event":
            down[start, end].update(names)
        elif "MAINT" in _flags(record):
            maintenance.add((start, end, tuple(names)))
        else:
            reservations.add((start, end, record.needed("Name"), tuple(names)))
    outages = [
        Outage(start, end, frozenset(names), evidence="sacctmgr: node event")
        for (start, end), names in sorted(down.items())
    ] + [
        Outage(
            start, end, frozenset(names), drain_s=MAINTENANCE_NOTICE_S, evidence="MAINT reservation"
        )
        for start, end, names in sorted(maintenance)
    ]
    return tuple(outages), tuple(
        Reservation(start, end, name=name, nodes=frozenset(names))
        for start, end, name, names in sorted(reservations)
    )


def _flags(record: Record) -> set[str]:
    return {flag.partition("=")[0].upper() for flag in items(record.name("Flags"))}


def _keeps_nodes(record: Record, not_modelled: list[str]) -> bool:
    if record.kind == "event":
        return bool(record["NodeName"]) and not _USABLE.match(record["State"])
    if not {"NodeName", "Flags"} <= record.cells.keys():
        raise InputError(
            f"{record.place}: A reservation needs its nodes and flags. Save `sacctmgr -P show"
            " reservation start=now-90days format=Cluster,Name,Start,End,NodeNames,Flags`."
        )
    not_modelled += [f"reservation Flags={flag}" for flag in sorted(_flags(record) - _PLAIN_FLAGS)]
    if record["CoreIDs"] or not record["NodeName"]:
        not_modelled.append("reservations of cores or licenses")
        return False
    return "TIME_FLOAT" not in _flags(record)


def _times(records: Sequence[Record], timezone: str | None) -> Iterator[tuple[int, int]]:
    """Unix times. What has not ended never does."""
    no_text = pl.lit(None, pl.String)  # the clock is made for the times of jobs
    for file, in_file in groupby(records, key=lambda record: record.file):
        ledger = StrictLedger(file)
        texts = pl.DataFrame(
            [(r.name("TimeStart") or None, r.name("TimeEnd") or None, r.line) for r in in_file],
            {"start": pl.String, "end": pl.String, "line": pl.UInt32},
            orient="row",
        ).with_columns(submit=no_text, eligible=no_text, elapsed_s=pl.lit(None, pl.Int64))
        times = Clock(timezone, ledger).unix_seconds(texts)
        times = ledger.reject(times, {"rows with no start": pl.col("start").is_null()})
        yield from times.select("start", pl.col("end").fill_null(2 * MAX_SECONDS)).iter_rows()
