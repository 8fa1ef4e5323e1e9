"""Extracts against a plain count, and rows written to the publishers' schemas."""

import csv
import gzip
import math

import pytest

from queuewright.errors import InputError
from queuewright.formats import read_history, source
from tests.formats.samples import PAI, PHILLY


def tres(row, number):
    return dict(pair.split("=") for pair in row["tres_alloc"].split(",")).get(number, 0)


def pod(row):
    ran_s = row["scheduled_time"] and int(row["deletion_time"]) - int(row["scheduled_time"])
    gpus = int(row["num_gpu"]) * int(row["gpu_milli"]) / 1000
    return 1, math.ceil(int(row["cpu_milli"]) / 1000), gpus, ran_s


def task(row):
    cpus, gpus = (float(row[name] or 0) / 100 for name in ("plan_cpu", "plan_gpu"))
    return 1, math.ceil(cpus), gpus, float(row["end_time"]) - float(row["start_time"])


# For each file, a row's nodes, CPUs, GPUs and run time.
COUNTS = {
    "gpu/acme/*": lambda r: (0, 0, r["gpu_num"], float(r["duration"]) - float(r["queue"])),
    "gpu/alibaba2023/*pod*": pod,
    "hpc/k8s/*pods*": pod,
    "gpu/helios/*jobs*": lambda r: (0, r["cpu_num"], r["gpu_num"], r["duration"]),
    "gpu/itp/*": lambda r: (0, 0, r["num_gpu"], r["duration"]),
    "gpu/philly/*": lambda r: (0, 0, r["num_gpus"], r["duration"]),
    "gpu/pai2020/tasks*": task,
    "gpu/mit_supercloud/*": lambda r: (
        *(r["nodes_alloc"], tres(r, "1"), tres(r, "1002")),
        int(r["time_end"]) - int(r["time_start"]),
    ),
    "hpc/sacct-derived/*": lambda r: (r["NNodes"], r["NCPUS"], 0, r["RunTime"]),
}


def rows_of(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        yield from csv.DictReader(file)


@pytest.mark.parametrize("pattern", COUNTS)
def test_totals_equal_a_plain_count(data, pattern):
    paths = list(data.glob(pattern))
    assert paths
    for path in paths:
        counts = list(map(COUNTS[pattern], rows_of(path)))
        totals = [
            sum(float(value or 0) for value in column) for column in zip(*counts, strict=True)
        ]
        jobs = read_history(path).jobs
        assert len(jobs) == len(counts)
        assert [jobs[n].sum() for n in ("nodes", "cpus", "gpus", "run_s")] == pytest.approx(totals)


def test_instances_older_than_the_trace_of_2025_are_counted(data):
    path = data / "gpu/alibaba2025/disaggregated_DLRM_trace.csv.gz"
    gpus = [int(row["gpu_request"]) for row in rows_of(path) if row["creation_time"]]
    history = read_history(path)
    assert (len(history.jobs), history.jobs["gpus"].sum()) == (len(gpus), sum(gpus))
    assert history.rows_read == 23_871


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("distributed_tasks.csv.gz", "start_time, end_time"),
        ("instances_tail.csv.gz", "submit times and sizes"),
        ("jobs_with_user.csv", "needs: a submit time"),
    ],
)
def test_extracts_that_are_no_history_are_refused(data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_history(data / "gpu/pai2020" / name)


NOON = 1_685_592_000  # 2023-06-01 in Shanghai
SCHEMAS = {
    "Helios": (
        "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,"
        "queue\n1,uA,vcB,16,8,2,FAILED,2023-06-01 12:00:00,2023-06-01 12:00:05,"
        "2023-06-01 12:01:05,60,5",
        {"partition": "vcB", "nodes": 2, "gpus": 16, "submit": NOON, "start": NOON + 5},
    ),
    "Acme Seren": (
        "job_id,user,node_num,gpu_num,cpu_num,type,state,submit_time,start_time,end_time,duration,"
        "queue,gpu_time\n1,u1,1,8,128,SFT,FAILED,2023-06-01 12:00:00+08:00,"
        "2023-06-01 12:00:05+08:00,2023-06-01 12:01:05+08:00,60,5,480.0",
        {"partition": None, "name": "SFT", "cpus": 128, "submit": NOON, "run_s": 60},
    ),
    "Acme Kalos": (
        "job_id,user,node_num,gpu_num,cpu_num,mem_per_pod_GB,shared_mem_per_pod,type,state,"
        "submit_time,start_time,end_time,fail_time,stop_time,duration,queue,gpu_time\n"
        "dlcx,u1,2,16,240,1000,100.0,Eval,COMPLETED,2023-06-01 04:00:00+00:00,"
        "2023-06-01 04:00:05+00:00,2023-06-01 04:01:05+00:00,,,65,5.0,1040.0",
        {"mem_mb": 2_048_000, "submit": NOON, "run_s": 60},
    ),
    "Alibaba spot": (
        "job_name,organization,gpu_model,cpu_request,gpu_request,worker_num,submit_time,duration,"
        "job_type\n7,13,A10,15,0.5,4,0,60,Spot",
        {"job_id": "7", "account": "13", "qos": "Spot", "gpu_type": "A10", "cpus": 60, "gpus": 2}
        | {"nodes": None, "name": None},
    ),
    "Alibaba 2023": (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,"
        "deletion_time,scheduled_time\np,3152,5600,1,590,T4|P100,BE,Running,0,90,0",
        {"job_id": "p", "cpus": 4, "gpus": 0.59, "gpu_type": "T4,P100", "mem_mb": 5600}
        | {"state": "RUNNING", "start": 0, "end": None, "run_s": 90},
    ),
    "PAI's simulator": (
        "job_id,num_inst,submit_time,num_cpu,num_gpu,gpu_type,duration,user\n1,1,0,6.0,0.1,T4,79,u",
        {"gpu_type": None, "gpu_type_given": "T4", "gpus": 0.1, "nodes": 1},
    ),
    "MIT Supercloud": (
        "id_job,id_user,nodes_alloc,nodelist,constraints,partition,state,timelimit,time_submit,"
        "time_eligible,time_start,time_end,tres_alloc,tres_req,job_type\n"
        f"82691,427,2,\"['r1-n1', 'r2-n1']\",\\N,normal,1024,4294967295,{NOON},{NOON},{NOON + 5},"
        f'{NOON + 65},"1=40,2=340000,4=2,5=40,1001=4","1=2,2=8500,4=2,5=2,1001=4",OTHER',
        {"user": "427", "state": "REQUEUED", "limit_s": None, "constraint": None, "cpus": 40}
        | {"mem_mb": 340_000, "gpus": 4, "gpu_type": "tesla", "node_list": "r1-n1,r2-n1"},
    ),
}


@pytest.mark.parametrize("trace", SCHEMAS)
def test_the_official_schema_is_read(read, trace):
    text, expected = SCHEMAS[trace]
    job = read(text + "\n", timezone=None).jobs.row(0, named=True)
    assert {name: job[name] for name in expected} == expected


def test_a_mapping_overrules_a_trace_that_a_table_resembles(read):
    jobs = read("submit_time,gpu_num,queue,duration\n1,8,long,60\n", mapping="partition=queue").jobs
    assert jobs.select("partition", "gpus").rows() == [("long", 8)]
    jobs = read(SCHEMAS["Alibaba spot"][0] + "\n", mapping="cpus=worker_num").jobs
    assert jobs.select("cpus", "gpus").rows() == [(4, 2)]


@pytest.mark.parametrize("chunk_chars", [300, 2**20])
def test_philly_has_a_row_for_each_attempt(read, monkeypatch, chunk_chars):
    monkeypatch.setattr(source, "CHUNK_CHARS", chunk_chars)
    history, first = read(PHILLY, timezone=None), 1_507_363_200  # 01:00 in Redmond
    assert history.jobs.select(
        "job_id", "state", "submit", "run_s", "gpus", "node_list"
    ).rows() == [
        ("app_0", "REQUEUED", first, 50, 2, "m1"),
        ("app_0", "COMPLETED", first + 60, 3480, 4, "m2,m3"),
        ("app_1", "CANCELLED", first, None, 0, None),
        ("app_2", "RUNNING", first, 1800, 2, "m1"),
    ]
    assert history.skipped == {"attempts whose start is not known": 1}


@pytest.mark.parametrize("given", ["", "pai_job_table.csv"])
@pytest.mark.parametrize("with_headers", [False, True])
def test_pais_tables_are_joined(tmp_path, data, given, with_headers):
    for name, text in PAI.items():
        header = (data / "gpu/pai2020/headers" / name).with_suffix(".header").read_text()
        (tmp_path / name).write_text(header * with_headers + text)
    (tmp_path / "pai_machine_spec.csv").write_text(f"{'7' * 24},T4,96,512,2\n")
    history = read_history(tmp_path / given)
    shown = "state submit start end cpus mem_mb gpus gpu_type gpu_type_given"
    assert history.jobs.select(shown.split()).rows() == [
        ("COMPLETED", 1000, 1010, 1990, 19, 15_360, 2.5, None, "MISC,T4"),
        ("RUNNING", 1200, 1500, None, 6, 2048, 1, "V100M32", "V100M32"),
        ("PENDING", 1300, None, None, None, None, 0, None, None),
    ]
    assert history.skipped == {"jobs whose run time is not known": 1}


def test_pais_job_table_alone_asks_for_the_others(refusal):
    assert "whose task table holds" in refusal(PAI["pai_job_table.csv"])
