"""Time reading, merging and writing a large generated cluster, in each format.

python benchmarks/clusters.py [--nodes 200000] [--json]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from queuewright.formats.clusters.read import read_cluster
from queuewright.formats.clusters.write import write_cluster
from queuewright.model.tree import Tree

LEAF = 20


def files(count):
    names = [f"n{i:06}" for i in range(count)]
    size = "RealMemory=1000000 Gres=gpu:h100:8"
    everyone = f"n[000000-{count - 1:06}]"
    partitions = "".join(f"PartitionName=p{i} Nodes={everyone}\n" for i in range(4))
    leaves = [
        f"SwitchName=s{i} Nodes=n[{i * LEAF:06}-{(i + 1) * LEAF - 1:06}]\n"
        for i in range(count // LEAF)
    ]
    node = {"cpus": 96, "real_memory": 1_000_000, "gres": "gpu:h100:8", "partitions": ["p"]}
    return {
        "slurm.conf": f"NodeName={everyone} CPUs=96 {size}\n{partitions}",
        "gres.conf": f"NodeName={everyone} Name=gpu Type=h100 File=/dev/nvidia[0-7]\n",
        "topology.conf": "".join(leaves) + f"SwitchName=top Switches=s[0-{len(leaves) - 1}]\n",
        "line-per-node.conf": "".join(f"NodeName={name} CPUs=96 {size}\n" for name in names),
        "scontrol.txt": "".join(
            f"NodeName={name} Arch=x86_64\n   CPUAlloc=0 CPUTot=96\n   {size}\n   Partitions=p\n"
            + "   BootTime=2025-01-01T00:00:00 AllocMem=0 Sockets=2 Boards=1 State=IDLE\n" * 6
            for name in names
        ),
        "nodes.json": json.dumps({"nodes": [node | {"name": name} for name in names]}),
        "pbsnodes.txt": "".join(f"{name}\n  state = free\n  np = 96\n\n" for name in names),
        "nodes.csv": "node,cpus,gpus\n" + "".join(f"{name},96,8\n" for name in names),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=200_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    seconds = {}

    def timed(step, function, *arguments):
        start = time.perf_counter()
        result = function(*arguments)
        seconds[step] = round(time.perf_counter() - start, 2)
        return result

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in files(options.nodes).items():
            (folder / file).write_text(text)
            timed(f"read {file}", read_cluster, folder / file)
        cluster = timed("merge Slurm's three files", read_cluster, folder)
        timed("build the tree", Tree.of, cluster)
        timed("scale to 90%", cluster.scaled, 0.9)
        timed("write topology.conf", write_cluster, cluster, folder / "topology.conf")
        timed("write cluster.toml", write_cluster, cluster, folder / "cluster.toml")
        timed("read cluster.toml", read_cluster, folder / "cluster.toml")
    lines = (f"{step:28} {taken:6.2f} s" for step, taken in seconds.items())
    print(json.dumps(seconds) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
