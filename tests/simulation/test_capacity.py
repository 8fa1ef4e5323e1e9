from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import queuewright as qw
from queuewright.simulation import capacity, peaks
from tests.sites import history


def ran(start, end, **job):
    return {"start": start, "end": end} | job


def test_a_busy_sites_nodes_are_recovered_from_its_record():
    site = qw.generate(nodes=40, days=40, load=0.95)
    schedule = qw.replay(site)
    jobs = schedule.jobs.with_columns(schedule.table()["node_list"])
    inferred = {node.name: node for node in qw.cluster_of(qw.History(jobs)).nodes}
    for node in site.cluster.nodes:
        seen = inferred[node.name]
        assert (seen.gpus, seen.partitions, seen.features) == (
            node.gpus,
            node.partitions,
            node.features,
        )
        assert 0.7 * node.cpus <= seen.cpus <= node.cpus
        assert 0.4 * node.mem_mb <= seen.mem_mb <= node.mem_mb


def test_slicing_a_long_history_changes_nothing(monkeypatch):
    schedule = qw.replay(qw.generate(nodes=20, days=10))
    for node_list in (schedule.table()["node_list"], None):
        jobs = qw.History(schedule.jobs.with_columns(node_list=node_list)).jobs
        whole = capacity.infer(jobs).nodes
        with monkeypatch.context() as patch:
            patch.setattr(peaks, "SLICE_JOBS", len(jobs) // 7)
            assert capacity.infer(jobs).nodes == whole


def test_a_pool_is_as_large_as_its_partitions_peak():
    jobs = history(
        ran(0, 10, cpus=4, partition="a", limit_s=60),
        ran(5, 20, cpus=2, partition="a", limit_s=600),
        ran(10, 20, cpus=3, partition="a"),
        ran(0, 9, cpus=1, partition="b", gpus=2, gpu_type_given="a100"),
        ran(0, 9, cpus=1, partition="b", gpus=1, gpu_type_given="h100"),
    )
    cluster = qw.cluster_of(jobs)
    found = {node.name: (node.cpus, node.gpus) for node in cluster.nodes}
    assert found == {"a": (6, {}), "b:a100": (1, {"a100": 2}), "b:h100": (1, {"h100": 1})}
    assert cluster.max_time_s == {"a": 600}
    assert "inferred" in cluster.origin


def test_a_node_gains_the_features_of_the_jobs_that_it_ran():
    jobs = history(
        ran(0, 5, node_list="n1", constraint="ib&fast"),
        ran(0, 5, node_list="n2", constraint="old|older"),
    )
    features = {node.name: node.features for node in qw.cluster_of(jobs).nodes}
    assert features == {"n1": {"ib", "fast"}, "n2": {"old|older"}}
    assert qw.replay(jobs).table()["node_list"].to_list() == ["n1", "n2"]


def test_a_site_of_unevenly_split_jobs_is_recovered_and_explained():
    """As after `sbatch -n 40`: the record does not say how many CPUs were on which node."""
    rng = np.random.default_rng(0)
    truth = qw.Cluster(tuple(qw.Node(f"n{i:02}", 32) for i in range(16)))
    table = {"submit": np.arange(1500) * 260, "cpus": rng.integers(2, 70, 1500)}
    asked = qw.History(
        pl.DataFrame(table).with_columns(run_s=pl.Series(rng.integers(60, 6000, 1500)))
    )
    real = qw.replay(asked, cluster=truth)
    node_list = real.table()["node_list"]
    jobs = real.jobs.with_columns(
        node_list, nodes=node_list.str.count_matches(",") + 1, min_nodes=1
    )
    record = qw.History(jobs)

    assert [node.cpus for node in qw.cluster_of(record).nodes] == [32] * 16
    assert qw.wait_causes(qw.recorded(record)).overbooked_jobs == 0
    assert qw.replay(record).jobs["wait_s"].mean() == pytest.approx(jobs["wait_s"].mean(), rel=0.25)


@pytest.mark.parametrize(
    "first", [ran(0, 1001), ran(0, 3000, run_s=2000)], ids=["by a second", "while suspended"]
)
def test_jobs_that_only_seem_to_overlap_do_not_double_a_node(first):
    jobs = history(*(job | {"cpus": 8, "node_list": "n"} for job in (first, ran(1000, 2000))))
    assert qw.cluster_of(jobs).cpus == 8


def test_partitions_that_take_turns_share_a_pool():
    jobs = [ran(i, i + 1, cpus=32, partition="ab"[i % 2]) for i in range(6)]
    cluster = qw.cluster_of(history(*jobs, ran(0, 6, cpus=8, partition="c")))
    assert [(node.name, node.cpus) for node in cluster.nodes] == [("a+b", 32), ("c", 8)]


@pytest.mark.parametrize("sizes", [{"cpus": 3, "mem_mb": 50}, {"cpus": 2, "gpus": 5, "mem_mb": 7}])
def test_an_uneven_job_fits_the_nodes_inferred_from_it(sizes):
    jobs = history(ran(0, 9, nodes=2, node_list="n[1-2]", **sizes))
    assert qw.replay(jobs).table()["node_list"].item() == "n1,n2"


def test_a_renamed_gpu_type_is_the_same_cards():
    names = [{"gpu_type_given": "a100"}, {"gpu_type_given": "nvidia_a100", "gpu_type": "ampere"}]
    jobs = history(*(ran(i, i + 1, gpus=4, node_list="n") | name for i, name in enumerate(names)))
    assert qw.cluster_of(jobs).gpus == 4
    assert qw.replay(jobs).never_fit.is_empty()


def test_a_job_that_was_given_two_types_still_fits():
    job = ran(0, 9, cpus=2, nodes=2, gpus=2, node_list="n[1-2]", gpu_type_given="a100,h100")
    assert qw.replay(history(job)).never_fit.is_empty()


def test_without_starts_the_load_sets_the_size():
    jobs = qw.History(pl.DataFrame({"submit": range(0, 1000, 10)}).with_columns(cpus=4, run_s=10))
    assert qw.cluster_of(jobs).cpus == 5
    assert "assumed" in qw.cluster_of(jobs).origin


@pytest.mark.parametrize(
    "name",
    [
        "hpc/sacct/xdmod-pozidriv.psv.gz",
        "hpc/sacct/fox-gpu-steps.psv",
        "hpc/sacct/xdmod-arrays.psv",
        "hpc/sacct-json/slurm_23_11_5.json",
        "hpc/swf/KTH-SP2-1996-2.1-cln.swf.gz",
        "slurm-captures/24.11/sacct.json",
    ],
)
def test_every_real_job_fits_the_cluster_inferred_from_it(data, name):
    jobs = replace(qw.read_history(data / name), cluster=None)
    schedule = qw.replay(jobs)
    assert len(schedule.jobs) == jobs.jobs["run_s"].count()


def test_the_test_clusters_gpus_are_recovered(data):
    nodes = qw.cluster_of(qw.read_history(data / "slurm-captures/24.11/sacct-alloc.psv")).nodes
    gpus = {node.name: node.gpus for node in nodes}
    assert (gpus["n1"], gpus["n5"]) == ({"a100": 4}, {"h100": 4})
    assert sum(node.gpu_count for node in nodes) == 32
