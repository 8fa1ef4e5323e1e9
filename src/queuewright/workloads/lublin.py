"""Sizes, run times and arrivals in the style of Lublin and Feitelson's workload model."""

import numpy as np
from numpy.typing import NDArray

DAY_S = 86_400


def sizes(rng: np.random.Generator, count: int, largest: int) -> NDArray[np.int64]:
    """A quarter are 1, most others are powers of two, and few are near the largest."""
    top = np.log2(largest)
    middle = max(top - 2.5, 0.8)
    small = rng.random(count) < 0.86
    exponent = np.where(small, rng.uniform(0.8, middle, count), rng.uniform(middle, top, count))
    exponent = np.where(rng.random(count) < 0.75, exponent.round(), exponent)
    serial = rng.random(count) < 0.244
    return np.where(serial, 1, np.minimum(2**exponent, largest).round()).astype(np.int64)


def run_times_s(rng: np.random.Generator, width: NDArray[np.float64]) -> NDArray[np.float64]:
    """Jobs of minutes and jobs of hours. `width`, from 0 to 1, shifts the mix to the latter."""
    short = rng.random(len(width)) < 0.78 - 0.69 * width
    log_s = np.where(short, rng.gamma(4.2, 0.94, len(width)), rng.gamma(312, 0.03, len(width)))
    return np.exp(np.minimum(log_s, 12))


def arrivals_s(rng: np.random.Generator, count: int, days: int) -> NDArray[np.int64]:
    """Bursts that follow the working day and week. Second 0 is a Monday's midnight."""
    # The cap keeps one gap in the distribution's long tail from taking up the whole period.
    gaps = np.exp(np.minimum(rng.gamma(10.23, 0.4871, count + 1), 9))
    progress = np.cumsum(gaps)[:-1] / gaps.sum()

    half_hour = np.arange(days * 48)
    since_dawn = (half_hour - 10) % 48 + 11.0
    busy = since_dawn**7.17 * np.exp(-since_dawn / 3.96)
    busy *= np.where(half_hour // 48 % 7 < 5, 1, 0.45)
    elapsed = np.append(0, np.cumsum(busy)) / busy.sum()
    return np.asarray(np.interp(progress, elapsed, np.arange(len(elapsed)) * 1800), np.int64)
