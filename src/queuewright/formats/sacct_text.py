"""The tables that sacct prints: its columns, and the layouts that are saved without a header."""

import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from queuewright.formats.layout import Column, Layout, TableKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.table import read_table

# A pattern may take in a comma or a bar, where real values do and so may clash with a delimiter.
_WORD = "[A-Za-z_]+"
_NUMBER = r"[0-9]+(?:\.[0-9]+)?[KMGTP]?"
_ID = r"[0-9]+(?:_[0-9]+|_\[[-0-9,:%.x]*\]?|\+[0-9]+)?(?:\.[-+0-9A-Za-z_]+)?"
_TIME = "[0-9][-+0-9A-Za-z:/. ]{7,}|0|(?i:Unknown|None|N/A)"
_DURATION = "[0-9][-0-9:.]*|INVALID"
_AMOUNT = "[-/:.0-9A-Za-z_]+=[0-9.A-Z]+"
# A list of resources starts with billing or cpu, which parts two lists that stand side by side.
_TRES = f"(?:billing=[0-9]+,)?{_AMOUNT}(?:,(?:[ad-z]|bb){_AMOUNT})*"
_HOSTS = r"(?:[-.0-9A-Za-z_]|\[[-0-9,]+\])+"
_FEATURES = r"[-+=:.*&!()\[\]0-9A-Za-z_]+"
_COMMAND = r"[^\s|,\x1f]+(?: (?s:.*?))?"
_NAME = "[-.0-9A-Za-z_]+"


def _all(names: str, column: Column) -> dict[str, Column]:
    return dict.fromkeys(names.split(), column)


def _key(name: str) -> str:
    """`JobID`, `jobid%20` and `Job ID` are one column."""
    return re.sub(r"%-?[0-9]+$|[ _]", "", name).lower()


def _lacks(names: Sequence[str]) -> list[str]:
    have = {name.removesuffix("Raw") for name in names}
    missing = [name for name in ("JobID", "Submit") if name not in have]
    # Any two of these give the third.
    if len(have & {"Start", "End", "Elapsed"}) < 2:
        missing += [name for name in ("Start", "End") if name not in have]
    return missing


_COLUMNS = {
    **_all("JobID JobIDRaw", Column(_ID, dtype=pl.String(), always_filled=True)),
    **_all("Submit Eligible Start End", Column(_TIME, dtype=pl.String(), always_filled=True)),
    **_all("Elapsed ElapsedRaw", Column(_DURATION, dtype=pl.String())),
    "Suspended": Column(_DURATION, dtype=pl.Categorical()),
    **_all("Timelimit TimelimitRaw", Column(f"{_DURATION}|{_WORD}", dtype=pl.Categorical())),
    **_all(
        "NCPUS AllocCPUS ReqCPUS NNodes AllocNodes ReqNodes",
        Column(_NUMBER, dtype=pl.Categorical(), always_filled=True),
    ),
    **_all("ReqTRES AllocTRES", Column(_TRES, dtype=pl.Categorical())),
    **_all("Cluster User Account QOS Reason Reservation", Column(dtype=pl.Categorical())),
    **_all("ReqGRES AllocGRES", Column(dtype=pl.Categorical())),
    "ReqMem": Column(f"{_NUMBER}[cn?]*", dtype=pl.Categorical()),
    "State": Column(f"{_WORD}(?i: by [0-9]+)?", dtype=pl.Categorical()),
    "Partition": Column(f"{_NAME}(?:,{_NAME})*?", dtype=pl.Categorical()),
    "NodeList": Column(f"None assigned|{_HOSTS}(?:,{_HOSTS})*", dtype=pl.String()),
    "Constraints": Column(f"{_FEATURES}(?:[|,]{_FEATURES})*", free=True, dtype=pl.Categorical()),
    "JobName": Column(free=True, dtype=pl.Categorical()),
    "SubmitLine": Column(_COMMAND, free=True, runs_on=True, dtype=pl.String()),
    # The rest are passed over, but help to recognise a header and to split a row.
    **_all("Comment AdminComment SystemComment Extra", Column(free=True, runs_on=True)),
    **_all("WorkDir StdIn StdOut StdErr WCKey", Column(free=True)),
    **_all("UID GID Priority NTasks CPUTimeRAW DBIndex", Column(_NUMBER)),
    **_all("CPUTime TotalCPU UserCPU SystemCPU", Column(_DURATION)),
    **_all("ExitCode DerivedExitCode", Column("[0-9]+:[0-9:]+")),
    **_all("Group MaxRSS MaxVMSize AveRSS", Column()),
    "AssocID": Column(_NUMBER, always_filled=True),
    "Flags": Column(f"{_WORD}(?:,{_WORD})*"),
}
_LABELS = ("JobName", "User", "Account", "Partition", "QOS", "Reason", "Cluster", "Reservation")
STEPS = "job steps"
SACCT = TableKind(
    _COLUMNS,
    key=_key,
    lacks=_lacks,
    other_rows={STEPS: pl.any_horizontal(pl.col("^JobID(Raw)?$").str.contains(r"^[0-9_+]+\."))},
)

SAVED_WITHOUT_HEADER = {
    "Open XDMoD": "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,"
    "Start,End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,"
    "NodeList,JobName",
    "Sonar": "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,"
    "AveVMSize,ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,"
    "Reservation,Submit,Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,"
    "Priority,JobName",
}


def as_sacct_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Text from another source, under sacct's names, with the types that its rows have."""
    return rows.cast({name: c.dtype for name, c in _COLUMNS.items() if c.dtype and name in rows})


def read_sacct_table(
    chunks: Iterable[str], layout: Layout, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    """Batches of the job rows of sacct's text, under the names of its columns."""
    for rows in read_table(chunks, layout, ledger):
        yield _without_cuts(rows, ledger) if layout.spans else rows


def _without_cuts(rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """At fixed width sacct cuts a long value and ends it in `+`. Only a label can bear that."""
    for name in rows.drop("line", "State", "SubmitLine", strict=False).columns:
        cut = rows.filter(pl.col(name).cast(pl.String).str.ends_with("+"))
        if cut.is_empty():
            continue
        if name not in _LABELS:
            cause = f"sacct cut {name} short to fit its column: {cut[name][0]!r}."
            raise ledger.error(cause, cut["line"][0])
        ledger.notes.append(
            f"sacct cut {name} short in some rows, so values that begin alike count as one."
        )
    return rows
