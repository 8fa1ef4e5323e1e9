"""Demand at even steps of time, and what was known of it at each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.signal import lfilter

from queuewright.errors import InputError
from queuewright.records import Ints

Floats = NDArray[np.float64]

DAY_S = 86_400
MAX_SERIES = 200
MAX_CELLS = 2_000_000
_SCALE_HALF_LIFE = 500  # steps


@dataclass(frozen=True, eq=False)
class Series:
    names: tuple[str, ...]
    values: Floats
    """By step and series. NaN in a gap."""
    first: float
    """The time at which step 0 begins, on the source's clock."""
    stride: float
    """From one step to the next, on that clock."""
    step_s: float
    notes: tuple[str, ...] = ()
    running: Callable[[Ints, Ints], Floats] | None = None
    """For a history: from the origins and leads of cases to what the jobs at hand say of them,
    by case, series and estimate. The first estimate is the best."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def day(self) -> int:
        """In steps."""
        return max(round(DAY_S / self.step_s), 1)

    @property
    def week(self) -> int:
        return max(round(7 * DAY_S / self.step_s), 1)

    @cached_property
    def filled(self) -> Floats:
        """A gap holds the value before it, as the one after it was not yet known."""
        return (
            pl.DataFrame(self.values)
            .fill_nan(None)
            .fill_null(strategy="forward")
            .fill_null(0)
            .to_numpy()
        )

    @cached_property
    def scale(self) -> Floats:
        """How far each series had strayed from its level, up to each step. Never zero."""
        strayed = self.filled - smoothed(self.filled, self.week / 2)
        return np.sqrt(smoothed(strayed**2, _SCALE_HALF_LIFE)) + 0.01 * np.abs(self.filled) + 1e-9

    def times(self, steps: Ints) -> Floats:
        return self.first + self.stride * steps.astype(np.float64)

    def only(self, kept: NDArray[np.bool_]) -> "Series":
        if kept.all():
            return self
        running = self.running
        return replace(
            self,
            names=tuple(name for name, keep in zip(self.names, kept, strict=True) if keep),
            values=self.values[:, kept],
            running=running and (lambda origin, lead: running(origin, lead)[:, kept]),
        )


def check_size(steps: int, series: int) -> None:
    if series > MAX_SERIES or steps * series > MAX_CELLS:
        raise InputError(
            f"{series:,} series of {steps:,} steps are too many: the limits are {MAX_SERIES} series"
            f" and {MAX_CELLS:,} values. Give fewer series, a shorter period or a longer step."
        )


def smoothed(values: Floats, half_life: float) -> Floats:
    """The mean of the rows so far, in which one `half_life` rows ago counts for half."""
    weight = faded(np.ones(len(values)), half_life)
    return np.asarray((faded(values, half_life).T / weight).T)


def faded(values: Floats, half_life: float) -> Floats:
    """Their sum, weighted alike."""
    return np.asarray(lfilter([1.0], [1.0, -(0.5 ** (1 / half_life))], values, axis=0))


def same_phase(origin: Ints, lead: Ints, period: int) -> Ints:
    """The latest step up to `origin` that is a whole number of periods before the target."""
    step = origin - (-lead) % period
    return np.where(step < 0, origin, step)
