"""A policy's Slurm settings, as the engine's controller."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuewright.engine import controller
from queuewright.engine.controller import (
    Branch,
    Clock,
    Controller,
    Outlook,
    Settings,
    Standing,
    Tally,
)
from queuewright.engine.grouping import group
from queuewright.engine.state import NEVER, NO_JOB, NO_REQUEST, SOME_DAY
from queuewright.errors import InputError
from queuewright.model.policy import Backfill, Order, Policy
from queuewright.model.slurm import Slurm
from queuewright.records import Indices, zeros
from queuewright.simulation.associations import tree_of
from queuewright.simulation.billing import set_billing
from queuewright.simulation.encode import as_words
from queuewright.simulation.factors import fixed_factors, partition_of, qos_of
from queuewright.simulation.node_sets import NodeIndex, Wish
from queuewright.simulation.scenario import Scenario

MAX_RESERVATIONS = 500
"""For conservative backfill. It is the default of Slurm's bf_max_job_test."""
_MAX_OUTLOOK_CELLS = 2**24

_INTS, _INDICES = np.zeros(0, np.int64), np.zeros(0, np.uint32)
_IDLE = Controller(
    settings=zeros(Settings, 1)[0],
    clock=zeros(Clock, 1)[0],
    standing=zeros(Standing, 0),
    branches=zeros(Branch, 0),
    tree=np.zeros((0, 0)),
    gpu_rates=np.zeros((0, 0)),
    members=np.zeros((0, 0), np.uint64),
    tally_of=np.zeros((0, 0), np.uint32),
    tallies=zeros(Tally, 0),
    next_of=_INTS,
    outlooks=zeros(Outlook, 0),
    ready=np.zeros((0, 0), np.int64),
    offers=np.zeros((0, 0), np.int32),
    booked_until=_INTS,
    earliest=_INTS,
    preempts=np.zeros((0, 0), bool),
    preemptions=_INDICES,
    cancelled_at=_INTS,
)


def controller_of(policy: Policy, scenario: Scenario) -> Controller:
    settings, clock = zeros(Settings, 1)[0], zeros(Clock, 1)[0]
    settings["window_s"] = SOME_DAY // 2
    settings["max_tested"] = settings["max_started"] = NEVER
    settings["max_reserved"] = MAX_RESERVATIONS if policy.backfill == Backfill.CONSERVATIVE else 1
    clock["next_calc"], clock["first_requeued"] = NEVER, NO_JOB
    clock["backfill_at"], clock["backfilled_at"] = NEVER, -NEVER
    made = _IDLE._replace(settings=settings, clock=clock, next_of=np.zeros(1, np.int64))
    if policy.uses_slurm:
        made = _with_priorities(made, policy.slurm, scenario)
    if policy.backfill == Backfill.SLURM:
        made = _with_loops(made, policy.slurm, scenario)
    if policy.preempts:
        made = _with_preemption(made, policy.slurm, scenario)
    if policy.order != Order.MULTIFACTOR:
        settings["fairshare_weight"] = 0
    return made


def _with_priorities(made: Controller, slurm: Slurm, scenario: Scenario) -> Controller:
    weights, settings, asked = slurm.priority, made.settings, scenario.asked
    tree = tree_of(slurm.associations, asked.owners)
    settings["age_weight"], settings["fairshare_weight"] = weights.age, weights.fairshare
    settings["max_age_s"], settings["calc_period_s"] = weights.max_age_s, weights.calc_period_s
    # Any shorter, and usage would overflow between two calculations.
    settings["half_life_s"] = weights.half_life_s and max(
        weights.half_life_s, weights.calc_period_s / 500
    )
    settings["users"] = tree.tree[controller.USERS, 0]
    made.clock["next_calc"], made.clock["usage_epoch"] = -NEVER, scenario.work.arrival[0]

    standing = zeros(Standing, len(scenario.work.requests))
    standing["fixed"] = standing["points"] = sum(
        fixed_factors(slurm, scenario, tree.priority_of).values()
    )
    gpu_rates, settings["bill_largest"] = (
        set_billing(slurm, scenario, standing),
        weights.bill_largest,
    )
    standing["association"] = np.take(tree.leaf_of, asked.owner_of)
    # Slurm sorts those that can preempt first, then those with a reservation, then by tier.
    tiers = [
        (_preempting(slurm, owner.qos), bool(owner.reservation), partition_of(slurm, owner).tier)
        for owner in asked.owners
    ]
    above_all = np.ceil(max(standing["fixed"].max(), 0) + weights.age + weights.fairshare + 2)
    standing["tier"] = above_all * np.take(_ranks(tiers), asked.owner_of)
    return made._replace(
        standing=standing, branches=tree.branches, tree=tree.tree, gpu_rates=gpu_rates
    )


def _with_loops(made: Controller, slurm: Slurm, scenario: Scenario) -> Controller:
    loop, settings, standing = slurm.backfill, made.settings, made.standing
    owners, owner_of, encoded = scenario.asked.owners, scenario.asked.owner_of, scenario.encoded
    requests, n_nodes = encoded.requests, len(encoded.nodes)
    for name in ("window_s", "resolution_s", "min_age_reserve_s", "min_prio_reserve"):
        settings[name] = getattr(loop, name)
    settings["interval_s"] = loop.interval_s * loop.enabled
    settings["max_tested"], settings["max_started"] = (
        loop.max_job_test or NEVER,
        loop.max_job_start or NEVER,
    )
    settings["max_reserved"] = NEVER

    queues = [Wish(owner.partition, reservation=owner.reservation) for owner in owners]
    index = NodeIndex(encoded.nodes, encoded.reserved_for)
    members = as_words(np.array([index.granting(queue) for queue in dict.fromkeys(queues)]))
    settings["partitions"], standing["partition"] = len(members), _numbered(queues)[owner_of]
    standing["island"] = encoded.islands[requests["first_node"]]
    has_pool = np.bincount(encoded.islands, encoded.hardware.pooled) > 0
    standing["whole_nodes"] = ~has_pool[standing["island"]]
    standing["no_reserve"] = np.take([qos_of(slurm, o).no_reserve for o in owners], owner_of)
    stack = requests["slots"] * requests["stacks"]
    keys = [key.astype(np.int64) for key in (requests["need"], requests["node_set"], stack)]
    standing["shape"], shapes = group(keys, len(requests))

    counted: list[tuple[int, Sequence[Hashable]]] = [  # in the order of the engine's columns
        (loop.max_job_user, [owner.user for owner in owners]),
        (loop.max_job_part, [owner.partition for owner in owners]),
        (loop.max_job_user_part, [(owner.user, owner.partition) for owner in owners]),
        (loop.max_job_assoc, [(owner.user, owner.account) for owner in owners]),
        (loop.job_part_count_reserve, [owner.partition for owner in owners]),
        (0, queues),
    ]
    tallies = zeros(Tally, len(counted) * len(owners))
    tallies["most"] = np.repeat([most or NEVER for most, _ in counted], len(owners))
    tally_of = [_numbered(names) + i * len(owners) for i, (_, names) in enumerate(counted)]

    rows = 1 << min(len(shapes), max(_MAX_OUTLOOK_CELLS // n_nodes, 1)).bit_length()
    outlooks = zeros(Outlook, rows)
    outlooks["shape"] = NO_REQUEST
    return made._replace(
        members=members,
        tally_of=np.column_stack(tally_of)[owner_of],
        tallies=tallies,
        next_of=np.zeros(len(has_pool), np.int64),
        outlooks=outlooks,
        ready=np.empty((rows, n_nodes), np.int64),
        offers=np.empty((rows, n_nodes), np.int32),
        booked_until=np.full(n_nodes, -NEVER),
        earliest=np.empty(n_nodes, np.int64),
    )


def _with_preemption(made: Controller, slurm: Slurm, scenario: Scenario) -> Controller:
    rule, standing, asked = slurm.preemption, made.standing, scenario.asked
    made.settings["exempt_s"] = rule.exempt_s
    made.settings["requeue_delay_s"] = max(rule.requeue_delay_s, 1)
    if rule.by == "partition":
        partitions = [partition_of(slurm, owner) for owner in asked.owners]
        modes = [partition.preempt_mode or rule.mode for partition in partitions]
        rank = _ranks([partition.tier for partition in partitions])
        preempts: NDArray[np.bool_] = np.tri(int(rank.max()) + 1, k=-1, dtype=bool)
    else:
        modes = [qos_of(slurm, owner).preempt_mode or rule.mode for owner in asked.owners]
        classes = [(qos_of(slurm, owner).priority, owner.qos or "") for owner in asked.owners]
        rank, names = _ranks(classes), [name for _, name in sorted(set(classes))]
        prey = [slurm.qos[name].preempts - {name} if name in slurm.qos else () for name in names]
        preempts = np.array([[name in its for name in names] for its in prey])

    mode = np.take(modes, asked.owner_of)
    standing["rank"] = rank[asked.owner_of]
    standing["preemptible"] = (mode != "off") & (scenario.work.requests["gpu_slice"] == 0)
    standing["requeues"] = mode == "requeue"
    prey_ranks = np.unique(standing["rank"][standing["preemptible"]])
    standing["preemptor"] = np.take(preempts[:, prey_ranks].any(axis=1), standing["rank"])
    n_jobs = len(scenario.jobs)
    return made._replace(
        preempts=preempts,
        preemptions=np.zeros(n_jobs, np.uint32),
        cancelled_at=np.full(n_jobs, NEVER),
    )


def _preempting(slurm: Slurm, qos: str | None) -> int:
    """How many QOS it can preempt, itself or through them."""
    if slurm.preemption.by != "qos":
        return 0
    below = [qos or ""]
    for name in below:
        if name in slurm.qos:
            if name != qos and qos in slurm.qos[name].preempts:
                raise InputError(f"The QOS {qos} and {name} would preempt each other for ever.")
            below += sorted(slurm.qos[name].preempts.difference(below))
    return len(below) - 1


def _numbered(names: Iterable[Hashable]) -> Indices:
    """In order of first appearance."""
    numbers = dict[Hashable, int]()
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.uint32)


def _ranks(values: Sequence[Any]) -> Indices:
    rank_of = {value: rank for rank, value in enumerate(sorted(set(values)))}
    return np.array([rank_of[value] for value in values], np.uint32)
