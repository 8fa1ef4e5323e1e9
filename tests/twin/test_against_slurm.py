"""The twin of a real Slurm, made from its own configuration."""

import pytest

from tests.slurm_lab import workloads
from tests.slurm_lab.twins import mean_waits_s, priority_errors


def test_waits_are_like_slurms(slurm_recording):
    """One run is chaotic, so this is looser than the benchmark's mean of several."""
    slurm_s, twin_s, _ = mean_waits_s(slurm_recording(workloads.fairshare))
    assert twin_s == pytest.approx(slurm_s, rel=0.35)


@pytest.mark.parametrize(
    ("workload", "weights"), [(workloads.fairshare, 110_000), (workloads.limits, 72_000)]
)
def test_priorities_are_those_of_sprio(slurm_recording, workload, weights):
    """Two users whose usage is nearly equal may swap ranks for a moment."""
    errors = sorted(priority_errors(slurm_recording(workload)))
    assert len(errors) >= 3
    assert errors[len(errors) // 2] <= weights / 1000
