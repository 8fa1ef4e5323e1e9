"""The compiled update against a slow, obvious one."""

import copy

import numpy as np
import pytest

from queuewright.factorize.cpu import CpuWorker
from tests.factorize import reference


@pytest.mark.parametrize("n_factors", [20, 32])
def test_the_kernel_is_gradient_descent_in_batches(n_factors):
    seat, share, leg = reference.case(n_factors, count=600)
    expected, squares = copy.deepcopy(leg), np.zeros((2, 2))
    CpuWorker().run(seat, share, leg, squares)
    assert squares == pytest.approx(reference.descend(share, expected, in_batches=True), rel=1e-4)
    reference.assert_same(leg, expected)
    assert not leg.items.rows["factors"][:, n_factors:].any()
