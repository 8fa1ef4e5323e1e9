"""The file that Slurm's jobcomp/filetxt plugin writes, as the same rows that sacct prints."""

from collections.abc import Iterable, Iterator

import polars as pl

from queuewright.formats.ledger import Ledger
from queuewright.formats.sacct_text import as_sacct_rows

_SAME = ("Partition", "NodeList", "Account", "QOS", "Cluster")
_RENAMED = {
    **{"Name": "JobName", "JobState": "State", "TimeLimit": "TimelimitRaw"},
    **{"SubmitTime": "Submit", "EligibleTime": "Eligible", "StartTime": "Start", "EndTime": "End"},
    **{"NodeCnt": "NNodes", "ProcCnt": "NCPUS", "ReservationName": "Reservation"},
    **{"Tres": "ReqTRES", "Gres": "ReqGRES"},
}
_PARTS = ("ArrayJobId", "ArrayTaskId", "HetJobId", "HetJobOffset")
# Only a known key ends a value, so those that are not used must be known too.
_UNUSED = ("GroupId", "WorkDir", "WcKey", "DerivedExitCode", "ExitCode")


def read_jobcomp(chunks: Iterable[str], ledger: Ledger) -> Iterator[pl.DataFrame]:
    from queuewright.formats.pairs import read_pairs  # it needs Numba, which is slow to import

    keys = ("JobId", "UserId", *_SAME, *_RENAMED, *_PARTS, *_UNUSED)
    for records in read_pairs(chunks, keys, ledger):
        rows = records.rename(_RENAMED).select(
            "line",
            *_SAME,
            *_RENAMED.values(),
            User=pl.col("UserId").str.split_exact("(", 1).struct[0],
            JobID=pl.coalesce(
                pl.concat_str(_PARTS[:2], separator="_"),
                pl.concat_str(_PARTS[2:], separator="+"),
                "JobId",
            ),
        )
        nowhere = pl.col("NodeList").is_null() | (pl.col("NodeList") == "(null)")
        # The plugin drops the flag of a requeue, and so writes the run's state as PENDING.
        requeued = (pl.col("State") == "PENDING") & ~nowhere
        yield as_sacct_rows(
            rows.with_columns(
                NodeList=pl.when(nowhere).then(pl.lit("None assigned")).otherwise("NodeList"),
                State=pl.when(requeued).then(pl.lit("REQUEUED")).otherwise("State"),
            )
        )
