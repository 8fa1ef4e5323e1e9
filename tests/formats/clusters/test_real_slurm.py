"""Against a real slurmctld, in a network namespace that has only a loopback device."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from queuewright import Cluster, Node, read_cluster
from queuewright.formats.clusters.write import write_cluster
from queuewright.model.hostlist import fold
from queuewright.model.topology import Switch

ASK = """
ip link set lo up; ip addr add 127.0.0.2/8 dev lo
munged -F -f --key-file=$PWD/key --socket=$PWD/sock --pid-file=$PWD/m.pid --seed-file=$PWD/seed &
munged=$!
for _ in $(seq 100); do [ -S sock ] && break; sleep .05; done
slurmctld -D -i 2>log & slurmctld=$!
trap 'kill -9 $slurmctld $munged' EXIT
for _ in $(seq 400); do ss -ltn | grep -q :6817 && break; sleep .05; done
for what in nodes partition topology; do scontrol --all show $what >$what; done
"""
SETTINGS = """\
ClusterName=lab
SlurmctldHost={host}(127.0.0.1)
AuthInfo=socket={folder}/sock
StateSaveLocation={folder}
SlurmctldPidFile={folder}/pid
MailProg=/bin/true
SelectType=select/cons_tres
GresTypes=gpu,mps
TopologyPlugin=topology/{plugin}
"""


@pytest.fixture
def folder(missing):
    tools = ("slurmctld", "scontrol", "munged", "unshare", "ip")
    if not all(map(shutil.which, tools)) or subprocess.run(["unshare", "-n", "true"]).returncode:
        missing("no slurmctld, or no right to make a network namespace")
    with tempfile.TemporaryDirectory() as name:  # the path of a socket must be short
        yield Path(name)


def start_slurm(folder, lines):
    """It leaves what scontrol showed in `folder`. Slurm gets no name to look up."""

    def on_loopback(line):
        count = len(hostnames(folder, line[1]))
        return f"{line[0]} NodeAddr={','.join(['127.0.0.1'] * count)}"

    plugin = "tree" if (folder / "topology.conf").exists() else "none"
    settings = SETTINGS.format(
        host=socket.gethostname().split(".")[0], folder=folder, plugin=plugin
    )
    (folder / "slurm.conf").write_text(settings)
    lines = re.sub(r"(?im)^NodeName=(?!DEFAULT)(\S+)", on_loopback, lines)
    (folder / "slurm.conf").write_text(settings + lines)
    (folder / "key").write_bytes(os.urandom(1024))
    (folder / "key").chmod(0o600)
    run(folder, "unshare", "--net", "bash", "-ec", ASK)
    return (folder / "log").read_text()


def run(folder, *command):
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def hostnames(folder, host_list):
    return run(folder, "scontrol", "show", "hostnames", host_list).split()


def assert_read_as_slurm_does(folder):
    ours, slurms = read_cluster(folder / "slurm.conf"), read_cluster(folder / "nodes")
    assert ours.nodes == slurms.nodes
    assert ours.max_time_s == read_cluster(folder / "nodes", folder / "partition").max_time_s


def test_odd_lines_mean_what_slurm_takes_them_to(folder):
    (folder / "more.conf").write_text("PartitionName=every Nodes=sy,a1 MaxTime=1-2:3\n")
    start_slurm(
        folder,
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
    assert_read_as_slurm_does(folder)


@pytest.mark.parametrize("site", ["circe", "cirrus", "ub-medium"])
def test_slurm_agrees_on_a_real_site_and_takes_our_topology(data, folder, site):
    cluster = read_cluster(data / "hpc/slurm-conf" / site)
    write_cluster(cluster, folder / "topology.conf")
    text = (data / "hpc/slurm-conf" / site / "slurm.conf").read_text()
    lines = "\n".join(re.findall(r"(?m)^(?:Node|Partition)Name=.*", text))
    log = start_slurm(folder, re.sub(r"(?i) (Allow\w+|QOS|TRES\w+)=\S+", "", lines) + "\n")
    assert "WARNING" not in log
    assert_read_as_slurm_does(folder)
    shown = {node.name: node.switch for node in read_cluster(folder / "topology").nodes}
    assert len(shown) == len(cluster.nodes)
    assert all(shown[node.name] == node.switch for node in cluster.nodes if node.switch)


def test_slurm_takes_a_tree_that_breaks_its_rules(folder):
    """A switch over both nodes and switches, one over nothing, and names with spaces."""
    switches = (Switch("top"), Switch("a b", "top"), Switch("a#b", "top"), Switch("bare", "top"))
    places = {"n1-ib": "a b", "n2-ib": "a b", "n3": "a#b", "n4": "top", "n5": None}
    nodes = tuple(Node(name, 1, switch=switch) for name, switch in places.items())
    write_cluster(Cluster(nodes, switches=switches), folder / "topology.conf")
    log = start_slurm(folder, f"NodeName={fold(places)}\nPartitionName=p Nodes=ALL\n")
    assert not re.search("WARNING|TOPOLOGY: warning", log)
    first, second, third, fourth, fifth = (
        it.switch for it in read_cluster(folder / "topology").nodes
    )
    assert first == second != third != fourth == fifth


def test_slurm_expands_what_we_fold(folder):
    (folder / "slurm.conf").write_text(SETTINGS.format(host="x", folder=folder, plugin="none"))
    names = ["n9", "n10", "n09", "n010", "r1n1-ib", "r1n2-ib", "login"]
    names += [f"big{number}" for number in range(70_000)]
    assert sorted(hostnames(folder, fold(names))) == sorted(names)
