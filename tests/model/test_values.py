from datetime import datetime, timedelta

import polars as pl
import pytest

from queuewright import Cluster, History, InputError, Node, Outage, Policy


def test_a_history_fills_in_what_a_table_lacks():
    history = History(pl.DataFrame({"submit": [0], "start": [5], "end": [12], "user": [1001]}))
    assert history.jobs.select("job_id", "run_s", "gpus", "user").row(0) == ("1", 7, 0, "1001")
    assert not history.has("limit_s")


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"start": [1]}, "needs a `submit`"),
        ({"submit": [0, None]}, "Job 2 .* no submit time"),
        ({"submit": [9], "start": [1]}, "starts before"),
        ({"submit": [0], "start": [5], "end": [4]}, "out of range"),
        ({"submit": [0], "cpus": [-1]}, "out of range"),
        ({"submit": [0], "gpus": [float("nan")]}, "out of range"),
        ({"submit": [2**62]}, "out of range"),
        ({"submit": [0], "run_s": [timedelta(seconds=9)]}, "in seconds"),
        ({"submit": [0], "cpus": [0.5]}, "whole numbers"),
        ({"submit": ["noon"]}, "wrong type"),
        ({"submit": [datetime(2026, 1, 1)]}, "in seconds"),
    ],
)
def test_a_history_refuses_impossible_jobs(columns, cause):
    with pytest.raises(InputError, match=cause):
        History(pl.DataFrame(columns))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Cluster(()), "needs 1 to"),
        (lambda: Cluster((Node("a", 1), Node("a", 2))), "2 nodes named 'a'"),
        (lambda: Node("a", -1), "Node a"),
        (lambda: Node("a", 1, gpus={"h100": 0.5}), "Node a"),
        (lambda: Node("a", 1, gpus=8), "by type"),
        (lambda: Outage(0, 2**63), "before the year"),
        (lambda: Outage(5, 5), "end after"),
        (lambda: Cluster.flat(4).scaled(0), "above 0%"),
        (lambda: Policy.of("fifo"), "Choose from fcfs, easy"),
    ],
)
def test_impossible_values_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_scaling_multiplies_each_kind_of_node():
    nodes = [Node(f"c{i}", 10) for i in range(8)] + [
        Node(f"g{i}", 4, gpus={"a": 2}) for i in range(4)
    ]
    cluster = Cluster(tuple(nodes))
    assert (cluster.scaled(1.25).cpus, cluster.scaled(1.25).gpus) == (120, 10)
    assert (cluster.scaled(0.5).cpus, cluster.scaled(0.5).gpus) == (48, 4)
    assert cluster.scaled(1).nodes == cluster.nodes
    assert Cluster.flat(100, 8).scaled(1.25).nodes[0].gpus == {"": 10}


def test_more_capacity_never_means_less_of_anything():
    nodes = [Node(f"c{i}", 8, mem_mb=1 + i % 3) for i in range(7)]
    cluster = Cluster((*nodes, *(Node(f"g{i}", 8, gpus={"a": 4}) for i in range(4))))
    sizes = [cluster.scaled(percent / 100) for percent in range(50, 200, 5)]
    for resource in ("cpus", "gpus"):
        amounts = [getattr(size, resource) for size in sizes]
        assert amounts == sorted(amounts)
    assert cluster.scaled(2).scaled(2).gpus == 64


def test_scaling_works_where_no_two_nodes_are_alike():
    cluster = Cluster(tuple(Node(f"n{i}", 8, mem_mb=1000 + i) for i in range(20)))
    assert len(cluster.scaled(1.25).nodes) == 25
