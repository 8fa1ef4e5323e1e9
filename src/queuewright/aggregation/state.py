"""Everything that the packet model reads and writes.

Workers that hear the same answers at the same times send the same packets at the same times, so
they are followed as one *group*. A straggler is a group of its own, and under loss every worker is.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from queuewright.aggregation.mappings import Mapping
from queuewright.aggregation.sender import Grant, Sender, new_senders
from queuewright.aggregation.server import Servers, new_servers, ring_size
from queuewright.aggregation.setting import Job, Network
from queuewright.aggregation.slots import I32, NEVER, PS_PER_S, Slot
from queuewright.records import I64, U32, Flag, Ints, Record, Table, empty, zeros

_TURNS_PER_ROUND_TRIP = 50


class Packet(Record):
    """The packets that a group sends for one fragment, or a sum of some."""

    time: I64  # of arrival
    seq: I64
    workers: U32
    slot: I32
    resend: Flag
    collided: Flag
    congested: Flag
    summed: Flag


class Link(Record):
    """A queue of packets. Links are numbered by group, and then by job for those to servers."""

    due: I64  # the first packet's arrival, or NEVER
    free_at: I64
    packet_ps: I64
    first: I64  # its ring in `Sim.packets`
    mask: I64  # that ring's length, less one
    head: I64
    tail: I64
    carried: I64  # packets so far, one for each worker


class Group(Record):
    workers: I64
    count: I64
    lag: I64  # it computes this much longer
    alarm: I64  # when it stops computing or, while it sends, when it times out
    patience: I64
    iteration: I64  # begun so far


class Flow(Record):
    """A job."""

    first_group: U32
    end_group: U32
    fragments: I64  # in a gradient
    end: I64  # of the gradient that its server is summing
    iterations: I64
    first_compute: I64  # its part of `Sim.compute`
    silence: I64
    start: I64  # NEVER once it has arrived
    finish: I64
    resends: I64


class Wires(Record):
    half_trip: I64
    turn: I64
    ecn_packets: I64
    loss: I64  # out of 2**32
    seed: I64


class Sim(NamedTuple):
    wires: Wires
    due: Ints  # by job: its next event
    flows: Table[Flow]
    compute: Ints  # by job and iteration
    groups: Table[Group]
    senders: Table[Sender]  # by group
    grants: Sequence[Table[Grant]]  # [group, seq]: rings
    links: Table[Link]
    packets: Table[Packet]
    slots: Table[Slot]
    servers: Servers


def new_sim(
    jobs: Sequence[Job], mapping: Mapping, network: Network, seed: int, shrink: float
) -> Sim:
    """Gradients and the jobs' own times are divided by `shrink`. The network's times are not."""
    servers = new_servers(jobs, mapping, network)
    wires = zeros(Wires, 1)[0]
    wires["half_trip"], wires["ecn_packets"] = _ps(network.round_trip_us / 2e6), network.ecn_packets
    wires["turn"] = 2 * wires["half_trip"] // _TURNS_PER_ROUND_TRIP
    wires["loss"], wires["seed"] = network.loss * 2**32, seed % 2**32

    sizes = [group_sizes(job, network) for job in jobs]
    flows = zeros(Flow, len(jobs))
    flows["end_group"] = np.cumsum([len(own) for own in sizes])
    flows["first_group"][1:] = flows["end_group"][:-1]
    flows["fragments"] = flows["end"] = [math.ceil(job.fragments / shrink) for job in jobs]
    flows["iterations"] = [job.iterations for job in jobs]
    flows["first_compute"] = np.cumsum(flows["iterations"]) - flows["iterations"]
    flows["silence"] = [_ps(job.silence_s(network)) for job in jobs]
    flows["start"] = [_ps(job.start_s / shrink) for job in jobs]

    job_of = [j for j, own in enumerate(sizes) for _ in own]
    stragglers = flows["end_group"] - 1
    groups = zeros(Group, len(job_of))
    groups["count"], groups["alarm"] = np.concatenate(sizes), NEVER
    groups["workers"] = [(2**n - 1) << sum(own[:i]) for own in sizes for i, n in enumerate(own)]
    groups["lag"][stragglers] = [_ps(job.straggler_ms / 1e3 / shrink) for job in jobs]

    links = zeros(Link, len(groups) + len(jobs))
    links["due"] = NEVER
    links["packet_ps"] = [_ps(jobs[j].packet_s(network)) for j in (*job_of, *range(len(jobs)))]
    links["packet_ps"][stragglers] = [_ps(job.slowest_packet_s(network)) for job in jobs]
    # A server's link may hold a window from each group. Past that, a link drops packets.
    doublings = [0] * len(groups) + [(len(own) - 1).bit_length() for own in sizes]
    depths = ring_size(network) << np.array(doublings)
    links["first"], links["mask"] = np.cumsum(depths) - depths, depths - 1
    return Sim(
        wires,
        flows["start"].copy(),
        flows,
        np.concatenate([compute_ps(job, seed, shrink) for job in jobs]),
        groups,
        *new_senders(job_of, mapping, network),
        links,
        empty(Packet, depths.sum()),
        zeros(Slot, mapping.pool),
        servers,
    )


def group_sizes(job: Job, network: Network) -> list[int]:
    if network.loss:
        return [1] * job.workers
    return [job.workers - 1, 1] if job.straggler_ms or job.straggler_gbps else [job.workers]


def compute_ps(job: Job, seed: int, shrink: float) -> Ints:
    """By iteration. They are the same under every scheme."""
    spread = np.random.default_rng([seed, job.id]).uniform(-1, 1, job.iterations)
    return (_ps(job.compute_ms / 1e3 / shrink) * (1 + job.jitter * spread)).astype(np.int64)


def _ps(seconds: float) -> int:
    return round(seconds * PS_PER_S)
