"""Slurm's multifactor priority. Only age and fair-share change while a job waits."""

import math

from queuewright.engine.controller import Controller
from queuewright.engine.fair_tree import fairshare, take_stock
from queuewright.jit import inline


@inline
def recalculate(slurm: Controller, now: int) -> None:
    """Catch up with the last multiple of the period. Nothing has happened since then."""
    clock, period_s = slurm.clock, slurm.settings.calc_period_s
    clock.calc_at = now - now % period_s
    clock.next_calc = clock.calc_at + period_s
    if slurm.settings.fairshare_weight:
        take_stock(slurm, clock.calc_at)


@inline
def update_points(slurm: Controller, request: int) -> None:
    if slurm.settings.fairshare_weight:
        standing = slurm.standing[request]
        factor = fairshare(slurm, standing.association)
        standing.points = standing.fixed + slurm.settings.fairshare_weight * factor


@inline
def priority(slurm: Controller, request: int, since: int) -> float:
    """As in Slurm, a whole number of at least 1."""
    settings = slurm.settings
    age_s = min(max(slurm.clock.calc_at - since, 0), settings.max_age_s)
    points = slurm.standing[request].points + settings.age_weight * (age_s / settings.max_age_s)
    return float(math.floor(max(points, 1.0)))
