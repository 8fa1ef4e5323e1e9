"""What a PBS job's attributes mean, whether an accounting log or qstat gives them."""

import polars as pl

from queuewright.formats.ledger import Ledger
from queuewright.formats.runs import after_requeues, with_run_times
from queuewright.formats.slurm_values import duration_s, per_distinct
from queuewright.model.history import History

RESOURCES = (
    *("select", "nodes", "nodect", "ncpus", "procs", "ngpus", "gpus", "gpu", "mem", "pmem"),
    *("place", "naccesspolicy", "gpu_type", "gpu_model", "walltime"),
)
"""The entries of Resource_List that are read."""
ARRAY_PARENTS = "records of whole arrays, whose tasks have their own"
IS_ARRAY_PARENT = pl.col("job_id").str.contains("[]", literal=True)

_TEXT = pl.first()
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40, "p": 2**50}
_OVER_TIME, _OVER_MEMORY = (-29, -11), (-27, -26, -10)  # PBS Pro's codes, and then Torque's
_KILLED = (256 + 15, 256 + 9)


def requests(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with columns of a history in place of `RESOURCES`, `exec_host` and `exec_gpus`."""

    def parsed(name: str, **parsers: pl.Expr) -> pl.DataFrame:
        return per_distinct(rows[name].cast(pl.Categorical), **parsers)

    def whole(name: str) -> pl.Series:
        return rows[name].cast(pl.Float64, strict=False).fill_nan(None)

    select = parsed(
        "select",
        cpus=_total("ncpus", each=1),
        gpus=_total("ngpus"),
        mem_mb=_total("mem"),
        gpu_type=_TEXT.str.extract(r":gpu_(?:type|model)=([^:+]+)"),
    )
    # Torque's spelling is 2:ppn=8:gpus=1, and some sites have it under nodect.
    rows = rows.with_columns(pl.coalesce("nodes", "nodect"))
    spec = parsed("nodes", nodes=_total(None, each=1), cpus=_total("ppn"), gpus=_total("gpus?"))
    # Torque leaves ncpus at 1 whatever a job has, so its hosts' slots are the better count.
    by_chunk = rows["select"].is_not_null()
    slots = _slots(rows.select(pl.when(~by_chunk).then("exec_host")).to_series())
    hosts = _hosts(rows["exec_host"])
    asked = pl.select(
        cpus=pl.coalesce(
            pl.when(by_chunk).then(whole("ncpus").fill_null(select["cpus"])),
            *(slots, spec["cpus"], whole("procs"), whole("ncpus"), spec["nodes"], 1),
        ),
        gpus=pl.coalesce(
            *(whole("ngpus"), select["gpus"], _slots(rows["exec_gpus"])),
            *(whole("gpus"), whole("gpu"), spec["gpus"]),
        ),
        nodes=pl.coalesce(hosts.str.count_matches(",", literal=True) + 1, spec["nodes"]),
        node_list=hosts,
    ).with_columns(
        parsed("walltime", limit_s=duration_s(_TEXT, 1).replace(0, None)).to_series(),
        mem_mb=pl.coalesce(
            parsed("mem", mb=_megabytes(_TEXT)).to_series(),
            select["mem_mb"],
            pl.col("cpus") * parsed("pmem", mb=_megabytes(_TEXT)).to_series(),
        ),
        gpu_type=pl.coalesce(rows["gpu_type"], rows["gpu_model"], select["gpu_type"]),
        exclusive=pl.when(
            rows["place"].str.contains("excl", literal=True)
            | (rows["naccesspolicy"].str.to_lowercase() == "singlejob")
        ).then(True),
    )
    sizes = pl.col("cpus", "nodes", "mem_mb").clip(0, 2**40).ceil().cast(pl.Int64)
    labels = pl.col("user", "account", "partition", "name", "reservation").cast(pl.Categorical)
    return pl.concat(
        [
            rows.drop(*RESOURCES, "exec_host", "exec_gpus").with_columns(labels),
            asked.with_columns(sizes, pl.col("gpu_type").cast(pl.Categorical)),
        ],
        how="horizontal",
    )


def account(stated: pl.Expr, project: pl.Expr, group: pl.Expr) -> pl.Expr:
    return pl.coalesce(stated, project.replace("_pbs_project_default", None), group)


def pbs_history(jobs: pl.DataFrame, timezone: str, ledger: Ledger) -> History:
    """Where `state` is null, the job ran to an end, and its `exit_status` says which."""
    status, run_s = pl.col("exit_status"), pl.col("end") - pl.col("start")
    outcomes = {
        "COMPLETED": status == 0,
        "OUT_OF_MEMORY": status.is_in(_OVER_MEMORY) & (run_s < pl.col("limit_s")).fill_null(True),
        "TIMEOUT": status.is_not_null() & (status.is_in(_OVER_TIME) | (run_s >= pl.col("limit_s"))),
        "CANCELLED": status.is_in(_KILLED) | pl.col("start").is_null(),
        "FAILED": status.is_not_null(),
    }
    states = (pl.when(test).then(pl.lit(word, pl.Categorical)) for word, test in outcomes.items())
    jobs = jobs.with_columns(
        state=pl.coalesce(pl.col("state").cast(pl.Categorical), *states),
        run_s=pl.lit(None, pl.Int64),
    )
    return ledger.history(with_run_times(after_requeues(jobs), ledger), timezone=timezone)


def _total(resource: str | None, each: int | None = None) -> pl.Expr:
    """The sum over chunks such as `2:ncpus=8+ncpus=1`. One that does not name it has `each`."""
    chunk = pl.element()
    count = chunk.str.extract("^([0-9]{1,9})(?::|$)").cast(pl.Float64).fill_null(1)
    text = chunk.str.extract(f"(?:^|:){resource}=([^:]+)")
    value = _megabytes(text) if resource == "mem" else text.cast(pl.UInt32, strict=False)
    total = _TEXT.str.split("+").list.eval(count * value.fill_null(each or 0)).list.sum()
    return pl.when(total > 0).then(total)


def _megabytes(text: pl.Expr) -> pl.Expr:
    """`4gb`, or bytes without a unit. A word, `w`, is eight bytes."""
    parts = text.str.to_lowercase().str.extract_groups(
        r"^([0-9]{1,20}(?:\.[0-9]+)?)([kmgtp]?)([bw]?)$"
    )
    unit = parts.struct[1].replace_strict(_UNITS, return_dtype=pl.Float64)
    word = pl.when(parts.struct[2] == "w").then(8).otherwise(1)
    return parts.struct[0].cast(pl.Float64) * unit * word / _UNITS["m"]


def _slots(places: pl.Series) -> pl.Series:
    """The CPUs or GPUs in `a/0+a/1`, `a/0-3,6` or `a/0*36`."""
    parts = pl.element().str.extract_groups(r"([0-9]{1,9})(?:-([0-9]{1,9}))?(?:\*([0-9]{1,9}))?$")
    first, last, times = (parts.struct[i].cast(pl.Float64) for i in range(3))
    each = pl.coalesce(times, last - first + 1, 1)
    # Without the hosts' names, few values are distinct.
    shapes = places.str.replace_all("[^+/]*/", "").cast(pl.Categorical)
    total = _TEXT.str.extract_all("[^+,]+").list.eval(each).list.sum()
    return per_distinct(shapes, slots=total).to_series()


def _hosts(exec_host: pl.Series) -> pl.Series:
    """As a host list, which has other uses for brackets and blanks."""
    hosts = exec_host.str.replace_all("/[^+]*", "").str.replace_many([*"[] ,+"], [*[""] * 4, ","])
    several = hosts.str.contains(",", literal=True).arg_true()
    once = hosts[several].str.split(",").list.unique(maintain_order=True).list.join(",")
    return hosts.scatter(several, once).replace("", None)
