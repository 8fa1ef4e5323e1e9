"""What jobs add to their associations' usage: Slurm's TRESBillingWeights."""

import numpy as np

from queuewright.engine.controller import Standing
from queuewright.model.slurm import Slurm
from queuewright.records import Table
from queuewright.simulation.factors import Floats, held_by, partition_of, qos_of
from queuewright.simulation.scenario import Scenario


def set_billing(slurm: Slurm, scenario: Scenario, standing: Table[Standing]) -> Floats:
    """Fill in each request's billing, and return the rate of a GPU by tariff and node."""
    asked, nodes = scenario.asked, scenario.encoded.nodes
    cpus, gpus = asked.tres("cpu"), asked.tres("gres/gpu")
    billed, rates = np.where(cpus > 0, cpus, gpus), [np.zeros(len(nodes))]
    partitions = [partition_of(slurm, owner) for owner in asked.owners]
    for partition in slurm.partitions.values():
        is_in = np.take([its is partition for its in partitions], asked.owner_of)
        if not (partition.billing and is_in.any()):
            continue
        parts = [weight * asked.tres(tres) for tres, weight in partition.billing.items()]
        total = np.max(parts, axis=0) if slurm.priority.bill_largest else np.sum(parts, axis=0)
        billed = np.where(is_in, total, billed)
        if typed := {tres.lower(): w for tres, w in partition.billing.items() if ":" in tres}:
            standing["tariff"][is_in] = len(rates)
            sums = [sum(typed.get(t, 0) * n for t, n in held_by(node).items()) for node in nodes]
            rates.append(np.divide(sums, [max(node.gpu_count, 1) for node in nodes]))

    factor = np.take([qos_of(slurm, owner).usage_factor for owner in asked.owners], asked.owner_of)
    by_node = (standing["tariff"] > 0) & asked.labels("gpu_type").is_null().to_numpy()
    standing["billing"] = billed * factor
    standing["slot_gpus"] = by_node * factor * gpus / scenario.work.requests["slots"]
    return np.array(rates)
