"""Nightly imports, the documented command and jobcomp, against a running Slurm."""

import json
import sys
from pathlib import Path

import polars as pl

import queuewright as qw
from queuewright.formats.ledger import SACCT_COMMAND
from tests.slurm_lab.lab import Site

JOBCOMP = ("JobCompType=jobcomp/filetxt", "JobCompLoc=/run/jobcomp")


def test_every_way_to_a_history_agrees(slurm_lab, read):
    lab = slurm_lab(Site(conf=(*Site.conf, *JOBCOMP), gpu_types=("a100", "h100")))
    site, package = lab.folder / "site", Path(qw.__file__).parents[1]

    def once_sacct_shows(*states):
        ask = ("sacct", "-aXDnP", "-Snow-1hour", "-oState")
        lab.wait_for(lambda: sorted(line[:3] for line in lab.run(*ask).splitlines()) == [*states])
        command = (sys.executable, "-m", "queuewright", "import", "--site", site, "--json")
        return json.loads(lab.run("env", f"PYTHONPATH={package}", *command))

    course = ("ReservationName=course", "Nodes=n2", "Users=bo", "StartTime=now", "Duration=60")
    lab.run("scontrol", "create", "reservation", *course)
    first = lab.submit("ada", 600, "-t9", "--exclusive", "--nice=5", "-C", "a100|h100", "-Ja|b c")
    lab.submit("ada", 0, "-t9", "--array=1-2")
    again = lab.submit("bo", 600, "-t9", "--reservation=course", "--gres=gpu:2")
    assert once_sacct_shows("PEN", "RUN", "RUN")["added"] == 3

    lab.run("scancel", first)
    lab.run("scontrol", "requeuehold", again)
    assert once_sacct_shows("CAN", "COM", "COM", "REQ")["jobs"] == 4
    jobs = qw.read_history(site).jobs.sort("job_id")
    assert jobs.select("job_id", "state", "exclusive", "nice", "reservation").rows() == [
        ("1", "CANCELLED", True, 5, None),
        ("2_1", "COMPLETED", None, None, None),
        ("2_2", "COMPLETED", None, None, None),
        ("3", "REQUEUED", None, None, "course"),
    ]
    assert jobs.select("name", "constraint").row(0) == ("a|b c", "a100|h100")

    saved = read(lab.run("sh", "-c", SACCT_COMMAND.removesuffix("> jobs.psv")))
    assert saved.jobs.sort("job_id").equals(jobs)
    logged = read(lab.run("cat", "/run/jobcomp"), timezone=None).jobs.sort("job_id")
    shared = pl.col(
        "job_id", "name", "state", "submit", "start", "cpus", "node_list", "reservation"
    )
    assert logged.select(shared).rows() == jobs.select(shared).rows()
    assert logged["gpus"][3] == jobs["gpus"][3] == 2
