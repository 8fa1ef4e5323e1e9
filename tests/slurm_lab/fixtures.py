from contextlib import ExitStack
from itertools import count

import pytest

from tests.slurm_lab.lab import Site, running, why_unavailable
from tests.slurm_lab.recording import record


@pytest.fixture(scope="session")
def real_slurm(missing):
    if reason := why_unavailable():
        missing(reason)


@pytest.fixture
def slurm_lab(real_slurm, tmp_path):
    """`slurm_lab(site, speed)` starts a `Lab` that lasts as long as the test."""
    numbers = count(1)
    with ExitStack() as labs:
        yield lambda site=None, speed=1: labs.enter_context(
            running(site or Site(), tmp_path / f"lab-{next(numbers)}", speed)
        )


@pytest.fixture(scope="session")
def slurm_recording(real_slurm, tmp_path_factory):
    """`slurm_recording(make_workload)` gives its `Recording`, made once for all tests."""
    made = {}

    def recording(make_workload):
        if make_workload not in made:
            made[make_workload] = record(make_workload(), tmp_path_factory.mktemp("slurm"))
        return made[make_workload]

    return recording
