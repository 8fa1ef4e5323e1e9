from pathlib import Path

import pytest

from queuewright import InputError, Node, read_cluster

EXAMPLE = Path(__file__).parents[3] / "examples" / "cluster.toml"
NODES = '[[nodes]]\nnames = "n[1-2]"\ncpus = 4\n'


def test_the_example_is_read_whole():
    cluster = read_cluster(EXAMPLE)
    assert (len(cluster.nodes), cluster.cpus, cluster.gpus) == (80, 5632, 128)
    assert cluster.nodes[-1] == Node("gpu16", 96, 1_024_000, {"h100": 8}, {"ib"}, {"gpu"})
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
        ("", "needs 1 to"),
        (NODES.replace("n[1-2]", ""), "nodes #1 names"),
        (NODES + 'partitions = ["cpu"]\n[max_time_h]\ncpuu = 1', "partition cpuu"),
        ("NodeName=n[1-2] CPUs=4", "not TOML.*line 1"),
        (NODES + "memory = 8", "nodes #1 memory.*Choose from names, cpus, mem_gb"),
        (NODES + "gpus = -1", "nodes #1 gpus"),
        (NODES * 2, "2 nodes named 'n1'"),
        (NODES.replace("1-2", "1-999999999"), "more than 200,000"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=f"c.toml.*{cause}"):
        read_cluster(tmp_path / "c.toml")
