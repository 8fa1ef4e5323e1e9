"""Slurm's spellings of durations, sizes and resources, as Polars expressions over text."""

import numpy as np
import polars as pl

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_SWITCHES = (
    "exclusive|nice|parsable|hold|(?:no-)?requeue|wait|quiet|verbose|oversubscribe|overcommit|"
    "contiguous|spread-job|no-kill|no-shell|pty|x11|label|unbuffered|get-user-env"
)
_OPTION = rf"(?:--(?:{_SWITCHES})|-[HkOQsvW])\b\S*|(?:-\w|--[-\w]+)\s+[^-\s]\S*|-\S+"
_OPTIONS = rf"^\S+(?:\s+(?:{_OPTION}))*"
_BARE_NICE = pl.lit(100, pl.Int32)


def per_distinct(text: pl.Series, **parsers: pl.Expr) -> pl.DataFrame:
    """Each of `parsers` applied to categorical `text`, which they know as `pl.first()`.

    A million jobs have a few thousand different requests, so each is parsed only once.
    """
    codes = (text.to_physical() + 1).fill_null(0).to_numpy()
    # First a row that has each code, and then the code's place among the distinct ones.
    place = np.full(codes.max(initial=0) + 1, -1, np.int32)
    place[codes] = np.arange(len(codes), dtype=np.int32)
    seen = place >= 0
    parsed = text.gather(place[seen]).cast(pl.String).to_frame().lazy().select(**parsers).collect()
    return parsed[pl.Series((seen.cumsum(dtype=np.uint32) - 1).take(codes))]


def duration_s(text: pl.Expr, bare_unit_s: int) -> pl.Expr:
    """`[[D-]HH:]MM:SS`, or a bare number of `bare_unit_s`."""
    clock = text.str.extract_groups(r"^(?:(?:([0-9]+)-)?([0-9]+):)?([0-9]+):([0-9]+)(?:\.[0-9]+)?$")
    days, hours, minutes, seconds = (clock.struct[i].cast(pl.Float64) for i in range(4))
    spelled = (days.fill_null(0) * 24 + hours.fill_null(0)) * 3600 + minutes * 60 + seconds
    bare = text.str.extract(r"^([0-9]+)(?:\.0)?$").cast(pl.Float64)
    return _whole(pl.coalesce(bare * bare_unit_s, spelled))


def count(text: pl.Expr) -> pl.Expr:
    """`12`, or `1.50K` for 1,536."""
    return _whole(_scaled(text, bare_unit=""))


def megabytes(text: pl.Expr) -> pl.Expr:
    return _whole(_scaled(text, bare_unit="M") / _UNITS["M"])


def tres(text: pl.Expr) -> dict[str, pl.Expr]:
    """The sizes in `cpu=4,gres/gpu:a100=1,gres/gpu=1,mem=8G,node=1`."""

    def value(key: str) -> pl.Expr:
        return ("," + text).str.extract(f",{key}=([^,]*)")

    typed = text.str.extract_all(r"gres/gpu:[^=,]+=[0-9]+")
    # Lists are slow to sort, and nearly every job has one type or none.
    one_type = text.str.extract("gres/gpu:([^=,]+)=").cast(pl.Categorical)
    several = pl.when(typed.list.len() > 1).then(typed)
    typed_gpus = typed.list.eval(count(pl.element().str.extract("=(.*)"))).list.sum()
    return {
        "nodes": count(value("node")),
        "cpus": count(value("cpu")),
        "mem_mb": megabytes(value("mem")),
        # The untyped count, where a site keeps one, already includes the typed ones.
        "gpus": pl.coalesce(count(value("gres/gpu")), _mps_gpus(text), typed_gpus),
        "has_shards": text.str.contains("gres/shard", literal=True),
        "gpu_type": _listed(several.list.eval(pl.element().str.extract(":([^=]+)"))).fill_null(
            one_type
        ),
    }


def _mps_gpus(text: pl.Expr) -> pl.Expr:
    """By convention a GPU has 100 units of gres/mps."""
    return text.str.extract("gres/mps=([0-9]{1,9})").cast(pl.Float64) / 100


def gres(text: pl.Expr) -> dict[str, pl.Expr]:
    """The GPUs in `gpu:v100:2,mic:1`, the spelling before Slurm 20.11. `gpu` alone is one."""
    items = text.str.replace_all(r"\([^)]*\)", "").str.split(",")
    gpus = items.list.filter(pl.element().str.contains("^gpu(:|$)"))
    each = count(pl.element().str.extract(":([0-9]+)$")).fill_null(1)
    kind = pl.element().str.extract("^gpu:([^:]*[^0-9:][^:]*)")
    return {"gpus": gpus.list.eval(each).list.sum(), "gpu_type": _listed(gpus.list.eval(kind))}


def submit_options(command: pl.Expr) -> dict[str, pl.Expr]:
    """What `sbatch --exclusive --nice=5 job.sh` asks for. Null where it is silent: a script may."""
    telling = pl.when(command.str.contains("--(exclusive|nice)")).then(command)
    # What follows the script's name, or --wrap, is the job's own command.
    options = telling.str.replace(r"(?s)\s--wrap\b.*", "").str.extract(_OPTIONS, 0) + " "
    nice = options.str.extract(r"\s--nice=(-?[0-9]{1,9})\s").cast(pl.Int32)
    return {
        # With a value, as in --exclusive=user, some other jobs may still share the nodes.
        "exclusive": pl.when(options.str.contains(r"\s--exclusive\s")).then(True),
        "nice": pl.when(options.str.contains(r"\s--nice\s")).then(_BARE_NICE).otherwise(nice),
    }


def array_tasks(job_id: pl.Expr) -> pl.Expr:
    """How many tasks `12_[1-19:2,40%5]` stands for."""
    ranges = job_id.str.extract(r"\[([^%\]]*)").str.split(",")
    parts = pl.element().str.extract_groups(
        r"^([0-9]{1,9})(?:-([0-9]{1,9}))?(?::([1-9][0-9]{0,8}))?"
    )
    first, last, step = (parts.struct[i].cast(pl.Int64) for i in range(3))
    return ranges.list.eval((last.fill_null(first) - first) // step.fill_null(1) + 1).list.sum()


def _scaled(text: pl.Expr, bare_unit: str) -> pl.Expr:
    parts = text.str.to_uppercase().str.extract_groups(f"^({_NUMBER})([KMGTP]?)$")
    unit = parts.struct[1].replace("", bare_unit).replace_strict(_UNITS, return_dtype=pl.Float64)
    return parts.struct[0].cast(pl.Float64) * unit


def _whole(number: pl.Expr) -> pl.Expr:
    # Clipped so that an absurd value is skipped as out of range, and cannot overflow before that.
    return number.clip(-(2**40), 2**40).round().cast(pl.Int64, strict=False)


def _listed(names: pl.Expr) -> pl.Expr:
    listed = names.list.drop_nulls().list.unique().list.sort().list.join(",")
    return listed.replace("", None).cast(pl.Categorical)
