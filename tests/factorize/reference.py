"""Gradient descent in plain NumPy, and a small case to run it on."""

import numpy as np

from queuewright import records
from queuewright.factorize import ring
from queuewright.factorize.grid import LOOKAHEAD, Share
from queuewright.factorize.state import PROBE, Leg, Pace, Rating, Side


def case(n_factors, count):
    """One worker with users 2 to 7, three blocks, and two epochs of which one learns probes."""
    random = np.random.default_rng(0)
    users, items = Side.zeros(8, n_factors), Side.zeros(30, n_factors)
    for side in (users, items):
        factors, terms = side.part(slice(None))
        factors[:, :n_factors] = random.normal(0, 0.1, (len(factors), n_factors))
        terms[:] = random.uniform(0.01, 0.05, terms.shape)
    ratings = records.zeros(Rating, count + LOOKAHEAD)
    item, user = random.integers(30, size=count), random.integers(2, 8, count)
    order = np.lexsort((user, item // 10))
    ratings["user"][:count], ratings["value"] = user[order], random.normal(size=len(ratings))
    ratings["item"][:count] = item[order] + PROBE * (random.random(count) < 0.2)
    ratings["value"][5] = 9
    edges = np.searchsorted(item[order] // 10, range(4))
    paces = np.array([(1, 0.5, 0.2, 0.3, False, 16), (0.6, 0.2, 0.1, 0.4, True, 5)], Pace.dtype)
    share = Share(ratings, edges[:-1], edges[1:], (2, 8))
    return ring.alone(3), share, Leg(users, items, np.arange(0, 31, 10), paces)


def descend(share, leg, in_batches=False):
    """In batches, a user changes after each batch, and its decay divides."""
    (p, users), (q, items) = leg.users.part(slice(None)), leg.items.part(slice(None))
    paces, squares = leg.paces.tolist(), np.zeros((len(leg.paces), 2))
    for epoch, (step, bias_step, decay, bias_decay, learns_probes, size) in enumerate(paces):
        for u, batch in batches(share, size if in_batches else 1):
            gradient, errors = 0, []
            for item, value in batch:
                is_probe, i = divmod(item, PROBE)
                error = value - users[u, 0] - items[i, 0] - p[u] @ q[i]
                squares[epoch, is_probe] += error**2
                if learns_probes or not is_probe:
                    error = np.clip(error, -5, 5)
                    errors.append(error)
                    gradient += error * q[i]
                    q[i] += step * items[i, 1] * error * p[u] - decay * items[i, 2] * q[i]
                    items[i, 0] *= 1 - bias_decay * items[i, 3]
                    items[i, 0] += bias_step * items[i, 1] * error
            for old, change, loss in (
                (p[u], step * users[u, 1] * gradient, decay * users[u, 2]),
                (users[u, :1], bias_step * users[u, 1] * sum(errors), bias_decay * users[u, 3]),
            ):
                loss *= len(errors)
                old[:] = (old + change) / (1 + loss) if in_batches else old * (1 - loss) + change
    return squares


def batches(share, size):
    for first, last in zip(share.first, share.last, strict=True):
        tile = share.ratings[first:last]
        for user in np.unique(tile["user"]):
            rated = tile[tile["user"] == user][["item", "value"]].tolist()
            yield from ((user, rated[i : i + size]) for i in range(0, len(rated), size))


def assert_same(leg, expected):
    for ours, theirs in ((leg.users, expected.users), (leg.items, expected.items)):
        for a, b in zip(ours.part(slice(None)), theirs.part(slice(None)), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5)
