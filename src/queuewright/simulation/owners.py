"""Whose each request is, which is what limits and priorities go by."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.records import Indices
from queuewright.simulation.columns import distinct, numbers


class Owner(NamedTuple):
    user: str | None
    account: str | None
    partition: str | None
    qos: str | None
    reservation: str | None

    @property
    def partitions(self) -> list[str]:
        return (self.partition or "").split(",")


class Requests:
    """The distinct requests of some jobs, as the history describes them."""

    def __init__(self, jobs: pl.DataFrame, rows: Indices) -> None:
        self._jobs, self._rows = jobs, rows

    def column(self, name: str) -> NDArray[np.float64]:
        return numbers(self._jobs[name], self._rows).astype(np.float64)

    def labels(self, name: str) -> pl.Series:
        return self._jobs[name].gather(self._rows)

    @property
    def owner_of(self) -> Indices:
        return self._by_owner[0]

    @cached_property
    def owners(self) -> list[Owner]:
        return [Owner(*row) for row in self._jobs.select(Owner._fields)[self._by_owner[1]].rows()]

    def tres(self, name: str) -> NDArray[np.float64]:
        """How much of one of Slurm's trackable resources each asks for."""
        kind, _, gpu_type = name.lower().partition(":")
        if kind == "node":
            return np.maximum(self.column("nodes"), 1)
        if (column := {"cpu": "cpus", "mem": "mem_mb", "gres/gpu": "gpus"}.get(kind)) is None:
            return np.zeros(len(self._rows))
        if not gpu_type:
            return self.column(column)
        asked = self.labels("gpu_type").cast(pl.String).str.to_lowercase().eq_missing(gpu_type)
        return np.where(asked, self.column(column), 0)

    @cached_property
    def _by_owner(self) -> tuple[Indices, Indices]:
        return distinct(self._jobs, Owner._fields, self._rows)
