"""A job that does not fit takes the place of running jobs that rank below it."""

from queuewright.engine.heap import lift, pop, push
from queuewright.engine.nodes import Minding, allows, find_nodes
from queuewright.engine.running import end_next_job
from queuewright.engine.state import NEVER, NO_JOB, Request, Sim
from queuewright.jit import ONE, inline, signed, unsigned

_MOST_SLOTS = 2**20 - 1


@inline
def preempt_for(sim: Sim, index: int, job: int) -> bool:
    """Make room for the job, if that can be done.

    Every job that it may preempt is set aside. Each is then put back, the most important first,
    unless the job would no longer fit.
    """
    request, aside, count = sim.work.requests[index], sim.bookings, unsigned(0)
    aside[0].time = -NEVER
    for i in range(1, sim.state.running + 1):
        other = sim.endings[i].job
        if _may_preempt(sim, index, other):
            count += ONE
            push(aside, count, -_importance(sim, other), other)
            _free_up(sim, other, 1)

    possible, victims = count > 0 and find_nodes(sim, request, job, Minding.NONE.value), 0
    while count:
        other = aside[1].job
        pop(aside, count)
        count -= ONE
        _free_up(sim, other, -1)
        if possible and not find_nodes(sim, request, job, Minding.NONE.value):
            _free_up(sim, other, 1)
            sim.reached[victims], victims = other, victims + 1

    for i in range(victims):
        _free_up(sim, sim.reached[i], -1)
        _evict(sim, sim.reached[i])
    return possible


@inline
def _may_preempt(sim: Sim, index: int, other: int) -> bool:
    slurm, standing = sim.slurm, sim.slurm.standing[sim.work.request_of[other]]
    return (
        standing.preemptible
        and slurm.preempts[slurm.standing[index].rank, standing.rank]
        and sim.start[other] + slurm.settings.exempt_s <= sim.state.now
        and _in_the_way(sim, sim.work.requests[index], other)
    )


@inline
def _in_the_way(sim: Sim, request: Request, other: int) -> bool:
    for slot in range(sim.work.first_slot[other], sim.work.first_slot[other + 1]):
        if allows(sim.work, request, sim.placed[slot]):
            return True
    return False


@inline
def _importance(sim: Sim, job: int) -> int:
    """By rank, then by size, then by age."""
    index = sim.work.request_of[job]
    slots = min(signed(sim.work.requests[index].slots), _MOST_SLOTS)
    return (signed(sim.slurm.standing[index].rank) << 20 | slots) << 32 | NO_JOB - signed(job)


@inline
def _free_up(sim: Sim, job: int, sign: int) -> None:
    share = sim.work.requests[sim.work.request_of[job]].share
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        sim.free[sim.placed[slot]] += sign * share


@inline
def _evict(sim: Sim, job: int) -> None:
    slurm, clock, at = sim.slurm, sim.slurm.clock, ONE
    while sim.endings[at].job != job:
        at += ONE
    due = sim.endings[at].time
    lift(sim.endings, at, 1 - NEVER, job)
    end_next_job(sim, due)
    slurm.preemptions[job] += 1
    if not slurm.standing[sim.work.request_of[job]].requeues:
        slurm.cancelled_at[job] = sim.state.now
        return
    sim.state.finished -= 1
    sim.since[job], sim.behind[job] = sim.state.now + slurm.settings.requeue_delay_s, NO_JOB
    if clock.first_requeued == NO_JOB:
        clock.first_requeued = job
    else:
        sim.behind[clock.last_requeued] = job
    clock.last_requeued = job


@inline
def next_return(sim: Sim) -> int:
    job = sim.slurm.clock.first_requeued
    return NEVER if job == NO_JOB else signed(sim.since[job])


@inline
def take_returned(sim: Sim) -> int:
    clock = sim.slurm.clock
    job = clock.first_requeued
    clock.first_requeued = sim.behind[job]
    return job
