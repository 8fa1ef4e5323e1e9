"""Which features lie behind the gap between the type asked for and the type given."""

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance

from queuewright.forecast.types.gap import as_asked
from queuewright.forecast.types.memory import NO_TYPE, Timeline
from queuewright.forecast.types.requests import Requests

LAST_SIMILAR, LAST_OF_ALL = "last type of a similar job", "last type of any job"
_LEARNED_ROWS, _TESTED_ROWS = 20_000, 3000


def importance(requests: Requests, timeline: Timeline, first: int, seed: int) -> pl.DataFrame:
    """Each `feature`'s `gini` and `permutation` importance, in a forest that tells the outcome.

    That is "as asked" for a job that got the type it named, and else the type it got. Gini
    importance comes from the rows before `first`, and flatters features with many values.
    The other is the accuracy lost on later rows when the feature is shuffled.
    """
    outcome = timeline.given.copy()
    if requests.asked is not None:
        met = pl.select(as_asked(pl.lit(requests.asked), pl.lit(requests.given))).to_series()
        outcome[met.to_numpy()[timeline.row]] = len(timeline.names)
    lessons = timeline.known_before(timeline.time[first])[-_LEARNED_ROWS:]
    tested = first + np.flatnonzero(timeline.given[first:] != NO_TYPE)[:_TESTED_ROWS]
    rows = np.concatenate([lessons, tested])
    _, *last = timeline.recalled(rows, len(timeline.names))
    seen = np.column_stack([timeline.features[rows].to_numpy(), *last])

    forest = RandomForestClassifier(40, min_samples_leaf=5, random_state=seed)
    forest.fit(seen[: len(lessons)], outcome[lessons])
    shuffled = None
    if len(tested):
        shuffled = permutation_importance(
            forest, seen[len(lessons) :], outcome[tested], n_repeats=3, random_state=seed
        ).importances_mean
    names = [*timeline.features.columns, LAST_SIMILAR, LAST_OF_ALL]
    table = {"feature": names, "gini": forest.feature_importances_, "permutation": shuffled}
    return pl.DataFrame(table).sort("gini", descending=True, maintain_order=True)
