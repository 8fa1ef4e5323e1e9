import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.slurm_lab.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def missing():
    """Skip a test whose outside need is absent. In CI, which provides them all, fail it."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def data(missing):
    """The folder of real logs, which may not be redistributed."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("QW_TEST_DATA", default))
    if not folder.is_dir():
        missing(f"no real logs in {folder}: set QW_TEST_DATA")
    return folder
