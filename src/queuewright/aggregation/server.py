"""A job's parameter server: it completes each sum, and names the slots of later fragments."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from queuewright.aggregation.division import COMPUTING, SENDING
from queuewright.aggregation.lending import (
    NO_GRANT,
    Lending,
    new_lending,
    next_grant,
    report,
    take_back,
)
from queuewright.aggregation.mappings import Mapping
from queuewright.aggregation.setting import Job, Network, check_guarantees
from queuewright.aggregation.slots import BYPASS, I32
from queuewright.errors import InputError
from queuewright.jit import inline, unsigned
from queuewright.records import I64, U8, U32, Flag, Record, Table, zeros

MAX_GRANTS = 8  # in one answer


class Fragment(Record):
    seq: I64
    first_grant: I64  # its answer names the slots of `grants` fragments from this one on
    slot: I32
    workers: U32  # summed so far
    grants: U8
    collided: Flag
    whole: Flag  # it came from the switch in one packet


class Server(Record):
    everyone: I64
    cycle: I64  # the length of its window in the mapping
    window: I64
    lends: Flag
    next_spare: I64
    end_spare: I64
    done: I64  # fragments so far
    in_switch: I64  # those of them that came whole
    collided: I64


class Servers(NamedTuple):
    jobs: Table[Server]
    fragments: Sequence[Table[Fragment]]  # [job, seq]: rings
    spares: NDArray[np.int32]
    lending: Lending


def ring_size(network: Network) -> int:
    """Grants run up to a window ahead of the answers, and those a window ahead of any worker."""
    return 1 << (2 * network.window).bit_length()


def check_mapping(jobs: Sequence[Job], mapping: Mapping, network: Network) -> None:
    cycles = [len(window) for window in mapping.windows]
    if len(cycles) != len(jobs) or not all(1 <= cycle <= network.window for cycle in cycles):
        raise InputError(f"A mapping needs from 1 to {network.window:,} slots for each job.")
    if len(mapping.spares) not in (0, len(jobs)):
        raise InputError("A mapping needs spares for every job, or for none.")
    if mapping.lending == "guaranteed":
        check_guarantees(jobs, mapping.pool)


def new_servers(jobs: Sequence[Job], mapping: Mapping, network: Network) -> Servers:
    check_mapping(jobs, mapping, network)
    cycles = [len(window) for window in mapping.windows]
    servers = zeros(Server, len(jobs))
    servers["everyone"], servers["cycle"] = [2**job.workers - 1 for job in jobs], cycles
    servers["window"], servers["lends"] = network.window, bool(mapping.lending)
    if counts := [len(spares) for spares in mapping.spares]:
        servers["end_spare"] = np.cumsum(counts)
        servers["next_spare"] = servers["end_spare"] - counts
    fragments = np.zeros((len(jobs), ring_size(network)), Fragment.dtype)
    for ring, window in zip(fragments, mapping.windows, strict=True):
        open_ring(ring, window)
    return Servers(
        servers,
        cast(Sequence[Table[Fragment]], fragments),
        np.concatenate([[], *mapping.spares]).astype(np.int32),
        new_lending(jobs, mapping, network),
    )


def open_ring(ring: NDArray[np.void], window: Sequence[int]) -> None:
    """Server and workers know the slots of the first fragments without being told."""
    ring["seq"] = -1
    ring["seq"][: len(window)], ring["slot"][: len(window)] = range(len(window)), window


@inline
def fragment_at(servers: Servers, job: int, seq: int) -> Fragment:
    ring = servers.fragments[unsigned(job)]
    return ring[unsigned(seq & (len(ring) - 1))]


@inline
def gather(fragment: Fragment, workers: int, everyone: int, collided: bool) -> bool:
    """Whether a packet is added to an unfinished sum. One that repeats a worker cannot be."""
    fragment.collided |= collided
    if fragment.workers & workers and workers != everyone:
        return False
    fragment.workers |= workers
    return True


@inline
def finish(servers: Servers, job: int, fragment: Fragment, end: int, now: int) -> None:
    """The sum is complete: choose what its answer grants. The gradient stops before `end`."""
    server = servers.jobs[unsigned(job)]
    server.done += 1
    server.in_switch += fragment.whole
    server.collided += fragment.collided
    if server.lends:
        _lend(servers, job, fragment, end, now)
        return
    slot = fragment.slot
    if fragment.collided and server.next_spare < server.end_spare:
        slot = servers.spares[server.next_spare]
        server.next_spare += 1
    fragment.first_grant = fragment.seq + server.cycle
    _grant(servers, job, fragment, slot)


@inline
def _lend(servers: Servers, job: int, fragment: Fragment, end: int, now: int) -> None:
    server, lending = servers.jobs[unsigned(job)], servers.lending
    holder = lending.holders[unsigned(job)]
    report(lending, job, COMPUTING if server.done == end else SENDING, now)
    take_back(lending, job, fragment.slot, now)
    fragment.first_grant = server.done + holder.busy + holder.bypassing
    next_gradient = end + server.cycle
    last = min(fragment.first_grant + MAX_GRANTS, server.done + server.window, next_gradient)
    for seq in range(fragment.first_grant, last):
        holder.bypassing += seq >= end
        slot = BYPASS if seq >= end else next_grant(lending, job)
        if slot == NO_GRANT:
            return
        _grant(servers, job, fragment, slot)


@inline
def _grant(servers: Servers, job: int, answered: Fragment, slot: int) -> None:
    seq = answered.first_grant + answered.grants
    answered.grants += 1
    later = fragment_at(servers, job, seq)
    later.seq, later.slot, later.workers, later.grants = seq, slot, 0, 0
    later.collided = later.whole = False
