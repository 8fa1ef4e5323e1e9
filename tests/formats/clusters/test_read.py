"""What holds for every kind of cluster file."""

import gzip
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queuewright import InputError, read_cluster
from queuewright.cli.results.cluster import of_survey
from queuewright.formats.clusters.read import survey_cluster
from queuewright.formats.clusters.write import write_cluster
from tests.formats.clusters import samples


def understood(cluster):
    """All that was read, apart from letter case."""
    nodes = [
        vars(it) | {"features": sorted(it.features), "partitions": sorted(it.partitions)}
        for it in cluster.nodes
    ]
    return repr((nodes, cluster.switches, cluster.max_time_s)).lower()


@pytest.mark.parametrize("kind", samples.WITH_NODES)
def test_each_list_of_nodes_is_recognised_without_its_name(survey, kind):
    found = survey(samples.ALL[kind])
    assert [(n.name, n.cpus, n.mem_mb, n.gpus, n.partitions) for n in found.cluster.nodes] == [
        ("c1", 16, 65536, {}, {"cpu"}),
        ("c2", 16, 65536, {}, {"cpu"}),
        ("g1", 16, 65536, {"h100": 2}, {"gpu"}),
        ("g2", 16, 65536, {"h100": 2}, {"gpu"}),
    ]
    assert not found.contradictions


@pytest.mark.parametrize("kind", samples.WITH_SWITCHES)
@pytest.mark.parametrize("order", [1, -1])
def test_each_kind_of_topology_gives_the_same_tree(survey, kind, order):
    found = survey(*[samples.SLURM_CONF, samples.ALL[kind]][::order])
    assert [node.switch for node in found.cluster.nodes] == ["s1", "s1", "s2", "s2"]
    parent = {switch.name: switch.parent for switch in found.cluster.switches}
    assert parent["s1"] == parent["s2"]
    assert parent[parent["s1"]] is None
    assert not found.contradictions


SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "empty lines": lambda text: re.sub(r"(?<!\\)\n", "\n\n", f"\n{text}").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
    "a title": lambda text: f"Our cluster, 2025\n[me@login ~]$ cat it\n\n{text}".encode(),
    "a page's markup": lambda text: f"```\n\x1b[1m{text}\n```".replace(" ", "\xa0").encode(),
    "lower case": lambda text: text.lower().encode(),
    "upper case": lambda text: text.upper().encode(),
}
# These formats forbid it, and the message says so.
STRICT = {
    ("cluster.toml", "a title"): "not TOML.*line 1",
    ("cluster.toml", "upper case"): "no such key",
    ("topology.yaml", "a title"): "not a topology.yaml",
    ("node JSON", "upper case"): "lists no nodes",
    ("pbsnodes JSON", "upper case"): "lists no nodes",
}


@pytest.mark.parametrize("kind", samples.ALL)
def test_a_file_as_people_save_it_gives_the_same_cluster(survey, kind):
    expected = understood(survey(samples.ALL[kind]).cluster)
    for way, saved in SAVED_AS.items():
        Path("saved").write_bytes(saved(samples.ALL[kind]))
        if cause := STRICT.get((kind, way)):
            with pytest.raises(InputError, match=cause):
                read_cluster("saved")
        else:
            assert understood(read_cluster("saved")) == expected, way


@pytest.mark.parametrize("separator", [";", "\t", "|", ", "])
def test_a_table_may_have_any_separator(survey, separator):
    expected = survey(samples.TABLE).cluster.nodes
    assert survey(samples.TABLE.replace(",", separator)).cluster.nodes == expected


@pytest.mark.parametrize(
    ("title", "cell", "mem_mb"),
    [
        ("Memory", "512G", 524_288),
        ("RAM", "1.5 TiB", 1_572_864),
        ("RAM (GB)", "512", 524_288),
        ("MEMORY", "515000", 515_000),
        ("MEMORY", "1", None),
    ],
)
def test_memory_is_read_in_its_unit(survey, title, cell, mem_mb):
    assert survey(f"node,cpus,{title}\nn1,64,{cell}\n").cluster.nodes[0].mem_mb == mem_mb


def test_a_row_of_totals_is_no_node(survey):
    assert survey(samples.TABLE + "Total,64,256,4,,\n").cluster.cpus == 64


PIECES = st.sampled_from(
    [
        *("", "\n", " ", "\t", ",", "=", '"', "[", "]", "{", "}", ":", "#", "\\", "-", "*", "^"),
        *("0", "-1", "1.5", "1e999", "9" * 30, "nan", "²", "\x00", "\u2028", "null", "true"),
        *("DEFAULT", "ALL", "g1", "top", "s1", "[1-3]", "gpu", "X", "GPU0", "Include a\n"),
    ]
)


@pytest.mark.parametrize("kind", samples.ALL)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(st.tuples(st.integers(0, 999), PIECES | st.text(max_size=3)), max_size=4))
def test_any_damage_gives_a_cluster_that_can_be_saved_or_our_error(survey, kind, edits):
    words = re.findall(r"\w+|\W", samples.ALL[kind])
    for place, piece in edits:
        words[place * 7919 % len(words)] = piece
    try:
        found = survey("".join(words), *[samples.TOPOLOGY_CONF] * (len(edits) % 2))
    except InputError:
        return
    of_survey(found, None)
    write_cluster(found.cluster, "saved.toml")
    assert understood(read_cluster("saved.toml")) == understood(found.cluster)
    with suppress(InputError):
        write_cluster(found.cluster, "topology.conf")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "a: It is empty"),
        ("PK\x03\x04\0\0", "not text"),
        ("job_id,name,cpus,submit\n1,x,4,0\n", "no description of a cluster"),
        ('{"jobs": []}', "JSON that lists no nodes"),
        (samples.NODE_JSON[:-30], "not a list of nodes in JSON"),
        ("ClusterName=lab\n", "No node is described"),
        (samples.TABLE + "g1,32,64,2,h100,gpu\n", "line 6: Node g1 has another size"),
        (samples.TABLE + "g3,1.024,64,2,h100,gpu\n", "line 6: '1.024' is not a number of cpus"),
        ("node,cpus,memory\nn1,64,512\n", "line 2: Memory of 512 may be MB or GB"),
        (samples.TABLE + "g3,16\ng4,16,64,2,h100,gpu\n", "rows that do not fit"),
        (samples.TABLE + "g3,,64,2,h100,gpu\n", "line 6: The node's CPUs are left empty"),
        (samples.TABLE + "g 3,16,64,2,h100,gpu\n", "line 6: The row needs a node's name"),
        (f"{'a' * 24},T4,n/a,512,2\n{'b' * 24},T4,96,512,2\n", "line 1: 'n/a' is not a number"),
        (samples.SINFO.replace("16 ", "16+"), "Run sinfo with -N"),
        (samples.PBSNODES + "g3\n     state = free\n", "node g3: It has no np"),
        (samples.PBSNODES * 2, "line 45: Node c1 is listed twice"),
        (samples.NVIDIA_SMI.split("GPU1\tNV18")[0], "cut off"),
        (samples.NVIDIA_SMI * 2, "line 10: The row of GPU0 is out of place"),
        (samples.NVIDIA_SMI.replace("GPU1\tNV18", "GPU1\tSYS"), "same both ways"),
        (samples.IBNETDISCOVER.split('Switch\t40 "S-top')[0], "cut off"),
        ("- topology: &a x\n- topology: *a\n", "aliases"),
        (samples.TOPOLOGY_YAML.replace("c[1-2]", '"\\ud800"'), "not a topology.yaml"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(survey, text, cause):
    with pytest.raises(InputError, match=cause):
        survey(text)


def test_a_folder_stands_for_slurms_files_in_it(survey):
    named = survey(slurm_conf=samples.SLURM_CONF, topology_conf=samples.TOPOLOGY_CONF)
    assert survey_cluster(".").cluster.nodes == named.cluster.nodes


def packed(head, filler):
    """10 GB in 10 MB."""
    return gzip.compress(head.encode()) + gzip.compress(filler * (10**7 // len(filler))) * 1000


BOMBS = {
    "range": (b"NodeName=n[1-999999999]", "more than 200,000"),
    "product": (b"SwitchName=s Nodes=a[1-200000]b[" + b"1," * 100 + b"1]", "more than 200,000"),
    "long names": (b"NodeName=" + b"n" * 10**6 + b"[1-200000]", "longer than"),
    "many lines": (b"NodeName=n[1-200000]\n" * 10_000, "past 200,000"),
    "many switches": (b"SwitchName=s Nodes=n[1-200000]\n" * 10_000, "past 2,000,000"),
    "devices": (b"Name=gpu File=/dev/nvidia[0-999999999]", "more than 200,000"),
    "counts": (b"[[nodes]]\ncount = 200000\ncpus = 1\n" * 10_000, "more than 200,000"),
    "virtual clusters": (b"vc,num\na,999999999\n", "more than 200,000"),
    "loop": (b"Include loop", "makes a loop"),
    "fan": (b"Include fan1\n" * 9, "1,000 Includes"),
    "fan1": (b"Include fan2\n" * 999, "1,000 Includes"),
    "fan2": (b"Include none\n" * 9, "No node"),
    "none": (b"ClusterName=x", "No node"),
    "nested JSON": (b'{"meta":' + b"[" * 10**6 + b"}", "not a list of nodes"),
    "nested YAML": (b"- topology: " + b"[" * 10**6, "not a topology.yaml"),
    "nested TOML": (b"nodes = " + b"[" * 10**5, "not TOML"),
    "packed lines": (packed("NodeName=n1\n", b"\n"), "holds more than"),
    "packed line": (packed("NodeName=n1 ", b"a=1 "), "holds more than"),
}
UNDER_A_CAP = """
import resource, sys
from queuewright import InputError, read_cluster
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[1:]:
    try:
        read_cluster(path)
    except InputError as error:
        print(repr(str(error)))
"""


def test_bombs_are_refused_within_a_gigabyte(tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    for name, (content, _) in BOMBS.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", UNDER_A_CAP, *BOMBS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for message, (_, cause) in zip(done.stdout.splitlines(), BOMBS.values(), strict=True):
        assert cause in message
