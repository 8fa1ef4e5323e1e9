"""The tables of a new replay."""

import numpy as np

from queuewright.engine.amounts import PLENTY
from queuewright.engine.controller import Controller
from queuewright.engine.state import (
    NEVER,
    NO_DEVICE,
    NO_JOB,
    NO_REQUEST,
    WORD,
    Change,
    Claim,
    Device,
    Event,
    Hardware,
    Line,
    NodeState,
    Pool,
    Sim,
    State,
    Usage,
    Workload,
)
from queuewright.model.policy import Backfill, Order, Policy
from queuewright.records import Ints, Table, empty, zeros


def new_sim(work: Workload, hardware: Hardware, policy: Policy, slurm: Controller) -> Sim:
    """An empty cluster, before the first job arrives. Pages that are never used cost nothing."""
    n_jobs, n_requests, n_nodes = len(work.run_s), len(work.requests), len(hardware.capacity)
    n_slots, words = work.first_slot[-1], work.allowed.shape[1]
    state = _state(work, hardware, policy, slurm)

    settings = slurm.settings
    booked = min(settings["max_reserved"], settings["max_tested"], n_jobs)
    may_book = hardware.pooled.any() if policy.backfill == Backfill.SLURM else 1
    changes = hardware.max_jobs + hardware.shared_gpus + 2 * booked * may_book + 3
    nodes = zeros(NodeState, n_nodes)
    nodes["capacity"], nodes["pool"] = hardware.capacity, hardware.pool_of
    nodes["min_change"], nodes["end_change"] = _parts(changes)
    nodes["first_change"] = nodes["end_change"]
    nodes["first_device"], nodes["end_device"] = _parts(hardware.shared_gpus)

    free = np.zeros(words * WORD, np.int64)
    free[:n_nodes] = hardware.capacity | hardware.guard
    endings = empty(Event, n_jobs + 2)
    endings["time"][:2] = -NEVER, NEVER
    charges = work.charges if state["limited"] else None
    return Sim(
        state=state,
        work=work,
        slurm=slurm,
        since=work.since.copy() if len(slurm.preemptions) else work.since,
        start=np.full(n_jobs, NEVER),
        placed=np.empty(n_slots, np.uint32),
        device_of=np.full(n_slots if hardware.shared_gpus.any() else 0, NO_DEVICE, np.uint32),
        behind=np.empty(n_jobs, np.uint32),
        last=np.full(n_requests, NO_JOB, np.uint32),
        lines=empty(Line, n_requests),
        pools=_pools(work, hardware),
        most=np.full(0 if charges is None else work.edges["limit"].view(np.int32).max() + 1, NEVER),
        usage=zeros(Usage, 0 if charges is None else charges["usage"].max() + 1),
        endings=endings,
        nodes=nodes,
        free=free,
        spare=np.full_like(free, PLENTY),
        closes=np.full_like(free, NEVER),
        fence=np.full_like(free, NEVER),
        barred=np.zeros(words, np.uint64),
        touched=np.empty(1 << n_nodes.bit_length() if len(slurm.outlooks) else 0, np.uint32),
        devices=zeros(Device, hardware.shared_gpus.sum()),
        timeline=empty(Change, changes.sum()),
        opened=np.empty(n_nodes, np.uint32),
        claims=empty(Claim, hardware.max_stack.sum()),
        unplanned=empty(Line, n_requests),
        reached=np.empty(n_jobs, np.uint32),
        bookings=empty(Event, max(booked, len(slurm.preemptions)) + 2),
    )


def _state(work: Workload, hardware: Hardware, policy: Policy, slurm: Controller) -> State:
    state = zeros(State, 1)[0]
    for field in ("order", "limit_form", "size_form", "arrival_weight", "backfill"):
        state[field] = getattr(policy, field)
    if policy.score:
        state["order"] = Order.FUNCTION
    on_time = work.since is work.arrival and not len(slurm.preemptions)
    state["in_turn"] = bool(policy.score) or (policy.order == Order.ARRIVAL and on_time)
    state["now"], state["first"] = -NEVER, work.since[0] if on_time else work.since.min()
    state["guard"], state["alarm"] = hardware.guard, work.edges[0]["time"]
    state["limited"] = len(work.charges) > 0
    state["fenced"] = policy.backfill == Backfill.SLURM or len(work.edge_nodes) > 0
    return state


def _pools(work: Workload, hardware: Hardware) -> Table[Pool]:
    nodes_of_pool = np.bincount(hardware.pool_of)
    lines_of_pool = np.bincount(work.requests["pool"], minlength=len(nodes_of_pool))
    pools = zeros(Pool, len(nodes_of_pool))
    pools["first_node"] = pools["end_opened"] = _parts(nodes_of_pool)[0]
    pools["first_claim"] = pools["end_claim"] = _parts(hardware.max_stack)[0][pools["first_node"]]
    pools["first_line"] = pools["end_line"] = _parts(lines_of_pool)[0]
    pools["planned_for"], pools["flat"] = NO_REQUEST, nodes_of_pool == 1
    return pools


def _parts(sizes: Ints) -> tuple[Ints, Ints]:
    """Where each part begins and ends, when parts of these sizes lie in one array."""
    ends = np.cumsum(sizes)
    return ends - sizes, ends
