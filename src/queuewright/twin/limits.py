"""Limits on what one user, or one account, may have running."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from queuewright.model.rules import Amounts, Limit, Scope
from queuewright.twin.ceilings import Ceiling, Terms, ceilings
from queuewright.twin.evidence import SEVERAL, WEEK_S, Evidence, usage, with_usage

Per = Literal["user", "account"]

_AMOUNTS = {
    "jobs": pl.col("start").is_not_null(),
    "cpus": pl.col("cpus"),
    "gpus": pl.col("gpus"),
    "cpu_run_s": pl.col("cpus"),
}
_SITE_WIDE = Terms(grain_s=WEEK_S, change_h=50, upkeep_h=0, breach=20)
_OWN = Terms(grain_s=WEEK_S, change_h=4, upkeep_h=1, breach=1)
_NEARLY, _JUST_ABOVE = 0.85, 1.02
_LEAST_REACHED = 3
"""A limit shows in use that comes up to it again and again. One hold does not do that."""
_QUEUES_TRIED = 3


class Gauge(NamedTuple):
    """The levels of one measure at which each owner's jobs were allowed to run, and refused."""

    measure: str
    per: Per
    scope: Scope
    allowed: pl.DataFrame
    refused: pl.DataFrame


class Found(NamedTuple):
    limits: list[Limit]
    explained_h: float
    beyond_doubt: bool
    """Several owners came up against it, and none went past."""


def site_wide(evidence: Evidence) -> Found:
    """The one limit for everyone, changing seldom, that explains the most."""
    found = [Found([], 0, False)]
    for gauge in _gauges(evidence):
        # A job that runs alone is free of any limit.
        gauge = gauge._replace(allowed=gauge.allowed.filter(pl.col("running") > 1))
        limits, hours, sure = [], 0.0, True
        for ceiling in _ceilings(evidence, gauge, _SITE_WIDE):
            within = pl.col("time").is_between(ceiling.start, ceiling.end, "left")
            near = gauge.allowed.filter(within, pl.col("level") <= _JUST_ABOVE * ceiling.level)
            ceiling = ceiling._replace(level=near["level"].to_numpy().max())
            above = within & (pl.col("level") > ceiling.level)
            past = gauge.allowed.filter(above)["owner"].cast(pl.String).unique().to_list()
            refused = gauge.refused.filter(above)["owner"].n_unique()
            if refused >= SEVERAL or not past:
                exempt = Scope(**{f"{gauge.per}s": frozenset(past)})
                limits.append(_limit(gauge, ceiling, gauge.scope, exempt))
                hours, sure = hours + ceiling.explained_h, sure and not past
        found.append(Found(limits, hours, sure and len(limits) == 1))
    return max(found, key=lambda each: each.explained_h)


def of_each_user(evidence: Evidence, breaches: Sequence[float]) -> list[list[Limit]]:
    """For each weight of a breach, every user's own limit on whichever measure explains most."""
    best: list[dict[str, Found]] = [{} for _ in breaches]
    for gauge in _gauges_of(evidence, "user", Scope(), pl.lit(True)):
        enough = pl.sum("hours").over("owner") > _OWN.change_h
        allowed = gauge.allowed.partition_by("owner", as_dict=True)
        for key, refused in (
            gauge.refused.filter(enough).partition_by("owner", as_dict=True).items()
        ):
            own, user = gauge._replace(allowed=allowed[key], refused=refused), str(key[0])
            for breach, of_user in zip(breaches, best, strict=True):
                found = _ceilings(evidence, own, _OWN._replace(breach=breach))
                hours = sum(ceiling.explained_h for ceiling in found)
                if hours > (of_user[user].explained_h if user in of_user else 0):
                    scope = Scope(users=frozenset({user}))
                    of_user[user] = Found(
                        [_limit(own, c, scope, Scope()) for c in found], hours, False
                    )
    return [[limit for user in sorted(each) for limit in each[user].limits] for each in best]


def _gauges(evidence: Evidence) -> Iterator[Gauge]:
    yield from _gauges_of(evidence, "user", Scope(), pl.lit(True))
    if evidence.jobs["account"].n_unique() > 1:
        yield from _gauges_of(evidence, "account", Scope(), pl.lit(True))
    for column, field in (("partition", "partitions"), ("qos", "qos")):
        if evidence.jobs[column].n_unique() > 1:
            seen = evidence.sightings[column].drop_nulls().cast(pl.String).value_counts()
            for name in seen.sort("count", column, descending=True)[column][:_QUEUES_TRIED]:
                scope = Scope(**{field: frozenset({name})})
                yield from _gauges_of(evidence, "user", scope, pl.col(column) == name)


def _gauges_of(evidence: Evidence, per: Per, scope: Scope, in_scope: pl.Expr) -> Iterator[Gauge]:
    def chosen(table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(in_scope).drop_nulls(per).with_columns(owner=per)

    seen = chosen(evidence.sightings).with_columns(start="time")
    jobs = chosen(evidence.jobs)
    for measure, amount in _AMOUNTS.items():
        amount, level, added = amount.cast(pl.Float64), pl.col("held"), amount
        if measure == "cpu_run_s":
            level = (pl.col("held_until") - pl.col("held") * pl.col("time")).clip(0)
            added = amount * pl.col("limit_s")
        if not seen.select(amount.sum()).item():
            continue
        changes = usage(jobs, ["owner"], amount)
        least = (
            seen.filter(amount > 0)
            .group_by("time", "owner", maintain_order=True)
            .agg(added=added.min())
        )
        refused = with_usage(least, changes, ["owner"]).filter(pl.col("held") > 0)
        yield Gauge(
            measure,
            per,
            scope,
            changes.filter(pl.col("held") > 0).select(
                "owner", "time", "hours", "running", level=level
            ),
            refused.select("owner", "time", hours=evidence.step_h, level=level + pl.col("added")),
        )


def _ceilings(evidence: Evidence, gauge: Gauge, terms: Terms) -> list[Ceiling]:
    time, level = gauge.allowed["time"].to_numpy(), gauge.allowed["level"].to_numpy()
    return [
        ceiling
        for ceiling in ceilings(gauge.refused, gauge.allowed, evidence.first, evidence.last, terms)
        if (
            (ceiling.start <= time)
            & (time < ceiling.end)
            & (level >= _NEARLY * ceiling.level)
            & (level <= _JUST_ABOVE * ceiling.level)
        ).sum()
        >= _LEAST_REACHED
    ]


def _limit(gauge: Gauge, ceiling: Ceiling, scope: Scope, exempt: Scope) -> Limit:
    most: dict[str, Any] = {gauge.measure: math.ceil(ceiling.level)}
    return Limit(
        start=ceiling.start,
        end=ceiling.end,
        most=Amounts(**most),
        per=(gauge.per,),
        scope=scope,
        exempt=exempt,
        evidence=f"Explains {ceiling.explained_h:,.0f} h in which jobs could have started.",
    )
