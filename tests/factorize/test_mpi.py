import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.factorize.tables import low_rank


@pytest.fixture
def mpiexec(missing):
    launcher = Path(sys.executable).with_name("mpiexec")
    if not launcher.exists():
        missing("no mpiexec beside Python: pip install mpich mpi4py")

    def run(ranks, *arguments):
        # Run through mpi4py, a rank that raises ends them all.
        command = [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", "-m", *arguments]
        root = Path(__file__).parents[2]
        return subprocess.run(
            command, cwd=root, stdout=subprocess.PIPE, text=True, check=True, timeout=400
        ).stdout

    return run


@pytest.mark.parametrize("ranks", [2, 4])
def test_the_ring_across_ranks(mpiexec, ranks, tmp_path):
    assert mpiexec(ranks, "tests.factorize.on_ranks", tmp_path / "c.npz").count("done") == ranks


def test_the_command_gives_one_answer_for_all_ranks(mpiexec, tmp_path):
    np.savetxt(tmp_path / "r.txt", np.column_stack(low_rank()[:2]), fmt="%d %d %f")
    said = json.loads(
        mpiexec(
            2,
            "queuewright",
            "factorize",
            tmp_path / "r.txt",
            "--mpi",
            "--json",
            "--epochs=30",
            "--workers=1",
        )
    )
    assert (said["trained_on"], said["held_out"], said["users"]) == (6480, 720, 200)
    assert said["held_out_rmse"] < 0.25
