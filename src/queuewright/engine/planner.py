"""Backfill with a reservation for each of many jobs, made anew in queue order in every round.

Reservations matter only to a job that could otherwise start now. So we look ahead for such a
*candidate*, and plan the jobs before it only until one of them takes its place.
"""

from typing import NamedTuple

from queuewright.engine.bookings import book, enter
from queuewright.engine.controller import BY_ASSOCIATION, RESERVED
from queuewright.engine.limits import at_limit
from queuewright.engine.nodes import Minding, find_nodes
from queuewright.engine.queue import dequeue, drop_line, move_up
from queuewright.engine.rounds import may_reserve, tally
from queuewright.engine.running import start_job
from queuewright.engine.state import Pool, Sim
from queuewright.engine.whole_nodes import clear_nodes, outlook_of, reserve_nodes
from queuewright.jit import ONE, inline, unsigned
from queuewright.model.policy import Backfill


class Round(NamedTuple):
    started: int
    any_fits: bool  # if not, no later round can start a job until something happens


@inline
def backfill_planned(sim: Sim, pool: Pool, head: int) -> Round:
    slurm, settings, unplanned = sim.slurm, sim.slurm.settings, sim.unplanned
    is_slurm = sim.state.backfill == Backfill.SLURM
    end = unsigned(pool.end_line) - head
    for i in range(end):
        unplanned[i] = sim.lines[head + unsigned(i)]
    for i in range(len(slurm.next_of)):
        slurm.next_of[i] = 0

    at, reached, tested, booked, started = head, 0, 0, 0, 0
    any_fits = placed = False
    while at < pool.end_line and tested < settings.max_tested and started < settings.max_started:
        index, job = sim.lines[at].request, sim.lines[at].job
        request = sim.work.requests[index]
        island = slurm.standing[index].island if is_slurm else 0
        if not placed:
            hopeful = not is_slurm or _may_fit(sim, index)
            any_fits |= hopeful
            placed = (
                hopeful
                and not at_limit(sim, request)
                and find_nodes(sim, request, job, Minding.BOOKINGS.value)
            )
            at += unsigned(not placed)
        elif slurm.next_of[island] < reached:  # a job ahead of it is yet to be planned
            ahead = sim.reached[slurm.next_of[island]]
            slurm.next_of[island] += 1
            if is_slurm and not _reserves(sim, ahead, island):
                continue
            if is_slurm and slurm.standing[index].whole_nodes:
                reserved = reserve_nodes(sim, sim.work.request_of[ahead])
                placed = _unfenced(sim, job, sim.state.now + request.limit_s)
            else:
                reserved = book(sim, pool, ahead, booked)
                booked, placed = booked + reserved, not reserved
            if is_slurm:
                tally(slurm, sim.work.request_of[ahead], RESERVED).count += reserved
        elif booked == settings.max_reserved or unplanned[0].job == job:
            placed = False
            if is_slurm and not _counts(sim, index):
                end, at = drop_line(unplanned, unsigned(0), end), at + ONE
                continue
            if booked < settings.max_reserved:
                end = move_up(sim, unplanned, unsigned(0), end)
            dequeue(sim, pool, at)
            start_job(sim, request, job)
            tested, started = tested + 1, started + 1
        elif at_limit(sim, sim.work.requests[unplanned[0].request]) or (
            is_slurm and not _counts(sim, unplanned[0].request)
        ):
            end = drop_line(unplanned, unsigned(0), end)
        else:
            sim.reached[reached] = unplanned[0].job
            reached, tested = reached + 1, tested + 1
            end = move_up(sim, unplanned, unsigned(0), end)

    for i in range(booked):
        enter(sim, sim.bookings[i], -1)
    if reached:
        clear_nodes(sim.fence, sim.closes, slurm.booked_until)
    return Round(started, any_fits)


@inline
def _may_fit(sim: Sim, index: int) -> bool:
    request = sim.work.requests[index]
    if request.stacks or request.gpu_slice or sim.slurm.standing[index].preemptor:
        return True
    return sim.slurm.outlooks[outlook_of(sim, index)].free_slots >= request.slots


@inline
def _unfenced(sim: Sim, job: int, until: int) -> bool:
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        if sim.fence[sim.placed[slot]] < until:
            return False
    return True


@inline
def _counts(sim: Sim, request: int) -> bool:
    """Count a job as tested, unless its user, partition or association has had its share."""
    for what in range(BY_ASSOCIATION + 1):
        tested = tally(sim.slurm, request, what)
        if tested.count >= tested.most:
            return False
    for what in range(BY_ASSOCIATION + 1):
        tally(sim.slurm, request, what).count += 1
    return True


@inline
def _reserves(sim: Sim, job: int, island: int) -> bool:
    index = sim.work.request_of[job]
    standing, reserved = sim.slurm.standing[index], tally(sim.slurm, index, RESERVED)
    return (
        standing.island == island
        and not standing.no_reserve
        and reserved.count < reserved.most
        and may_reserve(sim, index, job)
    )
