"""Jobs grouped as operators think of them: by size, partition, GPU type, account."""

import polars as pl

from queuewright.analysis.metrics import WAIT_FIGURES

_GPU_RANK = 100  # GPU sizes sort after all CPU sizes


def size_rank() -> pl.Expr:
    """CPU jobs in steps of four, then GPU jobs in steps of two."""
    cpu_rank = ((pl.col("cpus").clip(1).log(2) - 1e-9) / 2).ceil()
    gpu_rank = (pl.col("gpus").clip(1).log(2) - 1e-9).ceil() + _GPU_RANK
    return pl.when(pl.col("gpus") > 0).then(gpu_rank).otherwise(cpu_rank).cast(pl.Int32)


def size_name(rank: int) -> str:
    unit, step = ("GPU", 2) if rank >= _GPU_RANK else ("CPU", 4)
    most = step ** (rank % _GPU_RANK)
    least = most // step + 1
    return f"1 {unit}" if most == 1 else f"{f'{least:,}–' * (least < most)}{most:,} {unit}s"


def labels(jobs: pl.DataFrame, by: str) -> pl.Series:
    """Each job's group: "size" or a column. Null for none.

    A GPU type is that asked for or, in a record where no job names one, that given.
    """
    if by == "size":
        rank = jobs.select(size_rank()).to_series()
        names = {step: size_name(step) for step in sorted(rank.drop_nulls().unique())}
        return rank.replace_strict(names, return_dtype=pl.Enum(names.values())).alias("group")
    if by == "gpu_type" and "gpu_type_given" in jobs and jobs[by].null_count() == len(jobs):
        given = pl.col("gpu_type_given").fill_null("unknown")
        return jobs.select(group=pl.when(pl.col("gpus") > 0).then(given)).to_series()
    if by == "gpu_type":
        asked = pl.when(pl.col("gpus") > 0).then(pl.col("gpu_type").fill_null("any type"))
        return jobs.select(group=asked).to_series()
    return jobs[by].alias("group")


def waits_by(jobs: pl.DataFrame, by: str) -> pl.DataFrame:
    """Sizes in their order, and other groups with the most waiting first."""
    table = jobs.group_by(labels(jobs, by)).agg(**WAIT_FIGURES).drop_nulls("group")
    if by == "size":
        return table.sort("group")
    return table.sort(-pl.col("jobs").cast(pl.Int64) * pl.col("mean_wait_s"), "group")
