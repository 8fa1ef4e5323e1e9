"""Limits on what the running jobs of a user, an account or a queue may hold."""

from queuewright.engine.state import NO_LIMIT, Request, Sim
from queuewright.jit import inline


@inline
def at_limit(sim: Sim, request: Request) -> bool:
    """Whether starting this request would pass a limit. One that alone is too much runs alone."""
    for i in range(request.first_charge, request.end_charge):
        charge = sim.work.charges[i]
        usage = sim.usage[charge.usage]
        total = usage.held + charge.amount
        if charge.timed:
            total = usage.held_until - usage.held * sim.state.now + charge.amount * request.limit_s
        if usage.held and charge.limit != NO_LIMIT and total > sim.most[charge.limit]:
            return True
    return False


@inline
def count_usage(sim: Sim, request: Request, start: int, jobs: int) -> None:
    for i in range(request.first_charge, request.end_charge):
        charge = sim.work.charges[i]
        usage = sim.usage[charge.usage]
        usage.held += jobs * charge.amount
        usage.held_until += jobs * charge.amount * (start + request.limit_s)
