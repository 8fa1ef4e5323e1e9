import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from queuewright.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "JobID|JobName|User|Partition|State|Submit|Start|End|Timelimit|NCPUS\n"
ROWS = """\
1|a|ann|cpu|COMPLETED|1700000000|1700000000|1700000600|10:00|2
1.batch|batch|||COMPLETED|1700000000|1700000000|1700000600||2
2|=cmd()|=bob|cpu|COMPLETED|1700000000|1700000600|1700001200|10:00|2
3|c|ann|cpu|COMPLETED|1700000000|1700001200|1700001260|01:00|2
4|d|ann|cpu|PENDING|1700000000|Unknown|Unknown|01:00|2
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    Path("jobs.psv").write_text(HEADER + ROWS)


@pytest.fixture
def qw(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        out, error = capsys.readouterr()
        if status:
            assert not out
            return error
        return json.loads(out) if "--json" in command else out

    return run


def test_replay_writes_the_schedule_and_says_what_it_assumed(qw):
    said = qw("replay jobs.psv --policy SJF -o schedule.csv")
    schedule = pl.read_csv("schedule.csv").select("job_id", "user", "wait_s")
    assert schedule.rows() == [(1, "ann", 60), (2, "'=bob", 660), (3, "ann", 0)]
    for part in (
        "4 jobs kept of 5 rows",
        "job steps (1)",
        "Capacity was inferred",
        "Never started",
    ):
        assert part in said


def test_capacity_scales_the_cluster(qw):
    figures = qw("replay jobs.psv --capacity 200% --json")
    assert (figures["cluster"]["cpus"], figures["max_wait_s"]) == (4, 600)


def test_a_described_cluster_replaces_the_inferred_one(qw):
    figures = qw(f"replay jobs.psv --cluster {EXAMPLES}/cluster.toml --json")
    assert (figures["cluster"]["nodes"], figures["cluster"]["gpus"]) == (80, 128)
    assert figures["max_wait_s"] == 0


def test_compare_takes_names_and_files(qw):
    command = f"compare jobs.psv --policy easy --policy {EXAMPLES}/shortest_then_oldest.py"
    policies = qw(f"{command} --json")["policies"]
    assert [(p["policy"], p["mean_wait_s"]) for p in policies] == [
        ("easy", 600),
        ("shortest_then_oldest", 240),
    ]
    assert "−60%" in qw(command)


def test_export_reads_a_file_without_a_header(qw):
    Path("bare.psv").write_text(ROWS)
    columns = HEADER.strip().replace("|", ",")
    figures = qw(f"export bare.psv --columns {columns} --select job_id,name -o jobs.csv --json")
    assert (figures["jobs"], figures["rows_read"]) == (4, 5)
    assert Path("jobs.csv").read_text() == "job_id,name\n1,a\n2,'=cmd()\n3,c\n4,d\n"


def test_report_writes_the_page_and_its_figures(qw):
    figures = qw("report jobs.psv --json")
    assert figures["recorded_causes_s"]["not_enough_free"] == 1800
    assert "too little was free" in Path("report.html").read_text()


def test_demo_says_that_it_is_generated(qw):
    assert "are generated" in qw("demo -o demo.html")
    assert "are generated" in Path("demo.html").read_text()


def test_report_without_a_file_asks_sacct(qw, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "sacct" in qw("report", 2)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("report absent.psv", "absent.psv"),
        ("report empty", "sacct --allusers"),
        ("report jobs.psv -o no/folder.html", "no folder no"),
        ("report jobs.psv -o jobs.psv", "also an input"),
        ("report jobs.psv -o report.pdf", ".html"),
        ("report jobs.psv --cluster jobs.psv", "no description of a cluster"),
        ("report jobs.psv --workers 0", "workers"),
        ("replay jobs.psv --policy fifo", "Choose from"),
        ("replay jobs.psv --policy absent.py", "no policy file"),
        ("replay jobs.psv --capacity 125", "such as 125%"),
        ("replay jobs.psv --capacity 50%", "No job fits"),
        ("replay jobs.psv -o schedule.xlsx", ".csv"),
        ("replay jobs.psv --timezone Mars", "time zone"),
        ("export jobs.psv --columns job_id,user -o x.csv", "--select"),
        ("replay", "HISTORY"),
        ("export jobs.psv", "--output"),
        ("reprot", "report"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(qw, command, cause):
    Path("empty").touch()
    assert cause in qw(command, 2)
    assert sorted(path.name for path in Path().iterdir()) == ["empty", "jobs.psv"]
    assert Path("jobs.psv").read_text() == HEADER + ROWS


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1", "must define a function named policy"),
        ("def policy(q)", "SyntaxError"),
        ("def policy(q):\n    return q.run_s", "own.py, line 2: AttributeError"),
        ("def policy(q):\n    return 1 if q.cpus > 1 else 0", "np.where"),
    ],
)
def test_a_fault_in_a_users_policy_is_named(qw, source, cause):
    Path("own.py").write_text(source)
    assert cause in qw("compare jobs.psv --policy easy --policy own.py", 2)


def test_what_a_policy_prints_does_not_spoil_the_json(qw):
    Path("own.py").write_text("def policy(q):\n    print(q.cpus)\n    return q.cpus")
    assert qw("replay jobs.psv --policy own.py --json")["policy"] == "own"


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from queuewright.cli import main; main(['report', '-h']); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--timezone" in done.stdout
    assert not {"numba", "numpy", "polars"} & set(done.stdout.split())


def test_a_closed_pipe_or_a_plain_locale_gives_no_traceback():
    command = [sys.executable, "-m", "queuewright", "compare", "jobs.psv"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"60%" in subprocess.run(command, capture_output=True, env=ascii_only, check=True).stdout

    closed, pipe = os.pipe()
    os.close(closed)
    done = subprocess.run([*command, "--json"], stdout=pipe, stderr=subprocess.PIPE)
    os.close(pipe)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_gets_a_progress_bar_and_a_pipe_only_json():
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-m", "queuewright", "replay", "jobs.psv", "--json"]
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=its_end, env=environment, check=True
    )
    assert json.loads(done.stdout)["jobs"] == 3
    assert b"Replaying" in os.read(terminal, 1 << 16)
    os.close(terminal)
    os.close(its_end)
