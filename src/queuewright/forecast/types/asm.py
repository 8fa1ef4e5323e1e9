"""ASM, after Wang et al. (2025): several classifiers, trusted as far as each was right of late."""

import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from scipy.special import softmax
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from queuewright.forecast.types.memory import NO_TYPE, Recalled, Seen, Timeline
from queuewright.records import Ints

CANDIDATES = ("last type", "logistic regression", "random forest", "extra trees", "boosted trees")

_LEARNED_ROWS = 20_000
_WARM_UP_ROWS = 2000
_CELLS_AT_ONCE = 300_000
_HALF_LIFE, _SHARPNESS = 300, 40


def classifiers(seed: int, workers: int) -> list[Any]:
    """All of the `CANDIDATES` but the first."""
    forest = {"n_estimators": 80, "min_samples_leaf": 3, "random_state": seed, "n_jobs": workers}
    return [
        make_pipeline(MaxAbsScaler(), LogisticRegression(C=0.3, max_iter=60)),
        RandomForestClassifier(max_samples=0.5, **forest),
        ExtraTreesClassifier(**forest),
        HistGradientBoostingClassifier(
            max_iter=40,
            max_leaf_nodes=12,
            l2_regularization=5,
            max_features=0.2,
            max_bins=32,
            early_stopping=False,
            random_state=seed,
        ),
    ]


class Verdict(NamedTuple):
    """By row."""

    chances: NDArray[np.float64]
    """Of each type."""
    answers: Ints
    """Of each candidate."""
    trusted: Ints
    """The candidate with the most weight."""

    @classmethod
    def of(cls, chances: Seen, weights: NDArray[np.float64]) -> Self:
        mixed = np.einsum("rct,rc->rt", chances, weights)
        return cls(mixed, chances.argmax(axis=2), weights.argmax(axis=1))


def backtest(
    timeline: Timeline,
    first: int,
    seed: int,
    workers: int,
    progress: Callable[[int, int], None] | None = None,
) -> Verdict:
    """Of the rows from `first` on. The candidates are tried on some before, and relearn often."""
    cuts = _cuts(timeline, first)
    begin = cuts[0]
    shape = len(timeline) - begin, len(CANDIDATES), len(timeline.names)
    found = np.zeros(shape, np.float32)
    for turn, (cut, end) in enumerate(pairwise([*cuts, len(timeline)])):
        known = timeline.known_before(timeline.time[cut])
        # A type that is yet to come must not shape the features.
        types, lessons = int(timeline.given[known].max()) + 1, known[-_LEARNED_ROWS:]
        chances = learn(
            timeline.recalled(lessons, types), timeline.given[lessons], types, seed, workers
        )
        for part in range(cut, end, _CELLS_AT_ONCE // types):
            rows = np.arange(part, min(part + _CELLS_AT_ONCE // types, end))
            found[rows - begin, :, :types] = chances(timeline.recalled(rows, types))
        if progress:
            progress(turn + 1, len(cuts))
    weights = trust(found, timeline.given[begin:], timeline.time[begin:], timeline.known_at[begin:])
    return Verdict.of(found[first - begin :], weights[first - begin :])


def _cuts(timeline: Timeline, first: int) -> list[int]:
    """Where to learn anew: once to warm up, at the test's start, and then ever more seldom."""
    known = timeline.known_before(timeline.time[first])
    early = int(known[-min(len(known) // 5, _WARM_UP_ROWS)])
    cuts = [early, first] if len(timeline.known_before(timeline.time[early])) else [first]
    while (cut := cuts[-1] + max(int(cuts[-1] * 0.04 * 1.3 ** len(cuts)), 20)) < len(timeline):
        cuts.append(cut)
    return cuts


def learn(
    lessons: Recalled, given: Ints, types: int, seed: int, workers: int
) -> Callable[[Recalled], Seen]:
    """A function that gives probabilities by row, candidate and type."""
    # The rule is as sure as it has been right, and never less sure of its answer than of another.
    followed = np.full((types + 1, types), 0.01)  # by its answer; the last row is for none
    np.add.at(followed, (lessons.last_similar, given), 1)
    np.fill_diagonal(followed, followed[:-1].max(axis=1) + 0.01)
    followed /= followed.sum(axis=1, keepdims=True)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early does no harm
        warnings.filterwarnings("ignore", "The number of unique classes")
        unfitted = classifiers(seed, workers) if len(np.unique(given)) > 1 else []
        fitted = [it.fit(lessons.seen, given) for it in unfitted]
    for forest in (it for it in fitted if hasattr(it, "n_jobs")):
        forest.n_jobs = 1  # threads would add up its trees in no set order

    def chances(rows: Recalled) -> Seen:
        found = followed[rows.last_similar, None].repeat(len(CANDIDATES), 1).astype(np.float32)
        for i, classifier in enumerate(fitted, start=1):
            found[:, i] = 0
            found[:, i, classifier.classes_] = classifier.predict_proba(rows.seen)
        return found

    return chances


def trust(
    chances: Seen, given: Ints, time: NDArray[np.float64], known_at: NDArray[np.float64]
) -> NDArray[np.float64]:
    """By row and candidate, weights from its accuracy on the jobs whose type was known by then."""
    judged = np.flatnonzero(given != NO_TYPE)
    judged = judged[np.argsort(known_at[judged], kind="stable")]
    hits = chances.argmax(axis=2)[judged] == given[judged, None]
    kept = 0.5 ** (1 / _HALF_LIFE)
    recent = lfilter([1 - kept], [1, -kept], np.vstack([np.zeros(len(CANDIDATES)), hits]), axis=0)
    by_then = recent[np.searchsorted(known_at[judged], time)]
    return np.asarray(softmax(_SHARPNESS * by_then, axis=1))
