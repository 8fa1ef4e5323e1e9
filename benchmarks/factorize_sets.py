"""The rating sets of the factorization benchmark: two real, the others generated from a seed."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl


class Shape(NamedTuple):
    users: int
    items: int
    draws: int
    """Pairs drawn. Repeats are dropped, so there are fewer ratings."""
    user_skew: float
    item_skew: float
    """The deviations of the logarithms of activity and of popularity."""
    stars: bool = True
    """Whole numbers from 1 to 5, or else real ones from -10 to 10."""
    noise: float = 0.75
    rank: int = 40


SHAPES = {
    "netflix-like": Shape(160_000, 17_770, 39_000_000, 1.1, 1.8),
    "dense": Shape(73_000, 100, 7_500_000, 0.5, 0.5, stars=False),
    "sparse": Shape(1_000_000, 300_000, 5_000_000, 1.1, 1.6),
}
REAL = {
    "movielens": "ml-latest-small-ratings.csv.gz",
    "movietweetings": "movietweetings-100k.dat.gz",
}


class Split(NamedTuple):
    pairs: np.ndarray
    ratings: np.ndarray
    test_pairs: np.ndarray
    test_ratings: np.ndarray


def generate(shape: Shape, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Biases, tastes whose variance falls as 1/rank, and noise, in about Netflix's proportions."""
    random = np.random.default_rng(seed)

    def draw(count: int, skew: float) -> np.ndarray:
        weights = np.exp(skew * random.standard_normal(count).clip(-2.5, 2.5))
        return np.arange(count).repeat(random.multinomial(shape.draws, weights / weights.sum()))

    cells = draw(shape.users, shape.user_skew) * shape.items
    cells += random.permutation(draw(shape.items, shape.item_skew))
    cells.sort()
    cells = random.permutation(cells[np.r_[True, cells[1:] != cells[:-1]]])
    pairs = np.stack(np.divmod(cells, shape.items), axis=1, dtype=np.int32)

    variance = 1 / np.arange(1, shape.rank + 1)
    strength = 0.5 * np.sqrt(variance / variance.sum())
    tastes = (strength * random.standard_normal((shape.users, shape.rank))).astype(np.float32)
    traits = random.standard_normal((shape.items, shape.rank), np.float32)
    user_bias, item_bias = random.normal(0, 0.4, shape.users), random.normal(0, 0.4, shape.items)
    scores = random.normal(0, shape.noise, len(pairs)).astype(np.float32)
    for first in range(0, len(pairs), 2**14):
        user, item = pairs[first : first + 2**14].T
        taste = np.einsum("ij,ij->i", tastes[user], traits[item])
        scores[first : first + 2**14] += user_bias[user] + item_bias[item] + taste
    return pairs, (3.6 + scores).round().clip(1, 5) if shape.stars else (1 + 5 * scores).clip(
        -10, 10
    )


def split(pairs: np.ndarray, ratings: np.ndarray, seed: int = 0) -> Split:
    """A random tenth is held out. Both parts keep their order."""
    held = np.random.default_rng(seed).random(len(ratings)) < 0.1
    return Split(pairs[~held], ratings[~held], pairs[held], ratings[held])


def load(name: str, data: Path, cache: Path | None = None) -> Split:
    if name in REAL:
        path = data / REAL[name]
        if name == "movielens":
            table = pl.read_csv(path)[:, :3]
        else:
            table = pl.read_csv(path, separator=":", has_header=False)[:, [0, 2, 4]]
        return split(table[:, :2].to_numpy(order="c"), table[:, 2].to_numpy().astype(np.float32))
    kept = cache and cache / f"{name}.npz"
    if kept and kept.exists():
        return Split(**np.load(kept))
    made = split(*generate(SHAPES[name], seed=0))
    if kept:
        np.savez(kept, **made._asdict())
    return made
