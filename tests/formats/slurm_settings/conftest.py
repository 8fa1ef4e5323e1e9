from itertools import count
from textwrap import dedent

import pytest

from queuewright.formats.slurm_settings import read_settings


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A text as a file whose name says nothing of its kind."""
    folder, numbers = tmp_path_factory.mktemp("settings"), count(1)

    def save(text):
        path = folder / f"file{next(numbers)}"
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return path

    return save


@pytest.fixture(scope="session")
def read(saved):
    return lambda *texts, **how: read_settings(map(saved, texts), **{"timezone": "UTC"} | how)
