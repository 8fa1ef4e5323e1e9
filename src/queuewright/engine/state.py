"""Everything that a replay reads and writes, with each field's meaning.

Jobs are numbered in order of arrival, and nodes so that those of one pool are consecutive.
A *pool* is a set of nodes that shares no job with any other, and so has a queue of its own.
A job takes an equal *share* for each of its *slots*, and usually has one slot a node.
A *request* is what any number of identical jobs ask for. Its waiting jobs form a *line*, of
which only the first can be the next to start: a queue of thousands is a few dozen lines.
Indices are unsigned, which spares Numba's check for counting from the end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuewright.engine.amounts import PLENTY
from queuewright.model.policy import Backfill, Order, Policy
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
    empty,
    zeros,
)

NEVER = 2**61
NO_JOB = NO_NODE = NO_DEVICE = NO_USER = NO_REQUEST = 2**32 - 1
WHOLE_GPU = 1000  # fractions are thousandths
WORD = 64  # nodes to a word of a node set
MAX_RESERVATIONS = 500  # for conservative backfill; the default of Slurm's bf_max_job_test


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
    user: U32  # NO_USER if not known
    cpus: U32  # this and the next are over all its slots, for users' limits
    gpu_milli: I64


class Line(Record):
    score: F64  # of its first job
    job: U32  # that job
    request: U32
    limit_s: I64
    probe: I64  # it cannot start unless an opened node has this much room; 0 if not known


class Pool(Record):
    shadow: I64  # when the job that holds the reservation is sure to fit
    need: I64  # for each of that job's slots
    first_node: U32  # also where its part of `Sim.opened` begins
    first_line: U32  # its part of `Sim.lines`
    end_line: U32
    end_opened: U32
    first_claim: U32  # its part of `Sim.claims`
    end_claim: U32
    first_unseen: U32  # nothing has happened that could let an earlier line backfill
    planned_for: U32  # the request that holds the reservation; NO_REQUEST if that is stale
    surplus: U32  # claimed slots beyond those which that request needs
    flat: Flag  # it has one node, so there are none to choose, claim or list as opened
    due: Flag  # something happened that may let a job start


class NodeState(Record):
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


class Usage(Record):
    jobs: I64
    cpus: I64
    gpu_milli: I64


class State(Record):
    now: I64
    guard: I64  # see amounts.py
    arrival_weight: F64  # this and the next four are the policy
    order: U8
    limit_form: U8
    size_form: U8
    backfill: U8
    limited: Flag  # users have limits
    arrived: U32  # jobs so far
    running: U32
    finished: U32
    outage_edges: U32  # passed so far: odd during an outage


class Workload(NamedTuple):
    """The jobs and their rules. A replay only reads this, so many can share one."""

    arrival: Ints  # by job, then NEVER
    run_s: Ints  # by job; read only to end the job, never to decide
    request_of: Indices  # by job
    first_slot: Indices  # by job, then the total: where its nodes are listed in `Sim.placed`
    requests: Table[Request]
    allowed: NDArray[np.uint64]  # [node set, word]: a bit for each node
    outage_edges: Ints  # start, end, start, ..., NEVER
    user_limit: Usage  # NEVER is no limit


class Hardware(NamedTuple):
    """What a replay's tables are made from."""

    capacity: Ints  # by node, packed
    pool_of: Ints  # by node
    max_stack: Ints  # by node: the most slots of one job that it can hold
    max_jobs: Ints  # by node: the most that can run on it at once
    shared_gpus: Ints  # by node: its GPUs, if any job takes a fraction of one
    guard: int


class Sim(NamedTuple):
    """One replay in progress."""

    state: State
    work: Workload
    start: Ints  # by job; NEVER until it starts
    placed: Indices  # by slot: the node
    device_of: Indices  # by slot, where the job takes a fraction of a GPU
    behind: Indices  # by job: the next in its line
    last: Indices  # by request: the last job in its line
    lines: Table[Line]  # in each pool's queue order
    pools: Table[Pool]
    usage: Table[Usage]  # by user
    endings: Table[Event]  # a heap of the running jobs' true ends
    nodes: Table[NodeState]
    free: Ints  # by node, packed with guard bits, padded to whole words
    spare: Ints  # by node: what EASY's reservation leaves of it at the shadow time
    devices: Table[Device]
    timeline: Table[Change]
    opened: Indices  # nodes that have gained room since the last backfill
    claims: Table[Claim]  # the slots that are ready by the shadow time, soonest first
    unplanned: Table[Line]  # the queue, less the jobs that conservative backfill has reached
    bookings: Table[Event]  # its reservations
    gap_from: Ints  # by node: the request being booked cannot start on it sooner


def new_sim(work: Workload, hardware: Hardware, policy: Policy) -> Sim:
    """An empty cluster, before the first job arrives."""
    n_jobs, n_requests, n_nodes = len(work.run_s), len(work.requests), len(hardware.capacity)
    n_slots = work.first_slot[-1]

    state = zeros(State, 1)[0]
    state["now"], state["guard"] = -NEVER, hardware.guard
    state["limited"] = is_limited(work.user_limit)
    for field in ("order", "limit_form", "size_form", "arrival_weight", "backfill"):
        state[field] = getattr(policy, field)
    if policy.score:
        state["order"] = Order.FUNCTION

    nodes_of_pool = np.bincount(hardware.pool_of)
    lines_of_pool = np.bincount(work.requests["pool"], minlength=len(nodes_of_pool))
    pools = zeros(Pool, len(nodes_of_pool))
    pools["first_node"] = pools["end_opened"] = _parts(nodes_of_pool)[0]
    pools["first_claim"] = pools["end_claim"] = _parts(hardware.max_stack)[0][pools["first_node"]]
    pools["first_line"] = pools["end_line"] = _parts(lines_of_pool)[0]
    pools["planned_for"], pools["flat"] = NO_REQUEST, nodes_of_pool == 1

    booked = 2 * MAX_RESERVATIONS if policy.backfill == Backfill.CONSERVATIVE else 0
    changes = hardware.max_jobs + hardware.shared_gpus + booked + 1
    nodes = zeros(NodeState, n_nodes)
    nodes["min_change"], nodes["end_change"] = _parts(changes)
    nodes["first_change"] = nodes["end_change"]
    nodes["first_device"], nodes["end_device"] = _parts(hardware.shared_gpus)

    free = np.zeros(work.allowed.shape[1] * WORD, np.int64)
    free[:n_nodes] = hardware.capacity | hardware.guard
    endings = empty(Event, n_jobs + 2)
    endings["time"][:2] = -NEVER, NEVER
    return Sim(
        state=state,
        work=work,
        start=np.full(n_jobs, NEVER),
        placed=np.empty(n_slots, np.uint32),
        device_of=np.full(n_slots if hardware.shared_gpus.any() else 0, NO_DEVICE, np.uint32),
        behind=np.empty(n_jobs, np.uint32),
        last=np.full(n_requests, NO_JOB, np.uint32),
        lines=empty(Line, n_requests),
        pools=pools,
        usage=zeros(Usage, n_requests if is_limited(work.user_limit) else 0),
        endings=endings,
        nodes=nodes,
        free=free,
        spare=np.full_like(free, PLENTY),
        devices=zeros(Device, hardware.shared_gpus.sum()),
        timeline=empty(Change, changes.sum()),
        opened=np.empty(n_nodes, np.uint32),
        claims=empty(Claim, hardware.max_stack.sum()),
        unplanned=empty(Line, n_requests),
        bookings=empty(Event, MAX_RESERVATIONS),
        gap_from=np.empty(n_nodes, np.int64),
    )


def is_limited(limit: Usage) -> bool:
    return bool(min(limit["jobs"], limit["cpus"], limit["gpu_milli"]) < NEVER)


def _parts(sizes: Ints) -> tuple[Ints, Ints]:
    """Where each part begins and ends, when parts of these sizes lie in one array."""
    ends = np.cumsum(sizes)
    return ends - sizes, ends
