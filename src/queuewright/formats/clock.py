"""Times as they are written, local or not, turned into Unix seconds."""

from itertools import product
from zoneinfo import ZoneInfo

import polars as pl
import tzlocal

from queuewright.errors import InputError
from queuewright.formats.cells import NOTHING
from queuewright.formats.ledger import Ledger

TIMES = ("submit", "eligible", "start", "end")
EARLIEST_UNIX_S = 300_000_000
"""1979. A smaller number is not a Unix time of any job, and no log's own clock starts so high."""

_NO_TIME = [
    *(spelled(word) for word in NOTHING for spelled in (str.lower, str.upper, str.title)),
    *("NaT", "NaN", "0", "0.0", "-1"),
]
_CENTURY_S = 100 * 365 * 86_400
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%d-%b-%Y", "%d %b %Y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%b %d, %Y"),
)
_HOURS = ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z")
_SPELLINGS = [*map("".join, product(_DAYS, "T ", _HOURS)), "%a %b %e %H:%M:%S %Y"]


def is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
        pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(name)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError):
        return False
    return True


def check_zone(name: str | None) -> None:
    if name is not None and not is_zone(name):
        raise InputError(f"{name!r} is not a time zone. Give a name such as Europe/Oslo.")


def machine_zone() -> str | None:
    try:
        name = tzlocal.get_localzone_name()
    except (KeyError, ValueError):  # TZ holds a rule, such as CET-1CEST, and not a name
        return None
    return name if is_zone(name or "UTC") else None


class Clock:
    """Reads the times of one file, batch by batch. The first dates settle their spelling."""

    def __init__(self, timezone: str | None, ledger: Ledger) -> None:
        self._timezone, self._ledger = timezone, ledger
        self._spelling: str | None = None

    def unix_seconds(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with its `TIMES` parsed, and without those that are unreadable.

        `elapsed_s`, the true time from start to end where known, settles clock changes.
        """
        seconds = rows.select(_unix(pl.col(TIMES)))
        if self._spelling is None:
            left = (_unread(rows[name], seconds[name]) for name in TIMES)
            sample = pl.concat([dates.gather_every(len(dates) // 500 + 1) for dates in left])
            self._spelling = _spelling(sample, self._ledger) if len(sample) else None
        if self._spelling:
            dates = self._dates(rows, self._spelling)
            seconds = seconds.with_columns(pl.col(name).fill_null(dates[name]) for name in TIMES)

        unreadable = {}
        for name in TIMES:
            if len(_unread(text := rows[name], seconds[name])):
                # A table with gaps passes through pandas as floats, as in 1700000000.0.
                as_float = _unix(pl.lit(text).str.strip_suffix(".0"))
                seconds = seconds.with_columns(pl.col(name).fill_null(as_float))
                stated = ~text.is_in(_NO_TIME)
                unreadable[f"rows with an unreadable {name} time"] = pl.col(name).is_null() & stated
        rows = rows.with_columns(seconds)
        return self._ledger.reject(rows, unreadable) if unreadable else rows

    def _dates(self, rows: pl.DataFrame, spelling: str) -> pl.DataFrame:
        dates = rows.select(pl.col(TIMES).str.to_datetime(spelling, strict=False, cache=False))
        if spelling.endswith("z"):
            return dates.select(pl.all().dt.epoch("s"))
        return _from_local(dates.hstack(rows["line", "elapsed_s"]), self._timezone, self._ledger)


def _unix(text: pl.Expr) -> pl.Expr:
    number = text.cast(pl.Int64, strict=False)
    return pl.when(number >= EARLIEST_UNIX_S).then(number)


def _unread(text: pl.Series, seconds: pl.Series) -> pl.Series:
    left = text.filter(seconds.is_null())
    return left.filter(~left.is_in(_NO_TIME))


def _spelling(sample: pl.Series, ledger: Ledger) -> str | None:
    """The format that reads most of these dates, and that no other reading rivals."""
    readings: dict[str, pl.Series] = {}
    for spelling in _SPELLINGS:
        parsed = sample.str.to_datetime(spelling, strict=False)
        reading = parsed.filter(parsed.dt.year() >= 1970)  # %Y would take 24 for the year 24
        if len(reading) == len(sample) and spelling.startswith("%Y"):
            return spelling
        readings[spelling] = reading
    best = max(readings, key=lambda spelling: len(readings[spelling]))
    if readings[best].is_empty():
        return None
    for rival in readings.values():
        if len(rival) == len(readings[best]) and not rival.equals(readings[best]):
            raise ledger.error(
                f"A date such as {sample[0]!r} may have the day or the month first."
                " Save dates as 2025-01-31T13:00:00."
            )
    if "%S" not in best:
        ledger.notes.append("Times were saved without seconds, so each may be a minute early.")
    return best


def _from_local(dates: pl.DataFrame, timezone: str | None, ledger: Ledger) -> pl.DataFrame:
    zone = timezone or machine_zone()
    if zone is None:
        raise InputError(
            f"{ledger.place}: Its times are local, and this machine's time zone has no name."
            " Give the cluster's zone, as in --timezone Europe/Oslo."
        )
    if timezone is None:
        ledger.notes.append(
            f"Times carry no zone, and were read in this machine's, {zone}."
            " If the cluster is in another, give it with --timezone."
        )

    seconds = dates.with_columns(_on_steady_clock(dates.select(TIMES), zone)).with_row_index("row")
    doubtful = pl.any_horizontal(seconds[t].is_null() & dates[t].is_not_null() for t in TIMES)
    doubts = dates.with_row_index("row").filter(doubtful)
    for name in TIMES:
        gap = doubts.filter(
            pl.col(name).is_not_null() & _placed(pl.col(name), zone, pl.lit("earliest")).is_null()
        )
        if len(gap):
            raise ledger.error(
                f"Clocks in {zone} never showed {gap[name][0]}, so the cluster is in another zone."
                " Give it with --timezone.",
                gap["line"][0],
            )
    if len(doubts):
        choices = product(("earliest", "latest"), repeat=len(TIMES))
        passes = pl.DataFrame(list(choices), [f"{name}_pass" for name in TIMES], orient="row")
        readings = doubts.join(passes, how="cross").with_columns(
            _placed(pl.col(name), zone, pl.col(f"{name}_pass")) for name in TIMES
        )
        seconds = seconds.update(_likeliest(readings).select("row", *TIMES), on="row")

    error_s = pl.col("end") - pl.col("start") - pl.col("elapsed_s")
    if seconds.select((error_s.abs() == 3600).any()).item():
        ledger.notes.append(
            "For some jobs, start and end disagree with the elapsed time by exactly an hour."
            f" The cluster's clocks may not change when those of {zone} do."
        )
    return seconds


def _placed(local: pl.Expr, zone: str, which_pass: pl.Expr) -> pl.Expr:
    zoned = local.dt.replace_time_zone(zone, ambiguous=which_pass, non_existent="null")
    return zoned.dt.epoch("s")


def _on_steady_clock(local: pl.DataFrame, zone: str) -> pl.DataFrame:
    """Unix seconds, or null in an hour that a clock change touches.

    Looking up each hour's offset once is several times faster than converting each time.
    """
    local = local.select(pl.all().dt.epoch("s"))
    first_s, last_s = local.select(
        first=pl.min_horizontal(pl.all().min()), last=pl.max_horizontal(pl.all().max())
    ).row(0)
    # Times past the table's end, which no real job has, are left null for the slow way.
    first_s = (first_s or 0) // 3600 * 3600
    hours_s = pl.int_range(first_s, min(last_s or 0, first_s + _CENTURY_S) + 1, 3600)

    def offset_s(moment_s: pl.Expr) -> pl.Expr:
        return moment_s - _placed(pl.from_epoch(moment_s), zone, pl.lit("null"))

    steady = offset_s(hours_s) == offset_s(hours_s + 3599)
    offsets_s = pl.lit(pl.select(pl.when(steady).then(offset_s(hours_s))).to_series())
    return local.select(pl.all() - offsets_s.gather((pl.all() - first_s) // 3600, null_on_oob=True))


def _likeliest(readings: pl.DataFrame) -> pl.DataFrame:
    """Of each row's readings of the hour that autumn repeats, the one that makes most sense."""
    submit, eligible, start, end = map(pl.col, TIMES)
    disorder = pl.sum_horizontal(start < submit, end < start, end < submit)
    mismatch_s = (end - start - pl.col("elapsed_s")).abs()
    odd_eligible = pl.sum_horizontal(eligible < submit, start < eligible)
    wait_s = start.fill_null(end) - submit
    ranked = readings.sort(disorder, mismatch_s, odd_eligible, wait_s, *TIMES)
    return ranked.unique("row", keep="first")
