"""The part of a replay's state that stands for Slurm's controller.

Other policies leave its tables empty. Its backfill settings also describe theirs: conservative
backfill is one round that reserves for 500 jobs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.records import F64, I64, U32, Flag, Indices, Ints, Record, Table

BASE, RATE, SHARES, FLOOR, USERS, KEY = range(6)
"""The rows of `Controller.tree`, which fair_tree.py explains."""

BY_USER, BY_PARTITION, BY_USER_IN_PARTITION, BY_ASSOCIATION, RESERVED, FAILED = range(6)
"""What is counted in each round: jobs tested, four ways; and for each partition, the jobs that
have reservations, and those that the main loop could not start."""


class Settings(Record):
    age_weight: F64
    fairshare_weight: F64
    max_age_s: I64
    half_life_s: F64  # 0 if usage does not decay
    calc_period_s: I64
    interval_s: I64  # of backfill; 0 if there is none
    window_s: I64
    resolution_s: I64
    max_tested: I64  # in one round, like the next two
    max_started: I64
    max_reserved: I64
    min_age_reserve_s: I64
    min_prio_reserve: I64
    exempt_s: I64  # a job is not preempted until it has run this long
    requeue_delay_s: I64
    partitions: U32
    bill_largest: Flag
    users: U32  # in the tree


class Clock(Record):
    calc_at: I64  # when priorities were last worked out
    next_calc: I64
    usage_epoch: I64  # see fair_tree.py
    backfill_at: I64  # the next round; NEVER if nothing has happened since the last
    backfilled_at: I64
    round: I64  # of either loop, so far
    first_requeued: U32  # preempted jobs that are yet to return, linked by `Sim.behind`
    last_requeued: U32


class Standing(Record):
    """What Slurm makes of a request."""

    fixed: F64  # the part of its priority that never changes
    points: F64  # that, and fair-share
    tier: F64  # more than any priority, for each tier below its own
    billing: F64  # what a second adds to its usage
    slot_gpus: F64  # billed at the rate of the node that it gets, where it asks for no type
    tariff: U32  # its row in `Controller.gpu_rates`
    association: U32  # its leaf in the tree
    partition: U32  # its row in `Controller.members`
    island: U32  # partitions that share no node cannot delay each other
    shape: U32  # the same for requests that need the same of the same nodes
    rank: U32  # its row and column in `Controller.preempts`; the lowest are preempted first
    whole_nodes: Flag  # its reservations take whole nodes, and not parts of pools
    no_reserve: Flag
    preemptor: Flag
    preemptible: Flag
    requeues: Flag


class Branch(Record):
    """An association. Siblings are consecutive, and the root is 0."""

    factor: F64
    ranked_at: I64  # the `calc_at` of that factor
    parent: U32
    first_sibling: U32
    end_sibling: U32


class Tally(Record):
    round: I64  # the count is 0 in any other
    count: I64
    most: I64


class Outlook(Record):
    """When each node will have room for one shape, as a row of `ready` and `offers`."""

    seen: I64  # entries of `Sim.touched`
    free_slots: I64  # those that it has room for now
    shape: U32


class Controller(NamedTuple):
    settings: Settings
    clock: Clock
    standing: Table[Standing]  # by request
    branches: Table[Branch]
    tree: NDArray[np.float64]  # [row, branch]
    gpu_rates: NDArray[np.float64]  # [tariff, node]
    members: NDArray[np.uint64]  # [partition, word]: a bit for each node
    tally_of: Indices  # [request, what is counted]
    tallies: Table[Tally]
    next_of: Ints  # by island: how much of `Sim.reached` has been planned
    outlooks: Table[Outlook]
    ready: Ints  # [outlook, node]
    offers: NDArray[np.int32]  # [outlook, node]: slots
    booked_until: Ints  # by node: the end of its last reservation
    earliest: Ints  # scratch, by node
    preempts: NDArray[np.bool_]  # [preemptor's rank, victim's]
    preemptions: Indices  # by job
    cancelled_at: Ints  # by job, where one ended it
