import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import queuewright as qw
from queuewright.forecast import forecast_type
from queuewright.forecast.types import asm
from queuewright.forecast.types.memory import Timeline
from queuewright.forecast.types.requests import from_history, is_known_afterwards
from tests.forecast.cases import COLUMNS, HOUR, as_of, gpu_history, requests

AFTERWARDS = """end end_time EndTime duration run_s runtime machine status State start_time NodeList
gpu_wrk_util cpu_usage wait_s ElapsedRaw AllocTRES net_read gpu_type_given type"""


@pytest.fixture(scope="module")
def found():
    return forecast_type(requests(), test_from=180, **COLUMNS)


def test_a_backtest_finds_the_rule_and_gives_probabilities(found):
    table = found.table
    assert table["actual"].to_list() == requests()["type"][360:].to_list()
    assert found.scores["accuracy"][0] == (table["actual"] == table["predicted"]).mean() >= 0.85
    chances = table["p_a100", "p_h100", "p_t4"].to_numpy()
    assert chances.sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert (
        np.array(["a100", "h100", "t4"])[chances.argmax(1)].tolist() == table["predicted"].to_list()
    )
    assert 0.7 < chances.max(axis=1).mean() < 0.97


def test_nothing_from_a_rows_time_on_changes_its_forecast(found):
    is_later = pl.col("t") > 192
    changed = requests().with_columns(
        type=pl.when(pl.col("t") >= 192).then(pl.lit("a10")).otherwise("type"),
        user=pl.when(is_later).then(pl.lit("a newcomer")).otherwise("user"),
        gpus=pl.when(is_later).then(64).otherwise("gpus"),
    )
    after = forecast_type(changed[:396], test_from=180, **COLUMNS).table
    names = found.table.drop("actual").columns
    assert_frame_equal(found.table[:26, names], after[:26, names], check_exact=True)
    assert not found.table[26:28, names].equals(after[26:28, names])


def test_the_type_of_a_job_that_still_waited_is_not_used():
    history, now = gpu_history(days=4), 88 * HOUR
    before, after = (
        forecast_type(it, test_from=80 * HOUR).table.select("job_id", "p_a100")
        for it in (history, as_of(history, now))
    )
    assert history.jobs.filter(pl.col("submit") < now - HOUR / 2, pl.col("start") > now).height
    assert_frame_equal(before[: len(after) - 1], after[:-1], check_exact=True)


def test_the_last_type_rule_equals_a_plain_search():
    history = gpu_history(days=3)
    timeline = Timeline.of(from_history(history, ["user", "gpus"]))
    said = timeline.recalled(np.arange(len(timeline)), 2).last_similar
    jobs = history.jobs.to_dicts()
    for job, answer in zip(jobs, said, strict=True):
        started = sorted(
            (it for it in jobs if it["start"] < job["submit"]), key=lambda it: it["start"]
        )
        ways = (("user", "gpus"), ("user",), ("gpus",), ())
        similar = ([it for it in started if all(it[k] == job[k] for k in way)] for way in ways)
        closest = next(filter(None, similar), [{"gpu_type_given": None}])
        assert [*timeline.names, None][answer] == closest[-1]["gpu_type_given"]


def test_trust_moves_to_the_candidate_that_has_been_right_of_late():
    time = np.arange(2000.0)
    chances = np.tile(np.float32([0, 1]), (2000, len(asm.CANDIDATES), 1))
    chances[:1000, 1] = chances[1000:, 3] = [1, 0]
    weights = asm.trust(chances, np.zeros(2000, int), time, time)
    assert weights[0] == pytest.approx(0.2)
    assert min(weights[1000, 1], weights[1999, 3]) > 0.99


def test_rows_keep_the_order_of_the_input_and_a_new_type_is_learned():
    table = requests(200).with_columns(
        t=pl.int_range(200),
        type=pl.when(pl.int_range(200) >= 150).then(pl.lit("b200")).otherwise("type"),
    )
    found = forecast_type(table.reverse(), test_from=150, **COLUMNS)
    assert found.table["row"].to_list() == list(range(1, 51))
    assert found.table["predicted"][-1] != "b200" == found.table["predicted"][0]
    assert "`b200`" in found.notes[0]


def test_rows_without_a_type_are_the_future_and_one_type_is_every_answer():
    table = requests(60).with_columns(type=pl.when(pl.int_range(60) % 29 > 0).then(pl.lit("a100")))
    found = forecast_type(table, **COLUMNS)
    assert found.table["row", "predicted", "p_a100"].rows() == [(n, "a100", 1) for n in (1, 30, 59)]
    assert "Every job was given `a100`" in found.notes[0]


def test_shuffling_shows_that_gini_flatters_noise():
    table = requests(600).with_columns(asked=pl.when(pl.col("gpus") == 8).then(pl.lit("H100")))
    columns = COLUMNS | {"features": ["user", "gpus", "noise"], "asked": "asked"}
    found = forecast_type(table, test_from=290, **columns)
    gini, lost = (dict(found.importance["feature", it].rows()) for it in ("gini", "permutation"))
    assert sum(gini.values()) == pytest.approx(1)
    assert gini["noise"] > 0.02 > lost["noise"]
    met = table.filter(gpus=8, type="h100").height
    assert found.flows.filter("as_asked").rows() == [("H100", "h100", met, True)]
    assert found.flows["jobs"].sum() == 600


@pytest.mark.parametrize(
    "name",
    AFTERWARDS.split(),
)
def test_what_is_known_only_afterwards_is_refused(name):
    table = requests().with_columns(pl.col("type").alias(name))
    with pytest.raises(qw.InputError, match=f"`{name}` .* leak"):
        forecast_type(table, **COLUMNS | {"features": ["user", name]})


def test_what_is_known_at_submission_is_not():
    names = "user plan_gpu requested_runtime limit_s TimelimitRaw backend vendor num_nodes weekend"
    assert not any(map(is_known_afterwards, names.split()))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (requests(6), {}, "Too little history: 6 jobs"),
        (requests(), {"test_from": 2}, "4 jobs with a known type before the test"),
        (requests(), {"features": ["usr"]}, "no column 'usr'"),
        (requests(), {"target": "noise"}, "400 different values"),
        (requests(), {"time": "user"}, "`user` must hold times"),
        (requests().rename({"t": "end_time"}), {"time": "end_time"}, "leak"),
        (requests(), {"target": None}, "needs --target"),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_the_reason(table, options, message):
    with pytest.raises(qw.InputError, match=message):
        forecast_type(table, **COLUMNS | options)


def test_a_generated_pai_trace_shows_request_against_allocation(tmp_path):
    asked_and_given = [("V100", "V100")] * 9 + [("V100", "T4")] * 4 + [("", "MISC")] * 17
    tables = {"job": [], "task": [], "group_tag": []}
    for i, (asked, given) in enumerate(asked_and_given):
        job, user, times = f"a{i:023x}", "b" * 12, f"{100 * i + 10}.0,{100 * i + 50}.0"
        tables["job"].append(f"{job},{job},{user},Terminated,{100 * i}.0,{100 * i + 50}.0\n")
        tables["task"].append(f"{job},worker,1.0,Terminated,{times},600.0,29.3,100.0,{given}\n")
        tables["group_tag"].append(f"{job},{user},{asked},{'c' * 32},\n")
    for name, rows in tables.items():
        (tmp_path / f"pai_{name}_table.csv").write_text("".join(rows))
    assert forecast_type(qw.read_history(tmp_path)).flows.rows() == [
        ("any type", "MISC", 17, False),
        ("V100", "V100", 9, True),
        ("V100", "T4", 4, False),
    ]
