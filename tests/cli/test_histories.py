from pathlib import Path

import pytest

from queuewright.cli import main

JOBS = "job_id,user,submit,run_s\n1,ann,1700000000,60\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export dumps --anonymize -o dumps/jobs.csv", "also an input"),
        ("import dumps --site dumps/../dumps", "also an input"),
        ("import dumps --site dumps/jobs.csv", "is a file"),
    ],
)
def test_a_folder_of_dumps_is_left_as_it_was(tmp_path, monkeypatch, capsys, command, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    Path("dumps").mkdir()
    Path("dumps/jobs.csv").write_text(JOBS)
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err
    assert [file.read_text() for file in Path("dumps").iterdir()] == [JOBS]
