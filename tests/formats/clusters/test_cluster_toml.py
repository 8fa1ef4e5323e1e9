import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import queuewright as qw
from queuewright import Cluster, InputError, Node, read_cluster
from queuewright.formats.clusters.cluster_toml import cluster_from, cluster_toml, document_of
from queuewright.model.topology import GpuLinks
from queuewright.model.tree import Tree

EXAMPLE = Path(__file__).parents[3] / "examples" / "cluster.toml"
NODES = '[[nodes]]\nnames = "n[1-2]"\ncpus = 4\n'


def test_the_example_is_read_whole():
    cluster = read_cluster(EXAMPLE)
    assert (len(cluster.nodes), cluster.cpus, cluster.gpus) == (80, 5632, 128)
    assert cluster.nodes[-1] == Node(
        *("gpu16", 96, 1_024_000, {"h100": 8}, {"ib"}, {"gpu"}),
        switch="leaf20",
        nic_gbps=3200,
        gpu_links=GpuLinks.uniform(8, "NV18"),
    )
    assert cluster.max_time_s == {"cpu": 259_200, "gpu": 172_800}


def test_several_files_add_up(tmp_path):
    (tmp_path / "more.toml").write_text(NODES)
    cluster = read_cluster(EXAMPLE, tmp_path / "more.toml")
    assert len(cluster.nodes) == 82


def test_a_file_from_windows_and_untyped_gpus_are_read(tmp_path):
    (tmp_path / "c.toml").write_text(NODES + "gpus = 2", encoding="utf-8-sig", newline="\r\n")
    assert read_cluster(tmp_path / "c.toml").gpus == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (NODES.replace("n[1-2]", ""), "nodes #1: Give either names"),
        ("[[nodes]]\nnames = n1", "not TOML.*line 2"),
        ("[nodes]\ncount = 2", "nodes: Write .*two brackets"),
        ("[[nodes]]\ncount = 2", "nodes #1: It needs cpus or gpus"),
        ("[[nodes]]\ncpus = 2", "nodes #1: Give either names"),
        (NODES + 'gpus = 2\ngpu_links = "NVLink"', "nodes #1: 'NVLINK' is no GPU link"),
        (NODES + '[network]\noversubscription = "two:one"', "network oversubscription"),
        (NODES + "[network]\nleaf = 4", "network leaf.*Choose from nodes_per_leaf"),
        ("version = 2\nnew = 1\n" + NODES, "reads version 1"),
        (NODES + "memory = 8", "nodes #1 memory.*Choose from names, count, cpus"),
        (NODES + "gpus = -1", "nodes #1 gpus"),
        (NODES * 2, "2 nodes named 'n1'"),
        (NODES.replace("1-2", "1-999999999"), "more than 200,000"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=f"c.toml.*{cause}"):
        read_cluster(tmp_path / "c.toml")


def test_a_limit_for_a_partition_without_nodes_is_pointed_out(survey):
    found = survey(NODES + 'partitions = ["cpu"]\n[max_time_h]\ncpuu = 1')
    assert found.contradictions == ["a: max_time_h names cpuu, which has no nodes."]


def test_six_lines_describe_a_small_fat_tree(survey):
    cluster = survey(
        "[[nodes]]\ncount = 16\ngpus = { h100 = 8 }\n"
        '[network]\nnodes_per_leaf = 4\noversubscription = "2:1"'
    ).cluster
    tree = Tree.of(cluster)
    assert (cluster.gpus, len(cluster.switches)) == (128, 5)
    assert (len(tree.path(0, 3)), len(tree.path(0, 4))) == (2, 4)
    assert tree.downlink_gbps[tree.parent[0]] == 2 * tree.uplink_gbps[tree.parent[0]] == 400


@pytest.mark.parametrize("name", ["slurm-captures/24.11/sacct.json", "hpc/swf/wagap-2013.swf.gz"])
def test_an_inferred_cluster_survives_as_a_document(data, name):
    cluster = qw.cluster_of(qw.read_history(data / name, timezone="UTC"))
    again = cluster_from(document_of(cluster), "twin.toml")
    assert (again.nodes, again.max_time_s) == (cluster.nodes, cluster.max_time_s)


LABELS = st.text('n019,[] "#\\\n', max_size=4)


@given(
    st.lists(
        st.builds(
            Node,
            name=LABELS,
            cpus=st.integers(0, 2),
            mem_mb=st.none() | st.integers(1, 10**11),
            gpus=st.dictionaries(LABELS, st.integers(1, 2), max_size=2),
            features=st.frozensets(LABELS, max_size=2),
            partitions=st.frozensets(LABELS, max_size=1),
            pooled=st.booleans(),
        ),
        min_size=1,
        unique_by=lambda node: node.name,
    ),
    st.dictionaries(LABELS, st.integers(1, 10**9), max_size=2),
)
def test_any_cluster_is_read_back_in_its_order(nodes, max_time_s):
    again = cluster_from(tomllib.loads(cluster_toml(Cluster(tuple(nodes), max_time_s))), "it")
    assert (list(again.nodes), again.max_time_s) == (nodes, max_time_s)
