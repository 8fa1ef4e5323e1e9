import json
from pathlib import Path

import pytest

import queuewright
from queuewright.cli import main
from tests.hidden_sites import hidden_site

CONF = """PriorityType=priority/multifactor
PriorityWeightAge=1000
PriorityWeightJobSize=100000
PriorityFlags=DEPTH_OBLIVIOUS
NodeName=n[1-2] CPUs=2
PartitionName=cpu Nodes=ALL
"""
JOBS = """job_id,user,submit,start,run_s,limit_s,nodes,cpus
1,a,0,0,60,60,2,4
2,a,1,120,60,60,1,2
3,b,2,60,60,60,2,4
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twin")
    queuewright.write_jobs(hidden_site(1, held=0.05, days=30).log, folder / "log.swf")
    assert main(["calibrate", str(folder / "log.swf"), "-o", str(folder / "twin.toml")]) == 0
    (folder / "slurm.conf").write_text(CONF)
    (folder / "jobs.csv").write_text(JOBS)
    return folder


@pytest.fixture
def qw(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")

    def run(command, status=0):
        capsys.readouterr()
        assert main(command.split()) == status
        out, error = capsys.readouterr()
        return error if status else json.loads(out) if "--json" in command else out

    return run


def test_a_saved_twin_replays_as_calibration_said(qw):
    fit = qw("calibrate log.swf -o again.toml --json")
    assert 0 < fit["held_share"] < 0.5
    assert fit["error"] < fit["plain_error"]
    replay = qw("replay log.swf --twin again.toml --json")
    assert (replay["policy"], replay["mean_wait_s"]) == (
        "twin",
        pytest.approx(fit["replayed_mean_wait_s"]),
    )


@pytest.mark.parametrize(
    ("change", "helps"),
    [
        ("--capacity 150%", True),
        ("--load 130%", False),
        ("--limit jobs=1", False),
        ("--policy fcfs", False),
    ],
)
def test_a_what_if_is_against_the_twin_and_leads_with_the_smaller_gain(qw, change, helps):
    baseline, what_if = qw(f"compare log.swf --twin twin.toml {change} --json")["policies"]
    both = what_if["mean_wait_change_with_holds"], what_if["mean_wait_change_without_holds"]
    assert (baseline["policy"], what_if["mean_wait_change"]) == ("twin", max(both))
    assert both[0] != both[1]
    assert (max(both) < 0) == helps


def test_a_comparison_says_how_far_to_trust_the_twin(qw):
    said = qw("compare log.swf --twin twin.toml --set PriorityWeightFairshare=900000")
    assert all(
        part in said for part in ("With holds, without", "the twin is off by", "Holds stand")
    )


def test_the_slurm_policy_takes_its_settings_from_the_clusters_files(qw):
    def worst_s(more=""):
        return qw(f"replay jobs.csv --cluster slurm.conf --policy slurm {more} --json")[
            "max_wait_s"
        ]

    assert (worst_s(), worst_s("--set PriorityWeightJobSize=0")) == (119, 118)
    assert "DEPTH_OBLIVIOUS" in qw("replay jobs.csv --cluster slurm.conf --policy slurm")


def test_a_report_takes_a_twin_or_makes_one_unless_it_is_quick(qw):
    assert qw("report log.swf --twin twin.toml --json")["held_share"] > 0
    assert "Holds stand for" in Path("report.html").read_text()
    assert qw("report jobs.csv --cluster slurm.conf --json")["twin"]
    assert not qw("report log.swf --quick --json")["twin"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("calibrate jobs.csv", "too short"),
        ("replay jobs.csv --set bf_window=5", "needs --twin or --policy slurm"),
        ("replay jobs.csv --policy slurm --set bf_widow=5", "Did you mean bf_window"),
        ("replay jobs.csv --limit gpu=5", "Choose from jobs"),
        ("replay jobs.csv --load 1.2", "takes a percentage"),
        ("replay jobs.csv --twin slurm.conf", "not TOML"),
        ("replay jobs.csv --twin absent.toml", "absent.toml"),
    ],
)
def test_a_mistake_exits_with_its_cure(qw, command, said):
    assert said in qw(command, status=2)
