"""The candidates. Each learns from some cases, and returns a function that forecasts others."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Protocol

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from queuewright.errors import InputError
from queuewright.forecast.demand.clues import Clues
from queuewright.forecast.demand.series import Floats, Series, same_phase
from queuewright.records import Ints

Forecaster = Callable[[Ints, Ints], Floats]
"""From the origins and leads of cases to their values, by case and series."""


class Model(Protocol):
    def __call__(self, clues: Clues, origin: Ints, lead: Ints, /) -> Forecaster: ...


SHALLOW = ("persistence", "seasonal", "linear", "trees", "running-jobs")
DEEP = ("st-lstm", "lstm")
_LEAST_CASES = 50
_PENALTY, _OWN_PENALTY = 30, 60


def chosen(
    names: Sequence[str] | None, series: Series, seed: int, workers: int
) -> dict[str, Model]:
    """By default all that can run, apart from the LSTM without its spatial part."""
    has_deep = all(map(find_spec, ("jax", "equinox", "optax")))
    models: dict[str, Model] = {}
    usual = (*(SHALLOW if series.running else SHALLOW[:-1]), *DEEP[:has_deep])
    for name in map(str.lower, names or usual):
        if name == "running-jobs" and not series.running:
            raise InputError("The running-jobs model needs a job history, and this is a series.")
        if name in SHALLOW:
            models[name] = (persistence, seasonal, linear, trees, running_jobs)[SHALLOW.index(name)]
        elif name not in DEEP:
            raise InputError(
                f"No model is named {name!r}. Choose from {', '.join(SHALLOW + DEEP)}."
            )
        elif not has_deep:
            raise InputError(f"The {name} model needs JAX: pip install 'queuewright[deep]'")
        else:
            from queuewright.forecast.demand.st_lstm import Learner

            models[name] = Learner(spatial=name == "st-lstm", seed=seed, workers=workers)
    return models


def band(lead: Ints) -> Ints:
    """Leads that behave alike: 1, then 2 and 3, then 4 to 7 and so on, and all from 32."""
    return np.asarray(np.log2(lead.clip(None, 32)), np.int64)


def persistence(clues: Clues, origin: Ints, lead: Ints) -> Forecaster:
    return lambda origin, lead: clues.series.filled[origin]


def seasonal(clues: Clues, origin: Ints, lead: Ints) -> Forecaster:
    """The same time on the last day or, where a step is a day, in the last week."""
    period = clues.series.day if clues.series.day > 1 else clues.series.week
    return lambda origin, lead: clues.series.filled[same_phase(origin, lead, period)]


def running_jobs(clues: Clues, origin: Ints, lead: Ints) -> Forecaster:
    """What today's jobs are likely still to hold, and what new ones usually add."""
    running = clues.series.running
    assert running is not None
    return lambda origin, lead: running(origin, lead)[..., 0]


def linear(clues: Clues, origin: Ints, lead: Ints) -> Forecaster:
    """For each band of leads, a ridge regression on all series, and one for each on the rest."""
    seen, change = clues.of(origin, lead), clues.change(origin, lead)
    weights = np.zeros((band(lead).max() + 1, *seen.shape[1:]))

    def ridge(x: Floats, y: Floats, penalty: float) -> Floats:
        if (known := np.isfinite(y)).sum() < _LEAST_CASES:
            return np.zeros(x.shape[-1])
        return np.asarray(Ridge(penalty, fit_intercept=False).fit(x[known], _tamed(y[known])).coef_)

    for number in np.unique(band(lead)):
        x, y = seen[band(lead) == number], change[band(lead) == number]
        overlap = 1.6**number  # cases with long leads repeat each other
        shared = ridge(x, y, _PENALTY * overlap)
        for i in range(y.shape[1]):
            rest = y[:, i] - x[:, i] @ shared
            weights[number, i] = shared + ridge(x[:, i], rest, _OWN_PENALTY * overlap)

    def forecast(origin: Ints, lead: Ints) -> Floats:
        own = weights[band(lead).clip(None, len(weights) - 1)]
        return clues.value(origin, (clues.of(origin, lead) * own).sum(axis=-1))

    return forecast


def trees(clues: Clues, origin: Ints, lead: Ints) -> Forecaster:
    """One set of boosted trees for all series and leads, which also sees how the others move."""

    def table(origin: Ints, lead: Ints) -> Floats:
        own = clues.of(origin, lead)
        of_all = np.column_stack([own.mean(axis=1)[:, [0, 5]], clues.calendar(origin + lead), lead])
        cases, count, _ = own.shape
        return np.column_stack(
            [own.reshape(cases * count, -1), of_all.repeat(count, 0), np.tile(range(count), cases)]
        )

    change = clues.change(origin, lead).ravel()
    if (known := np.isfinite(change)).sum() < _LEAST_CASES:
        return persistence(clues, origin, lead)
    boosted = HistGradientBoostingRegressor(
        max_iter=100,
        learning_rate=0.06,
        max_leaf_nodes=8,
        min_samples_leaf=100,
        max_features=0.3,
        max_bins=127,
        early_stopping=False,
        random_state=0,
    ).fit(table(origin, lead)[known], _tamed(change[known]))
    return lambda origin, lead: clues.value(
        origin, boosted.predict(table(origin, lead)).reshape(len(origin), -1)
    )


def _tamed(change: Floats) -> Floats:
    """The first jump of a flat series is millions of times its scale."""
    return change.clip(-6, 6)
