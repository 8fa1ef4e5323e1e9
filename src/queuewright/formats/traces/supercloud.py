"""`slurm-log.csv` of MIT Supercloud: the job table of Slurm's database, as the rows of sacct."""

from collections.abc import Iterable, Iterator

import polars as pl

from queuewright.formats import cells
from queuewright.formats.layout import Column, Layout, TableKind, needing
from queuewright.formats.ledger import Ledger
from queuewright.formats.mapping import key
from queuewright.formats.sacct_text import as_sacct_rows
from queuewright.formats.slurm_values import per_distinct
from queuewright.formats.table import read_table

_FIELDS = {
    **{"id_job": "JobID", "id_user": "User", "partition": "Partition", "job_type": "JobName"},
    **{"time_submit": "Submit", "time_eligible": "Eligible", "time_start": "Start"},
    **{"time_end": "End", "timelimit": "TimelimitRaw", "state": "State"},
    **{"tres_req": "ReqTRES", "tres_alloc": "AllocTRES", "nodes_alloc": "AllocNodes"},
    **{"cpus_req": "ReqCPUS", "constraints": "Constraints", "nodelist": "NodeList"},
}
SUPERCLOUD = TableKind(
    dict.fromkeys(_FIELDS, Column(dtype=pl.String())),
    key,
    needing("id_job", "time_submit", "time_start", "time_end", "tres_alloc"),
)
# Ids from 1001 are a site's own. These are from the trace's tres-mapping.txt.
_TRES = {1: "cpu", 2: "mem", 4: "node", 1001: "gres/gpu:tesla", 1002: "gres/gpu:volta"}
_STATES = (
    *("PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT"),
    *("NODE_FAIL", "PREEMPTED", "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"),
)
_STATE_OF = {str(code): state for code, state in [*enumerate(_STATES), (1024, "REQUEUED")]}

_TEXT = pl.first()
_WHOLE = _TEXT.str.strip_suffix(".0")  # extracts have been through pandas
_NAMED = ("," + _TEXT).str.replace_many({f",{n}=": f",{name}=" for n, name in _TRES.items()})
_VALUES = {
    **dict.fromkeys(["ReqTRES", "AllocTRES"], _NAMED.str.slice(1)),
    "User": _WHOLE,
    "State": _WHOLE.replace(_STATE_OF),
    "TimelimitRaw": _WHOLE.replace(["4294967294", "4294967295"], "UNLIMITED"),
    "Constraints": cells.stated(_TEXT),
}


def read_supercloud(
    chunks: Iterable[str], layout: Layout, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    ledger.notes.append("Read as the MIT Supercloud trace, with its numbering of GPU types.")
    for rows in read_table(chunks, layout, ledger):
        rows = as_sacct_rows(rows.rename(_FIELDS, strict=False))
        rows = rows.with_columns(
            pl.col("JobID").str.strip_suffix(".0"),
            *(
                per_distinct(rows[name], **{name: value.cast(pl.Categorical)}).to_series()
                for name, value in _VALUES.items()
                if name in rows
            ),
        )
        if "NodeList" in rows:
            rows = rows.with_columns(cells.host_list(rows["NodeList"]).fill_null("None assigned"))
        yield rows
