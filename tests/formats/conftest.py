import pytest

from queuewright.errors import InputError
from queuewright.formats import read_history


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file. Local times are in UTC unless a test says otherwise."""

    def read(content, name="jobs.txt", timezone="UTC", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history(path, timezone=timezone, **options)

    return read


@pytest.fixture
def refusal(read):
    """The message with which a file is refused."""

    def refusal(content, **options):
        with pytest.raises(InputError) as error:
            read(content, **options)
        return str(error.value)

    return refusal
