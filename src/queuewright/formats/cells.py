"""Values as people and their scripts write them in a table."""

from typing import NamedTuple

import polars as pl

from queuewright.formats import slurm_values
from queuewright.formats.ledger import Ledger

NOTHING = ["", "-", "na", "n/a", "nan", "nat", "none", "null", "(null)", "\\n", "unknown"]
"""In lower case."""

_TEXT = pl.first()
_UNITS_S = {"d|days?": 86_400, "h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1}
_NO_AMOUNT = [*NOTHING, "unlimited", "infinite", "partition_limit", "invalid"]
_STATES = {
    "COMPLETED": "COMPLETE DONE FINISHED PASS SUCCEEDED SUCCESS",
    "CANCELLED": "CANCELED KILLED STOPPED",
    "FAILED": "ERROR FAIL FAILURE",
    "PENDING": "QUEUED WAITING",
    "TIMEOUT": "TIMED_OUT",
    "OUT_OF_MEMORY": "OOM",
}
_SLURMS_WORD = {word: state for state, words in _STATES.items() for word in words.split()}
# Text that already has apostrophes before such a character gets one more, so none is lost.
_FORMULA = r"'*[-+=@\t\r]"


def as_text_cells(text: pl.Expr) -> pl.Expr:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    return text.cast(pl.String).str.replace(f"^({_FORMULA})", "'${1}")


def from_text_cells(text: pl.Series) -> pl.Series:
    return text.str.replace(f"^'({_FORMULA})", "${1}") if text.str.starts_with("'").any() else text


def stated(text: pl.Expr) -> pl.Expr:
    return pl.when(~text.str.to_lowercase().is_in(NOTHING)).then(text)


def state(text: pl.Expr) -> pl.Expr:
    """Slurm's word for it, where there is one."""
    return stated(text).str.extract(r"\S+", 0).str.to_uppercase().replace(_SLURMS_WORD)


def is_true(text: pl.Expr) -> pl.Expr:
    return stated(text).str.to_lowercase().is_in(["true", "yes", "y", "t", "1", "1.0"])


def host_list(text: pl.Series) -> pl.Series:
    """Also from the way Python prints a list, `['n1', 'n2']`."""
    nowhere = ["", "None assigned", "None", "(null)", "NULL", "N/A", "nan", "\\N"]
    if text.str.starts_with("[").any():
        bare = _TEXT.str.replace_all(r"""[\[\]'" ]""", "")
        hosts = pl.when(_TEXT.str.starts_with("[")).then(bare).otherwise(_TEXT)
        (text,) = slurm_values.per_distinct(text.cast(pl.Categorical), **{text.name: hosts})
    return text.set(text.is_in(nowhere).fill_null(False), None)


class Amounts(NamedTuple):
    """Each cell is a `bare` number, or is `spelled` with a unit, or else may be `unreadable`."""

    bare: pl.Series
    spelled: pl.Series | None = None
    unreadable: pl.Series | None = None


def amounts(cells: pl.Series, unit: str, rows: pl.DataFrame, ledger: Ledger) -> Amounts:
    """`unit` is the ending of the name of what they give: `s` for `run_s`."""
    cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
    bare = cells.cast(pl.Float64, strict=False)
    if bare.null_count() == cells.null_count():
        return Amounts(bare.fill_nan(None) if bare.is_nan().any() else bare)

    odd = pl.select(pl.when(bare.is_null()).then(cells.cast(pl.String)).alias("odd")).to_series()
    _refuse_doubts(odd, odd.str.contains("^[1-9][0-9]{0,2},[0-9]{3}$"), rows, ledger)
    number = _number(_TEXT)
    spelled = {"s": _seconds(_TEXT), "mb": _megabytes(_TEXT)}.get(unit, pl.lit(None))
    parsed = slurm_values.per_distinct(
        odd.str.strip_chars().cast(pl.Categorical),
        bare=number,
        spelled=pl.when(number.is_null()).then(spelled),
        unreadable=~_TEXT.str.to_lowercase().is_in(_NO_AMOUNT)
        & number.is_null()
        & spelled.is_null(),
    )
    bare = parsed["bare"].fill_null(bare).fill_nan(None)
    return Amounts(bare, parsed["spelled"].cast(pl.Float64), parsed["unreadable"])


def check_points(cells: pl.Series, rows: pl.DataFrame, ledger: Ledger) -> None:
    """Where commas do not separate cells, they may be the decimal mark, and 3.600 an hour."""
    pointed = cells.filter(cells.str.contains(".", literal=True))
    if len(pointed) and pointed.str.contains(r"^[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?$").all():
        _refuse_doubts(cells, cells.str.contains(r"^[0-9]+\.[0-9]+$"), rows, ledger)


def _refuse_doubts(cells: pl.Series, doubts: pl.Series, rows: pl.DataFrame, ledger: Ledger) -> None:
    for row in doubts.arg_true().head(1):
        raise ledger.error(
            f"In {cells[row]!r}, the mark may be for thousands or for decimals."
            " Save the table with commas between cells, and numbers like 1234.5.",
            rows["line"][row],
        )


def _number(text: pl.Expr) -> pl.Expr:
    """`1,234.5`, `1.234,5`, `1 234,5` or `0,25`."""
    text = text.str.replace_all(r"[\s'\u2019]([0-9]{3})\b", "${1}")
    english = text.str.contains(r"^[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?$")
    german = text.str.contains(r"^[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?$")
    without_commas, without_points = (text.str.replace_all(it, "", literal=True) for it in ",.")
    plain = pl.when(english).then(without_commas).when(german).then(without_points)
    return plain.otherwise(text).str.replace(",", ".").cast(pl.Float64, strict=False)


def _seconds(text: pl.Expr) -> pl.Expr:
    """`1-02:00:00`, `1 days 02:00:00`, `1.5 h` or `1h30m`."""
    clock = slurm_values.duration_s(text.str.replace(" days?,? ", "-"), 1)
    each = (rf"(?:([0-9]{{1,12}}(?:\.[0-9]+)?) ?(?:{word}) ?)?" for word in _UNITS_S)
    parts = text.str.extract_groups(f"(?i)^{''.join(each)}$")
    terms = [parts.struct[i].cast(pl.Float64) * s for i, s in enumerate(_UNITS_S.values())]
    return pl.coalesce(
        clock, pl.when(pl.coalesce(terms).is_not_null()).then(pl.sum_horizontal(terms))
    )


def _megabytes(text: pl.Expr) -> pl.Expr:
    """`8G`, `8 GB` or `8Gi`."""
    return slurm_values.megabytes(text.str.replace("(?i) ?([KMGTP])(i?B|i)?$", "${1}"))
