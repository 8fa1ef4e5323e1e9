"""No test here needs a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from queuewright.errors import InputError
from queuewright.factorize import MatrixFactorization
from queuewright.factorize.state import Rating


@pytest.fixture
def cuda(missing):
    try:
        import numba_cuda  # noqa: F401
    except ImportError:
        missing('no numba-cuda: pip install "queuewright[cuda]"')
    from numba import cuda

    return cuda


def test_gpu_workers_in_the_simulator(cuda):
    subprocess.run(
        [sys.executable, "-m", "tests.factorize.on_simulator"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        check=True,
        timeout=300,
    )


def test_the_kernel_compiles_to_ptx_in_single_precision(cuda):
    from numba import typeof

    from queuewright.factorize.gpu_kernel import train_block

    rows, pace = np.zeros((2, 2), "f4"), (*np.zeros(4, "f4"), np.True_)
    example = np.zeros(1, Rating.dtype), 0, rows, rows, 0, rows, rows, pace, np.zeros(2)
    ptx, _ = cuda.compile_ptx(train_block, tuple(map(typeof, example)), fastmath=True, cc=(9, 0))
    assert ".target sm_90" in ptx
    assert "shfl.sync.bfly" in ptx
    assert "add.f32" in ptx
    assert "mul.f64" not in ptx


def test_a_gpu_that_is_not_there_is_refused(cuda):
    with pytest.raises(InputError, match="GPU"):
        MatrixFactorization(gpus=[99]).fit([(1, 1)], [1.0])
