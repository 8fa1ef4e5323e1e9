"""`qw aggregate`, its plan, and its page in a real browser."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from queuewright.cli import main
from tests.report.test_in_browser import HOSTILE, browser, opened  # noqa: F401

ROOT = Path(__file__).parents[2]
JOB = "[[jobs]]\nworkers = 8\ngradient_mb = 5\ncompute_ms = 0.5\niterations = 3\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    Path("jobs.toml").write_text(f"pool = 600\n{JOB}minimum = 400\n{JOB}name = '{HOSTILE[1]}'\n")


def figures(capsys, *arguments):
    assert main(["aggregate", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_lending_beats_atp_on_the_example(capsys):
    found = figures(capsys, str(ROOT / "examples" / "jobs.toml"))
    assert found["simulation"]
    assert found["gain_over_atp"] > found["schemes"]["atp-cc"]["gain_over_atp"] > 0
    assert 0.97 < found["share_of_ideal"] < 1


def test_the_plan_heeds_a_minimum_unless_told_otherwise_and_then_says_so(capsys):
    assert main(["aggregate", "jobs.toml", "-o", "plan.json"]) == 0
    assert re.search(r"job 1 +1 +8 +0 +400 ", capsys.readouterr().out)
    assert json.loads(Path("plan.json").read_text()) == {
        "format": "queuewright-aggregation-plan",
        "version": 1,
        "pool": 600,
        "mode": "guaranteed",
        "regions": [
            {"job": 1, "base": 0, "size": 400, "name": ""},
            {"job": 2, "base": 400, "size": 200, "name": HOSTILE[1]},
        ],
    }
    fair = figures(capsys, "jobs.toml", "--mode", "fair")
    assert fair["plan"]["regions"][0]["size"] == 300
    assert "The fair mode takes no account of the jobs' minimums." in fair["notes"]


def test_a_target_finds_the_pool(capsys):
    Path("open.toml").write_text(JOB * 2)
    found = figures(capsys, "open.toml", "--target", "90%")
    assert found["pool"] == found["smallest_pools"]["fair"] < found["smallest_pools"]["atp-rehash"]
    fewer = figures(capsys, "open.toml", "--pool", str(found["pool"] - 1))
    assert fewer["share_of_ideal"] < 0.9 <= found["share_of_ideal"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jobs.toml", "--pool", "250"], "the pool of 250 is 150 short"),
        (["jobs.toml", "--pool", "-1"], "It must be from 0 to 65,536"),
        (["jobs.toml", "--target", "97"], "such as 97%"),
        (["jobs.toml", "--shrink", "0"], "shrink is 0"),
        (["jobs.toml", "-o", "plan.txt"], ".json for the plan"),
        (["absent.toml"], "cannot be read"),
    ],
)
def test_a_mistake_exits_with_one_message(capsys, arguments, message):
    assert main(["aggregate", *arguments]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_draws_every_scheme_and_keeps_names_as_text(browser, tmp_path, width):  # noqa: F811
    assert main(["aggregate", "jobs.toml", "-o", "page.html"]) == 0
    with opened(browser, tmp_path / "page.html", width) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".scatterlayer .js-line").count() == 7
        assert page.locator("#plan tbody th").all_inner_texts() == ["job 1", HOSTILE[1]]


def test_the_docs_python_examples_run():
    text = (ROOT / "docs" / "aggregation.md").read_text()
    Path("example.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
    done = subprocess.run(
        [sys.executable, "example.py"], capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("[4. 6.]\n")
