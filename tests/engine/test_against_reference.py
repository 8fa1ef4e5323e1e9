"""The engine equals an outside result, and a slow scheduler that is too simple to be wrong."""

import os
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import polars as pl
import pytest

import queuewright as qw
from queuewright.simulation.audit import audit
from queuewright.simulation.control import MAX_RESERVATIONS
from tests import reference, reference_slurm
from tests.sites import as_history, flat_site, node_site, slurm_settings, timeless

SITES = {
    "flat": flat_site,
    "nodes": node_site,
    "fractions": partial(node_site, fractions=True),
    "stacks": partial(node_site, stacks=True),
}
SEEDS = range(int(os.environ.get("QW_TEST_SEEDS", 12)))


def assert_equal_schedules(jobs, cluster, policy):
    schedule = qw.replay(as_history(jobs, cluster), policy)
    reference.replay(jobs, cluster, policy, MAX_RESERVATIONS)
    assert_same(schedule, jobs)


def assert_same(schedule, jobs):
    ran = [job for job in jobs if job.start is not None]
    assert dict(schedule.jobs.select("row", "start").rows()) == {j.row: j.start for j in ran}
    assert set(schedule.placements.rows()) == {(j.row, n.name) for j in ran for n in j.placed}
    assert set(schedule.never_fit["row"]) == {job.row for job in jobs if job.start is None}


@pytest.mark.parametrize("log", ["kth-sp2", "sdsc-sp2"])
@pytest.mark.parametrize("policy", ["fcfs", "easy"])
def test_real_logs_equal_other_simulators_job_for_job(data, log, policy):
    schedule = qw.replay(qw.read_history(data / "reference" / f"{log}.swf.gz"), policy)
    expected = pl.read_csv(data / "reference" / f"{log}.{policy}.csv.gz")
    assert schedule.jobs.select(pl.col("job_id").cast(int), "submit", "start").equals(expected)


@pytest.mark.parametrize("site", SITES)
def test_slurm_equals_the_reference(site):
    preempted = 0
    for seed in range(2 * len(SEEDS)):
        jobs, cluster = SITES[site](seed, count=50)
        slurm = slurm_settings(seed, preempts=site != "fractions")
        schedule = qw.replay(as_history(jobs, cluster), replace(qw.POLICIES["slurm"], slurm=slurm))
        expected = reference_slurm.replay(jobs, cluster, slurm)
        assert_same(schedule, jobs)
        for job in schedule.jobs.iter_rows(named=True):
            assert job.get("preemptions", 0) == expected.preemptions[job["row"]]
            end = job["start"] + jobs[job["row"]].run_s
            assert job["end"] == expected.cancelled_at.get(job["row"], end)
        preempted += expected.preemptions.total()
    assert (preempted > 0) == (site in ("nodes", "stacks"))


@pytest.mark.parametrize("policy", reference.SCORES)
@pytest.mark.parametrize("site", SITES)
def test_every_policy_equals_the_reference(site, policy):
    for seed in SEEDS:
        assert_equal_schedules(*SITES[site](seed), policy)


@pytest.mark.parametrize("policy", ["easy", "conservative"])
@pytest.mark.parametrize("site", ["flat", "nodes"])
def test_a_job_that_hangs_is_given_up_on_as_in_the_reference(site, policy):
    for seed in SEEDS:
        jobs, cluster = SITES[site](seed, count=60)
        jobs[3].run_s = 100_000
        for job in jobs[20:]:
            job.submit, job.eligible = job.submit + 86_380, job.eligible + 86_380
        assert_equal_schedules(jobs, cluster, policy)


@pytest.mark.parametrize("policy", ["easy", "sjf"])
def test_more_nodes_than_fit_one_word(policy):
    for seed in range(3):
        assert_equal_schedules(*node_site(seed, count=150, width=34), policy)


def test_conservative_backfills_past_its_last_reservation():
    """The last job delays only one that is too far back to have a reservation."""
    cluster = qw.Cluster.flat(3)
    narrow = {"cpus": 2, "run_s": 1, "limit_s": 1}
    wide, long = {**narrow, "cpus": 3}, {"cpus": 1, "run_s": 9999, "limit_s": 9999}
    for ahead, start in ((MAX_RESERVATIONS, MAX_RESERVATIONS + 1), (MAX_RESERVATIONS + 1, 0)):
        jobs = pl.DataFrame([narrow] * ahead + [wide, long]).with_columns(submit=0)
        schedule = qw.replay(qw.History(jobs), "conservative", cluster=cluster)
        assert schedule.jobs["start"][-1] == start


@pytest.mark.parametrize("policy", qw.POLICIES)
def test_nothing_is_oversubscribed_started_early_or_lost(policy):
    history = qw.generate(nodes=30, days=3, load=1.1, seed=5)
    schedule = qw.replay(history, policy)
    jobs = schedule.jobs
    assert sorted([*jobs["row"], *schedule.never_fit["row"]]) == list(range(len(history.jobs)))
    assert (jobs["start"] >= jobs["eligible"]).all()
    assert (jobs["end"] - jobs["start"] == jobs["run_s"]).all()
    assert jobs["wait_s"].mean() > 600

    nodes = {node.name: node for node in history.cluster.nodes}
    shares = schedule.placements.join(jobs, on="row")
    assert shares.select((pl.col("node").n_unique().over("row") == pl.col("nodes")).all()).item()
    changes = []
    for job in shares.iter_rows(named=True):
        node = nodes[job["node"]]
        assert job["partition"] in node.partitions
        assert job["gpu_type"] in (None, *node.gpus)
        assert job["constraint"] in (None, *node.features)
        changes += [(job["start"], 1, job), (job["end"], -1, job)]
    used = Counter()
    for _, sign, job in sorted(changes, key=lambda change: change[:2]):
        node = nodes[job["node"]]
        for name, most in (("cpus", node.cpus), ("mem_mb", node.mem_mb), ("gpus", node.gpu_count)):
            used[node.name, name] += sign * job[name] / job["nodes"]
            assert used[node.name, name] <= most


@pytest.mark.parametrize("policy", qw.POLICIES)
def test_lengthening_a_job_changes_nothing_before_it_would_have_ended(policy):
    for seed in range(6):
        jobs, cluster = node_site(seed)
        before = qw.replay(as_history(jobs, cluster), policy).jobs
        row, end = before.filter(pl.col("run_s") > 0).select("row", "end").row(seed + 10)
        jobs[row].run_s += 1000
        after = qw.replay(as_history(jobs, cluster), policy).jobs
        early = pl.col("start") < end
        assert (
            before.filter(early).select("row", "start").equals(after.filter(early)["row", "start"])
        )


def assert_equal_causes(schedule, jobs, cluster):
    found = audit(schedule).drop("overbooked")
    expected = reference.causes(jobs, cluster, recorded=schedule.policy is None)
    assert [+Counter(row) for row in found.iter_rows(named=True)] == list(expected.values())
    return Counter(found.sum().row(0, named=True))


@pytest.mark.parametrize("site", ["flat", "nodes", "stacks"])
def test_causes_of_a_replay_equal_the_reference(site):
    total = Counter()
    for seed in SEEDS:
        jobs, cluster = SITES[site](seed, count=40)
        cluster = timeless(cluster)
        policy = list(reference.SCORES)[seed % len(reference.SCORES)]
        schedule = qw.replay(as_history(jobs, cluster), policy)
        reference.replay(jobs, cluster, policy)
        total += assert_equal_causes(schedule, [j for j in jobs if j.start is not None], cluster)
    assert len(total) == (5 if site == "flat" else 6)


@pytest.mark.parametrize("site", ["flat", "nodes"])
def test_causes_of_a_record_equal_the_reference(site):
    """The record is a replay with some starts put off, which also overbooks nodes."""
    total = Counter()
    for seed in SEEDS:
        jobs, cluster = SITES[site](seed, count=40)
        cluster = timeless(cluster)
        reference.replay(jobs, cluster, "sjf")
        jobs = [job for job in jobs if job.start is not None]
        for job in random.Random(seed).sample(jobs, 8):
            job.start += 9
        schedule = qw.recorded(as_history(jobs, cluster, recorded=True))
        total += assert_equal_causes(schedule, jobs, cluster)
    assert len(total) == (7 if site == "nodes" else 6)


def test_no_kernel_reads_or_writes_out_of_bounds():
    run = [sys.executable, "-m", "pytest", "-qx", "-n0", __file__, "-k", "equal and not real_logs"]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "QW_TEST_SEEDS": "12"}
    done = subprocess.run(run, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
