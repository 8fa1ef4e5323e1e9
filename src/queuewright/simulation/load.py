"""More or fewer jobs than the history has."""

import numpy as np
import polars as pl

from queuewright.errors import InputError

_MOST_LOAD = 10


def with_load(jobs: pl.DataFrame, load: float) -> pl.DataFrame:
    """Jobs chosen at random, but always the same, are submitted more than once or not at all."""
    if load == 1:
        return jobs
    if not 0 < load <= _MOST_LOAD:
        raise InputError(f"Load must be above 0% and at most {_MOST_LOAD:,.0%}, not {load:.0%}.")
    copies = (load + np.random.default_rng(0).random(len(jobs))).astype(np.int64)
    if not copies.any():
        raise InputError(f"At a load of {load:.0%}, no job is left.")
    nth = pl.int_range(pl.len()).over("row")
    name = pl.when(nth > 0).then(pl.format("{}~{}", "job_id", nth)).otherwise("job_id")
    return jobs[np.repeat(np.arange(len(jobs)), copies)].with_columns(job_id=name)
