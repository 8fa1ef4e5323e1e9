import gzip
import json
import logging
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from queuewright.errors import InputError
from queuewright.factorize import MatrixFactorization, extras
from tests.factorize.tables import low_rank, rmse

PAIRS, RATINGS, *HELD = low_rank()


def fitted(pairs=PAIRS, ratings=RATINGS, **settings):
    return MatrixFactorization(**{"random_state": 0} | settings).fit(pairs, ratings)


@pytest.fixture(scope="module")
def model():
    return fitted(n_workers=2)


@pytest.mark.parametrize("noise", [0.1, 0.5, 2])
@pytest.mark.parametrize("workers", [1, 3])
def test_the_defaults_come_near_the_noise(noise, workers):
    pairs, ratings, *held = low_rank(noise=noise)
    assert rmse(fitted(pairs, ratings, n_workers=workers), *held) < 1.3 * noise


def test_training_goes_on_through_a_pause_in_the_error():
    pairs, ratings, *held = low_rank(users=5000, items=3000, count=200_000, rank=5)
    assert rmse(fitted(pairs, ratings), *held) < 0.2


@pytest.mark.parametrize("table", [(PAIRS, np.exp(RATINGS)), low_rank(rank=1)[:2]])
def test_neither_wild_ratings_nor_one_strong_factor_make_the_defaults_diverge(table, caplog):
    fitted(*table, n_workers=1)
    assert "diverged" not in caplog.text


def test_noise_is_not_learned():
    pairs, _, held_pairs, _ = low_rank(users=2000, items=1500, count=20_000)
    ratings, held = np.split(np.random.default_rng(1).standard_t(5, 20_000), [len(pairs)])
    assert rmse(fitted(pairs, ratings), held_pairs, held) < 1.07 * held.std()


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (20, -50), (1, 1e9)])
def test_the_scale_of_the_ratings_does_not_matter(model, scale, offset):
    scaled = fitted(ratings=RATINGS * scale + offset, n_workers=2)
    assert (scaled.predict(HELD[0]) - offset) / scale == pytest.approx(
        model.predict(HELD[0]), abs=0.01
    )


def test_a_seed_gives_the_same_model_and_another_seed_does_not(model):
    assert np.array_equal(fitted(n_workers=2).predict(PAIRS), model.predict(PAIRS))
    assert not np.array_equal(
        fitted(n_workers=2, random_state=1).predict(PAIRS), model.predict(PAIRS)
    )


def test_the_learned_attributes_give_the_predictions():
    model = fitted(n_factors=20)
    assert (model.user_ids_ == np.arange(200)).all()
    assert model.item_factors_.shape == (120, 20)
    table = model.user_factors_ @ model.item_factors_.T
    table += model.mean_ + model.user_biases_[:, None] + model.item_biases_
    assert model.predict(HELD[0]) == pytest.approx(table[*HELD[0].T], abs=1e-5)


IDS = {
    "text and tuples": lambda p: [(f"u{u}", (i, "x")) for u, i in p.tolist()],
    "mixed types": lambda p: [(u if u % 2 else str(u), i + 0.5) for u, i in p.tolist()],
    "an array of text": lambda p: p.astype(str),
    "floats": lambda p: p.astype(float),
    "far apart and negative": lambda p: (p - 50) << 50,
    "beyond 63 bits": lambda p: p.astype(np.uint64) + 2**63,
    "a frame": lambda p: pl.DataFrame({"user": p[:, 0].astype(str), "item": p[:, 1].astype(str)}),
}


@pytest.mark.parametrize("named", IDS.values(), ids=IDS)
def test_any_ids_give_the_same_model_which_can_be_saved(model, named, tmp_path):
    fitted(named(PAIRS), n_workers=2).save(tmp_path / "model")
    loaded = MatrixFactorization.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(named(HELD[0])), model.predict(HELD[0]))
    assert len(loaded.user_ids_) == 200


def test_many_ids_outgrow_the_first_hash_table():
    ids = np.random.default_rng(0).integers(-(2**62), 2**62, 30_000)
    pairs = np.stack([np.tile(ids, 3), np.arange(90_000) % 7], axis=1)
    model = fitted(pairs, pairs[:, 0] % 2 * 1.0)
    assert np.array_equal(model.user_ids_, np.sort(ids))
    assert rmse(model, pairs, pairs[:, 0] % 2) < 0.05


@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.csr_matrix])
def test_a_sparse_matrix_holds_its_ratings_and_a_stored_zero_is_one(kind):
    matrix = kind((np.r_[RATINGS, 0], np.r_[PAIRS, [[200, 0]]].T))
    model = fitted(matrix, None)
    assert rmse(model, *HELD) < 0.13
    assert model.user_ids_[-1] == 200
    assert model.score(matrix) > 0.98


def test_an_unseen_id_counts_as_average(model):
    expected = model.mean_ + np.array([model.item_biases_[3], model.user_biases_[5], 0])
    assert model.predict([(999, 3), (5, "new"), (-1, -1)]) == pytest.approx(expected)
    assert model.predict([]).shape == (0,)


@pytest.mark.parametrize(("user", "n"), [(7, 5), ("new", 3), (7, 500), (7, 0)])
def test_recommendations_are_the_highest_predictions(model, user, n):
    items = [item for item in range(120) if item % 4]
    ranked = sorted(
        zip(items, model.predict([(user, i) for i in items]), strict=True),
        key=lambda pair: -pair[1],
    )
    assert model.recommend(user, n, exclude={*range(0, 120, 4), "unknown"}) == ranked[:n]


def test_one_name_to_exclude_is_not_taken_for_its_letters():
    model = MatrixFactorization().fit([("ann", "Up"), ("ann", "U")], [1, 2])
    assert [item for item, _ in model.recommend("ann", exclude="Up")] == ["U"]


def test_early_stopping_ends_a_run_that_overfits():
    pairs, ratings, *held = low_rank(noise=1)
    settings = {"n_epochs": 300, "regularization": 0.1}
    stopped, whole = (fitted(pairs, ratings, early_stopping=on, **settings) for on in (True, False))
    assert len(stopped.validation_rmse_) == stopped.n_epochs_ < 100
    assert whole.n_epochs_ == 300
    assert rmse(stopped, *held) < rmse(whole, *held)
    assert stopped.validation_rmse_[-1] == pytest.approx(rmse(stopped, *held), rel=0.15)


def test_scikit_learn_can_search_it(model):
    search = GridSearchCV(clone(model), {"regularization": [1, 30]}, cv=2).fit(PAIRS, RATINGS)
    assert search.best_params_ == {"regularization": 1}
    with pytest.raises(NotFittedError):
        clone(model).predict(PAIRS)


@pytest.mark.parametrize("count", [1, 2, 50])
def test_equal_ratings_are_predicted_even_with_more_workers_than_users(count):
    model = fitted(PAIRS[:count], np.full(count, 4.0), n_workers=4, n_epochs=5)
    assert model.predict(PAIRS[:60]) == pytest.approx(4)


def test_progress_only_rises_and_reaches_the_end():
    calls = []
    MatrixFactorization(n_epochs=9).fit(PAIRS, RATINGS, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == (9, 9)


@pytest.mark.parametrize("epochs", [1, 30])
def test_divergence_begins_again_with_a_smaller_step(caplog, epochs):
    with caplog.at_level(logging.WARNING):
        model = fitted(learning_rate=100, n_epochs=epochs)
    assert "diverged" in caplog.text
    assert np.isfinite(model.user_factors_).all()
    assert rmse(model, *HELD) < 2 * RATINGS.std()


def test_hopeless_divergence_is_an_error_and_leaves_no_model():
    model = MatrixFactorization(learning_rate=1e9)
    with pytest.raises(InputError, match="diverged"):
        model.fit(PAIRS, RATINGS)
    assert not hasattr(model, "user_factors_")


TWO = [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("pairs", "ratings", "message"),
    [
        (TWO, [1, np.nan], "row 1 is NaN"),
        (TWO, [1, None], "row 1 is NaN"),
        (TWO, [-np.inf, 1], "row 0 is infinite"),
        (TWO, [1, 1e200], "row 1 is huge"),
        (sparse.csr_array([[np.nan, 1]]), None, "NaN"),
        ([], [], "empty"),
        (sparse.csr_array((3, 3)), None, "empty"),
        (TWO, [1, 2, 3], "lengths differ: X has 2 pairs, and y has 3"),
        (TWO, None, "ratings are missing"),
        (TWO, ["good", "bad"], "real numbers"),
        (TWO, [[1, 2], [3, 4]], "one column"),
        (np.ones((2, 3)), [1, 2], "two columns"),
        (["ab", "cd"], [1, 2], "two columns"),
        ([(1, 1), (None, 2)], [1, 2], "Row 1 has None for its user"),
        (np.array([[1, np.nan]]), [1], "Row 0 has nan for its item"),
        ([(1, [2])], [1], "cannot be an id"),
    ],
)
def test_bad_ratings_are_refused_by_name(pairs, ratings, message):
    with pytest.raises(InputError, match=message):
        fitted(pairs, ratings)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_factors": 0},
        {"n_factors": 2.5},
        {"n_epochs": 0},
        {"learning_rate": np.nan},
        {"regularization": -1},
        {"validation_fraction": 1},
        {"early_stopping": True, "validation_fraction": 1e-6},
        {"n_workers": 0},
        {"gpus": 1},
        {"speeds": [1, 0], "n_workers": 2},
        {"speeds": "fast"},
        {"link_costs": [[0, 1]], "n_workers": 2},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        fitted(**setting)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'^[^\n]*pip install "queuewright\[cuda\]"$'):
        fitted(gpus=[0])
    with pytest.raises(InputError, match=r'^[^\n]*pip install "queuewright\[mpi\]"$'):
        extras.world()


def test_it_stands_alone():
    code = "import sys, queuewright.factorize; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"polars", "mpi4py", "queuewright.model"} & set(loaded.stdout.split())


def test_it_fills_a_table_of_gpu_speeds_better_than_row_and_column_means(data):
    with gzip.open(data / "gpu/throughput_gavel/simulation_throughputs.json.gz") as file:
        measured = json.load(file)
    kinds = ["k80", "p100", "v100"]
    jobs = [job for job in measured["v100"] if job.endswith(", 1)")]
    table = np.log([[measured[kind][job]["null"] for kind in kinds] for job in jobs])
    ours, means = [], []
    for fold in range(6):
        hidden = (np.arange(len(jobs))[:, None] + 2 * np.arange(3)) % 6 == fold
        model = fitted(np.argwhere(~hidden), table[~hidden])
        ours += list(model.predict(np.argwhere(hidden)) - table[hidden])
        seen = np.ma.array(table, mask=hidden)
        means += list((seen.mean(1)[:, None] + seen.mean(0) - seen.mean() - table)[hidden])
    assert np.linalg.norm(ours) < np.linalg.norm(means)


def test_on_movielens_it_beats_the_best_of_libmf(data):
    table = pl.read_csv(data / "ratings/ml-latest-small-ratings.csv.gz")
    pairs, ratings = table[:, :2].to_numpy(order="c"), table["rating"].to_numpy(writable=True)
    held = np.random.default_rng(0).random(len(table)) < 0.1
    assert rmse(fitted(pairs[~held], ratings[~held]), pairs[held], ratings[held]) < 0.8589
