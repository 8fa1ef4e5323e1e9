"""The days ahead for each GPU type: demand against capacity, and the waits that it would bring."""

from dataclasses import dataclass

import numpy as np

from queuewright.errors import InputError
from queuewright.forecast.cores import one_core
from queuewright.forecast.demand.forecast import errors
from queuewright.forecast.demand.from_jobs import By, Usage
from queuewright.forecast.demand.models import SHALLOW, chosen
from queuewright.forecast.demand.series import Floats
from queuewright.forecast.demand.walk import Walk, ahead
from queuewright.forecast.sizing import Need, Trial
from queuewright.forecast.supply import capacity
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.twin import Twin
from queuewright.records import Ints

FAN = np.array([0.1, 0.25, 0.75, 0.9])
MOST_TYPES = 8
LEAST_DAYS = 8
_MOST_DAYS_AHEAD = 7
_PAST_HOURS = 14 * 24
_BUSY = 0.9


@dataclass(frozen=True, eq=False)
class Prospect:
    """Of one type. Amounts are GPUs wanted: those in use, and those that jobs queue for."""

    name: str
    capacity: int | None
    past: Floats
    forecast: Floats
    fan: Floats
    """By quantile of `FAN` and hour."""
    chance_short: float | None
    """That more is wanted than there is, in some hour."""
    hours_short: float | None
    """How many such hours to expect."""
    expected: Need | None
    busy: Need | None
    """Under a load that one period in ten would pass."""


@dataclass(frozen=True, eq=False)
class Outlook:
    by: By
    past_times: Ints
    times: Ints
    prospects: list[Prospect]
    """The most wanted first."""
    left_out: int
    """Types beyond `MOST_TYPES`."""
    target_wait_s: int
    replayed_days: int
    rmse: float | None
    rmse_of_persistence: float | None
    notes: tuple[str, ...]


def outlook(
    history: History, cluster: Cluster | None, twin: Twin | None, target_wait_s: int = 3600
) -> Outlook:
    """Up to a week ahead. Without a cluster there are no capacities, and so no waits."""
    usage = Usage.of(history)
    days = min(usage.bins.number // 24 // LEAST_DAYS, _MOST_DAYS_AHEAD)
    if not days:
        raise InputError(
            f"A forecast needs {LEAST_DAYS} days of history, and this has"
            f" {usage.bins.number // 24}. Give sacct an earlier --starttime."
        )
    series = usage.series("wanted")
    recent = series.values[-_PAST_HOURS:].mean(axis=0)
    shown = np.isin(range(len(recent)), np.argsort(-recent, kind="stable")[:MOST_TYPES])
    series = series.only(shown)
    with one_core():
        walk = ahead(series, 24 * days, chosen(SHALLOW, series, seed=0, workers=1))
    fan, paths = walk.quantiles(len(walk.origins) - 1, FAN).clip(0), _paths(walk)
    have = np.array([capacity(cluster, usage.by, it) if cluster else 0 for it in series.names])

    # A queue is the effect of a load, and not more of it, so demand counts only up to capacity.
    def load(wanted: Floats) -> Floats:
        return np.asarray(np.minimum(wanted, have).mean(axis=-2))

    needs: list[dict[str, Need]] = [{}, {}]
    trial = Trial(history, usage, cluster, twin, target_wait_s) if cluster and have.any() else None
    if trial:
        lately = load(series.values[-24 * trial.days :]).clip(1e-9)
        ahead_loads = load(paths)
        levels = ahead_loads.mean(axis=0), np.quantile(ahead_loads, _BUSY, axis=0)
        needs = [
            trial.needs(
                {n: f for n, f, gpus in zip(series.names, it / lately, have, strict=True) if gpus}
            )
            for it in levels
        ]
    short = paths > have + 1e-6
    prospects = [
        Prospect(
            name,
            int(have[i]) or None,
            series.values[-_PAST_HOURS:, i],
            walk.blend[-1, :, i],
            fan[..., i],
            float(short[..., i].any(axis=1).mean()) if have[i] else None,
            float(short[..., i].sum(axis=1).mean()) if have[i] else None,
            *(need.get(name) for need in needs),
        )
        for i, name in enumerate(series.names)
    ]
    steps = np.arange(len(series) + 24 * days)
    times = series.times(steps).astype(np.int64)
    return Outlook(
        usage.by,
        times[: len(series)][-_PAST_HOURS:],
        times[len(series) :],
        sorted(prospects, key=lambda it: -it.past.mean()),
        int((~shown).sum()),
        target_wait_s,
        trial.days if trial else 0,
        errors(walk.blend, walk.actual)["rmse"],
        errors(walk.forecasts[..., SHALLOW.index("persistence")], walk.actual)["rmse"],
        usage.notes,
    )


def _paths(walk: Walk) -> Floats:
    """Ways that demand may go, by path, lead and series: the forecast, with each earlier one's
    whole run of misses. So hours that are short together stay together.
    """
    whole = walk.surprises[np.isfinite(walk.surprises).all(axis=(1, 2))]
    return np.asarray(walk.blend[-1] + whole * walk.spread[-1]).clip(0)
