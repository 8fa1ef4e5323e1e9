"""Search for the constants of `factorize/schedule.py`, on no rating that the benchmark tests on.

    python benchmarks/factorize_defaults.py ../shared/data/ratings

It uses the *training* parts of the two real sets, split again, and generated sets whose seeds and
sizes are not the benchmark's. Gavel's table of GPU speeds is not used.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from factorize_sets import REAL, Shape, Split, generate, load, split
from queuewright.factorize import MatrixFactorization, schedule

GENERATED = [
    # Weight, factors and shape. The weight is lower where the error can move further.
    (2.5, 96, Shape(14_000, 2_500, 3_000_000, 1.0, 1.6)),
    (1.5, 32, Shape(25_000, 70, 1_500_000, 0.6, 0.4, stars=False)),
    (1.0, 32, Shape(50_000, 12_000, 300_000, 1.2, 1.5)),
    (0.2, 32, Shape(3_000, 2_000, 200_000, 0.8, 1.0, noise=0.4, rank=10)),
    (0.03, 32, Shape(1_000, 600, 60_000, 0.3, 0.3, stars=False, noise=0.05, rank=5)),
]
TABLES = [Shape(30, 3 + n, 80 * n + 150, 0, 0, stars=False, noise=0.1, rank=2) for n in range(5)]
COST_OF_AN_EPOCH = 0.0005


def tuning_sets(data: Path) -> list[tuple[float, int, Split]]:
    real = [(1.0, 32, split(*load(name, data)[:2], seed=1)) for name in REAL]
    shapes = [*GENERATED, *((0.01, 32, table) for table in TABLES)]
    made = [
        (w, k, split(*generate(shape, seed), seed))
        for seed, (w, k, shape) in enumerate(shapes, 100)
    ]
    return real + made


def cost(constants: schedule.Constants, sets: list[tuple[float, int, Split]]) -> float:
    schedule.TUNED, total, said = constants, 0.0, []
    for weight, k, data in sets:
        model = MatrixFactorization(k, n_workers=1, random_state=0).fit(data.pairs, data.ratings)
        rmse = np.sqrt(np.mean((model.predict(data.test_pairs) - data.test_ratings) ** 2))
        total += weight * (np.log(rmse) + COST_OF_AN_EPOCH * model.n_epochs_)
        said.append(f"{rmse:.4f}/{model.n_epochs_}")
    print(f"{total:.4f}", *said, *(f"{value:.3g}" for value in constants), flush=True)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder of real ratings")
    parser.add_argument("--trials", type=int, default=300)
    arguments = parser.parse_args()
    sets = tuning_sets(arguments.data)
    found = minimize(
        lambda logs: cost(schedule.Constants(*np.exp(logs).tolist()), sets),
        np.log(schedule.TUNED),
        method="COBYQA",
        options={"maxfev": arguments.trials, "initial_tr_radius": 0.4, "final_tr_radius": 0.03},
    )
    print(schedule.Constants(*(float(f"{value:.2g}") for value in np.exp(found.x))))


if __name__ == "__main__":
    main()
