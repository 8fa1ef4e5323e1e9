from itertools import permutations

import numpy as np
import pytest

from queuewright.factorize import tour
from queuewright.factorize.tour import length, shortest_ring


@pytest.mark.parametrize("count", range(1, 8))
def test_a_few_workers_get_the_shortest_of_all_rings(count):
    for seed in range(5):
        costs = np.random.default_rng(seed).random((count, count))
        ring = shortest_ring(costs)
        assert sorted(ring) == list(range(count))
        best = min(length([0, *rest], costs) for rest in permutations(range(1, count)))
        assert length(ring, costs) == pytest.approx(best)


@pytest.mark.parametrize("one_way", [0, 0.2])
def test_the_search_comes_near_the_shortest(one_way, monkeypatch):
    for seed in range(5):
        random = np.random.default_rng(seed)
        places = random.random(12) + 1j * random.random(12)
        costs = abs(places - places[:, None]) + one_way * random.random((12, 12))
        exact = length(shortest_ring(costs), costs)
        with monkeypatch.context() as patch:
            patch.setattr(tour, "MOST_EXACT", 2)
            ring = shortest_ring(costs)
        assert sorted(ring) == list(range(12))
        assert length(ring, costs) < 1.03 * exact


def test_many_workers_leave_each_rack_and_machine_once():
    machine = np.random.default_rng(0).permutation(64) // 4
    rack = machine // 4
    costs = 1.0 * (machine != machine[:, None]) + 10 * (rack != rack[:, None])
    ring = shortest_ring(costs)
    assert (ring[0], sorted(ring), length(ring, costs)) == (0, list(range(64)), 16 + 4 * 10)
