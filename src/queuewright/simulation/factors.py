"""The parts of Slurm's priority that never change while a job waits."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from queuewright.model.cluster import Node
from queuewright.model.slurm import Association, Partition, Qos, Slurm
from queuewright.simulation.owners import Owner
from queuewright.simulation.scenario import Scenario

Floats = NDArray[np.float64]

_PARTITION, _QOS = Partition(), Qos()


def partition_of(slurm: Slurm, owner: Owner) -> Partition:
    """Of several, the one that the job stands highest in."""
    found = (slurm.partitions.get(name, _PARTITION) for name in owner.partitions)
    return max(found, key=lambda partition: (partition.tier, partition.priority))


def qos_of(slurm: Slurm, owner: Owner) -> Qos:
    return slurm.qos.get(owner.qos or "", _QOS)


def fixed_factors(
    slurm: Slurm, scenario: Scenario, of_association: Sequence[float]
) -> dict[str, Floats]:
    """Each factor's points, by request, as `sprio` shows them. `of_association` is by owner."""
    weights, asked = slurm.priority, scenario.asked
    named: dict[str, tuple[Sequence[float], Iterable[Association | Partition | Qos]]] = {
        "association": (of_association, slurm.associations),
        "partition": (
            [partition_of(slurm, o).priority for o in asked.owners],
            slurm.partitions.values(),
        ),
        "qos": ([qos_of(slurm, owner).priority for owner in asked.owners], slurm.qos.values()),
    }
    points = {}
    for name, (values, listed) in named.items():
        highest = max([*values, *(each.priority for each in listed)])
        scale = 1 if name in weights.raw or not highest else 1 / highest
        points[name] = getattr(weights, name) * scale * np.take(values, asked.owner_of)
    limit_s = scenario.work.requests["limit_s"]
    return points | {
        "size": weights.size * _size(slurm, scenario),
        "tres": sum(
            (w * _tres(slurm, scenario, t) for t, w in weights.tres.items()), 0.0 * limit_s
        ),
        "short": weights.short * np.clip(1 - np.log10(limit_s / 60) / 4, 0, 1),
        "site": asked.column("site_factor"),
        "nice": -asked.column("nice"),
    }


def _size(slurm: Slurm, scenario: Scenario) -> Floats:
    cluster, asked = scenario.cluster, scenario.asked
    cpus = asked.column("cpus")
    of_cpus = np.where(
        cpus > 0, cpus / max(cluster.cpus, 1), asked.column("gpus") / max(cluster.gpus, 1)
    )
    of_nodes = of_cpus
    if not scenario.encoded.hardware.pooled.any():
        least = asked.column("min_nodes")
        of_nodes = np.where(least > 0, least, asked.tres("node")) / len(cluster.nodes)
    size = (of_nodes + of_cpus) / 2
    if slurm.priority.size_relative_to_time:
        size = np.maximum(of_nodes, of_cpus) / (scenario.work.requests["limit_s"] / 60)
    return np.asarray(np.clip(1 - size if slurm.priority.favor_small else size, 0, 1))


def _tres(slurm: Slurm, scenario: Scenario, tres: str) -> Floats:
    """As a share of the partition's."""
    asked = scenario.asked
    if "tres" in slurm.priority.raw:
        return asked.tres(tres)
    totals = {
        name: sum(
            held_by(node).get(tres.lower(), 0)
            for node in scenario.cluster.nodes
            if name is None or not node.partitions or node.partitions & {*name.split(",")}
        )
        for name in {owner.partition for owner in asked.owners}
    }
    total = np.take([totals[owner.partition] or np.inf for owner in asked.owners], asked.owner_of)
    return np.asarray(asked.tres(tres) / total)


def held_by(node: Node) -> Mapping[str, int]:
    typed = {f"gres/gpu:{t}": n for names, n in node.gpus.items() for t in names.lower().split(",")}
    return {
        "cpu": node.cpus,
        "mem": node.mem_mb or 0,
        "node": 1,
        "gres/gpu": node.gpu_count,
    } | typed
