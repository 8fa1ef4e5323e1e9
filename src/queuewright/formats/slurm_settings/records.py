"""Associations, QOS, events and reservations as plain records, however they were printed."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.clusters.files import ClusterLedger, at, matches_by_line, placed
from queuewright.formats.layout import Column, Layout, TableKind, find_header, head_lines
from queuewright.formats.table import read_table

Kind = Literal["association", "qos", "event", "reservation"]
T = TypeVar("T")

MAX_RECORDS = 1_000_000

LIMIT_COLUMNS = (
    *("GrpJobs", "GrpTRES", "GrpTRESRunMins", "MaxJobs", "MaxJobsPU", "MaxJobsPA"),
    *("MaxTRESPU", "MaxTRESPA", "MaxTRESRunMinsPU", "MaxTRESRunMinsPA"),
)
OTHER_LIMIT_COLUMNS = (
    *("GrpJobsAccrue", "GrpSubmitJobs", "GrpTRESMins", "GrpWall", "LimitFactor", "MaxJobsAccrue"),
    *("MaxJobsAccruePA", "MaxJobsAccruePU", "MaxSubmitJobs", "MaxSubmitJobsPA", "MaxSubmitJobsPU"),
    *("MaxTRES", "MaxTRESMins", "MaxTRESPerNode", "MaxWall", "MinPrioThres", "UsageThres"),
)
ONE_TRES_COLUMNS = {
    "GrpCPUs": ("GrpTRES", "cpu"),
    "GrpMem": ("GrpTRES", "mem"),
    "GrpNodes": ("GrpTRES", "node"),
    "GrpCPURunMins": ("GrpTRESRunMins", "cpu"),
    "MaxCPUsPU": ("MaxTRESPU", "cpu"),
    "MaxNodesPU": ("MaxTRESPU", "node"),
    "MaxCPUsPA": ("MaxTRESPA", "cpu"),
    "MaxNodesPA": ("MaxTRESPA", "node"),
}
_LIMITS = (*LIMIT_COLUMNS, *OTHER_LIMIT_COLUMNS, *ONE_TRES_COLUMNS)
_COLUMNS: Mapping[Kind, tuple[str, ...]] = {
    "association": (
        *("Cluster", "Account", "User", "Partition", "ParentName", "Share", "Priority"),
        *_LIMITS,
    ),
    "qos": (
        *("Name", "Priority", "Flags", "UsageFactor", "GraceTime"),
        *("Preempt", "PreemptMode", "PreemptExemptTime", *_LIMITS),
    ),
    "event": ("Cluster", "NodeName", "TimeStart", "TimeEnd", "State", "Reason", "User"),
    "reservation": ("Cluster", "Name", "TimeStart", "TimeEnd", "NodeName", "Flags", "TRES"),
}
_NEEDED: Mapping[Kind, set[str]] = {
    "association": {"Account"},
    "qos": {"Name"},
    "event": {"NodeName", "TimeStart", "TimeEnd"},
    "reservation": {"TimeStart", "TimeEnd"},
}
_SYNONYMS = {
    **{"fairshare": "share", "parname": "parentname", "nodenames": "nodename"},
    **{"start": "timestart", "end": "timeend", "starttime": "timestart", "endtime": "timeend"},
    **{"reservationname": "name", "nodes": "nodename", "maxwallduration": "maxwall"},
    **{"minpriothreshold": "minpriothres", "minpriothresh": "minpriothres"},
    **{"usagethreshold": "usagethres", "grpmemory": "grpmem"},
}
DUMP = re.compile(r"""(?im)^[ \t]*+parent *+- *+['"]?root\b""")
RESERVATIONS = re.compile(r"(?im)^[ \t]*+(?:ReservationName=|No reservations in)")
_DUMP_LINE = re.compile(
    r"""(?im)^[ \t]*+(cluster|parent|account|user|qos) *+- *+('[^'\n]*+'|"[^"\n]*+"|[^:\s]++)(.*)"""
)
# A colon ends a value, unless it is quoted or leads the type of a GRES.
_DUMP_PAIR = re.compile(r""":(\w++)=((?:'[^']*+'|"[^"]*+"|gres/\w++:|[^:])*+)""")
_SHOWN_RESERVATION = re.compile(
    r"(?im)^[ \t]*+ReservationName=.*+(?:\n++(?! *ReservationName=).++)*+"
)


@dataclass(frozen=True)
class Record:
    kind: Kind
    cells: dict[str, str]
    """By the names above. A column that was printed but is empty holds ""."""
    file: str
    line: int

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "").strip()

    @property
    def place(self) -> str:
        return at(self.file, self.line)

    def read(self, column: str, parse: Callable[[str], T], default: T) -> T:
        if not (text := self[column]):
            return default
        with placed(f"{self.place}: {column}"):
            if text.endswith("+"):
                raise InputError(f"{text[:80]!r} is cut short. Save it again with `sacctmgr -P`.")
            return parse(text)

    def name(self, column: str) -> str:
        text = self[column]
        return self.read(column, str, "") if text.endswith("+") else text

    def needed(self, column: str) -> str:
        if not (text := self.name(column)):
            raise InputError(f"{self.place}: It has no {column}. Save it as sacctmgr prints it.")
        return text


class StrictLedger(ClusterLedger):
    """A history can do without a damaged row. A site's rules cannot."""

    def reject(self, rows: pl.DataFrame, tests: Mapping[str, pl.Expr]) -> pl.DataFrame:
        for reason, test in tests.items():
            if len(bad := rows.filter(test)):
                cure = "Save each of sacctmgr's tables as it prints it, in a file of its own."
                raise self.error(f"It has {reason}. {cure}", bad["line"][0])
        return rows


def holds_records(text: str) -> bool:
    return bool(DUMP.search(text) or RESERVATIONS.search(text) or _layout(text))


def records_in(text: str, file: str) -> list[Record] | None:
    """None if the text is of another kind."""
    if DUMP.search(text):
        found = _dumped(text, file)
    elif RESERVATIONS.search(text):
        found = _shown_reservations(text, file)
    elif table := _layout(text):
        found = _tabled(text, file, *table)
    else:
        return None
    records = []
    for record in found:
        records.append(record)
        if len(records) > MAX_RECORDS:
            raise InputError(f"{file}: The limit is {MAX_RECORDS:,} rows.")
    return records


def _key(title: str) -> str:
    """Headers, format= and dumps each spell a column their own way."""
    key = re.sub(r"[\s_]|perjob$", "", title.lower())
    key = key.replace("peruser", "pu").replace("peraccount", "pa").replace("submitjobs", "submit")
    return _SYNONYMS.get(key, key)


_TABLES = {
    kind: TableKind(
        {name: Column(free=name == "Reason", dtype=pl.String()) for name in names}, _key
    )
    for kind, names in _COLUMNS.items()
}
_NAMES = {kind: {_key(name): name for name in names} for kind, names in _COLUMNS.items()}


def _named(kind: Kind, pairs: list[tuple[str, str]]) -> dict[str, str]:
    names = _NAMES[kind]
    return {
        names[key]: text.strip("'\" ") for title, text in pairs if (key := _key(title)) in names
    }


def _layout(text: str) -> tuple[Kind, Layout] | None:
    lines = head_lines(text[:1_000_000])
    fitting: list[tuple[Kind, Layout]] = []
    for kind, table in _TABLES.items():
        layout = find_header(lines, [table])
        if layout and _NEEDED[kind] <= set(layout.names):
            titles = set(map(_key, layout.header))
            # Histories and lists of nodes have some of the same columns.
            if not titles & {"jobid", "jobidraw", "submit", "cpus", "rawshares"}:
                fitting.append((kind, layout))
    return max(fitting, key=lambda pair: pair[1].known, default=None)


def _tabled(text: str, file: str, kind: Kind, layout: Layout) -> Iterator[Record]:
    rows = pl.concat(read_table([text], layout, StrictLedger(file))).sort("line").fill_null("")
    for cells in rows.iter_rows(named=True):
        line = cells.pop("line")
        yield Record(kind, cells, file, line)


def _dumped(text: str, file: str) -> Iterator[Record]:
    cluster, parent = "", "root"
    for line, match in matches_by_line(_DUMP_LINE, text):
        word, name, pairs = match[1].lower(), match[2].strip("'\""), _DUMP_PAIR.findall(match[3])
        if word == "parent":
            parent = name
        elif word == "qos":
            yield Record("qos", _named("qos", pairs) | {"Name": name}, file, line)
        else:
            cluster = name if word == "cluster" else cluster
            position = {
                "cluster": {"Account": "root"},
                "account": {"Account": name, "ParentName": parent},
                "user": {"Account": parent, "User": name},
            }[word]
            cells = _named("association", pairs) | {"Cluster": cluster, "ParentName": ""} | position
            yield Record("association", cells, file, line)


def _shown_reservations(text: str, file: str) -> Iterator[Record]:
    for line, match in matches_by_line(_SHOWN_RESERVATION, text):
        # A reservation of some cores goes on to list them, each line with a NodeName of its own.
        pairs = re.findall(r"(?<!\S)(\w++)=(\S*+)", match[0].replace("=(null)", "="))
        cells = _named("reservation", pairs[::-1])
        if any(title.lower() == "coreids" for title, _ in pairs):
            cells["CoreIDs"] = "some"
        yield Record("reservation", cells, file, line)
