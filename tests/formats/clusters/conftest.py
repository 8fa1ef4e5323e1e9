from pathlib import Path

import pytest

from queuewright.formats.clusters.read import survey_cluster


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """Read texts as files. `slurm_conf=` is saved as slurm.conf; the unnamed are a, b and so on."""
    monkeypatch.chdir(tmp_path)

    def read(*texts, **named):
        files = dict(zip("abcdef", texts, strict=False))
        files |= {name.replace("_", "."): text for name, text in named.items()}
        for name, text in files.items():
            Path(name).write_text(text)
        return survey_cluster(*files)

    return read
