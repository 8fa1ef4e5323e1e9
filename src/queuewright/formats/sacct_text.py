"""The tables that sacct prints: its columns, and the layouts that are saved without a header."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from queuewright.formats.layout import Column, Layout, TableKind
from queuewright.formats.ledger import Ledger
from queuewright.formats.repair import Repairer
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
_NAME = "[-.0-9A-Za-z_]+"


def _all(names: str, column: Column) -> dict[str, Column]:
    return dict.fromkeys(names.split(), column)


def _key(name: str) -> str:
    """`JobID`, `jobid%20` and `Job ID` are one column."""
    return re.sub(r"%-?[0-9]+$|[ _]", "", name).lower()


_COLUMNS = {
    **_all("JobID JobIDRaw", Column(_ID, dtype=pl.String())),
    **_all("Submit Eligible Start End", Column(_TIME, dtype=pl.String())),
    **_all("Elapsed ElapsedRaw Suspended", Column(_DURATION, dtype=pl.Categorical())),
    **_all("Timelimit TimelimitRaw", Column(f"{_DURATION}|{_WORD}", dtype=pl.Categorical())),
    **_all("NCPUS AllocCPUS ReqCPUS", Column(_NUMBER, dtype=pl.Categorical())),
    **_all("NNodes AllocNodes ReqNodes", Column(_NUMBER, dtype=pl.Categorical())),
    **_all("ReqTRES AllocTRES", Column(_TRES, dtype=pl.Categorical())),
    **_all("Cluster User Account QOS Reason ReqGRES AllocGRES", Column(dtype=pl.Categorical())),
    "ReqMem": Column(f"{_NUMBER}[cn?]*", dtype=pl.Categorical()),
    "State": Column(f"{_WORD}(?i: by [0-9]+)?", dtype=pl.Categorical()),
    "Partition": Column(f"{_NAME}(?:,{_NAME})*?", dtype=pl.Categorical()),
    "NodeList": Column(f"None assigned|{_HOSTS}(?:,{_HOSTS})*", dtype=pl.String()),
    "Constraints": Column(f"{_FEATURES}(?:[|,]{_FEATURES})*", "line", dtype=pl.Categorical()),
    "JobName": Column(free="line", dtype=pl.Categorical()),
    # The rest are passed over, but help to recognise a header and to split a row.
    **_all("Comment AdminComment SystemComment SubmitLine Extra", Column(free="lines")),
    **_all("WorkDir StdIn StdOut StdErr WCKey", Column(free="line")),
    **_all("UID GID Priority AssocID NTasks CPUTimeRAW DBIndex", Column(_NUMBER)),
    **_all("CPUTime TotalCPU UserCPU SystemCPU", Column(_DURATION)),
    **_all("ExitCode DerivedExitCode", Column("[0-9]+:[0-9:]+")),
    **_all("Group MaxRSS MaxVMSize AveRSS Reservation", Column()),
    "Flags": Column(f"{_WORD}(?:,{_WORD})*"),
}
SACCT = TableKind(
    _COLUMNS,
    key=_key,
    other_rows={
        "job steps": pl.any_horizontal(pl.col("^JobID(Raw)?$").str.contains(r"^[0-9_+]+\."))
    },
)

_SAVED_WITHOUT_HEADER = {
    "Open XDMoD": "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,"
    "Start,End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,"
    "NodeList,JobName",
    "Sonar": "JobID,JobIDRaw,User,Account,State,Start,End,AveCPU,AveDiskRead,AveDiskWrite,AveRSS,"
    "AveVMSize,ElapsedRaw,ExitCode,Layout,MaxRSS,MaxVMSize,MinCPU,ReqCPUS,ReqMem,ReqNodes,"
    "Reservation,Submit,Suspended,SystemCPU,TimelimitRaw,UserCPU,NodeList,Partition,AllocTRES,"
    "Priority,JobName",
}


def headerless_layout(
    lines: Sequence[str], columns: str | Sequence[str] | None, ledger: Ledger
) -> Layout | None:
    """The layout of `columns`, or without them the well-known one that the first lines fit."""
    lines = [line for line in lines if line.strip()]
    if columns is None:
        for tool, names in _SAVED_WITHOUT_HEADER.items():
            layout = _delimited(lines, names.split(","))
            if layout and _share_that_fits(lines, layout) >= 0.8:
                ledger.notes.append(
                    f"The file has no header. Its rows fit the columns that {tool} asks of sacct,"
                    " and were read as those."
                )
                return layout
        return None
    given = re.findall(r"[^,\s]+", columns) if isinstance(columns, str) else list(columns)
    if layout := _delimited(lines, given):
        return layout
    raise ledger.error(f"No delimiter splits its rows into the {len(given)} columns given.")


def _delimited(lines: Sequence[str], names: Sequence[str]) -> Layout | None:
    """The layout with the delimiter that gives most lines a field for each name."""
    runs = set(re.findall(r'[^\w "]+', " ".join(lines[:10])))
    candidates = sorted({run[:length] for run in runs for length in range(1, 5)})
    # --parsable, unlike --parsable2, ends each line with the delimiter.
    scores = {
        (delimiter, trailing): sum(
            line.count(delimiter) == len(names) - 1 + trailing
            and (not trailing or line.endswith(delimiter))
            for line in re.sub(r'"[^"\n]*"', '""', "\n".join(lines)).split("\n")
        )
        for delimiter in candidates
        for trailing in (False, True)
    }
    best = max(scores, key=lambda choice: (scores[choice], len(choice[0])), default=None)
    if best is None or not scores[best]:
        return None
    delimiter, trailing = best
    return Layout(SACCT, SACCT.names([*names, *[""] * trailing]), delimiter)


def _share_that_fits(lines: Sequence[str], layout: Layout) -> float:
    text = [line.replace(layout.delimiter, "\x1f").replace('"', "") for line in lines]
    text = [line for line in text if line.count("\x1f") > 1 and line.strip("\x1f")]
    fits = pl.DataFrame({"text": text}, {"text": pl.String}).select(Repairer(layout, "\x1f").fits())
    return int(fits.to_series().sum()) / max(len(text), 1)


def read_sacct_table(chunks: Iterable[str], layout: Layout, ledger: Ledger) -> pl.DataFrame:
    """The job rows of sacct's text, under the names of its columns."""
    _check_columns(layout, ledger)
    rows = read_table(chunks, layout, ledger)
    return _without_cuts(rows, ledger) if layout.spans else rows


def _check_columns(layout: Layout, ledger: Ledger) -> None:
    have = set(layout.names)
    have |= {name.removesuffix("Raw") for name in have}
    missing = [name for name in ("JobID", "Submit") if name not in have]
    # Any two of these give the third.
    if len(have & {"Start", "End", "Elapsed"}) < 2:
        missing += [name for name in ("Start", "End") if name not in have]
    if missing:
        raise ledger.error(
            f"It lacks columns that a job history needs: {', '.join(missing)}.",
            layout.first_line - 1 - bool(layout.spans) or None,
        )


def _without_cuts(rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """At fixed width sacct cuts a long value and ends it in `+`. Only a label can bear that."""
    for name in rows.drop("line", "State", strict=False).columns:
        cut = rows.filter(pl.col(name).cast(pl.String).str.ends_with("+"))
        if cut.is_empty():
            continue
        if name not in ("JobName", "User", "Account", "Partition", "QOS", "Reason", "Cluster"):
            cause = f"sacct cut {name} short to fit its column: {cut[name][0]!r}."
            raise ledger.error(cause, cut["line"][0])
        ledger.notes.append(
            f"sacct cut {name} short in {len(cut):,} of the rows, so values that begin alike"
            " count as one."
        )
    return rows
