"""Ratings with a known structure."""

import numpy as np


def low_rank(users=200, items=120, count=9_000, rank=3, noise=0.1, seed=0):
    """Pairs without repeats, their ratings, and both again for a held-out fifth."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=(users, rank)) @ random.normal(size=(rank, items)) / rank**0.5
    truth += random.normal(3, 0.5, (users, 1)) + random.normal(0, 0.5, items)
    cells = random.choice(users * items, count, replace=False)
    pairs = np.stack(np.divmod(cells, items), axis=1)
    ratings = truth.flat[cells] + random.normal(0, noise, count)
    cut = count * 4 // 5
    return pairs[:cut], ratings[:cut], pairs[cut:], ratings[cut:]


def rmse(model, pairs, ratings):
    return np.sqrt(np.mean((model.predict(pairs) - ratings) ** 2))
