"""One small file of each kind. Those with nodes all describe the same four."""

import json

SLURM_CONF = """\
# A comment
ClusterName=lab
SelectTypeParameters=CR_Core_Memory
NodeName=DEFAULT Sockets=2 CoresPerSocket=8 RealMemory=65536
NodeName=c[1-2] Features=ib
NodeName=g[1-2] Gres=gpu:h100:2 \\
   Features=ib,nvlink  # two to a node
NodeSet=fast Feature=nvlink
PartitionName=DEFAULT MaxTime=2-0
PartitionName=cpu Nodes=c[1-2]
PartitionName=gpu Nodes=fast MaxTime=12:00:00
"""
GRES_CONF = """\
AutoDetect=off
NodeName=g[1-2] Name=gpu Type=h100 File=/dev/nvidia0 Links=-1,18
NodeName=g[1-2] Name=gpu Type=h100 File=/dev/nvidia1 Links=18,-1
NodeName=g[1-2] Name=mps Count=200
"""
TOPOLOGY_CONF = """\
SwitchName=top Switches=s[1-2]
SwitchName=s1 Nodes=c[1-2]
SwitchName=s2 Nodes=g[1-2] LinkSpeed=900
"""
BLOCK_CONF = "BlockName=s1 Nodes=c[1-2]\nBlockName=s2 Nodes=g[1-2]\nBlockSizes=2,4\n"
TOPOLOGY_YAML = """\
---
- topology: spare
  flat: true
- topology: main
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: c[1-2]
      - switch: s2
        nodes: g[1-2]
"""
_NODES = [("c1", "cpu", 0), ("c2", "cpu", 0), ("g1", "gpu", 2), ("g2", "gpu", 2)]
SCONTROL = "".join(
    f"""\
NodeName={name} Arch=x86_64 CoresPerSocket=8
   CPUAlloc=0 CPUEfctv=16 CPUTot=16 CPULoad=0.01
   AvailableFeatures=ib
   Gres={f"gpu:h100:{gpus}(S:0,1),shard:h100:8" if gpus else "(null)"}
   OS=Linux 6.1.0 #1 SMP
   RealMemory=65536 AllocMem=0 Sockets=2 Boards=1
   State=DOWN+DRAIN ThreadsPerCore=1 Weight=1
   Partitions={partition}
   AllocTRES=
   Reason=was Gres=gpu:9 and CPUTot=1 [root@2025-01-01T00:00:00]

"""
    for name, partition, gpus in _NODES
)
NODE_JSON = json.dumps(
    {
        "nodes": [
            {
                "name": name,
                "cpus": 16,
                "real_memory": 65536,
                "gres": f"gpu:h100:{gpus}(S:0-1)" if gpus else "",
                "features": ["ib"],
                "partitions": [partition],
                "state": ["DOWN"],
            }
            for name, partition, gpus in _NODES
        ]
    },
    indent=1,
)
PBSNODES = "".join(
    f"""\
{name}
     Mom = {name}.example
     state = down,offline
     pcpus = 32
     resources_available.gpu_type = h100
     resources_available.mem = 67108864kb
     resources_available.ncpus = 16
     resources_available.ngpus = {gpus}
     resources_assigned.ncpus = 3
     queue = {partition}

"""
    for name, partition, gpus in _NODES
)
PBS_JSON = json.dumps(
    {
        "nodes": {
            name: {
                "queue": partition,
                "resources_available": {
                    "ncpus": 16,
                    "mem": "64gb",
                    "ngpus": gpus,
                    "gpu_model": "h100",
                },
            }
            for name, partition, gpus in _NODES
        }
    }
)
TABLE = "node,cpus,mem_gb,gpus,gpu_type,partition\n" + "".join(
    f"{name},16,64,{gpus},{'h100' * bool(gpus)},{partition}\n" for name, partition, gpus in _NODES
)
SINFO = """\
NODELIST  CPUS  MEMORY  GRES             PARTITION
c[1-2]    16    65536   (null)           cpu*
g[1-2]    16    65536   gpu:h100:2(S:0)  gpu
"""
TOML = """\
[[nodes]]
names = "c[1-2]"
cpus = 16
mem_gb = 64
partitions = ["cpu"]

[[nodes]]
names = "g[1-2]"
cpus = 16
mem_gb = 64
gpus = { h100 = 2 }
gpu_links = "NV18"
partitions = ["gpu"]

[network]
nodes_per_leaf = 2
oversubscription = "2:1"
"""
NVIDIA_SMI = """\
\t\x1b[4mGPU0\tGPU1\tNIC0\tCPU Affinity\tNUMA Affinity\x1b[0m
GPU0\t X \tNV18\tPIX\t0-7\t0
GPU1\tNV18\t X \tSYS\t8-15\t1
NIC0\tPIX\tSYS\t X \t\t

Legend:

  X    = Self
"""


def fabric(cables):
    """ibnetdiscover's output. Each switch has a list of other switches, and of hosts' titles."""
    lines = []
    for switch, own in cables.items():
        lines.append(
            f'Switch\t40 "S-{switch}"\t\t# "MF0;{switch}:MQM8700/U1" enhanced port 0 lid 1'
        )
        peers = own + [other for other, theirs in cables.items() for it in theirs if it == switch]
        for port, peer in enumerate(peers, start=1):
            end = f'"S-{peer}"[1]' if peer in cables else f'"H-{switch}{port}"[1](1f) '
            lines.append(f'[{port}]\t{end}\t\t# "{peer}" lid 2 4xHDR')
    return "\n".join([*lines, ""])


IBNETDISCOVER = fabric(
    {"s1": ["c1 mlx5_0", "c2 mlx5_0", "top"], "s2": ["g1 HCA-1", "g2 HCA-1", "top"], "top": []}
)

WITH_NODES = {
    "slurm.conf": SLURM_CONF,
    "scontrol": SCONTROL,
    "node JSON": NODE_JSON,
    "pbsnodes": PBSNODES,
    "pbsnodes JSON": PBS_JSON,
    "table": TABLE,
    "sinfo": SINFO,
    "cluster.toml": TOML,
}
WITH_SWITCHES = {
    "topology.conf": TOPOLOGY_CONF,
    "blocks": BLOCK_CONF,
    "topology.yaml": TOPOLOGY_YAML,
    "ibnetdiscover": IBNETDISCOVER,
}
ALL = WITH_NODES | WITH_SWITCHES | {"gres.conf": GRES_CONF, "nvidia-smi": NVIDIA_SMI}
