"""The moments at which a record's scheduler left waiting a job that could have started."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.engine.amounts import CPUS, GPUS
from queuewright.engine.evidence import Looks, Sighting, Watch, watch_record
from queuewright.engine.state import NEVER, Sim
from queuewright.engine.trail import Trail
from queuewright.records import empty, zeros
from queuewright.simulation.schedule import Schedule
from queuewright.simulation.trail import on_trail

LEAST_STEP_S = 600
_MOST_LOOKS = 200_000
_SIGHTINGS_AT_ONCE = 100_000


class PassedOver(NamedTuple):
    step_s: int
    """The time between two looks."""
    sightings: pl.DataFrame
    """Each `time`, and the `job`'s position in the record. It is the oldest of its kind."""
    released: pl.Series
    """By job, the end of its last spell of at least `spell_s`, or else its eligible time."""


def passed_over(record: Schedule, spell_s: int = LEAST_STEP_S) -> PassedOver:
    scenario, (sim, trail) = record.scenario, on_trail(record)
    first, n_requests = int(sim.work.arrival[0]), len(sim.work.requests)
    step_s = max(LEAST_STEP_S, int(trail.start[:-1].max() - first) // _MOST_LOOKS)
    looks, found = zeros(Looks, 1)[0], empty(Sighting, n_requests + _SIGHTINGS_AT_ONCE)
    looks["time"], looks["step_s"] = first - first % step_s, step_s
    looks["first"], looks["spell_s"] = looks["time"], spell_s
    weight = _weights(sim, trail)
    watch = Watch(
        trail,
        looks,
        found,
        blocked=np.empty(n_requests, np.uint32),
        peaks=_peaks(sim, trail, weight, int(looks["time"]), step_s),
        weight=weight,
        seen_at=np.full(len(sim.start), NEVER),
        seen_since=np.full(len(sim.start), NEVER),
        held_until=sim.work.arrival[:-1].copy(),
    )
    parts = []
    while looks["started"] < len(sim.start):
        looks["found"] = 0
        watch_record(sim, watch)
        time, job = (found[: looks["found"]][name] for name in ("time", "job"))
        position = job if scenario.by_arrival is None else scenario.by_arrival[job]
        parts.append(pl.DataFrame({"time": time.copy(), "job": position.copy()}))
    released = pl.Series("released", scenario.in_history_order(watch.held_until))
    return PassedOver(step_s, pl.concat(parts), released)


def _weights(sim: Sim, trail: Trail) -> NDArray[np.float64]:
    """Each request's share of its pool's GPUs, or if it takes none, of the CPUs."""
    requests, totals = sim.work.requests, np.zeros((len(sim.pools), trail.share.shape[1]))
    np.add.at(totals, sim.nodes["pool"], trail.capacity)
    shares = requests["slots"][:, None] * trail.share / np.maximum(totals[requests["pool"]], 1)
    return np.asarray(np.where(shares[:, GPUS], shares[:, GPUS], shares[:, CPUS]).clip(1e-9))


def _peaks(
    sim: Sim, trail: Trail, weight: NDArray[np.float64], first: int, step_s: int
) -> NDArray[np.float64]:
    start, pool_of = trail.start[:-1], sim.work.requests["pool"][sim.work.request_of]
    peaks = np.zeros((len(sim.pools), (start.max() - first) // step_s + 1))
    for pool, its in enumerate(peaks):
        mine = np.flatnonzero(pool_of == pool)
        size, looks = weight[sim.work.request_of[mine]], first + step_s * np.arange(len(its))
        moments = np.concatenate([start[mine], start[mine] + sim.work.run_s[mine], looks])
        times, which = np.unique(moments, return_inverse=True)
        used = np.bincount(which, np.concatenate([size, -size, 0.0 * looks])).cumsum()
        its[:] = np.maximum.reduceat(used, np.searchsorted(times, looks))
    return peaks
