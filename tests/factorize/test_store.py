import json
import uuid
from pathlib import Path

import numpy as np
import pytest

from queuewright.errors import InputError
from queuewright.factorize import MatrixFactorization
from tests.factorize.tables import low_rank, rmse

PAIRS, RATINGS, *HELD = low_rank()
VERSION_1 = Path(__file__).with_name("model-v1.npz")


def interrupted(model, path, after):
    def stop(done, planned):
        if path.exists() and MatrixFactorization.load(path).n_epochs_ >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(PAIRS, RATINGS, checkpoint=path, checkpoint_every=2, progress=stop)


@pytest.mark.parametrize(
    ("settings", "after"),
    [({"n_epochs": 14}, 4), ({"n_epochs": 14}, 10), ({}, 6), ({"early_stopping": True}, 6)],
)
def test_a_resumed_run_is_the_same_as_a_whole_one(settings, after, tmp_path):
    model = MatrixFactorization(n_workers=2, random_state=0, **settings)
    whole = model.fit(PAIRS, RATINGS).predict(HELD[0])
    interrupted(model, tmp_path / "c", after)
    calls = []
    model.fit(
        PAIRS,
        RATINGS,
        checkpoint=tmp_path / "c",
        checkpoint_every=50,
        progress=lambda done, _: calls.append(done),
    )
    assert min(calls) >= after
    assert np.array_equal(model.predict(HELD[0]), whole)
    assert np.array_equal(MatrixFactorization.load(tmp_path / "c").predict(HELD[0]), whole)


def test_a_run_resumes_with_other_workers_and_the_ratings_in_another_order(tmp_path):
    interrupted(MatrixFactorization(n_workers=3), tmp_path / "c", 4)
    model = MatrixFactorization(n_workers=1)
    model.fit(
        PAIRS[::-1].copy(), RATINGS[::-1].copy(), checkpoint=tmp_path / "c", checkpoint_every=50
    )
    assert rmse(model, *HELD) < 0.14


@pytest.mark.parametrize(
    ("settings", "pairs", "ratings"),
    [
        ({"n_factors": 8}, PAIRS, RATINGS),
        ({"regularization": 2}, PAIRS, RATINGS),
        ({}, PAIRS, np.roll(RATINGS, 1)),
        ({}, PAIRS + 1, RATINGS),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(settings, pairs, ratings, tmp_path):
    path = tmp_path / "c"
    interrupted(MatrixFactorization(), path, 2)
    before = path.read_bytes()
    with pytest.raises(InputError, match="other ratings or other settings"):
        MatrixFactorization(**settings).fit(pairs, ratings, checkpoint=path)
    assert path.read_bytes() == before


def test_a_version_1_file_opens():
    model = MatrixFactorization.load(VERSION_1)
    assert (model.n_factors, model.n_epochs_) == (3, 20)
    assert (list(model.user_ids_), list(model.item_ids_)) == (["ann", "bob"], [10, 20])
    predicted = model.predict([("ann", 10), ("bob", 20), ("eve", 10)])
    assert predicted == pytest.approx([3.293096, 2.971976, 3.158528], abs=1e-5)


def changed(path, about=(), **arrays):
    with np.load(VERSION_1) as file:
        text = json.dumps(json.loads(file["about"].tobytes()) | dict(about))
        np.savez(path, **{**file, "about": np.frombuffer(text.encode(), "u1"), **arrays})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "cannot be read: No such file"),
        (lambda path: path.write_text("user,item"), "not a saved factorization"),
        (lambda path: path.write_bytes(VERSION_1.read_bytes()[:-200]), "damaged"),
        (lambda path: changed(path, {"version": 2}), "version 2.*Upgrade"),
        (lambda path: changed(path, {"parameters": {"colour": 1}}), "damaged"),
        (lambda path: changed(path, item_ids=np.arange(5)), "damaged"),
        (lambda path: changed(path, item_factors=np.ones((2, 40))), "damaged"),
        (lambda path: changed(path, user_biases=np.full(2, np.nan)), "damaged"),
        (lambda path: changed(path, user_ids=np.array([{}, {}])), "damaged"),
    ],
)
def test_a_bad_file_is_refused(write, message, tmp_path):
    write(tmp_path / "model.npz")
    with pytest.raises(InputError, match=message):
        MatrixFactorization.load(tmp_path / "model.npz")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.npz"
    path.write_text("old")
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(InputError, match="No space left"):
        MatrixFactorization.load(VERSION_1).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_ids_that_cannot_be_saved_are_refused_before_training(tmp_path):
    with pytest.raises(InputError, match=r"The id UUID.*cannot be saved"):
        MatrixFactorization().fit(
            [(uuid.UUID(int=1), 1)], [1.0], checkpoint=tmp_path / "c", progress=pytest.fail
        )
