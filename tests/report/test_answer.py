"""The top of the report claims no more than the history can bear."""

from dataclasses import replace

import pytest

import queuewright as qw
from queuewright.analysis.study import study
from queuewright.report import accounting, answer
from tests.sites import history


@pytest.fixture(scope="module")
def kth(data):
    return qw.read_history(data / "reference" / "kth-sp2.swf.gz")


def titles(found):
    return [suggestion.title.split(" (")[0] for suggestion in answer.suggestions(found)]


def test_changes_are_suggested_largest_first(kth):
    assert titles(study(kth))[0] == "Order the queue by wfp3"


def test_limits_are_not_blamed_where_the_history_has_none(kth):
    found = study(replace(kth, jobs=kth.jobs.drop("limit_s")))
    assert found.replays.accurate_limits is None
    assert "Get users to give accurate time limits" not in titles(found)


@pytest.mark.parametrize(
    ("cpus", "doubt"),
    [(12, "has no room for"), (400, "hardly wait"), (150, "far from the recorded")],
)
def test_nothing_is_suggested_from_a_replay_unlike_the_site(kth, cpus, doubt):
    found = study(kth, qw.Cluster.flat(cpus))
    assert titles(found) == []
    assert doubt in answer.sentences(found)[-1]


def test_a_gain_that_the_site_already_has_is_not_suggested(kth):
    found = study(replace(kth, jobs=qw.replay(kth, "wfp3").jobs))
    assert found.replays.best_order.helps
    assert titles(found) == []
    assert "already does better" in answer.sentences(found)[-1]


def test_jobs_that_never_started_are_part_of_the_answer():
    cancelled = {"state": "CANCELLED", "end": 3600}
    jobs = history({"start": 0, "end": 7200}, {"state": "PENDING"}, cancelled)
    assert answer.sentences(study(jobs)) == [
        "The one job that ran did not have to wait.",
        "Besides, 2 jobs waited 1.5\N{NO-BREAK SPACE}h on average and never started.",
    ]


def test_a_description_with_other_node_names_is_pointed_out():
    jobs = history({"start": 5, "run_s": 5, "nodes": 1, "node_list": "old1"})
    found = study(jobs, qw.Cluster((qw.Node("new1", 1), qw.Node("new2", 1))))
    assert "nodes that the cluster's description lacks" in accounting.of_study(found)[-1]
