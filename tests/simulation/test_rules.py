"""Rules and settings that the seeded sites of the reference tests do not have."""

from dataclasses import replace

import pytest

import queuewright as qw
from queuewright.model.slurm import Association, Partition, Preemption, Qos
from queuewright.model.twin import twin_policy
from tests.sites import history

TWO_NODES = (qw.Node("a", 4), qw.Node("b", 4))


def whole(**job):
    return {"cpus": 4, "nodes": 1, "run_s": 50, "limit_s": 50} | job


def starts(jobs, policy="easy", nodes=TWO_NODES, **rules):
    cluster = qw.Cluster(nodes, rules=qw.Rules(**rules))
    return qw.replay(history(*jobs), policy, cluster=cluster).jobs["start"].to_list()


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])
def test_a_reservation_is_drained_for_and_kept_for_its_own_jobs(policy):
    course = qw.Reservation(start=120, end=300, name="course", nodes=frozenset({"b"}))
    jobs = [
        whole(run_s=1000, limit_s=1000),
        whole(limit_s=200),
        whole(submit=30),
        whole(submit=40, reservation="course"),
    ]
    assert starts(jobs, policy, reservations=(course,)) == [0, 300, 30, 120]


def test_a_job_that_names_an_unknown_reservation_is_an_ordinary_one():
    assert starts([whole(reservation="gone")]) == [0]


def test_waiting_for_a_drain_is_put_down_to_the_outage():
    cluster = qw.Cluster(TWO_NODES, rules=qw.Rules((qw.Outage(40, 70, drain_s=100),)))
    assert qw.wait_causes(qw.replay(history(whole()), cluster=cluster)).total_s["outage"] == 70


@pytest.mark.parametrize("policy", ["easy", "slurm"])
def test_nodes_that_are_out_for_good_come_back_only_for_jobs_that_need_them(policy):
    jobs = [whole(cpus=8, nodes=2), whole(), whole(), whole()]
    gone = qw.Outage(start=0, nodes=frozenset({"b"}))
    found = starts(jobs, policy, outages=(gone,))
    assert found == ([150, 0, 50, 100] if policy == "easy" else [180, 0, 60, 120])


def test_the_copy_of_a_node_that_is_out_for_good_is_in_service():
    nodes = (*TWO_NODES, qw.Node("b+1", 4))
    gone = qw.Outage(start=0, nodes=frozenset({"b"}))
    assert starts([whole()] * 3, nodes=nodes, outages=(gone,)) == [0, 0, 50]


def test_slurm_backfills_on_a_pool_and_a_node_that_share_a_queue():
    nodes = (qw.Node("a", 4), qw.Node("pool", 4, pooled=True))
    found = starts([whole(cpus=3)] * 40 + [whole(cpus=1, limit_s=5000)], "slurm", nodes)
    assert found == [50 * (i // 2) for i in range(40)] + [0]


def test_qos_that_preempt_each_other_are_refused():
    qos = {"a": Qos(preempts=frozenset("b")), "b": Qos(preempts=frozenset("a"))}
    with pytest.raises(qw.InputError, match="each other"):
        starts([whole(qos="a")], twin_policy(qw.Slurm(preemption=Preemption("qos"), qos=qos)))


def test_less_hardware_is_no_gain_for_leaving_jobs_out():
    jobs = history(whole(), whole(cpus=1), whole(), whole(cpus=1), cluster=qw.Cluster.flat(4))
    smaller = qw.compare(jobs, ["easy", qw.Variant(cluster=qw.Cluster.flat(3))]).row(1, named=True)
    assert (smaller["never_fit"], smaller["mean_wait_change"]) == (2, None)


def test_a_twin_with_dates_refuses_a_history_on_another_clock():
    cluster = qw.Cluster(TWO_NODES, rules=qw.Rules((qw.Outage(0, 9),)))
    with pytest.raises(qw.InputError, match="another clock"):
        qw.replay(history(whole()), twin=qw.Twin(cluster, qw.POLICIES["easy"], epoch_s=10**9))


def test_every_job_of_an_exclusive_partition_has_a_node_to_itself():
    jobs = [whole(cpus=1, partition="p")] * 3
    assert starts(jobs, exclusive=frozenset({"p"})) == [0, 0, 50]


def test_an_exempt_job_counts_towards_a_limit_but_is_not_held_by_it():
    limit = qw.Limit(most=qw.Amounts(jobs=1), per=(), exempt=qw.Scope(qos=frozenset({"high"})))
    jobs = [
        whole(cpus=1, qos=qos, run_s=run_s)
        for qos, run_s in (("high", 9), ("low", 5), ("high", 20))
    ]
    assert starts(jobs, limits=(limit,)) == [0, 20, 0]


def test_a_limit_on_one_type_of_gpu_leaves_the_others_alone():
    nodes = (qw.Node("a", 4, gpus={"a100": 4}), qw.Node("h", 4, gpus={"h100": 4}))
    jobs = [whole(cpus=1, gpus=1, gpu_type=kind, user="u") for kind in ("h100", "h100", "a100")]
    limit = qw.Limit(most=qw.Amounts(gpus_of_type={"h100": 1}))
    assert starts(jobs, nodes=nodes, limits=(limit,)) == [0, 50, 0]


def test_a_qos_preempts_only_those_that_it_lists():
    qos = {"high": Qos(preempts=frozenset({"spot"})), "spot": Qos(preempt_mode="cancel")}
    policy = twin_policy(qw.Slurm(preemption=Preemption("qos", "requeue"), qos=qos))
    jobs = history(whole(qos="normal"), whole(qos="spot"), *[whole(qos="high", submit=10)] * 2)
    ran = qw.replay(jobs, policy, cluster=qw.Cluster(TWO_NODES)).jobs
    assert ran["start", "end", "preemptions"].rows() == [
        (0, 50, 0),
        (0, 10, 1),
        (10, 60, 0),
        (50, 100, 0),
    ]


def test_a_policy_that_preempts_replays_a_requeued_job_once_from_its_first_submission():
    runs = [
        ("7", 0, "PREEMPTED"),
        ("8", 5, "PREEMPTED"),
        ("7", 20, "COMPLETED"),
        ("7", 90, "FAILED"),
    ]
    jobs = history(*(whole(job_id=i, submit=submit, state=state) for i, submit, state in runs))
    policy = twin_policy(qw.Slurm(preemption=Preemption("partition", "requeue")))
    ran = qw.replay(jobs, policy, cluster=qw.Cluster(TWO_NODES)).jobs
    assert ran["row", "submit"].rows() == [(1, 5), (2, 0), (3, 90)]


@pytest.mark.parametrize("half_life_s", [1, 3600])
def test_a_gpu_is_billed_by_the_type_that_was_given(half_life_s):
    """With a half-life of a second, usage is also rescaled many times on the way."""
    nodes = (qw.Node("a", 4, gpus={"a100": 1}), qw.Node("h", 4, gpus={"h100": 1}))
    gpu_job = whole(gpus=1, partition="p", account="x", start=0, run_s=5000)
    jobs = history(
        gpu_job | {"user": "dear", "node_list": "h"},
        gpu_job | {"user": "cheap", "node_list": "a"},
        *(gpu_job | {"user": user, "start": 5000} for user in ("dear", "cheap")),
    )
    slurm = qw.Slurm(
        qw.Priority(fairshare=100, half_life_s=half_life_s, calc_period_s=60),
        partitions={"p": Partition(billing={"gres/gpu:a100": 1, "gres/gpu:h100": 3})},
    )
    found = qw.priorities(jobs, qw.Twin(qw.Cluster(nodes), twin_policy(slurm)), at=4000)
    assert found["priority"].to_list() == [50, 100]


def test_accounts_that_lead_round_in_a_circle_are_refused():
    circle = (Association("x", parent="y"), Association("y", parent="x"))
    with pytest.raises(qw.InputError, match="does not lead up to root"):
        starts([whole(account="x")], twin_policy(qw.Slurm(associations=circle)))


def test_a_held_job_keeps_its_age():
    """The first job is passed over on an empty machine, for as long as there is room ahead."""
    runs = [(0, 2500, 100), (1900, 1900, 600), (1900, 2600, 100)]
    log = history(
        *(whole(submit=s, start=start, run_s=r, limit_s=r, user=str(start)) for s, start, r in runs)
    )
    twin = qw.Twin(qw.Cluster.flat(4), qw.POLICIES["easy"], holds=True)
    held = qw.replay(log, twin=twin)
    assert held.jobs["released"].to_list() == [1200, 1900, 1900]
    assert qw.wait_causes(held).total_s["held"] == 1200
    late = replace(twin.cluster, rules=qw.Rules((qw.Outage(0, 5000),)))
    assert qw.replay(log, cluster=late, twin=twin).jobs["start"].to_list() == [5000, 5100, 5700]


@pytest.mark.parametrize("load", [0.5, 1.3, 2])
def test_load_repeats_or_drops_jobs_and_is_compared_on_those_in_both(load):
    site = qw.generate(nodes=20, days=10)
    schedule = qw.replay(site, load=load)
    assert len(schedule.jobs) == pytest.approx(load * len(site.jobs), rel=0.05)
    assert schedule.jobs["job_id"].is_unique().all()
    change = qw.compare(site, ["easy", qw.Variant("easy", load=load)])["mean_wait_change"][1]
    assert (change > 0) == (load > 1)
