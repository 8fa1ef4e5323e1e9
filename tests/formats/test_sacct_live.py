import json
import os
import sys
import time
from itertools import pairwise

import pytest

from queuewright.cli import main
from queuewright.errors import InputError
from queuewright.formats import read_live_history, sacct_live

DAY_S = 86_400
FAKE_SACCT = """
import json, os, sys
from datetime import datetime
if "--helpformat" in sys.argv:
    sys.exit(print("JobID", *{name for job in JOBS for name in job}))
options = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
with open(LOG, "a") as log:
    print(json.dumps({"options": options, "environment": dict(os.environ)}), file=log)
begin, end = (datetime.fromisoformat(options[o]).timestamp() for o in ("--starttime", "--endtime"))
names = options["--format"].split(",")
print(*names, sep=options["--delimiter"])
for job in JOBS:
    if job["Submit"] < end and job["End"] >= begin:
        print(*(job.get(name, "") for name in names), sep=options["--delimiter"])
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a Python program on an otherwise empty PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, program):
        (tmp_path / name).write_text(f"#!{sys.executable} -IS\n{program}")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.fixture
def sacct(install, tmp_path):
    """Install a sacct that knows these jobs. Returns a function that lists its calls."""

    def sacct(*jobs):
        log = tmp_path / "calls"
        install("sacct", f"JOBS = {jobs!r}\nLOG = {str(log)!r}\n{FAKE_SACCT}")
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    return sacct


def job(job_id, days_ago, run_s=60, **fields):
    submit = int(time.time() - days_ago * DAY_S)
    times = {"Submit": submit, "Eligible": submit, "Start": submit, "End": submit + run_s}
    sizes = {"NNodes": 1, "NCPUS": 1, "AllocTRES": "cpu=1,node=1"}
    return {"JobID": job_id, "User": "ada", **times, **sizes, **fields}


def test_a_job_in_several_slices_is_kept_once_and_whole(sacct):
    name = "a|b\nc"
    calls = sacct(job(1, 9), job(2, 3.5, 3 * DAY_S, JobName=name), job(3, 0.1))
    progress = []
    history = read_live_history(days=3, on_slice=lambda *counts: progress.append(counts))

    assert history.jobs.select("job_id", "run_s", "name").sort("job_id").rows() == [
        ("2", 3 * DAY_S, name),
        ("3", 60, None),
    ]
    assert history.skipped == {}
    assert progress == [(1, 3), (2, 3), (3, 3)]
    options = [call["options"] for call in calls()]
    assert all(a["--endtime"] == b["--starttime"] for a, b in pairwise(options))
    assert {"--allusers", "--allocations", "--duplicates"} <= options[0].keys()


@pytest.mark.parametrize("known", [{}, {"SubmitLine": "sbatch --nice=7 --wrap a|b\nc"}])
def test_the_submit_line_is_asked_only_of_a_sacct_that_has_it(sacct, known):
    calls = sacct(job(1, 0.5, Reservation="course", **known))
    jobs = read_live_history(days=1).jobs
    assert jobs.select("reservation", "nice").rows() == [("course", 7 if known else None)]
    assert ("SubmitLine" in calls()[0]["options"]["--format"]) == bool(known)


def test_the_users_settings_do_not_reach_sacct(sacct, monkeypatch):
    monkeypatch.setenv("SACCT_FORMAT", "jobid")
    monkeypatch.setenv("SLURM_TIME_FORMAT", "relative")
    monkeypatch.setenv("SLURM_CONF", "/site/slurm.conf")
    calls = sacct(job(1, 0.5))
    read_live_history(days=1)
    seen = calls()[0]["environment"]
    assert "SACCT_FORMAT" not in seen
    assert (seen["SLURM_TIME_FORMAT"], seen["SLURM_CONF"]) == ("%s", "/site/slurm.conf")


def sacctmgr(controller="none", database="none", level="None", slurm_uid=64_030):
    config = (
        f"PrivateData            = {controller}\n\nSlurmDBD configuration:\n"
        f"PrivateData            = {database}\nSlurmUser              = slurm({slurm_uid})"
    )
    return f"import sys\nprint({config!r} if 'config' in sys.argv else {level!r})"


@pytest.mark.parametrize(
    ("uid", "program", "warned"),
    [
        pytest.param(54_321, sacctmgr(database="jobs,usage"), True, id="set in slurmdbd.conf"),
        pytest.param(54_321, sacctmgr(controller="jobs"), False, id="set in slurm.conf alone"),
        pytest.param(54_321, sacctmgr(database="usage"), False, id="set for other data"),
        pytest.param(54_321, sacctmgr(database="jobs", level="Operator"), False, id="an operator"),
        pytest.param(64_030, sacctmgr(database="jobs"), False, id="SlurmUser"),
        pytest.param(0, sacctmgr(database="jobs"), False, id="root"),
        pytest.param(54_321, "raise SystemExit(1)", True, id="not known, and only own jobs show"),
    ],
)
def test_hidden_jobs_are_the_first_note(sacct, install, monkeypatch, uid, program, warned):
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    install("sacctmgr", program)
    sacct(job("1+0", 0.5, User=str(uid)))
    assert ("PrivateData" in (read_live_history(days=1).caveat or "")) == warned


def test_no_jobs_at_all_points_to_private_data(sacct, install, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54_321)
    install("sacctmgr", sacctmgr(database="jobs"))
    sacct()
    with pytest.raises(InputError, match=r"no jobs in the last 2 days\. PrivateData hides"):
        read_live_history(days=2)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (None, "no sacct on this machine's PATH"),
        ("raise SystemExit('Slurm accounting storage is disabled')", "failed: Slurm accounting"),
        ("import os; os.write(2, b'sacct: error: slurmdbd: Timed out')", "failed: .*Timed out"),
        ("import time; time.sleep(60)", "no answer in 2 s"),
    ],
)
def test_a_sacct_that_does_not_work_is_reported(install, monkeypatch, program, cause):
    monkeypatch.setattr(sacct_live, "SACCT_TIMEOUT_S", 2)
    if program:
        install("sacct", program)
    with pytest.raises(InputError, match=cause):
        read_live_history(days=1)


def test_an_import_asks_only_for_what_is_new(sacct, tmp_path, monkeypatch, capsys):
    def imported(*jobs):
        calls = sacct(*jobs)
        (tmp_path / "calls").unlink(missing_ok=True)
        assert main(["import", "--site", str(tmp_path / "site"), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["added"], len(calls())

    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    monkeypatch.setattr(sacct_live, "DEFAULT_DAYS", 5)
    first = job(1, 3.2)
    assert imported(first) == (1, 5)
    assert imported(first) == (0, 1)  # a quiet night, and the last job's age does not count
    assert imported(first, job(2, 0.1)) == (1, 1)


def test_a_period_sets_the_days_that_are_asked_for(sacct):
    calls = sacct(job(1, 3, 2 * DAY_S), job(2, 1.5), job(3, 0.1))
    assert read_live_history(since="47h", until="1d").jobs["job_id"].to_list() == ["2"]
    assert len(calls()) == 2
