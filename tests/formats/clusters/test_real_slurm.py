"""Against a real slurmctld, in a network namespace that has only a loopback device."""

import os
import re

import pytest

from queuewright import Cluster, Node, read_cluster
from queuewright.formats.clusters.write import write_cluster
from queuewright.model.hostlist import fold
from queuewright.model.topology import Switch
from tests.slurm_lab.lab import why_unavailable
from tests.slurm_lab.sandbox import HOST, Sandbox

SETTINGS = f"""\
ClusterName=lab
SlurmctldHost={HOST}(127.0.0.1)
AuthInfo=socket=/run/munge.sock
StateSaveLocation=/run
MailProg=/bin/true
SelectType=select/cons_tres
GresTypes=gpu,mps
"""
MUNGED = "munged -F -f --socket=/run/munge.sock --pid-file=/run/munge.pid --seed-file=/run/seed"
LISTENING = "for _ in $(seq 600); do ss -ln | grep -q {} && exit; sleep .05; done; exit 1"


class Slurm:
    def __init__(self, box):
        self._box, self._conf = box, box.folder / "slurm.conf"
        self._conf.write_text(SETTINGS)

    def scontrol(self, *words):
        return self._box.run("env", f"SLURM_CONF={self._conf}", "scontrol", "--all", *words)

    def start(self, lines):
        """Its log. What scontrol then shows is saved beside slurm.conf."""

        def on_loopback(line):  # so that Slurm has no name to look up
            count = len(self.scontrol("show", "hostnames", line[1]).split())
            return f"{line[0]} NodeAddr={','.join(['127.0.0.1'] * count)}"

        box, folder = self._box, self._box.folder
        lines = re.sub(r"(?im)^NodeName=(?!DEFAULT)(\S+)", on_loopback, lines)
        tree = "TopologyPlugin=topology/tree\n" * (folder / "topology.conf").exists()
        self._conf.write_text(SETTINGS + tree + lines)
        (folder / "key").write_bytes(os.urandom(1024))
        (folder / "key").chmod(0o600)
        box.start("munged", *MUNGED.split(), f"--key-file={folder / 'key'}")
        box.run("sh", "-c", LISTENING.format("munge.sock"))
        box.start("slurmctld", "slurmctld", "-D", "-i", "-f", self._conf)
        box.run("sh", "-c", LISTENING.format(":6817"))
        for what in ("nodes", "partition", "topology"):
            (folder / what).write_text(self.scontrol("show", what))
        return (folder / "slurmctld.log").read_text()


@pytest.fixture
def slurm(missing, tmp_path):
    if reason := why_unavailable():
        missing(reason)
    with Sandbox(tmp_path, users=(), speed=1) as box:
        yield Slurm(box)


def assert_read_as_slurm_does(folder):
    ours, slurms = read_cluster(folder / "slurm.conf"), read_cluster(folder / "nodes")
    assert ours.nodes == slurms.nodes
    assert ours.max_time_s == read_cluster(folder / "nodes", folder / "partition").max_time_s


def test_odd_lines_mean_what_slurm_takes_them_to(slurm, tmp_path):
    (tmp_path / "more.conf").write_text("PartitionName=every Nodes=sy,a1 MaxTime=1-2:3\n")
    slurm.start(
        """\
NodeName=a1 CPUs=96 Procs=48 Sockets=2 CoresPerSocket=24 ThreadsPerCore=2
NodeName=a2 CPUs=30 Sockets=2 CoresPerSocket=24 ThreadsPerCore=2 Weight=7
NodeName=a3 Boards=2 SocketsPerBoard=2 CoresPerSocket=4 ThreadsPerCore=2 CoreSpecCount=1
nodename=a4 boards=2 sockets=4 corespersocket=4 gres=gpu:2,mps:200 feature=x
NodeName=a5 CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 CoreSpecCount=1 Features=y,x
NodeName=a6 CPUs=16 State=FUTURE
NodeName=a7 Procs=16 RealMemory=2k MemSpecLimit=100 Gres=gpu:1080:2,gpu:a100 Features=z
NodeName=a10 CPUs=16 CpuSpecList=0-2,5
NodeName=DEFAULT CPUs=40 Feature=d
NodeName=r[1-2]b[08-10] Procs=20
NodeName=DEFAULT RealMemory=5000
NodeName=b2 Sockets=2 CoresPerSocket=8 \\
    Features="e" # Weight=3
NodeName=b3 CPUs = 4 CPUs=6
NodeSet=sx Feature=x
NodeSet=sy Nodes=r1b[08-09] Feature=z
PartitionName=DEFAULT MaxTime=1-2 Nodes=a1
PartitionName=p Nodes=sx,sy,a2
PartitionName=q MaxTime=1:30
PartitionName=r Nodes="" MaxTime=infinite
include more.conf
""",
    )
    assert_read_as_slurm_does(tmp_path)


@pytest.mark.parametrize("site", ["circe", "cirrus", "ub-medium"])
def test_slurm_agrees_on_a_real_site_and_takes_our_topology(data, slurm, tmp_path, site):
    cluster = read_cluster(data / "hpc/slurm-conf" / site)
    write_cluster(cluster, tmp_path / "topology.conf")
    text = (data / "hpc/slurm-conf" / site / "slurm.conf").read_text()
    lines = "\n".join(re.findall(r"(?m)^(?:Node|Partition)Name=.*", text))
    log = slurm.start(re.sub(r"(?i) (Allow\w+|QOS|TRES\w+)=\S+", "", lines) + "\n")
    assert "WARNING" not in log
    assert_read_as_slurm_does(tmp_path)
    shown = {node.name: node.switch for node in read_cluster(tmp_path / "topology").nodes}
    assert len(shown) == len(cluster.nodes)
    assert all(shown[node.name] == node.switch for node in cluster.nodes if node.switch)


def test_slurm_takes_a_tree_that_breaks_its_rules(slurm, tmp_path):
    """A switch over both nodes and switches, one over nothing, and names with spaces."""
    switches = (Switch("top"), Switch("a b", "top"), Switch("a#b", "top"), Switch("bare", "top"))
    places = {"n1-ib": "a b", "n2-ib": "a b", "n3": "a#b", "n4": "top", "n5": None}
    nodes = tuple(Node(name, 1, switch=switch) for name, switch in places.items())
    write_cluster(Cluster(nodes, switches=switches), tmp_path / "topology.conf")
    log = slurm.start(f"NodeName={fold(places)}\nPartitionName=p Nodes=ALL\n")
    assert not re.search("WARNING|TOPOLOGY: warning", log)
    first, second, third, fourth, fifth = (
        it.switch for it in read_cluster(tmp_path / "topology").nodes
    )
    assert first == second != third != fourth == fifth


def test_slurm_expands_what_we_fold(slurm):
    names = ["n9", "n10", "n09", "n010", "r1n1-ib", "r1n2-ib", "login"]
    names += [f"big{number}" for number in range(70_000)]
    assert sorted(slurm.scontrol("show", "hostnames", fold(names)).split()) == sorted(names)
