from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import queuewright as qw
from queuewright import Cluster, InputError, Node
from queuewright.simulation.encode import DEFAULT_LIMIT_S
from tests.sites import as_history, history, node_site

TWO_GPUS = Cluster((Node("n", 8, gpus={"a100": 2}),))


def starts(*jobs, cluster, policy="easy"):
    jobs = [{"run_s": 10, "limit_s": 10} | job for job in jobs]
    return qw.replay(history(*jobs, cluster=cluster), policy).jobs["start"].to_list()


def test_a_fraction_of_a_gpu_must_fit_on_one_device():
    assert starts(*[{"gpus": 0.6}] * 3, {"gpus": 0.4}, cluster=TWO_GPUS) == [0, 0, 10, 0]


def test_a_shared_gpu_is_not_free_for_a_whole_job():
    assert starts({"gpus": 0.1}, {"gpus": 2.0}, cluster=TWO_GPUS) == [0, 10]


def test_fractions_need_no_cpu_and_keep_to_their_type():
    cluster = Cluster((Node("n", 0, gpus={"a": 1, "b": 1}),))
    jobs = [{"cpus": 0, "gpus": 0.5, "gpu_type": kind} for kind in "abaa" * 50]
    assert starts(*jobs, cluster=cluster)[:4] == [0, 0, 0, 10]
    assert max(starts(*jobs, cluster=cluster)) == 740


def test_a_job_may_use_any_type_unless_it_asked_for_one():
    cluster = Cluster((Node("a", 4, gpus={"a100": 1}), Node("h", 4, gpus={"H100": 1})))
    given = {"gpus": 1, "gpu_type_given": "h100", "node_list": "h"}
    assert starts(given, given, cluster=cluster) == [0, 0]
    assert starts(*[given | {"gpu_type": "h100"}] * 2, cluster=cluster) == [0, 10]


def test_a_blocked_job_holds_up_only_its_own_partition():
    cluster = Cluster(tuple(Node(name, 1, partitions=frozenset(name)) for name in "ab"))
    jobs = [{"partition": name} for name in "aab"]
    assert starts(*jobs, cluster=cluster, policy="fcfs") == [0, 10, 0]
    assert starts(jobs[0], {"partition": "a,b"}, cluster=cluster) == [0, 0]


@pytest.mark.parametrize(
    ("job", "nodes"),
    [
        ({"cpus": 12}, "n0,n1"),
        ({"cpus": 4, "mem_mb": 16}, "n0,n1"),
        ({"cpus": 8, "nodes": 2}, "n0,n1"),
        ({"cpus": 4, "nodes": 2}, "n0,n1"),
        ({"cpus": 4, "nodes": 2, "min_nodes": 1}, "n0"),
        ({"cpus": 3, "nodes": 2}, "n0"),
        ({"cpus": 12, "nodes": 2, "min_nodes": 2}, "n0,n1"),
        ({"cpus": 4, "gpus": 2}, "n1"),
    ],
)
def test_a_job_keeps_its_node_count_only_if_it_was_split_evenly(job, nodes):
    cluster = Cluster((Node("n0", 4, 8, {"t4": 1}), Node("n1", 8, 8, {"t4": 2})))
    schedule = qw.replay(history(job | {"run_s": 1}, cluster=cluster))
    assert schedule.table()["node_list"].item() == nodes


def test_an_uneven_job_may_run_on_a_cluster_of_one_node():
    jobs = [{"cpus": 3, "nodes": 2}] * 3
    assert starts(*jobs, cluster=Cluster((Node("n", 7),))) == [0, 0, 10]


def test_a_pool_beside_real_nodes_takes_part_of_a_job():
    cluster = Cluster((Node("pool", 2, pooled=True), Node("a", 4), Node("b", 4)))
    assert starts({"cpus": 8, "nodes": 2}, {"cpus": 2, "nodes": 2}, cluster=cluster) == [0, 0]


def test_jobs_without_a_user_share_no_limit():
    cluster = replace(Cluster.flat(8), rules=qw.Rules(limits=(qw.Limit(most=qw.Amounts(jobs=1)),)))
    assert starts({}, {}, {"user": "ann"}, {"user": "ann"}, cluster=cluster) == [0, 0, 0, 10]


def test_many_gpu_types_are_no_obstacle_if_few_share_a_node():
    nodes = [Node(f"n{i}", 64, 2**20, {f"a{i}": 4, f"b{i}": 3}) for i in range(12)]
    jobs = [{"gpus": 3, "gpu_type": name} for name in ("a7", "b7", "b7", "b8")]
    assert starts(*jobs, cluster=Cluster(tuple(nodes))) == [0, 0, 10, 0]


def test_a_missing_limit_is_the_partitions_or_a_constant_and_never_the_run_time():
    def backfills(window_s, **rules):
        jobs = [
            {"run_s": window_s, "limit_s": window_s},
            {"cpus": 2},
            {"limit_s": None, "run_s": 1},
        ]
        cluster = replace(Cluster.flat(2), **rules)
        return starts(*[job | {"partition": "p,q"} for job in jobs], cluster=cluster)[2] == 0

    assert backfills(DEFAULT_LIMIT_S)
    assert not backfills(DEFAULT_LIMIT_S - 1)
    assert backfills(60, max_time_s={"p": 60})
    assert not backfills(59, max_time_s={"p": 60})


def test_a_job_that_outran_its_limit_runs_as_long_again():
    assert starts({"run_s": 25}, {}, cluster=Cluster.flat(1)) == [0, 25]


def test_memory_does_not_bind_on_a_node_that_states_none():
    cluster = Cluster((Node("small", 2, mem_mb=10), Node("unknown", 2)))
    assert starts(*[{"mem_mb": 10**6}] * 3, cluster=cluster) == [0, 0, 10]


def test_coarse_memory_never_lets_in_too_much():
    cluster = Cluster((Node("n", 128, 1_024_000, dict.fromkeys("abcd", 14)),))
    assert starts(*[{"mem_mb": 512_001}] * 2, {"mem_mb": 10**9}, cluster=cluster) == [0, 10]


def test_huge_nodes_with_mixed_gpus_still_fit_a_job_that_needs_all_of_one():
    gpus = {"1g": 28, "2g": 14, "3g": 7}
    cluster = Cluster((Node("n", 512, 2**24 - 1, gpus),))
    jobs = [{"gpus": 7, "gpu_type": kind} for kind in gpus]
    assert starts(*jobs, {"mem_mb": 2**24 - 1}, {"mem_mb": 2**20}, cluster=cluster) == [0] * 4 + [
        10
    ]


@pytest.mark.parametrize(
    ("job", "why"),
    [
        ({"cpus": 9, "nodes": 1}, "needs 9 CPUs, more than any node"),
        ({"cpus": 4, "nodes": 2}, "needs more nodes with 2 CPUs than the 1"),
        ({"gpus": 1, "gpu_type": "b200"}, "asks for GPU type b200, which no node has"),
        ({"constraint": "ib"}, "asks for constraint ib"),
    ],
)
def test_a_job_that_can_never_fit_is_reported_and_not_waited_for(job, why):
    schedule = qw.replay(history(job | {"run_s": 5}, {"run_s": 5}, cluster=TWO_GPUS), "fcfs")
    assert schedule.jobs.select("job_id", "start").rows() == [("2", 0)]
    assert schedule.never_fit["job_id"].item() == "1"
    assert why in schedule.never_fit["why"].item()


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"cpus": 9, "run_s": 1, "nodes": 1}, "No job fits this cluster"),
        ({}, "None of its jobs has started"),
        ({"cpus": None, "run_s": 1}, "Add NCPUS"),
    ],
)
def test_a_history_with_nothing_to_replay_says_why(job, cause):
    with pytest.raises(InputError, match=cause):
        qw.replay(history(job, cluster=TWO_GPUS))


def test_one_history_can_be_replayed_on_one_cluster_after_another():
    jobs = history(*[{"run_s": 10}] * 2)
    last = [qw.replay(jobs, cluster=Cluster.flat(n)).jobs["start"][-1] for n in (1, 2, 1)]
    assert last == [10, 0, 10]


@pytest.mark.parametrize("backfill", qw.Backfill)
def test_a_function_can_equal_a_built_in_policy(backfill):
    for seed in range(8):
        jobs = as_history(*node_site(seed, fractions=True))
        own = qw.Policy("own", score=lambda queue: queue.limit_s, backfill=backfill)
        built_in = replace(qw.POLICIES["sjf"], backfill=backfill)
        assert qw.replay(jobs, own).table().equals(qw.replay(jobs, built_in).table())


def test_a_function_can_reorder_identical_jobs_and_see_their_owners():
    def newest_first_but_root_before_all(queue):
        return np.where(queue.user == "root", -1, queue.wait_s)

    jobs = [{"submit": i, "user": "root" if i == 1 else "ann"} for i in range(4)]
    policy = newest_first_but_root_before_all
    assert starts(*jobs, cluster=Cluster.flat(1), policy=policy) == [0, 10, 30, 20]


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (lambda queue: 1.0, "a number for each of the 2"),
        (lambda queue: queue.user, "a number for each"),
        (lambda queue: queue.cpus * np.nan, "NaN"),
    ],
)
def test_a_function_that_gives_no_order_is_refused(score, cause):
    with pytest.raises(InputError, match=cause):
        starts({}, {}, cluster=Cluster.flat(1), policy=score)


def test_progress_counts_finished_jobs():
    seen = []
    jobs = qw.History(pl.DataFrame({"submit": range(50_000)}).with_columns(cpus=1, run_s=1))
    qw.replay(jobs, cluster=Cluster.flat(1), progress=lambda *counts: seen.append(counts))
    assert seen == [(19_999, 50_000), (39_999, 50_000)]
