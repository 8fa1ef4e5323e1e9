"""Starting and ending jobs. Only this module reads their true run times."""

from queuewright.engine.controller import Standing
from queuewright.engine.fair_tree import bill
from queuewright.engine.heap import pop, push
from queuewright.engine.limits import count_usage
from queuewright.engine.nodes import give_back, hold, take
from queuewright.engine.queue import wake_all
from queuewright.engine.reservation import forget
from queuewright.engine.state import GIVE_UP_S, SOME_DAY, Request, Sim
from queuewright.jit import inline, unsigned


@inline
def start_job(sim: Sim, request: Request, job: int) -> None:
    """Start a job on the nodes in its slots."""
    state = sim.state
    sim.start[job] = state.now
    take(sim, request, job)
    _account(sim, request, job, 1)
    state.running += 1
    push(
        sim.endings,
        unsigned(state.running),
        state.now + min(sim.work.run_s[job], request.limit_s + GIVE_UP_S),
        job,
    )


@inline
def next_end(sim: Sim) -> int:
    return sim.endings[1].time


@inline
def next_really_ends(sim: Sim) -> bool:
    job = sim.endings[1].job
    return bool(sim.start[job] + sim.work.run_s[job] == next_end(sim))


@inline
def give_up_on_next(sim: Sim) -> None:
    """Stop planning on the end of a job that hangs, which would keep nodes idle for as long."""
    job, running = sim.endings[1].job, unsigned(sim.state.running)
    request = sim.work.requests[sim.work.request_of[job]]
    pop(sim.endings, running)
    push(sim.endings, running, sim.start[job] + sim.work.run_s[job], job)
    for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
        hold(sim, sim.placed[slot], -request.share, sim.start[job] + request.limit_s)
        hold(sim, sim.placed[slot], request.share, SOME_DAY)
    forget(sim, sim.pools[request.pool])
    sim.pools[request.pool].due = True


@inline
def end_next_job(sim: Sim, due: int) -> None:
    """`due` is the time that it had in the heap, which preemption cuts short."""
    state = sim.state
    job = sim.endings[1].job
    pop(sim.endings, unsigned(state.running))
    state.running -= 1
    state.finished += 1
    request = sim.work.requests[sim.work.request_of[job]]
    until = sim.start[job] + request.limit_s
    give_back(sim, request, job, SOME_DAY if due > until + GIVE_UP_S else until)
    _account(sim, request, job, -1)
    sim.pools[request.pool].due = True
    if state.limited:  # its user may be waiting in any pool
        wake_all(sim)


@inline
def _account(sim: Sim, request: Request, job: int, sign: int) -> None:
    count_usage(sim, request, sim.start[job], sign)
    if sim.slurm.settings.fairshare_weight:
        standing = sim.slurm.standing[sim.work.request_of[job]]
        bill(sim.slurm, standing.association, sign * _billing(sim, standing, job), sim.state.now)


@inline
def _billing(sim: Sim, standing: Standing, job: int) -> float:
    """In whole thousandths, so that sums are exact."""
    of_gpus = 0.0
    if standing.slot_gpus:
        for slot in range(sim.work.first_slot[job], sim.work.first_slot[job + 1]):
            of_gpus += standing.slot_gpus * sim.slurm.gpu_rates[standing.tariff, sim.placed[slot]]
    largest = sim.slurm.settings.bill_largest
    return float(
        round(1000 * (max(standing.billing, of_gpus) if largest else standing.billing + of_gpus))
    )
