from itertools import pairwise, product
from random import Random

import polars as pl
import pytest

from queuewright.twin.ceilings import Terms, ceilings

TERMS = Terms(grain_s=10, change_h=2.5, upkeep_h=0.25, breach=3)


@pytest.mark.parametrize("seed", range(20))
def test_no_other_ceilings_are_worth_more(seed):
    rng = Random(seed)
    refused, allowed = (
        [(rng.randrange(50), float(rng.randint(1, most)), rng.random() * 3) for _ in range(count)]
        for most, count in ((4, 20), (3, 6))
    )

    def worth(path):
        def above(rows):
            return sum(hours for time, level, hours in rows if level > (path[time // 10] or 9))

        changes = sum(one != other for one, other in pairwise([None, *path]))
        costs = TERMS.change_h * changes + TERMS.upkeep_h * sum(map(bool, path))
        return above(refused) - TERMS.breach * above(allowed) - costs

    tables = (
        pl.DataFrame(it, ["time", "level", "hours"], orient="row") for it in (refused, allowed)
    )
    found = ceilings(*tables, 0, 49, TERMS)
    path = [
        next((it.level for it in found if it.start <= t < it.end), None) for t in range(0, 50, 10)
    ]
    levels = {None, *(level for _, level, _ in allowed)}
    assert worth(path) == pytest.approx(max(map(worth, product(levels, repeat=5))))
