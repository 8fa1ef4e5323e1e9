import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import pytest

import queuewright as qw
from tests.slurm_lab.workloads import WORKLOADS, tiers

OWNER = """
import pathlib, sys
from tests.slurm_lab.lab import Site, running
with running(Site(), pathlib.Path(sys.argv[1])) as lab:
    lab.submit("ada", 600)
    print(lab.run("readlink", "/proc/self/ns/pid"), end="", flush=True)
    input()
"""


def processes_in(namespace):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_dead = "(zombie)" in (process / "status").read_text()
            found += [process] * (str((process / "ns/pid").readlink()) == namespace and not is_dead)
    return found


def test_a_lab_dies_with_its_owner_and_leaves_another_alone(slurm_lab, tmp_path):
    accounts = Path("/etc/passwd").read_text()
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, tmp_path / "other"],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as owner:
        ours = slurm_lab()
        namespace = owner.stdout.readline().strip()
        assert len(processes_in(namespace)) > 10
        assert Path("/etc/passwd").read_text() == accounts
        owner.kill()
    deadline = time.monotonic() + 20
    while processes_in(namespace) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert processes_in(namespace) == []
    assert ours.submit("bo", 1) == 1


def test_a_recording_holds_what_was_planned(slurm_recording):
    workload = tiers()
    jobs = tuple(replace(job, run_s=90) for job in workload.jobs[:12])
    recording = slurm_recording(lambda: replace(workload, jobs=jobs, snapshots_s=(100,)))

    ran = qw.read_history(recording.folder / "jobs.psv").jobs
    assert ran.select("user", "partition", "nodes", "gpus", "limit_s").rows() == [
        (job.user, job.partition, job.nodes, job.nodes * job.gpus, job.limit_min * 60)
        for job in jobs
    ]
    assert all(0 <= median(lag_s) < 20 for lag_s in recording.lag_s().values())
    (taken_s,) = recording.snapshots("sshare")
    assert ran["submit"].min() < taken_s < ran["end"].max()


@pytest.mark.parametrize("make", WORKLOADS.values())
def test_workloads_depend_on_their_seed_alone(make):
    assert make(5) == make(5) != make(6)
