"""Times in which a pool had less than its full size, where the record does not name nodes."""

import numpy as np
import polars as pl

from queuewright.model.rules import Outage
from queuewright.twin.ceilings import Terms, ceilings
from queuewright.twin.evidence import DAY_S, SEVERAL, Evidence, Pool, usage, with_usage

_LASTING = Terms(grain_s=DAY_S, change_h=8, upkeep_h=2.4, breach=4)
_OF_THE_TIME = 0.25
_NEVER_H = 1e6


def lasting_losses(evidence: Evidence) -> list[Outage]:
    """Levels that use hardly passed for days or months, and that explain the most refusals."""
    found = []
    for pool in evidence.pools:
        used, refused = _used_and_refused(evidence, pool)
        # No level may be below a job that started, which in a replay would then wait in vain.
        started = pool.jobs.select(time="start", level=pl.col(pool.resource), hours=_NEVER_H)
        allowed = pl.concat([used, started], how="vertical_relaxed")
        for ceiling in ceilings(refused, allowed, evidence.first, evidence.last, _LASTING):
            why = (
                f"Use stayed within {ceiling.level:,.0f} {_unit(pool)}, which explains"
                f" {ceiling.explained_h:,.0f} h in which several users' jobs could have started."
            )
            found += _loss(evidence, pool, *ceiling[:3], why)
    return found


def dips(evidence: Evidence, grain_s: int, quantile: float) -> list[Outage]:
    """Days or weeks in which several users' jobs were often refused above the usual use."""
    found = []
    grain = ((pl.col("time") - evidence.first) // grain_s * grain_s + evidence.first).alias("start")
    for pool in evidence.pools:
        used, refused = _used_and_refused(evidence, pool)
        usual = used.group_by(grain).agg(usual=pl.col("level").quantile(quantile, "higher"))
        widest = (
            pool.jobs.rename({"start": "time"}).group_by(grain).agg(widest=pl.max(pool.resource))
        )
        explained = (
            refused.with_columns(grain)
            .join(usual, on="start")
            .join(widest, on="start", how="left")
            .with_columns(usual=pl.max_horizontal("usual", "widest"))
            .filter(pl.col("level") > pl.col("usual"))
            .filter(pl.len().over("time") >= SEVERAL)
            .group_by("start", "usual")
            .agg(share=pl.n_unique("time") * evidence.step_s / grain_s)
            .filter(pl.col("share") >= _OF_THE_TIME, pl.col("usual") > 0)
        )
        for start, level, share in explained.sort("start").iter_rows():
            why = (
                f"Use was within {level:,.0f} {_unit(pool)} for {quantile:.0%} of the time, and"
                f" for {min(share, 1):.0%} several users' jobs could have started above that."
            )
            found += _loss(evidence, pool, start, start + grain_s, level, why)
    return found


def _used_and_refused(evidence: Evidence, pool: Pool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The level of use at each look, and what it would have been with each user's smallest job
    that was passed over. The users share the look's hours."""
    size = pl.col(pool.resource)
    changes = usage(pool.jobs, ["pool"], size)
    times = pl.DataFrame({"time": np.arange(evidence.first, evidence.last + 1, evidence.step_s)})
    used = with_usage(times.with_columns(pl.lit(pool.jobs["pool"]).first()), changes, ["pool"])
    refused = (
        pool.sightings.filter(size > 0)
        .group_by("time", "user")
        .agg(size.min())
        .filter(pl.len().over("time") >= SEVERAL)
        .join(used, on="time")
        .select("time", level=pl.col("held") + size, hours=evidence.step_h / pl.len().over("time"))
    )
    return used.select("time", level="held", hours=evidence.step_h), refused


def _loss(
    evidence: Evidence, pool: Pool, start: int, end: int, level: float, why: str
) -> list[Outage]:
    share = float(np.floor(1e5 * (1 - level / pool.size)) / 1e5)
    if share <= 0:
        return []
    if all(node.pooled for node in pool.nodes):
        return [Outage(start, end, evidence.names_of(pool), share, evidence=why)]
    last = pool.nodes[len(pool.nodes) - int(share * len(pool.nodes) + 0.5) :]
    return [Outage(start, end, frozenset(n.name for n in last), evidence=why)] if last else []


def _unit(pool: Pool) -> str:
    return "GPUs" if pool.resource == "gpus" else "CPUs"
