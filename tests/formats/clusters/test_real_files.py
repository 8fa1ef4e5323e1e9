"""Real files, against counts that share no code with the readers."""

import csv
import gzip
import json
import re

import pytest

from queuewright import InputError, read_cluster
from queuewright.formats.clusters.read import survey_cluster
from queuewright.formats.clusters.write import write_cluster


def rows(text, header=None):
    return list(csv.DictReader(text.splitlines(), header))


def in_columns(cpus, gpus, cpu_unit=1, header=None):
    def count(text):
        table = rows(text, header)
        sums = [sum(int(row[column]) for row in table) for column in (cpus, gpus)]
        return len(table), sums[0] // cpu_unit, sums[1], 0

    return count


def total(pattern, text):
    return sum(map(int, re.findall(pattern, text)))


def in_scontrol(text):
    gpus = total(r":(\d+)", " ".join(re.findall(r" Gres=(\S+)", text)))
    return text.count("NodeName="), total(r"CPUTot=(\d+)", text), gpus, 0


def in_json(text):
    nodes = json.loads(text)["nodes"]
    gpus = sum(int(node["gres"].split(":")[-1] or 0) for node in nodes)
    return len(nodes), sum(node["cpus"] for node in nodes), gpus, 0


def in_pbsnodes(text):
    return text.count(" ntype = "), total(r" np = (\d+)", text), total(r" gpus = (\d+)", text), 0


def in_fabric(text):
    hosts = set(re.findall(r'(?m)^Ca.*# "(\S+) (?:mlx5_|HCA-)', text)) - {"localhost"}
    return len(hosts), 0, 0, text.count("switchguid=")


def in_lingjun(text):
    paths = {tuple(row.values())[1:end] for row in rows(text) for end in (2, 3, 4)}
    return len(rows(text)), 0, 0, len(paths)


LAB = (8, 8 * 16, 8 * 4, 0)  # as the captured cluster was configured
CAPTURES = {
    "scontrol-node.txt": in_scontrol,
    "sinfo.json": LAB,
    "sinfo-gres.txt": (8, 0, 32, 0),
    "scontrol-partition.txt": (8, 0, 0, 0),
    "scontrol-topology.txt": (8, 0, 0, 5),
}
# Nodes, CPUs, GPUs and switches. Sums are written out from the lines of the file.
TOTALS = {
    "gpu/alibaba2023/openb_node_list_all_node.csv": in_columns("cpu_milli", "gpu", 1000),
    "gpu/alibaba_spot/node_info_df.csv": in_columns("cpu_num", "gpu_capacity_num"),
    "gpu/pai2020/pai_machine_spec.csv": in_columns("c", "e", header=list("abcde")),
    "gpu/helios/venus_vc_nodes.csv": lambda text: (n := total(r",(\d+)", text), 0, 8 * n, 0),
    "gpu/helios/venus_cluster_gpu_number.csv": lambda text: (
        *((gpus := int(rows(text)[-1]["total"])) // 8, 0, gpus, 0),
    ),
    "gpu/topology/lingjun_topo.csv": in_lingjun,
    "hpc/ibnetdiscover/dgx-ndr-fabric.out.gz": in_fabric,
    "hpc/pbs/ral-pbsnodes-a.txt.gz": in_pbsnodes,
    "hpc/nvidia-smi-topo/2x1080ti-phb.txt": (1, 12, 2, 0),
    "hpc/nvidia-smi-topo/4xa10-pcie.txt": (1, 128, 4, 0),
    "hpc/nvidia-smi-topo/8gpu-nv18-10nic.txt": (1, 256, 8, 0),
    "hpc/nvidia-smi-topo/8xa100-nics.txt": (1, 104, 8, 0),
    "hpc/nvidia-smi-topo/8xv100-cube-mesh.txt": (1, 0, 8, 0),
    "hpc/slurm-conf/circe": (98, 98 * 96, 0, 5),
    "hpc/slurm-conf/cirrus": (368 + 38 + 1, 368 * 36 + 38 * 40 + 112, 38 * 4, 0),
    "hpc/slurm-conf/ub-medium": (89 + 128, 89 * 32 + 128 * 40, 10 * 2, 4),
    "hpc/slurm-conf/ub-medium/gres.conf": (10, 0, 10 * 2, 0),
    "hpc/slurm-conf/examples/topology-block.conf": (12 * 8, 0, 0, 12),
    "hpc/slurm-conf/examples/topology-tree-large.conf": lambda text: (
        *(20 * text.count(" Nodes="), 0, 0, text.count("SwitchName=")),
    ),
    "hpc/slurm-conf/examples/topology.yaml": (4, 0, 0, 3),
    "hpc/slurm-state/gcm-sinfo-all.txt": (3, 3 * 80, 8 + 8 + 2, 0),
    "hpc/slurm-state/rest-nodes-25.11.json": in_json,
    "hpc/slurm-state/scontrol-nodes-24.11.txt": in_scontrol,
    "slurm-captures/22.05/rest-slurm-v0.0.38-nodes.json": in_json,
    "slurm-captures/24.11/rest-slurm-v0.0.42-nodes.json": in_json,
    "slurm-captures/24.11/scontrol-node.json": in_json,
} | {
    f"slurm-captures/{version}/{name}": totals
    for version in ("22.05", "24.11")
    for name, totals in CAPTURES.items()
}


@pytest.mark.parametrize("name", TOTALS)
def test_totals_equal_a_separate_count_and_survive_saving(data, tmp_path, name):
    path, expected = data / name, TOTALS[name]
    if callable(expected):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            expected = expected(file.read())
    cluster = read_cluster(path)
    switches = sum(switch.devices for switch in cluster.switches)
    assert (len(cluster.nodes), cluster.cpus, cluster.gpus, switches) == expected

    write_cluster(cluster, tmp_path / "cluster.toml")
    saved = read_cluster(tmp_path / "cluster.toml")
    assert (saved.nodes, saved.switches) == (cluster.nodes, cluster.switches)
    assert saved.max_time_s == cluster.max_time_s


def test_all_three_faults_of_circe_are_found(data):
    found = survey_cluster(data / "hpc/slurm-conf/circe").contradictions
    assert [sentence.rpartition(": ")[2] for sentence in found] == [
        "circe-n051",
        "n[019-020]",
        "circe-n[019-020,059,081-098]",
    ]


def test_the_rails_of_a_real_fabric_become_eight_leaves_under_one_spine(data):
    cluster = read_cluster(data / "hpc/ibnetdiscover/dgx-ndr-fabric.out.gz")
    assert sorted(switch.devices for switch in cluster.switches) == [3, *[4] * 7, 9]
    # The operator's names say which rack of hosts belongs to which leaves.
    hosts = [node for node in cluster.nodes if "dgx" in node.name]
    assert all(node.name.split("-")[3] == node.switch[-2:] for node in hosts)
    assert max(node.nic_gbps for node in hosts) == 4 * 400


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hpc/k8s/alibaba-gpu-nodes.yaml.gz", "Kubernetes"),
        ("hpc/nccl-xml/azure-ndv4-topo.xml", "NCCL"),
        ("hpc/slurm-state/osc-sinfo-gres.txt.gz", "needs a header"),
        ("hpc/slurm-state/osc-owens-sinfo-features.txt", "needs a header"),
        ("gpu/alibaba2023/openb_pod_list_default.csv.gz", "no description of a cluster"),
    ],
)
def test_other_files_are_refused_with_the_reason(data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_cluster(data / name)
