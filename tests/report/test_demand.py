from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import queuewright as qw
from queuewright.forecast.given import with_given_types
from queuewright.forecast.supply import capacity, grown
from queuewright.model.twin import Twin
from queuewright.report.demand import demand_ahead
from tests.forecast.cases import HOUR

NODES = [qw.Node(f"{kind}-{i}", 8, gpus={kind: 4}) for kind in ("a100", "t4") for i in range(4)]
CLUSTER = qw.Cluster(tuple(NODES))


def site(days=17):
    """Each morning 24 jobs of 2 h want an a100 each, of 16. All day, 4 of 16 t4s are used."""
    day = np.arange(days) * 24 * HOUR
    mornings = pl.DataFrame({"submit": (day + 9 * HOUR).repeat(24), "gpu_type": "a100"})
    steady = pl.DataFrame({"submit": np.arange(days * 48) * HOUR // 2, "gpu_type": "t4"})
    jobs = pl.concat([mornings, steady]).sort("submit")
    jobs = jobs.with_columns(
        run_s=2 * HOUR, limit_s=2 * HOUR, gpus=1, cpus=1, nodes=1, user=pl.lit("ann")
    )
    ran = qw.replay(qw.History(jobs), cluster=CLUSTER)
    return qw.History(ran.jobs.with_columns(ran.table()["node_list"]), cluster=CLUSTER)


@pytest.fixture(scope="module")
def history():
    return site()


def test_the_type_that_runs_short_is_named_with_the_gpus_that_cure_it(history):
    section = demand_ahead(history, CLUSTER, None)
    a100, t4 = sorted(section.outlook.prospects, key=lambda it: it.name)
    assert (a100.capacity, a100.chance_short, t4.chance_short) == (16, 1, 0)
    assert a100.hours_short == pytest.approx(4, abs=1)  # two hours on each of two days
    assert (a100.expected.long_wait_s, t4.expected.long_wait_s) == (2 * HOUR, 0)
    assert (a100.expected.more_gpus, t4.expected.more_gpus) == (8, 0)
    assert t4.forecast == pytest.approx(4, abs=0.2)
    assert "a100 GPUs are likely to run short. It would take 8 more a100" in " ".join(
        section.sentences
    )
    assert {(it["asked"], it["given"], it["jobs"]) for it in section.flows} == {
        ("a100", "a100", 17 * 24),
        ("t4", "t4", 17 * 48),
    }


def test_gpus_are_not_offered_for_waits_that_the_twins_limit_causes(history):
    limited = replace(CLUSTER, rules=CLUSTER.rules.with_user_limit("gpus", 12))
    section = demand_ahead(history, limited, Twin(limited, qw.POLICIES["easy"]))
    assert {it["name"]: it["more"] for it in section.rows}["a100"] == "no cure"
    assert "look at limits" in section.sentences[-1]


def test_a_history_that_cannot_support_it_says_what_would(history):
    assert "needs 8 days" in demand_ahead(site(days=3), CLUSTER, None).locked
    unplaced = qw.History(history.jobs.drop("start", "end", "node_list"))
    assert "Give --cluster" in demand_ahead(unplaced, qw.cluster_of(unplaced), None).sentences[0]
    cpus_only = qw.History(history.jobs.with_columns(gpus=0))
    assert "AllocTRES" in demand_ahead(cpus_only, CLUSTER, None).locked


def test_names_stay_text_in_the_page(history, tmp_path):
    name = pl.lit("<img src=x>")
    jobs = history.jobs.with_columns(gpu_type=name, gpu_type_given=name)
    qw.write_report(qw.History(jobs), tmp_path / "report.html", quick=True)
    page = (tmp_path / "report.html").read_text()
    assert 'data-figure="demand0"' in page
    assert 'data-figure="flows"' in page
    assert "<img src=x>" not in page


def test_a_jobs_type_is_that_of_its_nodes_where_all_are_known():
    lists = ["a100-[0-1]", "t4-0,a100-3", "t4-0,gone", None]
    history = qw.History(pl.DataFrame({"submit": 0, "gpus": 2, "node_list": lists}))
    given = with_given_types(history, CLUSTER).jobs["gpu_type_given"]
    assert given.to_list() == ["a100", "a100,t4", None, None]


def test_a_cluster_grows_by_whole_nodes_and_a_pool_by_gpus():
    larger = grown(CLUSTER, "type", "A100", 0.05)
    assert [capacity(larger, "type", it) for it in ("a100", "t4")] == [20, 16]
    assert grown(qw.Cluster.flat(100, 30), "all", "all GPUs", 0.05).gpus == 32
