import polars as pl
import pytest

import queuewright as qw
from queuewright import Cluster, Node
from queuewright.analysis.causes import CAUSES
from tests.sites import history

TWO_NODES = Cluster((Node("a", 4), Node("b", 4)))
HOUR = 3600


def ran(start, run_s=10, **job):
    return {"start": start, "run_s": run_s, "limit_s": run_s, "nodes": 1} | job


def causes_of_last(*jobs, cluster=TWO_NODES):
    found = qw.wait_causes(qw.recorded(history(*jobs, cluster=cluster)))
    return {name: s for name, s in found.jobs.select(CAUSES).row(-1, named=True).items() if s}


def test_a_job_that_fitted_and_did_not_start_is_unexplained():
    assert causes_of_last(ran(30, eligible=12)) == {"not_eligible": 12, "unexplained": 18}


def test_enough_in_all_but_not_on_one_node_is_fragmented():
    busy = ran(0, 10, cpus=3, node_list="a"), ran(0, 4, cpus=1, node_list="b")
    third = ran(0, 10, cpus=1, node_list="b")
    assert causes_of_last(*busy, third, ran(10, cpus=4)) == {"not_enough_free": 4, "fragmented": 6}


def test_slivers_of_two_gpus_are_fragmented():
    cluster = Cluster((Node("n", 8, gpus={"t4": 2}),))
    jobs = history(*[ran(None, gpus=0.6)] * 3, cluster=cluster)
    assert qw.wait_causes(qw.replay(jobs)).shares["fragmented"] == 1


@pytest.mark.parametrize(("limit_s", "cause"), [(11, "kept_back"), (10, "unexplained")])
def test_a_job_is_kept_back_only_if_it_would_still_run_when_the_one_ahead_starts(limit_s, cause):
    jobs = ran(0, cpus=3), ran(10, cpus=4), ran(20, 5, limit_s=limit_s)
    assert causes_of_last(*jobs, cluster=Cluster.flat(4)) == {cause: 10, "not_enough_free": 10}


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("QOSMaxJobsPerUserLimit", "limit"),
        ("AssocGrpGRES", "limit"),
        ("MaxCpuPerAccount", "limit"),
        ("Dependency", "unexplained"),
    ],
)
def test_slurms_last_reason_explains_the_time_for_which_a_job_fitted(reason, cause):
    assert causes_of_last(ran(30, reason=reason)) == {cause: 30}


@pytest.mark.parametrize(("other_user", "cause"), [("bob", "outage"), ("ann", "unexplained")])
def test_hours_of_idling_are_an_outage_only_if_several_users_waited(other_user, cause):
    jobs = [ran(0, user="ann"), *(ran(4 * HOUR, submit=10, user=u) for u in (other_user, "ann"))]
    assert causes_of_last(*jobs) == {cause: 4 * HOUR - 10}


def test_a_record_that_exceeds_capacity_is_accepted_and_counted():
    jobs = history(*[ran(0, cpus=3)] * 40, ran(0, cpus=99), ran(15), cluster=Cluster.flat(4))
    found = qw.wait_causes(qw.recorded(jobs))
    assert found.overbooked_jobs == 40
    assert (found.total_s["not_enough_free"], found.total_s["unexplained"]) == (10, 5)


def test_nodes_that_have_moved_to_another_partition_since_are_still_followed():
    cluster = Cluster(
        tuple(Node(f"{p}{i}", 1, partitions=frozenset(p)) for p in "ab" for i in (1, 2))
    )
    moved = ran(0, 100, cpus=2, nodes=2, partition="a", node_list="b[1-2]")
    waits = ran(1000, partition="b", node_list="b1")
    assert causes_of_last(moved, waits, cluster=cluster) == {
        "not_enough_free": 100,
        "unexplained": 900,
    }


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_a_record_made_by_backfill_alone_leaves_next_to_nothing_unexplained(policy):
    site = qw.generate(nodes=30, days=6, load=0.9, seed=3)
    schedule = qw.replay(site, policy)
    record = qw.History(schedule.jobs.with_columns(schedule.table()["node_list"]))
    found = qw.wait_causes(qw.recorded(record, cluster=site.cluster))
    assert found.shares["unexplained"] <= (0 if policy == "easy" else 0.01)
    assert found.shares["kept_back"] > 0.02
    assert found.overbooked_jobs == 0


@pytest.mark.parametrize("log", ["SDSC-SP2-1998-4.2-cln", "LANL-CM5-1994-4.1-cln"])
def test_every_second_of_a_real_overbooked_log_is_accounted_for(data, log):
    jobs = qw.read_history(data / "hpc" / "swf" / f"{log}.swf.gz")
    for schedule in (qw.recorded(jobs), qw.replay(jobs)):
        found = qw.wait_causes(schedule)
        seconds = found.jobs.select(CAUSES)
        assert seconds.sum_horizontal().equals(schedule.jobs["wait_s"])
        assert seconds.select(pl.min_horizontal(pl.all().min())).item() == 0
        assert (found.overbooked_jobs > 0) == (schedule.policy is None)
