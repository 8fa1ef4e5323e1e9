"""Walk forward through a series, forecasting at each origin from what was known there."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from queuewright.errors import InputError
from queuewright.forecast.demand.clues import Clues
from queuewright.forecast.demand.models import Model, band
from queuewright.forecast.demand.series import Floats, Series, faded
from queuewright.records import Ints

Progress = Callable[[int, int], None] | None

_ROWS_AT_ONCE = 50_000
_LEARNED_STEPS, _LEARNED_ROWS = 5000, 30_000
_FUTURE_ROWS, _LEAST_ORIGINS = 60_000, 60
_SPARE_STEPS = 20
_BLEND_HALF_LIFE, _OWN_SHARE, _EVENNESS = 400, 0.5, 0.02
_CALM_HALF_LIFE, _CALIBRATION_STEPS = 24, 700


@dataclass(frozen=True, eq=False)
class Walk:
    """Arrays are by origin, lead and series. Origins are evenly spaced."""

    series: Series
    origins: Ints
    leads: Ints
    forecasts: Floats
    """Those of each model, on a last axis."""

    @cached_property
    def actual(self) -> Floats:
        steps = self.origins[:, None] + self.leads
        values = self.series.values
        return np.where(
            (steps < len(values))[..., None], values.take(steps, 0, mode="clip"), np.nan
        )

    @cached_property
    def weights(self) -> Floats:
        """By origin, band, series and model: the mix that would have erred least of late."""
        count = self.forecasts.shape[-1]
        misses = np.nan_to_num(self.forecasts - self.actual[..., None])
        weights = []
        for number in np.unique(self._bands):
            together: Floats = np.zeros((*misses[:, 0].shape, count), np.float64)
            for i in np.flatnonzero(self._bands == number).tolist():
                products = misses[:, i, :, :, None] * misses[:, i, :, None, :]
                together += self._once_known(faded(products, _BLEND_HALF_LIFE / self._spacing), i)
            of_all = (together / np.sqrt(_size(together))).sum(axis=1, keepdims=True)
            own, of_all = together / _size(together), of_all / _size(of_all)
            weights.append(_least_variance(_OWN_SHARE * own + (1 - _OWN_SHARE) * of_all))
        return np.stack(weights, axis=1)

    @cached_property
    def blend(self) -> Floats:
        return np.asarray((self.forecasts * self.weights[:, self._bands]).sum(axis=-1))

    @cached_property
    def spread(self) -> Floats:
        """How large a miss to expect: midway between the latest ones and those of the long run."""
        size = np.abs(self.actual - self.blend)
        means = []
        for half_life in (_CALM_HALF_LIFE, _BLEND_HALF_LIFE):
            total, count = (
                faded(part, half_life / self._spacing)
                for part in (np.nan_to_num(size), np.isfinite(size).astype(np.float64))
            )
            means.append(total / count.clip(1e-300))
        mean = np.mean(means, axis=0)
        known = np.stack([self._once_known(mean[:, i], i) for i in range(len(self.leads))], 1)
        return np.asarray(known + 0.02 * self.series.scale[self.origins][:, None])

    @cached_property
    def surprises(self) -> Floats:
        """Misses in units of the spread, from the origins that had seen a miss to go by."""
        had_seen = self.origins[:, None] - self.leads >= self.origins[0]
        return np.where(had_seen[..., None], (self.actual - self.blend) / self.spread, np.nan)

    def quantiles(self, at: int, shares: Floats) -> Floats:
        """By share, lead and series, for the origin of index `at`, from the misses known there."""
        origins = self.origins[: at + 1]
        first = np.searchsorted(origins, origins[-1] - self.leads[-1] - _CALIBRATION_STEPS)
        known = origins[first:, None] + self.leads <= origins[-1]
        levels = np.zeros((len(shares), *self.blend.shape[1:]))
        for number in np.unique(self._bands):
            alike = self._bands == number
            surprises = self.surprises[first : at + 1][known & alike]
            # Forecasts that overlap are few in effect, and a few misses understate the range.
            few = self.leads[alike].mean() / 2 / max(origins[-1] - origins[first], 1)
            levels[:, alike] = _conformal(surprises, 0.5 + (shares - 0.5) * (1 + few))[:, None]
        # After a spell with no miss, the first is a surprise of any size, but a miss of its own.
        misses = np.nan_to_num(self.actual[first : at + 1] - self.blend[first : at + 1])
        widest = 2 * np.abs(misses[known]).max(axis=0, initial=0)
        return np.asarray(self.blend[at] + np.clip(levels * self.spread[at], -widest, widest))

    @property
    def _bands(self) -> Ints:
        return band(self.leads) - int(band(self.leads)[0])

    @property
    def _spacing(self) -> int:
        return int(self.origins[1] - self.origins[0])

    def _once_known(self, by_origin: Floats, lead_index: int) -> Floats:
        """Each row moved to the first origin at which the outcome of its forecast is known."""
        delay = min(-(-self.leads[lead_index] // self._spacing), len(by_origin))
        return np.concatenate([np.zeros_like(by_origin[:delay]), by_origin[:-delay]])


def backtest(
    series: Series, horizon: int, first: int, models: Mapping[str, Model], progress: Progress
) -> Walk:
    """Every step from `first` on, and some before, whose misses set the blend and the intervals."""
    _check_length(first, horizon, "before the test")
    begin = first - horizon - min(_CALIBRATION_STEPS, max((first - horizon) // 2, 2 * horizon + 8))
    cuts = [begin]
    while (cut := cuts[-1] + max(cuts[-1] // 6, series.day, 8)) < len(series) - horizon:
        cuts.append(cut)
    origins = np.arange(begin, len(series) - horizon)
    return _walk(series, origins, np.array([horizon]), np.array(cuts), models, progress)


def ahead(
    series: Series, horizon: int, models: Mapping[str, Model], progress: Progress = None
) -> Walk:
    """Every lead up to `horizon`, from the last step and from some before it."""
    _check_length(len(series), horizon, "in all")
    last = len(series) - 1
    span = min(_CALIBRATION_STEPS + 2 * horizon, max(last // 2, 2 * horizon + 8))
    spacing = -(-span // max(_FUTURE_ROWS // (horizon * len(series.names)), _LEAST_ORIGINS))
    while math.gcd(spacing, series.day) > 1:  # or all would be at the same few times of day
        spacing += 1
    origins = np.arange(last, last - span, -spacing)[::-1]
    cuts = origins[[0, len(origins) // 2, -1]]
    return _walk(series, origins, np.arange(1, horizon + 1), cuts, models, progress)


def longest_horizon(steps: int) -> int:
    """A forecast needs earlier ones that have come true or not, twice over, to know its error."""
    return (steps - _SPARE_STEPS) // 4


def _check_length(steps: int, horizon: int, where: str) -> None:
    if horizon > longest_horizon(steps):
        raise InputError(
            f"Too little history: a horizon of {horizon:,} needs {4 * horizon + _SPARE_STEPS:,}"
            f" steps {where}, and there are {steps:,}. Give more, or a shorter horizon."
        )


def _walk(
    series: Series,
    origins: Ints,
    leads: Ints,
    cuts: Ints,
    models: Mapping[str, Model],
    progress: Progress,
) -> Walk:
    """The models learn anew at each of the `cuts`."""
    shape = (len(origins), len(leads), len(series.names), len(models))
    forecasts = np.broadcast_to(series.filled[origins][:, None, :, None], shape).copy()
    turn_of, clues = np.searchsorted(cuts, origins, side="right") - 1, None
    for turn, cut in enumerate(cuts):
        # A type that has not yet been used must not sway the forecasts of the others.
        in_use = np.asarray(series.filled[: cut + 1].any(axis=0))
        count = int(in_use.sum())
        lessons = _lessons(cut, leads, _LEARNED_ROWS // max(count, 1))
        if not (count and len(lessons[0])):
            continue
        if clues is None or len(clues.series.names) != count:
            clues = Clues(series.only(in_use))
        which, lead = np.nonzero((turn_of == turn)[:, None].repeat(len(leads), 1))
        for number, model in enumerate(models.values()):
            forecaster = model(clues, *lessons)
            for first in range(0, len(which), _ROWS_AT_ONCE // count):
                i, j = (index[first : first + _ROWS_AT_ONCE // count] for index in (which, lead))
                place = i[:, None], j[:, None], np.flatnonzero(in_use), number
                forecasts[place] = forecaster(origins[i], leads[j])
            if progress:
                progress(turn * len(models) + number + 1, len(cuts) * len(models))
    return Walk(series, origins, leads, forecasts.clip(0))


def _lessons(cut: int, leads: Ints, most: int) -> tuple[Ints, Ints]:
    """Cases whose outcome is known at the cut: all, or a sample with as many in each band."""
    first = max(cut - _LEARNED_STEPS, 0)
    if (cut - first) * len(leads) <= most:
        target, lead = (it.ravel() for it in np.meshgrid(np.arange(first, cut + 1), leads))
    else:
        rng = np.random.default_rng(cut)
        chance = 1 / np.bincount(band(leads))[band(leads)]
        target = rng.integers(first, cut + 1, most)
        lead = rng.choice(leads, most, p=chance / chance.sum())
    return (target - lead)[target >= lead], lead[target >= lead]


def _size(products: Floats) -> Floats:
    """The squared miss of the typical model."""
    squares = np.diagonal(products, axis1=-2, axis2=-1)
    return np.asarray(np.median(squares, axis=-1)[..., None, None] + 1e-12)


def _least_variance(products: Floats) -> Floats:
    """Weights that sum to 1. Models that would get a negative one are dropped, the worst first."""
    count = products.shape[-1]
    products = products + _EVENNESS * np.eye(count)
    kept = np.ones(products.shape[:-1], bool)
    for _ in range(count):
        among_kept = np.where(kept[..., None] & kept[..., None, :], products, np.eye(count))
        weights = np.linalg.solve(among_kept, kept[..., None].astype(np.float64))[..., 0]
        kept &= (weights >= 0) | (weights > weights.min(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _conformal(surprises: Floats, shares: Floats) -> Floats:
    """By share and column, the value below which that share of new ones should fall."""
    ranked = np.sort(np.vstack([surprises, np.full(surprises.shape[1], np.nan)]), axis=0)
    count = np.isfinite(ranked).sum(axis=0)
    rank = np.rint(shares[:, None] * (count + 1) - 1).astype(np.int64).clip(0, (count - 1).clip(0))
    return np.asarray(np.nan_to_num(np.take_along_axis(ranked, rank, axis=0)))
