"""Run by test_mpi.py, on every rank."""

import sys
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

from queuewright.errors import InputError
from queuewright.factorize import MatrixFactorization, inputs
from queuewright.factorize.cpu import CpuWorker
from queuewright.factorize.mpi import Ranks
from queuewright.factorize.training import Training
from tests.factorize.tables import low_rank, rmse

COMM = MPI.COMM_WORLD
RANK, SIZE = COMM.Get_rank(), COMM.Get_size()
PAIRS, RATINGS, *HELD = low_rank()
MINE = PAIRS[RANK::SIZE].copy(), RATINGS[RANK::SIZE].copy()


def each_rank_holds_its_share_and_all_end_with_one_good_model():
    """Rank 1 has two workers, so twice the share. The cheapest ring runs backwards."""
    workers, costs = [CpuWorker()] * (1 + (RANK == 1)), 1 - np.roll(np.eye(SIZE), -1, axis=1)
    run = Training(
        workers=workers,
        n_factors=32,
        n_epochs=40,
        speeds=np.ones(len(workers)),
        link_costs=costs,
        ranks=Ranks(COMM),
    )
    model, _ = run.fit(inputs.ratings_of(*MINE))
    held = len(run.team.shares[0].ratings) / len(RATINGS)
    assert held == pytest.approx(len(workers) / (SIZE + 1), abs=0.02)
    predicted = model.predict(
        model.user_index.find(HELD[0][:, 0]), model.item_index.find(HELD[0][:, 1])
    )
    assert np.sqrt(np.mean((predicted - HELD[1]) ** 2)) < 0.16
    assert all(np.array_equal(theirs, predicted) for theirs in Ranks(COMM).gather(predicted))


def measured_speeds_and_links_with_text_ids_and_a_rank_without_ratings():
    count = len(RATINGS) * (RANK == 1)
    model = MatrixFactorization(n_epochs=30, n_workers=1)
    model.fit(PAIRS[:count].astype(str), RATINGS[:count], comm=COMM)
    assert rmse(model, HELD[0].astype(str), HELD[1]) < 0.25


def bad_input_on_one_rank_is_refused_on_all():
    ratings = MINE[1] * (np.nan if RANK == 1 else 1)
    with pytest.raises(InputError, match="NaN"):
        MatrixFactorization().fit(MINE[0], ratings, comm=COMM)


def a_failed_worker_stops_every_rank_and_the_run_resumes(checkpoint):
    class Failing(CpuWorker):
        def advance(self, *arguments):
            if RANK == SIZE - 1 and checkpoint.exists():
                raise ZeroDivisionError
            return super().advance(*arguments)

    settings = {"n_factors": 32, "n_epochs": 30, "speeds": np.ones(1), "ranks": Ranks(COMM)}
    run = Training(workers=[Failing()], checkpoint=checkpoint, checkpoint_every=4, **settings)
    with pytest.raises(ZeroDivisionError if RANK == SIZE - 1 else RuntimeError):
        run.fit(inputs.ratings_of(*MINE))
    assert not COMM.Iprobe()
    assert MatrixFactorization.load(checkpoint).n_epochs_ == 4
    COMM.Barrier()
    model = MatrixFactorization(n_epochs=30, n_workers=1, speeds=[1])
    model.fit(*MINE, comm=COMM, checkpoint=checkpoint, checkpoint_every=30)
    assert rmse(model, *HELD) < 0.25


if __name__ == "__main__":
    each_rank_holds_its_share_and_all_end_with_one_good_model()
    measured_speeds_and_links_with_text_ids_and_a_rank_without_ratings()
    bad_input_on_one_rank_is_refused_on_all()
    a_failed_worker_stops_every_rank_and_the_run_resumes(Path(sys.argv[1]))
    print("done", flush=True)
