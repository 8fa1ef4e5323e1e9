"""What Slurm's two loops count and remember within one round."""

from queuewright.engine.controller import FAILED, Controller, Tally
from queuewright.engine.priority import priority
from queuewright.engine.state import Sim
from queuewright.jit import inline


@inline
def tally(slurm: Controller, request: int, what: int) -> Tally:
    found: Tally = slurm.tallies[slurm.tally_of[request, what]]
    if found.round != slurm.clock.round:
        found.round, found.count = slurm.clock.round, 0
    return found


@inline
def may_reserve(sim: Sim, request: int, job: int) -> bool:
    """Whether the job has waited long enough, and is important enough, to hold others back."""
    settings, since = sim.slurm.settings, sim.since[job]
    return sim.state.now - since >= settings.min_age_reserve_s and (
        settings.min_prio_reserve == 0
        or priority(sim.slurm, request, since) >= settings.min_prio_reserve
    )


@inline
def give_up_on_partition(sim: Sim, request: int) -> None:
    """The main loop starts nothing more on the nodes of a partition whose first job must wait."""
    tally(sim.slurm, request, FAILED).count = 1
    for word in range(len(sim.barred)):
        sim.barred[word] |= sim.slurm.members[sim.slurm.standing[request].partition, word]


@inline
def end_round(sim: Sim) -> None:
    sim.slurm.clock.round += 1
    for word in range(len(sim.barred)):
        sim.barred[word] = 0
