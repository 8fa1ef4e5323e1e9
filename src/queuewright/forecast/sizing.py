"""Send a forecast through a replay: the waits it brings, and the GPUs that would cut them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from queuewright.forecast.demand.from_jobs import Usage, labels
from queuewright.forecast.demand.series import DAY_S
from queuewright.forecast.supply import capacity, grown
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.twin import Twin
from queuewright.simulation.replay import recorded, replay

WITHIN_TARGET = 0.9
"""The share of each type's jobs that must start within the target."""
GROWTHS = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 1.5, 2)
_MOST_JOBS = 15_000
_MOST_LOAD = 3


@dataclass(frozen=True)
class Need:
    load: float
    """Against that of the days replayed."""
    mean_wait_s: float
    long_wait_s: float
    """What the share `WITHIN_TARGET` of its jobs wait at most."""
    more_gpus: int | None
    """With those of the other types, they meet the target. None if the last of `GROWTHS` fails."""


def with_holds(history: History, twin: Twin | None) -> History:
    """With the eligible times that the twin infers, so that a held job does not count as demand."""
    if not (twin and twin.holds and history.has("start")) or history.has("eligible"):
        return history
    ran = recorded(history, twin=twin).jobs
    eligible = history.jobs["submit"].alias("eligible").scatter(ran["row"], ran["eligible"])
    return replace(history, jobs=history.jobs.with_columns(eligible))


class Trial:
    """The latest weeks' jobs, with some repeated or dropped to make the load of a forecast."""

    def __init__(
        self,
        history: History,
        usage: Usage,
        cluster: Cluster,
        twin: Twin | None,
        target_wait_s: int,
    ) -> None:
        self._history, self._by, self._target_wait_s = history, usage.by, target_wait_s
        # Repeated jobs have no record in which holds could be seen: `with_holds` comes first.
        self._twin = twin and replace(twin, holds=False)
        # Some nodes are always out, but a stop of the whole cluster is not to be expected again.
        usual = tuple(it for it in cluster.rules.outages if it.nodes or it.share < 1)
        self._cluster = replace(cluster, rules=replace(cluster.rules, outages=usual))
        submit, has_gpus = pl.col("submit"), pl.col("gpus") > 0
        # Jobs of partitions without GPU jobs take long to replay, and hardly matter here.
        partition = pl.col("partition").cast(pl.String).fill_null("")
        jobs = history.jobs.filter(
            pl.col("run_s").is_not_null(),
            partition.is_in(partition.filter(has_gpus).unique().implode()),
        )
        end = usage.bins.first + usage.bins.number * usage.bins.width_s
        fitting = (
            days
            for days in (28, 21, 14)
            if end - days * DAY_S >= usage.bins.first
            and (jobs["submit"] >= end - days * DAY_S).sum() <= _MOST_JOBS
        )
        self.days = next(fitting, 7)
        self._begin = end - self.days * DAY_S
        # Earlier jobs that were still there fill the cluster, as it was full then.
        self._jobs = jobs.filter(pl.coalesce("start", submit) + pl.col("run_s") >= self._begin)
        self._label = pl.when(has_gpus & (submit >= self._begin)).then(labels(usage.by)[0])

    def needs(self, loads: Mapping[str, float]) -> dict[str, Need]:
        """By type. One that had no job in these days has none."""
        loads = {name: min(load, _MOST_LOAD) for name, load in loads.items()}
        jobs = self._loaded(loads)
        history = replace(self._history, jobs=jobs)
        label = jobs.select(self._label).to_series()

        def waits(steps: Mapping[str, int]) -> dict[str, tuple[float, float]]:
            ran = replay(history, cluster=self._with(steps), twin=self._twin).jobs
            wait_s = pl.col("start") - pl.col("eligible")
            by_label = ran.group_by(label.gather(ran["row"]).alias("label")).agg(
                mean=wait_s.mean(), long=wait_s.quantile(WITHIN_TARGET, "higher")
            )
            return {
                name: (mean, long) for name, mean, long in by_label.iter_rows() if name in loads
            }

        def late(found: Mapping[str, tuple[float, float]]) -> set[str]:
            return {name for name, (_, long) in found.items() if long > self._target_wait_s}

        now = waits({})
        steps = _least_growth(sorted(now), lambda steps: late(waits(steps) if steps else now))
        larger = self._with(steps)
        more = {
            name: capacity(larger, self._by, name) - capacity(self._cluster, self._by, name)
            for name in steps
        }
        return {name: Need(loads[name], *now[name], more.get(name)) for name in now}

    def _with(self, steps: Mapping[str, int]) -> Cluster:
        cluster = self._cluster
        for name, step in steps.items():
            cluster = grown(cluster, self._by, name, GROWTHS[step]) if step else cluster
        return cluster

    def _loaded(self, loads: Mapping[str, float]) -> pl.DataFrame:
        """A repeat comes at the same time on another day. A higher load only ever adds jobs."""
        rng, jobs = np.random.default_rng(0), self._jobs
        load = (
            jobs.select(self._label.replace_strict(loads, default=1.0)).to_series().fill_null(1.0)
        )
        chance, submit, parts = rng.random(len(jobs)), jobs["submit"].to_numpy(), []
        for copy in range(_MOST_LOAD):
            later_s = submit - self._begin + DAY_S * rng.integers(1, self.days, len(jobs))
            shift_s = (self._begin + later_s % (self.days * DAY_S) - submit) * (copy > 0)
            moved = jobs.with_columns(
                pl.col("submit", "eligible", "start", "end") + pl.Series(shift_s)
            )
            parts.append(moved.filter(load > copy + pl.Series(chance)))
        return pl.concat(parts).sort("submit", maintain_order=True)


def _least_growth(
    names: list[str], late: Callable[[Mapping[str, int]], set[str]]
) -> dict[str, int]:
    """Each type's place in `GROWTHS`. Those that are `late` even at its end are left as they are.

    Types relieve each other, so all grow together, and then each gives back what it can.
    """
    steps, failing = dict.fromkeys(names, 0), late({}) & {*names}
    while growing := [name for name in failing if steps[name] < len(GROWTHS) - 1]:
        steps |= {name: min(steps[name] + 2, len(GROWTHS) - 1) for name in growing}
        failing = late(steps) & {*names}
    if failing:
        return _least_growth([name for name in names if name not in failing], late)
    for name in names:
        while steps[name] and late(steps | {name: steps[name] - 1}).isdisjoint(names):
            steps[name] -= 1
    return steps
