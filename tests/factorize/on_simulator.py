"""Run by test_gpu.py, in a process where CUDA is simulated."""

import copy
import threading

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernelapi import FakeCUDAModule

from queuewright.factorize import MatrixFactorization, gpu, gpu_kernel, team
from tests.factorize import reference
from tests.factorize.tables import low_rank, rmse


def a_ring_of_two_gpus_and_a_cpu_learns():
    pairs, ratings, *held = low_rank(users=24, items=18, count=300, rank=1)
    settings = {"n_factors": 4, "n_epochs": 14, "random_state": 0, "speeds": [1, 1, 1]}
    mixed = MatrixFactorization(n_workers=1, gpus=[0, 0], **settings).fit(pairs, ratings)
    plain = MatrixFactorization(n_workers=3, **settings).fit(pairs, ratings)
    assert rmse(mixed, *held) < 1.15 * rmse(plain, *held) < 0.6 * held[1].std()

    team._TRIAL_RATINGS = 50
    measured = MatrixFactorization(4, n_epochs=1, n_workers=1, gpus="all").fit(pairs, ratings)
    assert rmse(measured, pairs, ratings) < ratings.std()


def a_warp_of_several_lanes_does_plain_gradient_descent():
    gpu.LANES = gpu_kernel.LANES = 4
    gpu._MOST_WARPS = 1
    meeting, offered = threading.Barrier(4), {}

    def shuffle(_, mask, value, apart):
        lane = threading.current_thread().threadIdx.x
        offered[lane] = value
        meeting.wait()
        value = offered[lane ^ apart]
        meeting.wait()
        return value

    FakeCUDAModule.shfl_xor_sync = shuffle
    seat, share, leg = reference.case(n_factors=10, count=30)
    expected, squares = copy.deepcopy(leg), np.zeros((2, 2))
    gpu.GpuWorker(0).run(seat, share, leg, squares)
    np.testing.assert_allclose(squares, reference.descend(share, expected), rtol=1e-4)
    reference.assert_same(leg, expected)


if __name__ == "__main__":
    assert cuda.config.ENABLE_CUDASIM
    a_ring_of_two_gpus_and_a_cpu_learns()
    a_warp_of_several_lanes_does_plain_gradient_descent()
