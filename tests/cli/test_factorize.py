import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from queuewright.cli import main
from queuewright.factorize import MatrixFactorization
from tests.factorize.tables import low_rank, rmse

PAIRS, RATINGS, *HELD = low_rank()


@pytest.fixture(autouse=True)
def _in_a_folder_with_ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    np.savetxt("train.txt", np.column_stack([PAIRS, RATINGS]), fmt="%d %d %.17g")
    np.savetxt("test.txt", np.column_stack(HELD), fmt="%d %d %.17g")


def figures(command, capsys):
    assert main(f"factorize {command} --json".split()) == 0
    return json.loads(capsys.readouterr().out)


def test_it_holds_out_a_tenth_and_says_how_well_it_did(capsys):
    said = figures("train.txt", capsys)
    assert (said["rows_read"], said["trained_on"], said["held_out"]) == (7200, 6480, 720)
    assert said["held_out_rmse"] < 0.2 < 1 < said["mean_rmse"]
    assert main(["factorize", "train.txt"]) == 0
    assert (
        f"720 held-out ratings the RMSE is {said['held_out_rmse']:.4g}" in capsys.readouterr().out
    )


def test_the_saved_model_gives_the_error_that_was_reported(capsys):
    said = figures("train.txt --test test.txt -o model.npz --factors 20 --epochs 30", capsys)
    model = MatrixFactorization.load("model.npz")
    assert (said["trained_on"], model.n_factors, model.n_epochs_) == (7200, 20, 30)
    assert said["held_out_rmse"] == pytest.approx(rmse(model, *HELD))


def test_it_says_when_the_test_file_is_of_other_users(capsys):
    Path("others.txt").write_text(f"eve 1 3\nbob 1 2\n{PAIRS[0][0]} {PAIRS[0][1]} 1\n")
    assert main(["factorize", "train.txt", "--test", "others.txt"]) == 0
    assert "That says little: 2 of them" in capsys.readouterr().out


def test_ids_still_match_when_only_one_file_has_text(capsys):
    with Path("test.txt").open("a") as file:
        file.write("eve 1 3\n")
    assert figures("train.txt --test test.txt", capsys)["held_out_rmse"] < 0.2


def test_with_nothing_held_out_there_is_no_score(capsys):
    said = figures("train.txt --holdout 0 --checkpoint c.npz --epochs 3", capsys)
    assert (said["trained_on"], said["held_out_rmse"]) == (7200, None)
    assert MatrixFactorization.load("c.npz").n_epochs_ == 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("none.csv", "none.csv: It cannot be read"),
        ("train.txt -o train.txt", "also an input"),
        ("train.txt --checkpoint test.txt", "not a saved factorization"),
        ("train.txt --checkpoint m.npz -o m.npz", "also the checkpoint"),
        ("train.txt --columns 1,2,9", "not three of its columns"),
        ("train.txt --factors 0", "--factors"),
    ],
)
def test_a_mistake_exits_with_one_message(command, message, capsys):
    assert main(["factorize", *command.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_manuals_first_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs/factorize.md").read_text()
    Path("example.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    runpy.run_path("example.py")
    assert "Heat" in capsys.readouterr().out
