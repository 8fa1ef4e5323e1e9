from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import minimize

import queuewright as qw
from queuewright.forecast import forecast_demand
from queuewright.forecast.demand import models, walk
from queuewright.forecast.demand.from_jobs import Usage
from tests.forecast.cases import HOUR, QUICK, as_of, daily, gpu_history

FORECAST = ["time", "series", "predicted", "low", "high"]


def rmse(found):
    return dict(found.scores["model", "rmse"].iter_rows())


@pytest.mark.parametrize("horizon", [1, 6, 24])
def test_a_backtest_nears_the_noise_and_its_intervals_hold_four_in_five(horizon):
    table = daily(1200)
    found = forecast_demand(table, horizon, test_from=800, models=QUICK)
    assert found.table.columns == ["time", "series", "actual", "predicted", "low", "high"]
    assert found.table["actual"].to_list() == table[800:, 1:].to_numpy().ravel().tolist()
    assert 4.5 < rmse(found)["blend"] < 5.8
    assert 0.75 < found.coverage < 0.86
    misses = table.drop("hour").select(pl.all().diff(horizon))[800:].to_numpy()
    assert rmse(found)["persistence"] == pytest.approx(np.sqrt((misses**2).mean(0)).mean())


def test_a_series_that_has_only_just_come_into_use_gets_an_interval_of_its_own_size():
    table = daily(200).with_columns(new=pl.when(pl.int_range(pl.len()) >= 170).then(8).otherwise(0))
    found = forecast_demand(table, 24, models=QUICK).table.filter(series="new")
    assert found["high"].max() < 4 * 8


def test_the_future_follows_the_day_within_its_intervals():
    table = daily(800)
    found = forecast_demand(table[:700], 100, models=QUICK).table
    actual = table[700:, 1:].to_numpy().ravel()
    assert found["time"].unique().sort().to_list() == list(range(700, 800))
    assert np.sqrt(np.mean((found["predicted"].to_numpy() - actual) ** 2)) < 7.5
    assert 0.72 < ((found["low"] <= actual) & (found["high"] >= actual)).mean() < 0.95


@pytest.mark.parametrize(("horizon", "names"), [(1, QUICK), (24, None)])
def test_nothing_after_its_origin_changes_a_forecast(horizon, names):
    table, is_later = daily(330), pl.col("hour") > 290
    changed = table.with_columns(
        a100=pl.when(is_later).then(7).otherwise("a100"),
        h100=pl.when(~is_later | (pl.col("hour") > 300)).then("h100"),
        b200=is_later * 50 * (names is not None),  # a further series would compile the LSTM again
    )[:325]
    before, after = (
        forecast_demand(it, horizon, test_from=250, models=names).table.filter(
            pl.col("series") == "a100"
        )[FORECAST]
        for it in (table, changed)
    )
    known = 291 + horizon - 250
    assert_frame_equal(before[:known], after[:known], rel_tol=0, abs_tol=0.0011)
    assert before["predicted"][known] != after["predicted"][known]


def test_what_jobs_do_after_its_origin_does_not_change_a_forecast():
    history, now = gpu_history(), 250 * HOUR
    before, after = (
        forecast_demand(it, 3, test_from=220 * HOUR, models=[*QUICK, "running-jobs"])
        .table.filter(pl.col("time") < now + 3 * HOUR, ~pl.col("series").str.starts_with("b200"))
        .select(FORECAST)
        for it in (history, as_of(history, now))
    )
    assert len(before) == 33 * 4
    assert_frame_equal(before, after, rel_tol=0, abs_tol=0.0011)


def test_a_historys_series_equal_a_count_made_second_by_second():
    history = gpu_history(days=2)
    usage = Usage.of(history)
    seconds = usage.bins.number * HOUR
    levels = {name: np.zeros(seconds) for name in ("a100", "h100", "queued")}
    for job in history.jobs.iter_rows(named=True):
        levels[job["gpu_type_given"]][job["start"] : job["end"]] += job["gpus"]
        levels["queued"][job["submit"] : job["start"]] += job["gpus"]
    a100, h100, queued = (it.reshape(-1, HOUR).mean(axis=1) for it in levels.values())
    assert usage.allocated == pytest.approx(np.column_stack([a100, h100]), abs=1e-5)
    assert usage.wanted.sum(axis=1)[2:] == pytest.approx((a100 + h100 + queued)[2:], abs=1e-4)
    assert usage.series().names == (
        "a100 allocated",
        "h100 allocated",
        "a100 wanted",
        "h100 wanted",
    )


def test_jobs_that_still_run_or_wait_count_to_the_end_and_mixed_ones_are_split():
    jobs = {
        "submit": [0, 0, 0, 3 * HOUR],
        "start": [0, None, 0, None],
        "run_s": [60, None, None, None],
        "state": ["RUNNING", "PENDING", "FAILED", "PENDING"],
        "gpus": [4, 8, 1, 1],
        "gpu_type": [None, "h100", None, None],
        "gpu_type_given": ["a100,h100", None, "a100", None],
    }
    usage = Usage.of(qw.History(pl.DataFrame(jobs)))
    assert usage.wanted.tolist() == [[2, 10]] * 3
    assert "1 GPU jobs are over" in usage.notes[0]


def test_the_limits_of_running_jobs_foretell_a_fall_that_the_series_cannot():
    rng = np.random.default_rng(0)
    run_s = rng.integers(8, 40, 300) * HOUR
    submit = np.sort(rng.integers(900, size=300)) * HOUR
    jobs = pl.DataFrame({"submit": submit, "run_s": run_s, "limit_s": run_s, "gpus": 8})
    history = qw.History(jobs)
    series = pl.DataFrame({"all": Usage.of(history).wanted[:, 0]}).with_row_index("hour")
    with_jobs, without = (
        rmse(forecast_demand(it, 4, test_from="70%", models=["linear"])) for it in (history, series)
    )
    assert with_jobs["blend"] < 0.85 * without["blend"]


def test_only_the_spatial_part_learns_that_one_series_follows_another():
    leader = np.random.default_rng(0).normal(100, 10, 601)
    table = pl.DataFrame({"hour": range(600), "leader": leader[1:], "follower": leader[:-1]})

    def followers_miss(model):
        found = forecast_demand(table, 1, test_from=590, models=[model]).table
        return (
            found.filter(series="follower")
            .select(pl.col("actual") - pl.col("predicted"))
            .std()
            .item()
        )

    assert followers_miss("st-lstm") < 0.4 * followers_miss("lstm")


def test_without_jax_the_blend_does_without_and_the_lstm_names_the_cure(monkeypatch):
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    assert list(rmse(forecast_demand(daily(200), 2))) == ["blend", *QUICK]
    with pytest.raises(qw.InputError, match=r"^[^\n]*pip install 'queuewright\[deep\]'$"):
        forecast_demand(daily(200), 2, models=["st-lstm"])


@pytest.mark.parametrize("seed", range(5))
def test_the_blend_is_as_good_as_a_general_optimizers(seed):
    rng = np.random.default_rng(seed)
    misses = rng.normal(size=(200, 1)) * rng.uniform(0.5, 2, 4) + rng.normal(size=(200, 4)) / 2
    products = misses.T @ misses / 200

    def loss(weights):
        return weights @ products @ weights + walk._EVENNESS * weights @ weights

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    best = minimize(loss, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=whole)
    weights = walk._least_variance(products)
    assert weights.min() >= 0
    assert loss(weights) == pytest.approx(best.fun, rel=1e-3)


def test_a_long_table_with_dates_in_any_order_gives_the_same_as_a_wide_one():
    wide, first = daily(200), datetime(2026, 1, 5)
    long = wide.unpivot(index="hour").sample(fraction=1, shuffle=True, seed=0).sort("variable")
    long = long.select("variable", "value", when=first + pl.duration(hours="hour"))
    plain = forecast_demand(wide, 2, test_from=168, models=QUICK).table
    dated = forecast_demand(long, 2, test_from="2026-01-12", models=QUICK).table
    assert dated["time"][0] == first + timedelta(days=7)
    assert_frame_equal(dated.drop("time"), plain.drop("time"))


def test_a_column_of_remarks_is_left_out_with_a_note():
    found = forecast_demand(daily(60).select("hour", "a100", note=pl.lit("ok")), 1, models=QUICK)
    assert found.table["series"].to_list() == ["a100"]
    assert found.notes == ("These columns hold no amounts, and are left out: `note`.",)


def test_gaps_are_bridged_and_not_scored():
    table = daily().filter(~pl.col("hour").is_between(300, 340), pl.col("hour") % 50 != 7)
    found = forecast_demand(table, 1, test_from=600, models=QUICK)
    assert set(found.table["time"]) == set(range(600, 700)) - {607, 657}
    assert rmse(found)["blend"] < 7
    assert "108 values are missing" in found.notes[0]


@pytest.mark.parametrize("level", [0, 12])
@pytest.mark.parametrize("test_from", [None, 24])
def test_one_short_series_that_never_changes_is_forecast_as_it_is(level, test_from):
    table = pl.DataFrame({"hour": range(30), "a100": level})
    found = forecast_demand(table, 1, test_from=test_from, models=QUICK).table
    assert set(found["predicted", "low", "high"].to_numpy().ravel()) == {level}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (daily(50), {}, "needs 116 steps in all, and there are 50"),
        (daily(), {"test_from": 30}, "116 steps before the test"),
        (daily(), {"test_from": 700}, "nothing to test"),
        (daily(), {"test_from": "monday"}, "give a number"),
        (daily(), {"horizon": 0}, "horizon must be 1 to"),
        (daily(), {"models": ["arima"]}, "No model is named 'arima'"),
        (daily(), {"models": ["running-jobs"]}, "needs a job history"),
        (daily(1), {}, "several times"),
        (daily().select("hour"), {}, "at least one of amounts"),
        (daily().with_columns(pl.col("hour") // 2), {}, "share a step"),
        (daily().with_columns(a100=-1), {}, "`a100` holds -1"),
        (daily().with_columns(t4=pl.Series(["lots"] + ["1"] * 699)), {}, "row 1 has 'lots'"),
        (daily().with_columns(pl.col("hour").replace(0, -(10**9))), {}, "too many"),
        (qw.History(pl.DataFrame({"submit": [0], "cpus": 1})), {}, "No job shows any GPU"),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_the_reason(table, options, message):
    with pytest.raises(qw.InputError, match=message):
        forecast_demand(table, **{"models": QUICK} | options)


@pytest.mark.parametrize("horizon", [1, 24])
def test_real_demand_is_forecast_better_than_by_persistence(data, horizon):
    spot = pl.read_csv(data / "gpu/alibaba_spot/hourly_gpu_demand.csv")
    found = forecast_demand(spot, horizon, test_from=2650, models=QUICK)
    assert rmse(found)["persistence"] == pytest.approx({1: 147, 24: 213}[horizon], abs=0.5)
    assert rmse(found)["blend"] < 0.92 * rmse(found)["persistence"]
    assert 0.75 < found.coverage < 0.85
