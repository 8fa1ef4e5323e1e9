"""Everything that a replay reads and writes, with each field's meaning.

Jobs are numbered in order of arrival, and nodes so that those of one pool are consecutive.
A *pool* is a set of nodes that shares no job with any other, and so has a queue of its own.
A job takes an equal *share* for each of its *slots*, and usually has one slot a node.
A *request* is what any number of identical jobs ask for. Its waiting jobs form a *line*, of
which only the first can be the next to start: a queue of thousands is a few dozen lines.
Amounts are *packed*, as amounts.py describes. Indices are unsigned, which spares Numba's check
for counting from the end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.controller import Controller
from queuewright.records import (
    F64,
    I64,
    U8,
    U32,
    Flag,
    Indices,
    Ints,
    Record,
    Table,
)

NEVER = 2**61
SOME_DAY = 2**50  # when plans expect back what has gone without notice
GIVE_UP_S = 86_400  # after so long past its limit, that includes what a job holds
NO_JOB = NO_NODE = NO_DEVICE = NO_LIMIT = NO_REQUEST = 2**32 - 1
WHOLE_GPU = 1000  # fractions are thousandths
WORD = 64  # nodes to a word of a node set


class Request(Record):
    share: I64  # what it takes for each of its slots, packed, without a fraction of a GPU
    need: I64  # the same with that fraction rounded up: plans are made in whole GPUs
    limit_s: I64
    size: F64  # in CPUs, for scoring
    slots: U32
    stacks: Flag  # several slots may be on one node; otherwise each is on its own
    gpu_slice: U32  # thousandths of one GPU, or 0 if it takes whole ones
    node_set: U32  # its row in `Workload.allowed`, whose nodes all lie in [first_node, end_node)
    first_node: U32
    end_node: U32
    pool: U32
    first_charge: U32  # its part of `Workload.charges`
    end_charge: U32


class Charge(Record):
    """What a running job counts for against one limit."""

    amount: I64
    limit: U32  # in `Sim.most`; NO_LIMIT if the job is exempt
    usage: U32  # in `Sim.usage`
    timed: Flag  # it counts once for each second that is left of the job's time limit


class Usage(Record):
    held: I64  # the charges of the running jobs, summed
    held_until: I64  # the same, each times the end of its time limit


class Edge(Record):
    """A moment at which a limit changes, or some nodes go out of service or come back."""

    time: I64
    amount: I64  # the new limit; or how much of each node is out of service, packed
    share: F64  # the same, as a share of the node
    back: I64  # when plans expect that back
    closes: I64  # jobs that start on those nodes must be sure to end by then
    first: U32  # its part of `Workload.edge_nodes`
    end: U32
    limit: U32  # NO_LIMIT if it is about nodes


class Line(Record):
    score: F64  # of its first job
    job: U32  # that job
    request: U32
    limit_s: I64
    probe: I64  # it cannot start unless an opened node has this much room; 0 if not known


class Pool(Record):
    shadow: I64  # when the job that holds the reservation is sure to fit
    need: I64  # for each of that job's slots
    scored_at: I64  # the `calc_at` of its lines' scores
    first_node: U32  # also where its part of `Sim.opened` begins
    first_line: U32  # its part of `Sim.lines`
    end_line: U32
    end_opened: U32
    first_claim: U32  # its part of `Sim.claims`
    end_claim: U32
    first_unseen: U32  # nothing has happened that could let an earlier line backfill
    planned_for: U32  # the request that holds the reservation; NO_REQUEST if that is stale
    surplus: U32  # claimed slots beyond those which that request needs
    draining: U32  # nodes that will close for an outage
    flat: Flag  # it has one node, so there are none to choose, claim or list as opened
    due: Flag  # something happened that may let a job start


class NodeState(Record):
    capacity: I64  # packed
    offline: I64  # how much of that is out of service
    back: I64  # when plans expect it back
    pool: U32
    first_change: U32  # its part of `Sim.timeline`
    end_change: U32
    min_change: U32  # as far as `first_change` may go back
    first_device: U32  # its part of `Sim.devices`
    end_device: U32
    claimed: U32  # slots of EASY's reservation
    opened: Flag  # it is listed in `Sim.opened`


class Change(Record):
    moment: I64  # see timeline.py
    amount: I64  # packed


class Device(Record):
    used: I64  # thousandths
    gpu: I64  # itself, packed; on a node that mixes types this includes its type
    until: I64  # the last time limit of any job that has shared it since it was last unused


class Claim(Record):
    ready: I64
    node: U32


class Event(Record):
    time: I64
    job: U32


class State(Record):
    now: I64
    first: I64  # the earliest `since`
    guard: I64  # see amounts.py
    arrival_weight: F64  # this and the next four are the policy
    order: U8
    limit_form: U8
    size_form: U8
    backfill: U8
    in_turn: Flag  # jobs join the queue at its end, with no score
    limited: Flag  # there are limits
    fenced: Flag  # `Sim.fence` may matter
    arrived: U32  # jobs so far
    running: U32
    finished: U32
    edges: U32  # passed so far
    alarm: I64  # the next edge, requeue or round of Slurm's loops
    touches: I64  # entries ever made in `Sim.touched`


class Workload(NamedTuple):
    """The jobs and their rules. A replay only reads this, so many can share one."""

    arrival: Ints  # by job, then NEVER
    since: Ints  # by job: when it began to age, which for a held job is before it arrives
    run_s: Ints  # by job; read only to end the job, never to decide
    request_of: Indices  # by job
    first_slot: Indices  # by job, then the total: where its nodes are listed in `Sim.placed`
    requests: Table[Request]
    allowed: NDArray[np.uint64]  # [node set, word]: a bit for each node
    charges: Table[Charge]
    edges: Table[Edge]  # in order of time, then one at NEVER
    edge_nodes: Indices


class Hardware(NamedTuple):
    """What a replay's tables are made from."""

    capacity: Ints  # by node, packed
    pool_of: Ints  # by node
    pooled: NDArray[np.bool_]  # by node: it stands for a whole system
    max_stack: Ints  # by node: the most slots of one job that it can hold
    max_jobs: Ints  # by node: the most that can run on it at once
    shared_gpus: Ints  # by node: its GPUs, if any job takes a fraction of one
    guard: int


class Sim(NamedTuple):
    """One replay in progress."""

    state: State
    work: Workload
    slurm: Controller
    since: Ints  # as in `work`, until a job is requeued
    start: Ints  # by job; NEVER until it starts
    placed: Indices  # by slot: the node
    device_of: Indices  # by slot, where the job takes a fraction of a GPU
    behind: Indices  # by job: the next in its line
    last: Indices  # by request: the last job in its line
    lines: Table[Line]  # in each pool's queue order
    pools: Table[Pool]
    most: Ints  # by limit: its value at present
    usage: Table[Usage]  # by limit and by whom it applies to
    endings: Table[Event]  # a heap of the running jobs' true ends
    nodes: Table[NodeState]
    free: Ints  # by node, packed with guard bits, padded to whole words
    spare: Ints  # by node: what EASY's reservation leaves of it at the shadow time
    closes: Ints  # by node: when its next outage begins, once it is draining for that
    fence: Ints  # by node: `closes`, or just before Slurm's first reservation of it
    barred: NDArray[np.uint64]  # a bit for each node that Slurm's main loop has given up on
    touched: Indices  # a ring of the nodes whose plans have changed
    devices: Table[Device]
    timeline: Table[Change]
    opened: Indices  # nodes that have gained room since the last backfill
    claims: Table[Claim]  # the slots that are ready by the shadow time, soonest first
    unplanned: Table[Line]  # the queue, less the jobs that the planner has reached
    reached: Indices  # those jobs
    bookings: Table[Event]  # the reservations that it has put in the timeline
