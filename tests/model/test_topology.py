from collections import Counter

import pytest

from queuewright import Cluster, InputError, Node
from queuewright.model.topology import GpuLinks, Switch
from queuewright.model.tree import Tree


@pytest.fixture
def cluster():
    """A pod of h100 and one of a100, each with two leaves of four nodes."""
    switches, nodes = [Switch("core")], []
    for pod, gpu in enumerate(["h100", "a100"]):
        switches.append(Switch(f"pod{pod}", "core", 300))
        for leaf in (f"leaf{pod}a", f"leaf{pod}b"):
            switches.append(Switch(leaf, f"pod{pod}", 800, aggregators=64))
            labels = {"partitions": frozenset(["gpu"]), "switch": leaf, "nic_gbps": 400}
            nodes += [Node(f"{leaf}-{i}", 8, gpus={gpu: 8}, **labels) for i in range(4)]
    return Cluster(tuple(nodes), switches=tuple(switches))


def test_the_slowest_link_between_two_nodes_counts(cluster):
    tree = Tree.of(cluster)
    assert [(len(tree.path(0, other)), tree.gbps(0, other)) for other in (1, 4, 8)] == [
        *[(2, 400), (4, 400), (6, 300)]
    ]


def test_nodes_without_switches_share_one():
    tree = Tree.of(Cluster((Node("a", 1), Node("b", 1))))
    assert (tree.parent.tolist(), tree.gbps(0, 1)) == ([2, 2, -1], 100)


def test_new_nodes_fill_new_leaves_in_their_own_pod(cluster):
    grown = cluster.with_nodes("H100", 6)
    by_name = {switch.name: switch for switch in grown.switches}
    new = Counter(node.switch for node in grown.nodes if node not in cluster.nodes)
    assert (grown.gpus, sorted(new.values())) == (22 * 8, [2, 4])
    assert {(by_name[it].parent, by_name[it].uplink_gbps) for it in new} == {("pod0", 800)}
    assert (by_name["pod0"].uplink_gbps, by_name["pod1"].uplink_gbps) == (300 * 14 / 8, 300)


def test_a_doubled_cluster_has_twice_the_leaves(cluster):
    assert Counter(Counter(it.switch for it in cluster.scaled(2).nodes).values()) == {4: 8}
    assert len(cluster.scaled(2).scaled(2).switches) == 3 + 16
    assert cluster.scaled(1).switches == cluster.switches


def test_gpu_nodes_do_not_grow_into_a_leaf_made_for_cpu_nodes():
    nodes = [Node(f"c{i}", 1, switch="slow") for i in range(4)]
    nodes += [Node(f"g{i}", 1, gpus={"t4": 1}, switch="fast") for i in range(4)]
    switches = (Switch("top"), Switch("slow", "top", 10), Switch("fast", "top", 800))
    grown = Cluster(tuple(nodes), switches=switches).scaled(1.25)
    uplink = {switch.name: switch.uplink_gbps for switch in grown.switches}
    assert Counter((it.gpu_count, uplink[it.switch]) for it in grown.nodes) == {
        (0, 10): 5,
        (1, 800): 5,
    }


def test_switches_go_with_their_last_node(cluster):
    left = cluster.with_nodes("a100", -8)
    assert [switch.name for switch in left.switches] == ["core", "pod0", "leaf0a", "leaf0b"]


def test_a_partition_grows_in_the_mix_that_it_has(cluster):
    grown = cluster.with_nodes("gpu", 4)
    assert Counter(min(node.gpus) for node in grown.nodes) == {"h100": 10, "a100": 10}


TWO_MEANINGS = Cluster((Node("a", 1, gpus={"t4": 1}), Node("b", 1, partitions=frozenset(["t4"]))))


def test_a_prefix_settles_what_a_name_means():
    assert TWO_MEANINGS.with_nodes("gpu=t4", 2).gpus == 3
    assert TWO_MEANINGS.with_nodes("partition=t4", 2).gpus == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda it: it.with_nodes("v100", 1), "Choose from gpu=a100, gpu=h100, partition=gpu"),
        (lambda it: it.with_nodes("h100", -9), "only 8 nodes of h100"),
        (lambda it: it.with_nodes("h100", 10**9), "1 to 200,000 nodes"),
        (lambda _: TWO_MEANINGS.with_nodes("t4", 1), "Write gpu=t4 or partition=t4"),
        (
            lambda _: Cluster((Node("p", 1, gpus={"t4": 9}, pooled=True),)).with_nodes("t4", 1),
            "only their sum",
        ),
        (lambda it: Cluster(it.nodes), "under switch leaf0a, which is unknown"),
        (lambda _: Cluster((Node("a", 1),), switches=(Switch("s", "s"),)), "form a loop"),
        (lambda _: Node("a", 1, gpu_links=GpuLinks.uniform(2, "PIX")), "0 GPUs, and links for 2"),
    ],
)
def test_what_cannot_be_built_says_why(cluster, make, cause):
    with pytest.raises(InputError, match=cause):
        make(cluster)


@pytest.mark.parametrize(
    ("gpu", "gigabytes_both_ways"), [("h100", 900), ("A100-SXM4", 600), ("b200", 1800)]
)
def test_nvlink_rates_are_those_that_nvidia_states(gpu, gigabytes_both_ways):
    assert GpuLinks.usual(8, gpu).gbps(gpu)[0][1] == gigabytes_both_ways * 8 / 2
