import json
from datetime import datetime

import polars as pl
import pytest

import queuewright as qw
from queuewright.cli import main
from tests.forecast.cases import daily, gpu_history, requests

TYPE = "type jobs.csv --target type --features user,gpus --time t"
QUICK = "--model persistence,linear"


@pytest.fixture(autouse=True)
def _in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    requests(80).write_csv("jobs.csv")
    daily(200).write_csv("series.csv")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert main(["forecast", *line.split()]) == status
        return capsys.readouterr()[bool(status)]

    return run


def test_a_backtest_of_types_writes_actual_and_predicted(run):
    figures = json.loads(run(f"{TYPE} --test-from 35 -o out.csv --json"))
    out = pl.read_csv("out.csv")
    assert out.columns == ["actual", "predicted"]
    assert out["actual"].to_list() == requests(80)["type"][70:].to_list()
    assert figures["accuracy"] == (out["actual"] == out["predicted"]).mean()


def test_a_generated_sacct_dump_gives_the_waiting_jobs_types_and_the_flows(run, tmp_path):
    lines = ["JobID|User|State|Submit|Start|End|ReqTRES|AllocTRES"]
    for i in range(40):
        at, kind = 1_767_571_200 + 100 * i, ("a100", "h100")[i % 2]
        asked = "cpu=1,gres/gpu=1" + ",gres/gpu:h100=1" * (i % 4 == 1)
        given = f"cpu=1,gres/gpu=1,gres/gpu:{kind}=1"
        outcome = f"COMPLETED|{at}|{at + 5}|{at + 50}|{asked}|{given}"
        lines.append(
            f"{i}|u{i % 2}|" + (outcome if i < 38 else f"PENDING|{at}|Unknown|Unknown|{asked}|")
        )
    (tmp_path / "jobs.psv").write_text("\n".join(lines) + "\n")
    said = " ".join(run("type jobs.psv -o out.csv").split())
    assert pl.read_csv("out.csv")["job_id", "predicted"].rows() == [(38, "a100"), (39, "h100")]
    assert "any type to a100 19 h100 to h100 10 any type to h100 9" in said


def test_a_backtest_of_demand_writes_each_step_with_its_interval(run):
    said = run(f"demand series.csv --horizon 2 --test-from 150 -o out.csv {QUICK}")
    out = pl.read_csv("out.csv")
    assert out.columns == ["time", "series", "actual", "predicted", "low", "high"]
    assert out["time", "series"].rows() == [
        (t, s) for t in range(150, 200) for s in ("a100", "h100")
    ]
    assert (
        f"{out.select(pl.col('actual').is_between('low', 'high').mean()).item():.0%} fell" in said
    )


def test_the_future_of_a_dated_series_is_dated_in_its_zone(run):
    daily(200).with_columns(hour=datetime(2026, 1, 1) + pl.duration(hours="hour")).write_csv(
        "d.csv"
    )
    figures = json.loads(run(f"demand d.csv --horizon 1 --timezone Europe/Oslo --json {QUICK}"))
    assert {it["time"] for it in figures["forecast"]} == {"2026-01-09T08:00:00+01:00"}


def test_a_history_gives_what_was_allocated_and_wanted(run):
    qw.write_jobs(gpu_history(), "history.csv")
    said = run(f"demand history.csv --horizon 2 --step 6h {QUICK}")
    assert all(text in said for text in ("12\N{NO-BREAK SPACE}h", "a100 allocated", "h100 wanted"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            f"{TYPE} --features noise,type".replace("--features user,gpus", ""),
            "jobs.csv: `type` is known",
        ),
        (f"{TYPE} --since 5", "for a history"),
        (f"{TYPE} -o jobs.csv", "also an input"),
        ("demand series.csv -o out.html", "must end in .csv"),
        ("demand series.csv --horizon 100", "series.csv: Too little history"),
        ("demand series.csv --step soon", "such as 30m"),
        ("demand series.csv --by type", "this is a series"),
        ("demand absent.csv", "cannot be read"),
    ],
)
def test_a_mistake_gets_one_message(run, line, message):
    assert message in run(line, status=2)
