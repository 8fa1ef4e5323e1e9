"""The examples in the docs run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import queuewright as qw
from queuewright.cli import main

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    qw.write_jobs(qw.History(qw.replay(qw.generate(nodes=20, days=3)).jobs), "jobs.csv")
    Path("jobs.csv").rename("jobs.psv")


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(page, capsys):
    Path("example.py").write_text("\n".join(blocks(page, "python")))
    runpy.run_path("example.py")
    assert "easy" in capsys.readouterr().out


def test_the_readmes_commands_run():
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if "jobs.psv" in line]
    assert [main(command) for command in commands] == [0] * 5
    assert {"report.html", "schedule.csv", "jobs.csv"} < {path.name for path in Path().iterdir()}


def test_every_link_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_ci_runs_the_readmes_test_command():
    assert blocks("README.md", "sh")[1].strip() in (ROOT / ".ci" / "run").read_text()
