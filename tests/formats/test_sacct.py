import gzip
import re
from datetime import datetime

import pytest

from queuewright.formats import read_history
from tests.formats.samples import SACCT, T, json_job, json_text, table


def test_a_job_gets_every_column(read):
    assert read(SACCT).jobs.row(0, named=True) == {
        **dict.fromkeys(["account", "qos", "reason", "eligible", "gpu_type", "constraint"]),
        **{"job_id": "7", "user": "ada", "partition": "gpu", "name": "train"},
        **{"state": "COMPLETED", "submit": T, "start": T + 100, "end": T + 3700},
        **{"run_s": 3600, "limit_s": 86_400, "nodes": 2, "cpus": 8, "mem_mb": 8192, "gpus": 2},
        **dict.fromkeys(["exclusive", "reservation", "nice", "site_factor"]),
        "min_nodes": 2,
        **{"gpu_type_given": "a100", "node_list": "n[1,3]"},
    }


NEVER_STARTED = {"start": None, "run_s": None, "node_list": None}
CASES = {
    "a typed GPU beside the untyped count is one GPU": (
        {"ReqTRES": "gres/gpu:a40=1,gres/gpu=1", "AllocTRES": "gres/gpu:a40=1,gres/gpu=1"},
        {"gpus": 1, "gpu_type": "a40", "gpu_type_given": "a40"},
    ),
    "typed GPUs alone are added up": (
        {"AllocTRES": "cpu=1,gres/gpu:h100=2,gres/gpu:1g.10gb=1"},
        {"gpus": 3, "gpu_type": None, "gpu_type_given": "1g.10gb,h100"},
    ),
    "GPU memory and use are neither GPUs nor memory": (
        {"AllocTRES": "cpu=1,gres/gpumem=80G,gres/gpuutil=93,vmem=5G"},
        {"gpus": 0, "mem_mb": None},
    ),
    "ReqGRES counts for each node": (
        {"NNodes": 3, "ReqGRES": "mic:1,gpu:v100:2"},
        {"gpus": 6, "gpu_type": "v100"},
    ),
    "AllocGRES is a total": (
        {"NNodes": 2, "AllocGRES": "gpu:4", "ReqGRES": "gpu"},
        {"gpus": 4, "gpu_type": None},
    ),
    "ReqMem for each CPU": ({"NCPUS": 4, "NNodes": 2, "ReqMem": "1.5Gc"}, {"mem_mb": 6144}),
    "ReqMem for each node": ({"NCPUS": 4, "NNodes": 2, "ReqMem": "100Mn"}, {"mem_mb": 200}),
    "ReqMem in total": ({"NCPUS": 4, "NNodes": 2, "ReqMem": "2048000K"}, {"mem_mb": 2000}),
    "ReqMem of zero is not known": ({"ReqMem": "0n"}, {"mem_mb": None}),
    "a node count in K": ({"NNodes": "1.50K"}, {"nodes": 1536}),
    "a waiting job has the size it asked for": (
        {"Start": "Unknown", "End": "Unknown", "NCPUS": 0, "ReqTRES": "cpu=8,gres/gpu=2,mem=1T"},
        {"cpus": 8, "gpus": 2, "mem_mb": 2**20, "end": None, **NEVER_STARTED},
    ),
    "a limit in days": ({"Timelimit": "125-01:00:30"}, {"limit_s": 125 * 86_400 + 3630}),
    "a limit in minutes and seconds": ({"Timelimit": "05:30"}, {"limit_s": 330}),
    "a raw limit is in minutes": ({"TimelimitRaw": 90}, {"limit_s": 5400}),
    "no limit": ({"Timelimit": "UNLIMITED"}, {"limit_s": None}),
    "the partition's limit": ({"TimelimitRaw": "Partition_Limit"}, {"limit_s": None}),
    "cancelled in the queue": (
        {"Start": "None", "State": "CANCELLED by 7", "Reason": "None"},
        {"state": "CANCELLED", "reason": None, "end": T + 70, **NEVER_STARTED},
    ),
    "cancelled in the queue of an old release": (
        {"Start": T + 70, "State": "CANCELLED", "NodeList": "None assigned"},
        {"end": T + 70, **NEVER_STARTED},
    ),
    "a run of no time is a run": (
        {"Start": T + 70, "State": "CANCELLED", "NodeList": "n1"},
        {"start": T + 70, "run_s": 0},
    ),
    "an expected start is no start": ({"State": "PENDING"}, {"end": None, **NEVER_STARTED}),
    "still running": (
        {"End": "Unknown", "State": "RUNNING", "Elapsed": "01:00:00"},
        {"start": T + 10, "end": None, "run_s": 3600},
    ),
    "a job does not run while it is suspended": (
        {"ElapsedRaw": 20, "Suspended": "00:00:40"},
        {"run_s": 20, "end": T + 70},
    ),
    "Elapsed stands in for End": ({"End": None, "ElapsedRaw": 5}, {"end": T + 15}),
    "Elapsed stands in for Start": ({"Start": None, "ElapsedRaw": 5}, {"start": T + 65}),
}


@pytest.mark.parametrize("case", CASES)
def test_fields_mean_what_slurm_means(read, case):
    fields, expected = CASES[case]
    assert read(table(fields)).jobs.select(*expected).row(0, named=True) == expected


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"Submit": "Unknown"}, "rows with no submit time"),
        ({"Start": T - 1}, "jobs that start before they were submitted"),
        ({"End": T}, "jobs that end before they start"),
        ({"End": 10**15}, "rows with a time out of range"),
        ({"Start": "noon"}, "rows with an unreadable start time"),
        ({"NCPUS": 10**12}, "rows with a size or duration out of range"),
        ({"NCPUS": "many"}, "rows with an unreadable size"),
        ({"TimelimitRaw": "1.440"}, "rows with an unreadable time limit"),
        ({"JobID": ""}, "rows with no job id"),
    ],
)
def test_an_impossible_row_is_counted(read, fault, reason):
    sound = {"NCPUS": 1, "TimelimitRaw": 5}
    history = read(table(sound, sound | fault))
    assert (history.jobs["job_id"].to_list(), history.skipped) == (["1"], {reason: 1})


def test_joined_dumps_keep_each_run_once_in_its_latest_state(read):
    requeued = {"JobID": 5, "State": "REQUEUED"}
    again = {"JobID": 5, "Submit": T + 70, "Start": T + 80, "End": T + 99, "State": "COMPLETED"}
    running = again | {"End": "Unknown", "State": "RUNNING"}
    history = read(table(requeued, running) + table(requeued, again))
    assert history.jobs.select("state", "run_s").rows() == [("REQUEUED", 60), ("COMPLETED", 19)]
    assert history.skipped == {
        "repeated header lines": 1,
        "repeated rows": 1,
        "outdated rows of jobs that went on": 1,
    }


def test_arrays_and_components_are_noted(read):
    ids = ["3_[1-19:2,40%5]", "3_0", "4+0", "4+1", "4+1.0"]
    history = read(table(*({"JobID": job_id, "AllocTRES": "cpu=1"} for job_id in ids)))
    assert history.jobs["job_id"].to_list() == ids[:4]
    assert "(1 for 11 tasks)" in history.notes[0]
    assert "such as `4+0`, counts as a job (2 in all)" in history.notes[1]


def test_clusters_are_not_mixed(read):
    history = read(table({"Cluster": "west"}, {"Cluster": "east"}, {"Cluster": "east"}))
    assert history.jobs["job_id"].to_list() == ["2", "3"]
    assert history.skipped == {"jobs of other clusters": 1}
    assert "was read: `east`" in history.notes[0]
    assert "--clusters=west" in history.notes[0]


def test_xdmod_totals_equal_a_plain_count(data):
    path = data / "hpc/sacct/xdmod-pozidriv.psv.gz"
    rows = [line.split("|") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    ran = [row for row in rows if row[24] != "None assigned"]
    time = datetime.fromisoformat
    cpu_s = sum((time(row[13]) - time(row[12])).total_seconds() * int(row[18]) for row in ran)

    history = read_history(path, timezone="America/New_York")
    assert history.jobs["job_id"].to_list() == [row[0] for row in rows]
    assert history.jobs["start"].count() == len(ran)
    assert (history.jobs["run_s"] * history.jobs["cpus"]).sum() == cpu_s
    assert "XDMoD" in history.notes[0]


def test_sonar_gpus_equal_a_plain_count(data):
    path = data / "hpc/sacct/fox-gpu-steps.psv"
    jobs = [line for line in path.read_text().splitlines() if "." not in line.split("|")[0]]
    gpus = [int(count) for line in jobs for count in re.findall(r"gres/gpu=(\d+)", line)]

    history = read_history(path, timezone="Europe/Oslo")
    assert (len(history.jobs), history.rows_read) == (122, 301)
    assert history.jobs["gpus"].sum() == sum(gpus)
    assert history.jobs["gpu_type_given"].count() == 22
    assert not history.has("gpu_type")
    assert "Sonar" in history.notes[0]


@pytest.mark.parametrize("release", ["22.05", "24.11"])
def test_a_file_with_times_alone_is_read_with_a_note(data, release):
    history = read_history(data / f"slurm-captures/{release}/sacct-by-id.psv", timezone="UTC")
    assert (len(history.jobs), history.has("cpus")) == (29, False)
    assert "No column gives the jobs' CPUs" in history.notes[0]


@pytest.mark.parametrize(
    ("command", "exclusive", "nice"),
    [
        ("sbatch job.sh", None, None),
        ("/usr/bin/sbatch -N 2 --exclusive --qos high --nice=50 job.sh", True, 50),
        ("srun --nice -t5 --exclusive hostname", True, 100),
        ("sbatch --exclusive=user --nice=-3 job.sh", None, -3),
        ("sbatch --parsable job.sh --exclusive --nice=5", None, None),
        ("sbatch -t5 --wrap srun --exclusive a | b", None, None),
    ],
)
def test_options_of_the_submit_line_are_read_and_those_of_the_job_are_not(
    read, command, exclusive, nice
):
    row = {"Reservation": "course", "NodeList": "n1", "Constraints": "a|b", "SubmitLine": command}
    text = read(table(row)).jobs
    assert text["constraint"].to_list() == ["a|b"]
    json = read(json_text(json_job(submit_line=command, reservation={"name": "course"}))).jobs
    for jobs in (text, json):
        assert jobs.select("exclusive", "nice", "reservation").row(0) == (exclusive, nice, "course")
