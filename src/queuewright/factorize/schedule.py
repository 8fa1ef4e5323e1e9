"""How large a step to take, how hard to regularise, and when to stop, all from the data.

Training *holds* a high step while the error falls quickly, then *cools* it to zero in a line. The
training error also falls when a model learns noise, so a few ratings serve as *probes*: while the
step is held they are scored but not learned from. With early stopping, they never are.

The penalty on the factors acts as a threshold on singular values. It is set in proportion to the
largest that noise alone would give: the noise times the sum, over both sides, of one over the root
of the mean number of ratings. So clean data are penalised little, and sparse data much.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from queuewright import records
from queuewright.factorize.state import Array, Floats, Pace, Side, mix
from queuewright.jit import kernel
from queuewright.records import Ints, Table


class Constants(NamedTuple):
    """Found by `benchmarks/factorize_defaults.py`."""

    step: float = 0.27
    step_offset: float = 9.5
    step_power: float = 0.15
    """A row with n ratings takes steps of `step * (1 + n / step_offset) ** -step_power`."""
    most_travel: float = 47.0
    """Less, so that they add up to no more than this in an epoch. Otherwise a popular item would
    lose its factors to the penalty before the users had learned from them."""
    bias_step: float = 0.17
    bias_prior: float = 6.1
    """In ratings of the mean, if all were noise."""
    threshold: float = 0.37
    decay_power: float = 0.36
    """How much more the rows with few ratings are penalised."""
    start: float = 0.14
    start_offset: float = 11.0
    """An item with n ratings starts with factors of length `start * sqrt(n / (n + offset))`."""


TUNED = Constants()
FIRST_LOOK = 4
LOOK_EVERY = 2
"""While the step is held, the ring pauses after so many epochs, to see how the error has moved."""
MOST_HELD = 100
STEEP = 0.03
"""The step is held while an epoch takes this share off the error, or half of it and rising."""
PATIENCE = 2
MOST_BATCH = 16
_BATCH_REACH = 1.7
_FEWEST_UPDATES = 200_000
"""Small tables are held for longer, which costs them next to nothing."""
_LEAST_NOISE = 0.01


@dataclass
class History:
    """Root mean squared errors of standardised ratings, in each epoch so far."""

    training: list[float] = field(default_factory=list)
    probes: list[float] = field(default_factory=list)
    halvings: int = 0
    """How often training has diverged, and begun again with half the step."""

    def add(self, squares: Floats, counts: Ints) -> None:
        """Of ordinary ratings and of probes. If one kind is lacking, the other stands in."""
        for errors, kind in ((self.training, 0), (self.probes, 1)):
            measured = kind if counts[kind] else 1 - kind
            errors += np.sqrt(squares[:, measured] / counts[measured]).tolist()


@dataclass(frozen=True)
class Schedule:
    """The pace is a function of the history alone, so a resumed run is the same as a whole one."""

    ratings: int
    n_epochs: int | None
    learning_rate: float
    regularization: float
    validation_fraction: float | None

    @property
    def probe_share(self) -> float:
        """Enough for an error that is steady from epoch to epoch, and no more."""
        return self.validation_fraction or min(1 / 8, 8 / math.sqrt(self.ratings))

    def phases(self, history: History) -> tuple[int, int]:
        """The epochs held and the epochs in all, as far as can be told yet."""
        if self.n_epochs and not self.validation_fraction:
            return self.n_epochs // 2, self.n_epochs
        errors = history.probes
        for held in range(FIRST_LOOK, MOST_HELD + 1, LOOK_EVERY):
            if held * self.ratings >= _FEWEST_UPDATES and (
                held > len(errors) or not _is_falling(*errors[held - 3 : held])
            ):
                break
        total = min(2 * held - 1, self.n_epochs or 2 * held)
        held = min(held, (total + 1) // 2)
        if self.validation_fraction:
            for done in range(held + PATIENCE + 1, min(len(errors), total) + 1):
                if min(errors[done - PATIENCE : done]) >= errors[done - PATIENCE - 1]:
                    return held, done
        return held, total

    def ahead(self, history: History) -> Table[Pace]:
        """The paces of the epochs that can be run before the next look. At the end, none."""
        held, total = self.phases(history)
        done = len(history.training)
        looks = [0, *range(FIRST_LOOK, held, LOOK_EVERY), held, total, total]
        leg = bisect_right(looks, done, hi=len(looks) - 1)
        epochs, noise = np.arange(done, looks[leg]), _noise(history, looks[leg - 1])
        cooled = np.minimum((total - 0.5 - epochs) / (total - held), 1)
        paces = records.zeros(Pace, len(epochs))
        paces["step"] = cooled * self.learning_rate / 2**history.halvings
        paces["bias_step"] = paces["step"] * TUNED.bias_step
        paces["decay"] = paces["step"] * self.regularization * noise
        paces["bias_decay"] = paces["bias_step"] * self.regularization * noise**2
        paces["learns_probes"] = done >= held and not self.validation_fraction
        # A batch overshoots if its steps, times the variance that the factors explain, pass two.
        reach = paces["step"] * TUNED.step * max(1 - noise**2, 0.1)
        paces["batch"] = np.clip(_BATCH_REACH / reach, 1, MOST_BATCH)
        return paces


def _is_falling(first: float, second: float, third: float) -> bool:
    """Factors grow from near zero, so on sparse data the error can pause before it plunges."""
    if min(first, second, third) <= _LEAST_NOISE:
        return False
    before, now = 1 - second / first, 1 - third / second
    return now > STEEP or now > max(before, STEEP / 2)


def _noise(history: History, epochs: int) -> float:
    """The training error is less than the noise, and the probes' is more, by about one factor."""
    if not epochs:
        return 1.0
    between = math.sqrt(history.training[epochs - 1] * history.probes[epochs - 1])
    return min(max(between, _LEAST_NOISE), 1.0)


def set_terms(side: Side, counts: Ints, other_rows: int) -> None:
    """Give each row the step and the penalties that suit its number of ratings."""
    ratings = int(counts.sum())
    threshold = TUNED.threshold * (len(counts) ** 0.5 + other_rows**0.5) / ratings**0.5
    _set_terms(side, counts, ratings / len(counts), threshold, TUNED)


@kernel
def _set_terms(side: Side, counts: Ints, mean: float, threshold: float, tuned: Constants) -> None:
    for row in range(len(counts)):
        count, terms = max(counts[row], 1), side.terms[row]
        step = tuned.step * (1 + count / tuned.step_offset) ** -tuned.step_power
        step /= 1 + step * count / tuned.most_travel
        terms.step = step
        terms.decay = min(step * threshold * (count / mean) ** -tuned.decay_power, 0.9)
        terms.bias_decay = min(step * tuned.bias_prior / count, 0.9)


def start_items(items: Side, counts: Ints, n_factors: int, seed: int) -> None:
    """Users start at zero, and take their first direction from these random items."""
    lengths = TUNED.start * np.sqrt(counts / (counts + TUNED.start_offset))
    _scatter(items.rows["factors"], lengths * math.sqrt(12 / n_factors), n_factors, seed)


@kernel
def _scatter(factors: Array, spans: Floats, n_factors: int, seed: int) -> None:
    """As vector code, this is several times as fast as NumPy's random numbers."""
    for row in range(len(spans)):
        for column in range(n_factors):
            uniform = mix(seed + row * n_factors + column) / 2.0**64
            factors[row, column] = (uniform - 0.5) * spans[row]
