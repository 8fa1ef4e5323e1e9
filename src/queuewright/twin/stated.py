"""The rules that a site's configuration states, held against its record."""

import operator
from dataclasses import replace

import numpy as np
import polars as pl

from queuewright.engine.state import NO_LIMIT, Charge
from queuewright.model.cluster import Cluster
from queuewright.simulation.charges import gauges_of
from queuewright.simulation.scenario import Scenario
from queuewright.twin.evidence import usage, with_usage


def as_far_as_kept(cluster: Cluster, jobs: pl.DataFrame) -> tuple[Cluster, int]:
    """The cluster with each limit in force only since the record last went past it, and how many
    that changes. A configuration shows today's limits, such as 0 for an expired account."""
    limits = cluster.rules.limits
    if not limits or jobs.is_empty():
        return cluster, 0
    levels = _levels_at_starts(Scenario.of(jobs, cluster)).partition_by("limit", as_dict=True)
    numbers = dict[object, int]()
    kept = []
    for limit in limits:
        start = limit.start
        for gauge, most in gauges_of(limit).items():
            if (its := levels.get((numbers.setdefault(gauge, len(numbers)),))) is not None:
                times = its["time"].to_numpy()[its["level"].to_numpy() > most]
                start = int(times[times < limit.end].max(initial=start - 1)) + 1
        kept.append(replace(limit, start=min(start, limit.end - 1)))
    rules = replace(cluster.rules, limits=tuple(kept))
    return replace(cluster, rules=rules), sum(map(operator.ne, limits, kept))


def _levels_at_starts(scenario: Scenario) -> pl.DataFrame:
    work = scenario.work
    requests = work.requests[scenario.in_history_order(work.request_of)]
    charges = pl.DataFrame({name: work.charges[name].copy() for name in Charge.dtype.fields or ()})
    first, end = (
        pl.Series(requests[name].astype(np.int64)) for name in ("first_charge", "end_charge")
    )
    counted = (
        scenario.jobs.select(
            "start",
            end=pl.col("start") + pl.col("run_s"),
            limit_s=requests["limit_s"],
            charge=pl.int_ranges(first, end),
        )
        .explode("charge")
        .drop_nulls()
    )
    counted = counted.hstack(charges[counted["charge"]])
    starts = counted.filter(pl.col("limit") != NO_LIMIT).rename({"start": "time"}).sort("time")
    changes = usage(counted, ["usage"], pl.col("amount"))
    left, own = pl.col("held_until") - pl.col("held") * pl.col("time"), pl.col("amount")

    def level(moments: pl.DataFrame, added: int) -> pl.Series:
        timed = left + added * (own * pl.col("limit_s") - pl.col("held"))
        found = pl.when("timed").then(timed).otherwise(pl.col("held") + added * own)
        return with_usage(moments, changes, ["usage"]).select(found).to_series()

    # The record does not say in which order things happened within a second.
    before = level(starts.with_columns(pl.col("time") - 1), 1)
    return starts.select("limit", "time", level=pl.min_horizontal(before, level(starts, 0)))
