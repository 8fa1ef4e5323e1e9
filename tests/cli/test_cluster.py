import json
import re
import runpy
from pathlib import Path

import pytest

from queuewright.cli import main
from tests.formats.clusters import samples

# Three jobs of an hour, each for a whole node's GPUs. They ran one after another on g1.
JOBS = "job_id,submit,start,end,nodes,cpus,gpus,partition,node_list\n" + "".join(
    f"{i},0,{i * 3600},{i * 3600 + 3600},1,6,2,gpu,g1\n" for i in range(3)
)


@pytest.fixture
def qw(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    Path("jobs.csv").write_text(JOBS)
    Path("slurm.conf").write_text(samples.SLURM_CONF)
    Path("topology.conf").write_text(samples.TOPOLOGY_CONF + "SwitchName=s3 Nodes=g[2-3]")

    def run(command, status=0):
        assert main(command.split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in command else out

    return run


def test_totals_and_contradictions_are_shown(qw):
    figures = qw("cluster slurm.conf topology.conf --json")
    assert [figures[key] for key in ("nodes", "cpus", "gpus", "switches")] == [4, 64, 4, 4]
    assert figures["partitions"][1] == {
        **{"name": "gpu", "nodes": 2, "cpus": 32, "gpus": 4, "max_time_s": 43_200}
    }
    text = qw("cluster .")
    assert "4 nodes, 64 CPUs, 4 GPUs, 4 switches" in text
    assert "Under both s2 and s3, and kept under s2: g2" in text


def test_what_is_written_has_no_contradictions(qw):
    qw("cluster . -o cluster.toml")
    qw("cluster cluster.toml -o new.conf")
    figures = qw("cluster slurm.conf new.conf --json")
    assert (figures["switches"], figures["contradictions"]) == (3, [])


@pytest.mark.parametrize(
    ("options", "hours"),
    [
        ("", 2),
        ("--cluster topology.conf", 2),
        ("--cluster slurm.conf --cluster topology.conf", 1),
        ("--cluster slurm.conf --nodes h100:+1", 0),
        ("--cluster slurm.conf --nodes gpu:-1", 2),
        ("--nodes gpu:+2", 0),
    ],
)
def test_a_replay_takes_any_cluster_file_and_more_nodes(qw, options, hours):
    assert qw(f"replay jobs.csv {options} --json")["max_wait_s"] == hours * 3600


def test_nodes_of_unknown_cpus_are_limited_by_their_gpus(qw):
    Path("gpus.csv").write_text("node,gpus\na,4\n")
    figures = qw("replay jobs.csv --cluster gpus.csv --json")
    assert (figures["max_wait_s"], figures["cluster"]["cpus"]) == (3600, 12)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cluster", "Give a file"),
        ("cluster absent.conf", "absent.conf: It cannot be read"),
        ("cluster . -o topology.conf", "also an input"),
        ("cluster . -o cluster.json", "Name it like cluster.toml"),
        ("replay jobs.csv --nodes h100:8", "such as h100:+8"),
    ],
)
def test_a_mistake_gets_one_message(qw, command, cause):
    assert cause in qw(command, status=2)


def test_the_manuals_example_runs(qw, capsys):
    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text()
    for language, name in (("toml", "cluster.toml"), ("python", "example.py")):
        Path(name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1])
    assert "16 nodes, 1,536 CPUs, 128 GPUs, 5 switches" in qw("cluster cluster.toml")
    runpy.run_path("example.py")
    assert capsys.readouterr().out == "3200.0\n"
