"""The account that every reader keeps: what it skipped, what it assumed, why it gave up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten

import polars as pl

from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.history import MAX_SECONDS, History

MAX_JOBS = 30_000_000

SACCT_FIELDS = (
    "JobID,JobName,Cluster,User,Account,Partition,QOS,State,Reason,Submit,Eligible,Start,End,"
    "ElapsedRaw,Suspended,TimelimitRaw,NNodes,NCPUS,ReqTRES,AllocTRES,Reservation,NodeList,"
    "Constraints,SubmitLine"
)
SACCT_OPTIONS = ("--allusers", "--allocations", "--duplicates", "--parsable2")
SACCT_COMMAND = (
    f"SLURM_TIME_FORMAT=%s sacct {' '.join(SACCT_OPTIONS)} --starttime=now-90days"
    f" --format={SACCT_FIELDS} > jobs.psv"
)

_TIMES = pl.col("^(submit|eligible|start|end)$")
_COUNTS = pl.col("^(nodes|min_nodes|cpus|gpus)$")
_AMOUNTS = pl.col("^(run_s|limit_s|mem_mb)$")
_IMPOSSIBLE = {
    "rows with no submit time": pl.col("submit").is_null(),
    "rows with a time out of range": pl.any_horizontal(
        ~_TIMES.is_between(-MAX_SECONDS, MAX_SECONDS)
    ),
    "jobs that start before they were submitted": pl.col("start") < pl.col("submit"),
    "jobs that end before they start": pl.col("end") < pl.col("start"),
    "rows with a size or duration out of range": pl.any_horizontal(
        ~_COUNTS.is_between(0, 2**31 - 1),
        ~_AMOUNTS.is_between(0, MAX_SECONDS),
        pl.col("^(nice|site_factor)$").abs() >= 2**31,
    ),
}


class NoJobsError(InputError):
    """The source is sound, but empty. Among several, or in a quiet night, that is no fault."""


@dataclass
class Ledger:
    """Counts each row that leaves a frame, so that rows read = jobs kept + rows skipped."""

    place: str
    """The file, as the user named it."""
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    """Any name from the source stands in backticks, so that anonymizing can take it out."""
    cure: str = f"On a Slurm cluster, this saves a usable file:\n  {SACCT_COMMAND}"
    has_lines: bool = True
    """False for several files read as one, where a line's number would mislead."""
    _first_damaged_line: dict[str, int | None] = field(default_factory=dict)

    def error(self, cause: str, line: int | None = None) -> InputError:
        where = f"{self.place}, line {line}" if line and self.has_lines else self.place
        return InputError(f"{where}: {cause}\n{self.cure}")

    def no_jobs(self, cause: str) -> NoJobsError:
        return NoJobsError(*self.error(cause).args)

    def check_columns(
        self, lacking: Sequence[str], header: Sequence[str], line: int | None = None
    ) -> None:
        if lacking:
            has = shorten(", ".join(header), 200, placeholder=" ...")
            cause = f"It lacks columns that a job history needs: {', '.join(lacking)}."
            raise self.error(f"{cause} It has {has}." if has else cause, line)

    def count(self, reason: str, rows: int) -> None:
        """Note rows that never reached a frame."""
        if rows:
            self.skipped[reason] += rows

    def skip(self, rows: pl.DataFrame, tests: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """Drop rows that a sound file may hold, such as job steps. The first true test counts."""
        return self._drop(rows, tests, damaged=False)

    def reject(self, rows: pl.DataFrame, tests: Mapping[str, pl.Expr]) -> pl.DataFrame:
        """Drop damaged rows. If they outnumber the jobs, `history` refuses the file."""
        return self._drop(rows, tests, damaged=True)

    def _drop(
        self, rows: pl.DataFrame, tests: Mapping[str, pl.Expr], damaged: bool
    ) -> pl.DataFrame:
        kept = pl.repeat(True, len(rows), eager=True)
        verdicts = rows.lazy().with_columns(**tests).select(pl.col(list(tests)).fill_null(False))
        for verdict in verdicts.collect():
            hits = verdict & kept
            if count := int(hits.sum()):
                self.skipped[verdict.name] += count
                kept &= ~hits
                if damaged:
                    line = rows["line"].filter(hits).sort()[0] if "line" in rows else None
                    self._first_damaged_line.setdefault(verdict.name, line)
        return rows if kept.all() else rows.filter(kept)

    def check_size(self, jobs: int) -> None:
        if jobs > MAX_JOBS:
            raise self.error(f"It has more than {MAX_JOBS:,} jobs. Save a shorter period.")

    def history(
        self,
        jobs: pl.DataFrame,
        *,
        cluster: Cluster | None = None,
        epoch_s: int | None = 0,
        timezone: str = "UTC",
    ) -> History:
        """The possible rows of `jobs`, by `line`, unless they are only a remnant of the file."""
        jobs = self.reject(jobs, _IMPOSSIBLE)
        damage = Counter({reason: self.skipped[reason] for reason in self._first_damaged_line})
        if damage.total() > len(jobs):
            reason, count = damage.most_common(1)[0]
            raise self.error(
                f"Most of it is unusable: {count:,} {reason}, and {len(jobs):,} sound jobs.",
                self._first_damaged_line[reason],
            )
        if jobs.is_empty():
            others = " and ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
            raise self.no_jobs(f"It has no jobs, only {others}." if others else "It has no jobs.")
        if "line" in jobs and not jobs["line"].is_sorted():
            jobs = jobs.sort("line", maintain_order=True)
        return History(
            jobs.rechunk(),
            source=Path(self.place).name,
            cluster=cluster,
            skipped=dict(sorted(self.skipped.items(), key=lambda item: (-item[1], item[0]))),
            notes=tuple(dict.fromkeys(self.notes)),
            epoch_s=epoch_s,
            timezone=timezone,
        )
