"""A search for the priorities and the kind of backfill that give the record's waits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import polars as pl

from queuewright.model.cluster import Cluster
from queuewright.model.policy import Backfill, Policy
from queuewright.model.slurm import Association, BackfillLoop, Partition, Priority, Qos, Slurm
from queuewright.model.twin import twin_policy
from queuewright.twin.evidence import DAY_S, HOUR_S
from queuewright.twin.trials import Trials

POINTS_PER_HOUR = 60
_WORTH_H = (0, 3, 12, 48, 200, 1000, 5000)
_QUEUE_WORTH_H = (-1000, -100, -12, 0, 12, 100, 1000)
_LEAST_SHARE, _MOST_QUEUES = 0.02, 6
_LEAST_GAIN = 0.01
_FAR_AHEAD = BackfillLoop(window_s=30 * DAY_S, max_job_test=2000)
_BACKFILLS = (
    None,  # EASY
    replace(_FAR_AHEAD, job_part_count_reserve=3),
    replace(_FAR_AHEAD, job_part_count_reserve=1, min_age_reserve_s=DAY_S),
)
# Slurm's defaults. In a pool, hundreds of reservations are slow and do what ten do.
_SLURMS_OWN = {False: BackfillLoop(), True: BackfillLoop(job_part_count_reserve=10)}


@dataclass(frozen=True)
class Guess:
    """Each weight is given as the hours of waiting that it is worth."""

    short_h: float = 0
    size_h: float = 0
    """Below 0, small jobs are favoured."""
    fairshare_h: float = 0
    half_life_s: int = 7 * DAY_S
    by_account: bool = True
    max_age_s: int = 90 * DAY_S
    queue_h: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By column and name."""
    backfill: BackfillLoop | None = None

    def policy(self, jobs: "Queues", known: Slurm) -> Policy:
        """`known` has what `sacctmgr` says of shares and QOS, if that was given."""
        least_h = min([0, *self.queue_h.values()])
        points = {
            queue: POINTS_PER_HOUR * (self.queue_h.get(queue, 0) - least_h)
            for queue in (jobs.queues if any(self.queue_h.values()) else ())
        }
        qos = {
            n: replace(known.qos.get(n, Qos()), priority=p)
            for (c, n), p in points.items()
            if c == "qos"
        }
        partitions = {n: Partition(priority=p) for (c, n), p in points.items() if c == "partition"}
        priority = Priority(
            age=POINTS_PER_HOUR * self.max_age_s / HOUR_S,
            fairshare=POINTS_PER_HOUR * self.fairshare_h,
            size=POINTS_PER_HOUR * abs(self.size_h),
            partition=int(bool(partitions)),
            qos=int(bool(qos)),
            short=POINTS_PER_HOUR * self.short_h,
            max_age_s=self.max_age_s,
            half_life_s=self.half_life_s,
            calc_period_s=jobs.calc_period_s,
            favor_small=self.size_h < 0,
            raw=frozenset({"partition", "qos"} if points else ()),
        )
        unshared = (Association(name, shares="parent") for name in jobs.accounts)
        tree = known.associations or (() if self.by_account else tuple(unshared))
        slurm = Slurm(
            priority,
            self.backfill or BackfillLoop(),
            partitions=partitions,
            qos=qos or known.qos,
            associations=tree,
        )
        return twin_policy(slurm, Backfill.SLURM if self.backfill else Backfill.EASY)


class Queues:
    """The names in a history that priorities may go by."""

    def __init__(self, jobs: pl.DataFrame) -> None:
        def counted(column: str) -> list[tuple[int, str]]:
            counts = jobs[column].drop_nulls().cast(pl.String).value_counts()
            return [(n, name) for name, n in counts.iter_rows()] if len(counts) > 1 else []

        counts = {
            (c, name): n for c in ("partition", "qos") for n, name in counted(c) if "," not in name
        }
        self.queues = sorted(counts, key=lambda queue: (-counts[queue], queue))
        self.common = [q for q in self.queues if counts[q] >= _LEAST_SHARE * len(jobs)][
            :_MOST_QUEUES
        ]
        self.accounts = sorted(name for _, name in counted("account") if name != "root")
        # Where jobs come seldom, so may new priorities, which are most of a replay's cost.
        span_s = jobs.select(pl.max("submit") - pl.min("submit")).item()
        self.calc_period_s = 300 if span_s < 100 * len(jobs) else 1800


class Search:
    """Changes one thing at a time, and keeps a change only if it clearly helps."""

    def __init__(self, jobs: pl.DataFrame, known: Slurm) -> None:
        self._names, self._known, self._guess = Queues(jobs), known, Guess()

    @property
    def policy(self) -> Policy:
        return self._guess.policy(self._names, self._known)

    def round(self, trials: Trials, cluster: Cluster, *, fine: bool) -> None:
        """A fine round tries only the values near the present ones."""
        (least,) = trials.losses([(cluster, self.policy)])
        for changes in self._changes(fine, pooled=any(node.pooled for node in cluster.nodes)):
            guesses = [
                g for change in changes if (g := replace(self._guess, **change)) != self._guess
            ]
            losses = trials.losses([(cluster, g.policy(self._names, self._known)) for g in guesses])
            if losses and min(losses) < (1 - _LEAST_GAIN) * least:
                least = min(losses)
                self._guess = guesses[losses.index(least)]

    def _changes(self, fine: bool, pooled: bool) -> Iterator[list[dict[str, Any]]]:
        def near(value: float, usual: Sequence[float]) -> Sequence[float]:
            small = [worth for worth in usual if 0 < abs(worth) <= 12]
            return usual if not fine else (value / 2, value * 2, 0) if value else small

        if not fine:  # first, or the weights would be bent to make up for it
            yield [{"backfill": backfill} for backfill in (*_BACKFILLS, _SLURMS_OWN[pooled])]
            # Slurm's usual weights help only together, so one change at a time would miss them.
            plain = {"short_h": 0, "max_age_s": 7 * DAY_S, "half_life_s": 7 * DAY_S}
            mixes = product((48, 200, 1000), (0, 200))
            yield [plain | {"fairshare_h": fair_h, "size_h": size_h} for fair_h, size_h in mixes]
        for queue in self._names.common:
            now = self._guess.queue_h
            yield [{"queue_h": {**now, queue: h}} for h in near(now.get(queue, 0), _QUEUE_WORTH_H)]
        both_ways = (*_WORTH_H, *(-hours for hours in _WORTH_H[1:]))
        for name, usual in (
            ("short_h", _WORTH_H),
            ("fairshare_h", _WORTH_H),
            ("size_h", both_ways),
        ):
            yield [{name: hours} for hours in near(getattr(self._guess, name), usual)]
        if self._guess.fairshare_h:
            yield [{"half_life_s": days * DAY_S} for days in (1, 3, 7, 21)]
            yield [{"by_account": not self._guess.by_account}] * bool(self._names.accounts)
        if not fine:
            yield [{"max_age_s": days * DAY_S} for days in (1, 7, 90)]
