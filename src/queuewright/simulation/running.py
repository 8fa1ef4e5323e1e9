"""Running the engine over a scenario."""

from collections.abc import Callable

from queuewright.engine.allocate import new_sim
from queuewright.engine.loop import Stop, advance
from queuewright.engine.state import NEVER, Sim
from queuewright.model.policy import Backfill, Policy
from queuewright.simulation.control import controller_of
from queuewright.simulation.own_order import OwnOrder
from queuewright.simulation.scenario import Grain, Scenario

Progress = Callable[[int, int], None]
"""Called now and then with the work done and the work in all."""

Stages = Callable[[str], Progress | None]
"""Called with the name of each stage of the work. It may return a way to follow that stage."""

EVENTS_BETWEEN_REPORTS = 20_000


def needs_of(policy: Policy) -> tuple[Grain, bool]:
    """How finely it tells jobs apart, and whether it has one queue for all partitions."""
    grain = Grain.JOB if policy.score else Grain.OWNER if policy.uses_slurm else Grain.SIZE
    return grain, policy.backfill == Backfill.SLURM


def run(
    scenario: Scenario, policy: Policy, progress: Progress | None = None, most_waiting: int = NEVER
) -> Sim:
    """To the end, or until more than `most_waiting` jobs are seen to wait."""
    own_order = OwnOrder(policy, scenario) if policy.score else None
    sim = new_sim(scenario.work, scenario.encoded.hardware, policy, controller_of(policy, scenario))
    while (stop := advance(sim, EVENTS_BETWEEN_REPORTS)) != Stop.FINISHED:
        if own_order and stop == Stop.DECISION:
            own_order.sort(sim)
        if progress:
            progress(int(sim.state["finished"]), len(sim.start))
        if sim.state["arrived"] - sim.state["finished"] - sim.state["running"] > most_waiting:
            break
    return sim
