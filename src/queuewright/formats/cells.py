"""Values as people and their scripts write them in a table."""

import polars as pl

from queuewright.formats import slurm_values
from queuewright.formats.ledger import Ledger

NOTHING = ["", "-", "na", "n/a", "nan", "nat", "none", "null", "(null)", "\\n", "unknown"]
"""In lower case."""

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
    hosts = pl.first()
    if text.str.starts_with("[").any():
        bare = hosts.str.replace_all(r"""[\[\]'" ]""", "")
        hosts = pl.when(hosts.str.starts_with("[")).then(bare).otherwise(hosts)
    nowhere = ["", "None assigned", "None", "(null)", "NULL", "N/A", "nan", "\\N"]
    return text.to_frame().select(pl.when(~hosts.is_in(nowhere)).then(hosts)).to_series()


def amounts(cells: pl.Series, unit: str, rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Each cell as a `bare` number, or `spelled` with a unit of its own, or else `unreadable`.

    `unit` is the ending of the name of what they give, `s` for `run_s`.
    """
    bare = cells.cast(pl.Float64, strict=False)
    if bare.null_count() == cells.null_count():
        return pl.select(bare=bare.fill_nan(None), spelled=None, unreadable=False)

    odd = pl.select(pl.when(bare.is_null()).then(cells.cast(pl.String)).alias("odd")).to_series()
    if len(doubts := odd.str.contains("^[1-9][0-9]{0,2},[0-9]{3}$").arg_true()):
        raise ledger.error(
            f"In {odd[doubts[0]]!r}, the comma may mark thousands or decimals."
            " Save numbers without separators, and with a decimal point.",
            rows["line"][doubts[0]],
        )
    text = pl.first().str.strip_chars()
    grouped = text.str.contains(r"^[0-9]{1,3}([, '\u00a0\u202f][0-9]{3})+(\.[0-9]+)?$")
    number = (
        pl.when(grouped & ~text.str.starts_with("0"))
        .then(text.str.replace_all("[^0-9.]", ""))
        .when(text.str.contains(r"^[0-9]{1,3}((\.[0-9]{3})+,[0-9]+|(\.[0-9]{3}){2,})$"))
        .then(text.str.replace_all(".", "", literal=True))
        .otherwise(text)
        .str.replace(",", ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    spelled = {
        "s": slurm_values.duration_s(text.str.replace(" days?,? ", "-"), 1),
        "mb": slurm_values.megabytes(text.str.replace("(?i) ?([KMGTP])(i?B|i)?$", "${1}")),
    }.get(unit, pl.lit(None))
    parsed = slurm_values.per_distinct(
        odd.cast(pl.Categorical),
        bare=number,
        spelled=pl.when(number.is_null()).then(spelled),
        unreadable=~text.str.to_lowercase().is_in(_NO_AMOUNT)
        & number.is_null()
        & spelled.is_null(),
    )
    return parsed.with_columns(pl.col("bare").fill_null(bare).fill_nan(None))
