"""Replaying candidate twins, and how far each is from the record."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.analysis.periods import FEWEST_JOBS, period_for
from queuewright.engine.state import NEVER
from queuewright.model.cluster import Cluster
from queuewright.model.policy import Policy
from queuewright.simulation.columns import distinct
from queuewright.simulation.running import needs_of, run
from queuewright.simulation.scenario import Scenario

Floats = NDArray[np.float64]

_OF_KINDS, _OF_USERS, _OF_MEAN = 0.3, 0.1, 0.2
"""Beside the weekly error. Many priorities give the same weekly means; these tell them apart."""


class Trials:
    """`jobs` is from `for_evidence`, and all fit. Those submitted `since` then count."""

    def __init__(self, jobs: pl.DataFrame, since: int, executor: Executor) -> None:
        self.jobs, self._executor = jobs, executor
        submit = jobs["submit"].to_numpy()
        self._counts = jobs["known"].to_numpy() & (submit >= since)
        self._counts |= not self._counts.any()
        self._start = jobs["start"].to_numpy()
        self._wait_s = (self._start - submit) * self._counts
        first = submit[self._counts].min()
        period = (submit - first).clip(0) // period_for(jobs["submit"].filter(self._counts)).seconds
        self._period, sizes = period, np.bincount(period, self._counts)
        self._weight = np.where(sizes > FEWEST_JOBS, 1 / np.maximum(sizes, 1), 0)[period]
        # A queue far longer than the record's ever was is slow to replay, and cannot be right.
        queue = np.searchsorted(np.sort(submit), np.sort(self._start)) - np.arange(len(jobs))
        self._hopeless = 3 * int(queue.max()) + 1000
        self._last: dict[object, Scenario] = {}

    def errors(self, candidates: Sequence[tuple[Cluster, Policy]]) -> list[Floats]:
        """For each, how much longer than in the record each job waits."""
        scenarios = [self._scenario(cluster, policy) for cluster, policy in candidates]

        def error_s(scenario: Scenario, policy: Policy) -> Floats:
            sim = run(scenario, policy, most_waiting=self._hopeless)
            start = scenario.in_history_order(
                np.where(sim.start == NEVER, self._start.max(), sim.start)
            )
            return np.asarray((start - self._start) * self._counts, np.float64)

        return list(self._executor.map(error_s, scenarios, (policy for _, policy in candidates)))

    def losses(self, candidates: Sequence[tuple[Cluster, Policy]]) -> list[float]:
        return [self._loss(error_s) for error_s in self.errors(candidates)]

    def by_user(self, error_s: Floats) -> dict[str, float]:
        """Each user's part in the weekly error."""
        cell, first = self._user_weeks
        parts = np.abs(np.bincount(cell, error_s * self._weight))
        table = self.jobs.select("user")[first].with_columns(part=parts).drop_nulls()
        return dict(table.group_by("user").agg(pl.sum("part")).iter_rows())

    def _loss(self, error_s: Floats) -> float:
        weekly = np.abs(np.bincount(self._period, error_s * self._weight)).sum()
        of_kinds, of_users = (np.abs(np.bincount(g, error_s)).sum() for g in self._groups)
        rest = _OF_KINDS * of_kinds + _OF_USERS * of_users + _OF_MEAN * abs(error_s.sum())
        return float(
            weekly / max(self._wait_s @ self._weight, 1) + rest / max(self._wait_s.sum(), 1)
        )

    @cached_property
    def _groups(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        size = pl.when(pl.col("gpus") > 0).then(-pl.col("gpus").clip(1).log(4) - 1)
        kinds = self.jobs.select(
            "partition",
            "qos",
            size=size.otherwise(pl.col("cpus").log(4)).floor(),
            length=pl.col("limit_s").clip(1).log(6).floor(),
        )
        return distinct(kinds, kinds.columns)[0], distinct(self.jobs, ["user"])[0]

    @cached_property
    def _user_weeks(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        return distinct(self.jobs.select("user", period=self._period), ["user", "period"])

    def _scenario(self, cluster: Cluster, policy: Policy) -> Scenario:
        needs = needs_of(policy)
        if needs not in self._last or self._last[needs].cluster is not cluster:
            self._last[needs] = Scenario.of(self.jobs, cluster, *needs)
        return self._last[needs]
