"""The packet model's event loop.

A fragment makes two events. One is its arrival at the switch. The other is its arrival at the
server, which is taken together with the answer's way back: nothing queues on that way, so it is
enough to add its delay to the two links that lead in.

Jobs meet only in the switch's slots. They take turns of a fiftieth of a round trip there, and each
job's own events are in exact order.
"""

from queuewright.aggregation.division import ABSENT, COMPUTING
from queuewright.aggregation.lending import hand_over, report
from queuewright.aggregation.sender import (
    FIRST_PATIENCE,
    NOTHING,
    grant_at,
    hear,
    learn,
    next_packet,
    time_out,
)
from queuewright.aggregation.server import Fragment, finish, fragment_at, gather
from queuewright.aggregation.slots import BYPASS, NEVER, add, claim, release
from queuewright.aggregation.state import Flow, Link, Packet, Sim
from queuewright.jit import inline, kernel, signed, unsigned

TO_SWITCH, TO_SERVER, FROM_SERVER, TO_WORKER = range(4)


@kernel
def advance(sim: Sim, turns: int) -> bool:
    """Run on from where the last call stopped. Return whether every job has finished."""
    lending = sim.servers.lending
    for _ in range(turns):
        now = lending.controller.due
        for job in range(len(sim.due)):
            now = min(now, sim.due[job])
        if now == NEVER:
            return True
        until = now + sim.wires.turn
        if lending.controller.due == now:
            hand_over(lending, now)
        for job in range(len(sim.due)):
            if sim.due[job] < until:
                sim.due[job] = _take_turn(sim, job, until)
    return False


@kernel
def draw(seed: int, job: int, hop: int, workers: int, time: int) -> int:
    """32 random bits that depend only on the packet, by SplitMix64's mixer."""
    x = unsigned(time) * unsigned(0x9E3779B97F4A7C15) + unsigned(seed)
    x ^= unsigned((workers << 10 | job << 2 | hop) << 20)
    x = (x ^ x >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    x = (x ^ x >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    return signed(x >> unsigned(32))


@inline
def _lost(sim: Sim, job: int, hop: int, workers: int, time: int) -> bool:
    return sim.wires.loss > 0 and draw(sim.wires.seed, job, hop, workers, time) < sim.wires.loss


@inline
def _take_turn(sim: Sim, job: int, until: int) -> int:
    """Return the time of the job's first event from `until` on."""
    flow, inward = sim.flows[job], len(sim.groups) + job
    if flow.start != NEVER:
        _arrive(sim, job, flow)
    while True:
        now, link, alarmed = sim.links[unsigned(inward)].due, inward, False
        for g in range(flow.first_group, flow.end_group):
            if sim.links[g].due < now:
                now, link, alarmed = sim.links[g].due, signed(g), False
            if sim.groups[g].alarm < now:
                now, link, alarmed = sim.groups[g].alarm, signed(g), True
        if now >= until:
            return now
        if alarmed:
            _wake(sim, flow, link, now)
        elif link == inward:
            _at_server(sim, job, flow, _pop(sim, sim.links[unsigned(link)]))
        else:
            _at_switch(
                sim, job, sim.groups[unsigned(link)].count, _pop(sim, sim.links[unsigned(link)])
            )


@inline
def _arrive(sim: Sim, job: int, flow: Flow) -> None:
    if sim.servers.jobs[job].lends:
        report(sim.servers.lending, job, COMPUTING, flow.start)
    for g in range(flow.first_group, flow.end_group):
        _compute(sim, flow, g, flow.start)
    flow.start = NEVER


@inline
def _compute(sim: Sim, flow: Flow, g: int, now: int) -> None:
    group = sim.groups[g]
    if group.iteration == flow.iterations:
        group.alarm, flow.finish = NEVER, now
    else:
        group.alarm = now + sim.compute[flow.first_compute + group.iteration] + group.lag
        group.iteration += 1


@inline
def _wake(sim: Sim, flow: Flow, g: int, now: int) -> None:
    sender = sim.senders[g]
    if sender.answered == sender.end:
        sender.end += flow.fragments
        sim.groups[g].patience = FIRST_PATIENCE * flow.silence
    else:
        time_out(sender)
    _send(sim, flow, unsigned(g), now)


@inline
def _send(sim: Sim, flow: Flow, g: int, now: int) -> None:
    group, ring, link = sim.groups[g], sim.grants[g], sim.links[g]
    group.alarm = now + group.patience
    while True:
        seq, resend = next_packet(sim.senders[g], ring)
        if seq == NOTHING:
            return
        flow.resends += resend * group.count
        if _has_room(link):
            packet = _push(sim, link, now, 1)
            packet.seq, packet.slot = seq, grant_at(ring, seq).slot
            packet.workers, packet.resend = group.workers, resend
            link.carried += group.count


@inline
def _at_switch(sim: Sim, job: int, count: int, packet: Packet) -> None:
    if _lost(sim, job, TO_SWITCH, packet.workers, packet.time):
        return
    if not packet.resend:
        _offer(sim, job, packet, packet.workers, count)
        return
    # The first of a group's resends empties the slot, so the others fare differently.
    first = signed(packet.workers) & -signed(packet.workers)
    for i in range(count):
        _offer(sim, job, packet, first << i, 1)


@inline
def _offer(sim: Sim, job: int, packet: Packet, workers: int, count: int) -> None:
    now, link, summed = packet.time, sim.links[unsigned(len(sim.groups) + job)], False
    if packet.slot != BYPASS:
        slot = sim.slots[unsigned(packet.slot)]
        summed = claim(slot, job, packet.seq, packet.resend, now, NEVER)
        if summed:
            everyone = sim.servers.jobs[unsigned(job)].everyone
            workers, count = add(slot, workers, everyone, packet.resend), 1
    if workers and _has_room(link):
        onward = _push(sim, link, now, count)
        onward.seq, onward.slot = packet.seq, packet.slot
        onward.workers, onward.summed = workers, summed
        onward.collided = not (summed or packet.resend or packet.slot == BYPASS)
        onward.congested = link.free_at - now > (sim.wires.ecn_packets + 1) * link.packet_ps
        link.carried += count


@inline
def _at_server(sim: Sim, job: int, flow: Flow, packet: Packet) -> None:
    now, server = packet.time, sim.servers.jobs[unsigned(job)]
    fragment = fragment_at(sim.servers, job, packet.seq)
    if fragment.seq != packet.seq or _lost(sim, job, TO_SERVER, 0, now):
        return
    if fragment.workers != server.everyone:
        gather(fragment, packet.workers, server.everyone, packet.collided)
        if fragment.workers != server.everyone:
            return
        fragment.whole = packet.summed and packet.workers == server.everyone
        finish(sim.servers, job, fragment, flow.end, now)
        if server.done == flow.end:
            if server.lends and flow.end == flow.iterations * flow.fragments:
                report(sim.servers.lending, job, ABSENT, now)
            flow.end += flow.fragments
    if _lost(sim, job, FROM_SERVER, 0, now):
        return
    if packet.slot != BYPASS:
        release(sim.slots[unsigned(packet.slot)], job, packet.seq)
    for g in range(flow.first_group, flow.end_group):
        if not _lost(sim, job, TO_WORKER, sim.groups[g].workers, now):
            _at_workers(sim, job, g, fragment, packet)


@inline
def _at_workers(sim: Sim, job: int, g: int, fragment: Fragment, packet: Packet) -> None:
    flow, sender, ring = sim.flows[unsigned(job)], sim.senders[g], sim.grants[g]
    if not hear(sender, ring, packet.seq, packet.congested):
        return
    for seq in range(fragment.first_grant, fragment.first_grant + fragment.grants):
        learn(ring, seq, fragment_at(sim.servers, job, seq).slot)
    if sender.answered == sender.end:
        _compute(sim, flow, g, packet.time)
    else:
        sim.groups[g].patience = flow.silence
        _send(sim, flow, g, packet.time)


@inline
def _has_room(link: Link) -> bool:
    return link.tail - link.head < link.mask


@inline
def _push(sim: Sim, link: Link, now: int, count: int) -> Packet:
    """Queue `count` packets, and return the record of the last for the caller to fill in."""
    link.free_at = max(link.free_at, now) + count * link.packet_ps
    packet = _packet_at(sim, link, link.tail)
    packet.time = link.free_at + sim.wires.half_trip
    link.due = min(link.due, packet.time)
    link.tail += 1
    return packet


@inline
def _pop(sim: Sim, link: Link) -> Packet:
    link.head += 1
    link.due = NEVER if link.head == link.tail else _packet_at(sim, link, link.head).time
    return _packet_at(sim, link, link.head - 1)


@inline
def _packet_at(sim: Sim, link: Link, position: int) -> Packet:
    return sim.packets[unsigned(link.first + (position & link.mask))]
