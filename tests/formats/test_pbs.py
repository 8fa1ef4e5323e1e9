import gzip
import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queuewright.formats import read_history, source
from queuewright.formats.ledger import Ledger
from queuewright.formats.pairs import read_pairs
from tests.formats.samples import ADAS, JOBCOMP, PBS_LOG, QSTAT, T, pbs


def runs(history):
    rows = history.jobs.select("job_id", "state", "submit", "start", "end").rows()
    return [(job_id, state, *(t and t - T for t in times)) for job_id, state, *times in rows]


def test_a_job_is_its_last_record(read):
    history = read(PBS_LOG)
    assert runs(history) == [("7.head", "COMPLETED", 0, 10, 70), ("8.head", "RUNNING", 0, 80, None)]
    assert history.jobs.select(
        "user", "partition", "nodes", "cpus", "gpus", "node_list"
    ).rows() == [
        ("ada", "gpu", 2, 8, 2, "n1,n2"),
        ("ada", "gpu", 1, 8, 2, "n1"),
    ]
    assert history.rows_read == 5


CASES = {
    "chunks add up, with one CPU where none is named": (
        {"asks_select": "2:ncpus=8:ngpus=2:mem=4gb:gpu_type=a100+mem=512mb"},
        {"cpus": 17, "gpus": 4, "mem_mb": 8704, "gpu_type": "a100"},
    ),
    "the server's totals go before the chunks": (
        {"asks_select": 2, "asks_ncpus": 416, "asks_mem": "1048576kb"},
        {"cpus": 416, "mem_mb": 1024},
    ),
    "Torque's slots go before its ncpus": (
        {"asks_ncpus": 1, "exec_host": "a/0-3,6+b/0+b/1", "asks_pmem": "1gb"},
        {"cpus": 7, "nodes": 2, "node_list": "a,b", "mem_mb": 7168},
    ),
    "Torque's request counts for each node": (
        {"asks_nodes": "2:ppn=8:gpus=2:fast+big1:ppn=4"},
        {"cpus": 20, "gpus": 4, "nodes": 3},
    ),
    "Torque lists GPUs": ({"exec_gpus": "a-gpu/0+a-gpu/1+b-gpu/0"}, {"gpus": 3}),
    "whole nodes": ({"asks_place": "scatter:exclhost"}, {"exclusive": True}),
    "shared nodes": ({"asks_place": "free"}, {"exclusive": None}),
    "a reservation": ({"resvname": "course", "resvID": "R1.head"}, {"reservation": "course"}),
    "quotes hide what looks like a key": (
        {"user": "ada", "account": '"my user=x"', "jobname": "two words"},
        {"user": "ada", "account": "my user=x", "name": "two words"},
    ),
    "the default project is none": (
        {"project": "_pbs_project_default", "group": "lab"},
        {"account": "lab"},
    ),
    "a limit of days": ({"asks_walltime": "100:00:30"}, {"limit_s": 360_030}),
    "killed at its limit": ({"Exit_status": 271, "asks_walltime": "01:00"}, {"state": "TIMEOUT"}),
    "killed before it": ({"Exit_status": 271, "asks_walltime": "09:00"}, {"state": "CANCELLED"}),
    "killed for memory": ({"Exit_status": -27}, {"state": "OUT_OF_MEMORY"}),
    "failed": ({"Exit_status": 1}, {"state": "FAILED"}),
}


def test_what_a_record_says(read):
    lines = [
        pbs("E", i, ctime=0, start=1, end=61, **it) for i, (it, _) in enumerate(CASES.values())
    ]
    jobs = read("".join(lines)).jobs.iter_rows(named=True)
    for (case, (_, expected)), job in zip(CASES.items(), jobs, strict=True):
        assert {name: job[name] for name in expected} == expected, case


LIVES = {
    "a rerun is a second run, which waits from the first one's end": (
        [("R", 20, {"start": 10, "end": 20})] * 2 + [("E", 90, {"start": 50, "end": 90})],
        [("REQUEUED", 0, 10, 20), (None, 20, 50, 90)],
    ),
    "an empty R ends the run at its local time": (
        [("S", 10, {"start": 10}), ("R", 25, None), ("S", 50, {"start": 50})],
        [("REQUEUED", 0, 10, 25), ("RUNNING", 25, 50, None)],
    ),
    "a second start ends the first": (
        [("S", 10, {"start": 10}), ("S", 50, {"start": 50})],
        [("REQUEUED", 0, 10, 50), ("RUNNING", 50, 50, None)],
    ),
    "deleted in the queue, after a move to another": (
        [("Q", 0, {}), ("Q", 1, {}), ("D", 30, None)],
        [("CANCELLED", 0, None, 30)],
    ),
    "still waiting": ([("Q", 0, {})], [("PENDING", 0, None, None)]),
    "deleted while it runs": (
        [("S", 10, {"start": 10}), ("D", 30, None), ("E", 33, {"start": 10, "end": 33})],
        [(None, 0, 10, 33)],
    ),
}


@pytest.mark.parametrize("chunk_chars", [150, 2**20])
def test_the_records_of_a_job_make_its_runs(read, monkeypatch, chunk_chars):
    monkeypatch.setattr(source, "CHUNK_CHARS", chunk_chars)
    monkeypatch.setattr("queuewright.formats.table._BATCH_ROWS", chunk_chars // 100)
    lines = [
        pbs(kind, number, at, **({} if fields is None else ADAS | fields))
        for number, (records, _) in enumerate(LIVES.values())
        for kind, at, fields in records
    ]
    history = read("".join(lines))
    for number, (case, (_, expected)) in enumerate(LIVES.items()):
        assert [run[1:] for run in runs(history) if run[0] == str(number)] == expected, case
    assert history.rows_read == len(lines)


def test_a_job_whose_end_was_lost_does_not_run_for_ever(read):
    lost = pbs("S", 1, **ADAS, start=0, asks_walltime="01:00:00")
    history = read(lost + pbs("E", 2, 200_000, **ADAS, start=1, end=200_000))
    assert history.skipped == {"jobs whose end is missing, long after their limit": 1}


def test_an_array_is_its_tasks(read):
    parent = pbs("E", "4[].head", **ADAS, end=9).replace("end=", "start=0 end=")
    assert [
        run[0] for run in runs(read(pbs("E", "4[1].head", **ADAS, start=1, end=9) + parent))
    ] == ["4[1].head"]


def test_a_folder_of_days_is_one_log(read, tmp_path):
    (folder := tmp_path / "accounting").mkdir()
    for day, line in enumerate(PBS_LOG.splitlines()):
        (folder / f"2023111{day}.gz").write_bytes(gzip.compress(line.encode()))
    (folder / "20231119").touch()
    assert read_history(folder).jobs.equals(read(PBS_LOG).jobs)


@given(st.lists(st.text("ab=; \"'\x1f", max_size=30), min_size=1, max_size=5))
def test_pairs_are_split_as_a_regular_expression_splits_them(tails):
    def reference(tail):
        found = dict.fromkeys("ab")
        for key, value in re.findall(r"(?:^| )([^ =]*)=([^ ]*(?: +[^ =]+(?= |$))*)", tail):
            found[key] = value.replace("\x1f", " ") or None
        return found["a"], found["b"]

    lines = [f"{'0' * 20};{tail}\n" for tail in tails]
    (rows,) = read_pairs(lines, ["a", "b"], Ledger(""), lead=["id"])
    assert rows["line"].to_list() == list(range(1, len(tails) + 1))
    for tail, row in zip(tails, rows.select("a", "b").rows(), strict=True):
        assert re.search("=[\"']", tail) or row == reference(tail)


def test_qstat_has_ended_running_and_waiting_jobs(read):
    history = read(QSTAT)
    assert runs(history) == [
        ("1.head", "FAILED", 0, 10, 70),
        ("2.head", "RUNNING", 0, 10, None),
        ("3.head", "PENDING", 0, None, None),
    ]
    assert history.jobs.select("user", "cpus", "gpus", "limit_s").row(0) == ("ada", 4, 2, 3600)


@pytest.mark.parametrize(
    ("valid", "as_printed"),
    [
        ('"/bin/sh"', '"C:\\dos\\x",\n"N":005,\n"F":"() {\n  echo "hi"\n}"'),
        ('"Job run"', '"Job held by "ada" \\q"'),
        ('"Job run"', "007"),
        ('"queue":"gpu",', '"queue":"first",\n"queue":"gpu",'),
        ('{\n    "timestamp"', "head:\n" + "1.head ada gpu\n" * 50 + '{\n    "timestamp"'),
    ],
)
def test_qstats_invalid_json_is_read_all_the_same(read, monkeypatch, valid, as_printed):
    clean = read(QSTAT).jobs
    monkeypatch.setattr(source, "CHUNK_CHARS", 1000)
    assert read(QSTAT.replace(valid, as_printed)).jobs.equals(clean)


def test_jobcomp_reads_as_sacct_would(read):
    first, second = read(JOBCOMP).jobs.iter_rows(named=True)
    assert {name: value for name, value in first.items() if value is not None} == {
        **{"job_id": "10_2", "user": "ada", "account": "lab", "partition": "gpu", "qos": "high"},
        **{"name": "lr=0.1 bs=32", "state": "COMPLETED", "reservation": "course"},
        **{"submit": T, "eligible": T, "start": T + 10, "end": T + 70, "run_s": 60, "limit_s": 300},
        **{"nodes": 2, "min_nodes": 2, "cpus": 8, "mem_mb": 2048, "gpus": 4, "node_list": "n[1-2]"},
    }
    assert [second[name] for name in ("start", "end", "limit_s", "cpus")] == [None, T + 40, None, 1]


def totals(jobs):
    return len(jobs), jobs["nodes"].sum(), jobs["cpus"].sum(), jobs["gpus"].sum()


def test_a_real_log_has_the_totals_of_a_plain_count(data):
    path = data / "hpc/pbs/ncar-laramie-20180212.log"
    records = [line.split(";", 3) for line in path.read_text().splitlines()]
    jobs = {
        job_id: dict(pair.split("=", 1) for pair in shlex.split(text))
        for _, kind, job_id, text in records
        if kind in "SE"
    }.values()
    history = read_history(path)
    assert totals(history.jobs) == (
        len(jobs),
        sum(len({place.split("/")[0] for place in job["exec_host"].split("+")}) for job in jobs),
        sum(int(job["Resource_List.ncpus"]) for job in jobs),
        0,
    )
    assert (history.rows_read, history.jobs["end"].count()) == (len(records), 33)


def test_real_records_of_several_sites_have_the_sizes_counted_by_eye(data):
    jobs = read_history(data / "hpc/pbs/xdmod-torque-pbs-mixed.log").jobs
    assert jobs["nodes"].to_list() == [4, 4, 1, 5, 2, 1, 1, 1, 1]
    assert jobs["cpus"].to_list() == [32, 32, 4, 65, 12, 28, 28, 28, 48]
    assert jobs["gpus"].to_list() == [0, 0, 0, 0, 0, 1, 4, 2, 4]


def test_real_qstat_has_the_totals_of_a_plain_count(data):
    path = data / "hpc/pbs/aurora-qstat-xf.json"
    asked = [job["Resource_List"] for job in json.loads(path.read_text())["Jobs"].values()]
    sums = (sum(job[name] for job in asked) for name in ("nodect", "ncpus"))
    assert totals(read_history(path).jobs) == (len(asked), *sums, 0)


def test_real_jobcomp_has_the_totals_of_a_plain_count(data):
    path = data / "hpc/jobcomp/micro-cluster-jobcomp.log"
    jobs = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in path.read_text().splitlines()]
    sums = (sum(int(job[name]) for job in jobs) for name in ("NodeCnt", "ProcCnt"))
    gpus = sum(int(job["Gres"].split(":")[-1] or 0) * int(job["NodeCnt"]) for job in jobs)
    assert totals(read_history(path).jobs) == (len(jobs), *sums, gpus)
