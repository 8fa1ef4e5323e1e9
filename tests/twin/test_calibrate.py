"""Calibration finds rules that a generated log hides, and makes none up."""

from dataclasses import replace

import polars as pl
import pytest

import queuewright as qw
from queuewright.model.rules import MAX_SECONDS
from queuewright.model.slurm import Settings
from queuewright.simulation.replay import with_rules
from tests.hidden_sites import DAY_S, HOUR_S, hidden_site
from tests.sites import history


def log_of(cluster, *, stated=None, named=False, days=40, load=0.8, seed=3):
    """What EASY did with some generated jobs, under the cluster's rules."""
    jobs = qw.generate(nodes=24, days=days, load=load, seed=seed).jobs.filter(pl.col("gpus") == 0)
    jobs = jobs.select("user", "submit", "run_s", "limit_s", "cpus", *["nodes"] * named)
    jobs = jobs.with_columns(pl.col("submit") - pl.min("submit"))
    ran = qw.replay(qw.History(jobs), cluster=cluster)
    logged = ran.jobs.drop("eligible")
    logged = logged.with_columns(ran.table()["node_list"]) if named else logged
    return qw.History(logged, cluster=stated or replace(cluster, rules=qw.Rules()))


def pool(**rules):
    return replace(qw.Cluster.flat(960), rules=qw.Rules(**rules))


def error(log, twin):
    return qw.fidelity(qw.recorded(log), qw.replay(log, twin=twin)).error


def test_a_site_with_no_rules_gets_none_and_no_holds():
    log = log_of(pool())
    twin = qw.calibrate(log)
    assert (twin.cluster.rules, twin.holds, error(log, twin)) == (qw.Rules(), False, 0)


@pytest.mark.parametrize("most", [qw.Amounts(jobs=9), qw.Amounts(cpus=300)])
def test_a_limit_for_each_user_is_found_exactly(most):
    log = log_of(pool(limits=(qw.Limit(most=most),)))
    twin = qw.calibrate(log)
    assert [replace(it, evidence="") for it in twin.cluster.rules.limits] == [qw.Limit(most=most)]
    assert error(log, twin) == 0


@pytest.mark.parametrize("drain_s", [0, 3 * DAY_S])
def test_an_outage_is_found_with_its_drain(drain_s):
    true = qw.Outage(20 * DAY_S, 21 * DAY_S, drain_s=drain_s)
    (found,) = qw.calibrate(log_of(pool(outages=(true,)))).cluster.rules.outages
    assert found.end == true.end
    assert abs(found.start - true.start) < 6 * HOUR_S
    assert (found.drain_s > DAY_S / 2) == bool(drain_s)
    assert "could have" in found.evidence


def test_a_pool_that_grew_is_smaller_until_then():
    log = log_of(pool(outages=(qw.Outage(-MAX_SECONDS, 20 * DAY_S, share=0.25),)), load=0.65)
    twin = qw.calibrate(log)
    longest = max(twin.cluster.rules.outages, key=lambda outage: outage.end - outage.start)
    assert longest.share == pytest.approx(0.25, abs=0.011)
    assert abs(longest.end - 20 * DAY_S) <= 2 * DAY_S
    assert error(log, twin) < 0.15 < 0.4 < error(log, None)


def test_nodes_that_were_down_are_named():
    nodes = tuple(qw.Node(f"n{i:02}", 64) for i in range(15))
    down = qw.Outage(10 * DAY_S, 25 * DAY_S, frozenset({"n03", "n04", "n09"}))
    log = log_of(qw.Cluster(nodes, rules=qw.Rules((down,))), named=True, load=0.65)
    outages = qw.calibrate(log).cluster.rules.outages
    assert {node for outage in outages for node in outage.nodes} == down.nodes
    assert all(down.start <= it.start < it.end < down.end + DAY_S for it in outages)


def test_partitions_with_hardware_of_their_own_get_a_pool_each():
    logs = {"a": log_of(pool(), seed=3), "b": log_of(qw.Cluster.flat(800), seed=4, load=0.7)}
    jobs = pl.concat(log.jobs.with_columns(partition=pl.lit(name)) for name, log in logs.items())
    twin = qw.calibrate(qw.History(jobs, cluster=qw.Cluster.flat(1760)))
    assert [(n.partitions, n.cpus) for n in twin.cluster.nodes] == [({"a"}, 960), ({"b"}, 800)]


@pytest.mark.parametrize("held", [0, 0.05])
def test_what_ifs_come_true(held):
    site = hidden_site(1, held=held, days=60)
    twin = qw.calibrate(site.log)
    for policy, capacity in ((None, 1.25), ("sjf", 1)):
        schedule = qw.replay(site.log, policy, cluster=twin.cluster.scaled(capacity), twin=twin)
        truth_s = site.mean_wait_s(policy, capacity)
        assert schedule.jobs["wait_s"].mean() == pytest.approx(truth_s, rel=0.2)
    found = qw.recorded(site.log, twin=twin).held_share
    assert site.held_share / 2 <= found < site.held_share + 0.05


def test_the_twin_is_the_same_on_any_number_of_workers(tmp_path):
    log = hidden_site(2, held=0.05, days=30).log
    for workers in (1, 3):
        qw.write_twin(qw.calibrate(log, workers=workers), tmp_path / str(workers))
    assert (tmp_path / "1").read_text() == (tmp_path / "3").read_text()


def test_a_real_log_is_matched_far_better_than_by_plain_easy(data, tmp_path):
    log = qw.read_history(data / "hpc/swf/KTH-SP2-1996-2.1-cln.swf.gz")
    qw.write_twin(qw.calibrate(log), tmp_path / "twin.toml")
    twin = qw.read_twin(tmp_path / "twin.toml")
    assert error(log, twin) < 0.55 * error(log, None)
    assert 0 < qw.recorded(log, twin=twin).held_share < 0.5
    rules = (*twin.cluster.rules.outages, *twin.cluster.rules.limits)
    assert len(rules) < len(log.jobs) / 50
    assert all(rule.evidence for rule in rules)


def test_a_log_with_eligible_times_gets_no_holds():
    site = hidden_site(1, held=0.05, days=30)
    log = replace(site.log, jobs=site.log.jobs.with_columns(site.jobs.jobs["eligible"]))
    assert not qw.calibrate(log).holds


def test_jobs_whose_start_is_not_known_are_not_taken_for_lost_capacity():
    log = log_of(pool(), load=0.7)
    unknown = (pl.col("start") == pl.col("submit")) & (pl.col("cpus") >= 64)
    jobs = log.jobs.with_columns(pl.when(~unknown).then(pl.col("start", "end")))
    assert jobs["start"].null_count() > 50
    assert qw.calibrate(replace(log, jobs=jobs)).cluster.rules == qw.Rules()


@pytest.mark.parametrize(
    ("job", "why"),
    [({"run_s": 5}, "does not record when"), ({"start": 1, "end": 9}, "too short")],
)
def test_a_history_that_cannot_be_calibrated_on_says_so_and_gets_a_report(tmp_path, job, why):
    with pytest.raises(qw.InputError, match=why):
        qw.calibrate(history(job, job))
    study = qw.write_report(history(job, job), tmp_path / "report.html")
    assert study.twin is None
    assert why in (tmp_path / "report.html").read_text()


def test_a_stated_limit_counts_only_since_the_record_last_went_past_it():
    runs = [(0, 10), (5, 20), (30, 40), (40, 50)]
    log = history(*({"user": "u", "start": start, "end": end} for start, end in runs))
    limits = (qw.Limit(most=qw.Amounts(jobs=1)), qw.Limit(most=qw.Amounts(cpus=2)))
    twin = qw.calibrate(log, settings=Settings(rules=qw.Rules(limits=limits), has_priorities=True))
    assert twin.cluster.rules.limits == (replace(limits[0], start=6), limits[1])
    assert with_rules(log, log.cluster, twin, qw.Rules(limits=limits)).rules == twin.cluster.rules
    assert "goes past 1 of the stated limits" in " ".join(twin.notes)
