"""What the learned models see of a case: a forecast made at step `origin`, `lead` steps ahead."""

import numpy as np
import polars as pl

from queuewright.forecast.demand.series import Floats, Series, same_phase, smoothed
from queuewright.records import Ints

_LAGS = (1, 2, 3, 6)
_HALF_LIVES = (3, 12, 48, 200)
_WINDOWS = (5, 24, 100)


class Clues:
    """Each is a distance from the value at the origin, in units of the series' scale there.

    So one model serves series of any size, and levels that it has never seen.
    """

    def __init__(self, series: Series) -> None:
        self.series = series
        values, table = series.filled, pl.DataFrame(series.filled)
        medians = (table.select(pl.all().rolling_median(n, min_samples=1)) for n in _WINDOWS)
        self._levels = [
            *(smoothed(values, half_life) for half_life in _HALF_LIVES),
            *(median.to_numpy() for median in medians),
            table.select(pl.all().rolling_min(_WINDOWS[0], min_samples=1)).to_numpy(),
        ]
        swing = values - smoothed(values, series.week / 2)
        self._rhythms = [
            (period, _by_phase(swing, period, periods))
            for period, periods in ((series.day, 3), (series.day, 14), (series.week, 6))
        ]
        self._unrest = smoothed(np.abs(np.diff(values, axis=0, prepend=values[:1])), 4)

    def change(self, origin: Ints, lead: Ints) -> Floats:
        """What is to be learned, by case and series. NaN where either end is in a gap."""
        values = self.series.values
        return np.asarray((values[origin + lead] - values[origin]) / self.series.scale[origin])

    def value(self, origin: Ints, change: Floats) -> Floats:
        return self.series.filled[origin] + change * self.series.scale[origin]

    def of(self, origin: Ints, lead: Ints) -> Floats:
        """By case, series and clue."""
        series, values = self.series, self.series.filled
        now = values[origin]
        clues = [values[(origin - lag).clip(0)] - now for lag in _LAGS]
        clues += [level[origin] - now for level in self._levels]
        for period in (series.day, series.week):
            then = same_phase(origin, lead, period)
            clues += [values[then] - now, values[then] - values[(then - lead).clip(0)]]
        for period, rhythm in self._rhythms:
            then = same_phase(origin, lead, period)
            around = (rhythm[(then - 1).clip(0)] + rhythm[np.minimum(then + 1, origin)]) / 2
            clues += [rhythm[then], around, rhythm[(origin - period).clip(0)]]
        clues.append(self._unrest[origin])
        stacked = np.stack(clues, axis=-1)
        if series.running:
            stacked = np.concatenate([stacked, series.running(origin, lead) - now[..., None]], -1)
        return np.asarray(stacked / series.scale[origin][..., None]).clip(-20, 20)

    def calendar(self, steps: Ints) -> Floats:
        """How much of the day and of the week has passed, counted from the series' first step."""
        periods = np.array([self.series.day, self.series.week])
        return np.asarray(steps[..., None] % periods / periods)


def _by_phase(values: Floats, period: int, half_life: float) -> Floats:
    """At each step, the mean so far at that time of the day or week."""
    whole = np.pad(values, ((0, -len(values) % period), (0, 0)))
    means = smoothed(whole.reshape(-1, period * values.shape[1]), half_life)
    return means.reshape(whole.shape)[: len(values)]
