"""The priorities of the jobs that were waiting at one moment of a record, as `sprio` shows them."""

from dataclasses import replace

import numpy as np
import polars as pl

from queuewright.engine.rating import rate_waiting
from queuewright.engine.state import NEVER
from queuewright.model.history import History
from queuewright.model.policy import Backfill
from queuewright.model.twin import Twin
from queuewright.simulation.associations import tree_of
from queuewright.simulation.factors import fixed_factors
from queuewright.simulation.replay import recorded
from queuewright.simulation.scenario import Grain
from queuewright.simulation.trail import on_trail


def priorities(history: History, twin: Twin, at: int) -> pl.DataFrame:
    """Each job that had become eligible and was yet to start: its `job_id`, `priority`, and the
    points of each factor, worked out from the record up to then."""
    record = recorded(history, twin=replace(twin, holds=False), grain=Grain.OWNER)
    scenario, slurm = record.scenario, twin.policy.slurm
    sim, trail = on_trail(record, replace(twin.policy, backfill=Backfill.NONE))
    points = np.zeros((2, len(sim.start)))
    rate_waiting(sim, trail, min(at, NEVER - 1), points)

    request = scenario.in_history_order(scenario.work.request_of)
    of_association = tree_of(slurm.associations, scenario.asked.owners).priority_of
    age = ((at - pl.col("eligible")) / slurm.priority.max_age_s).clip(None, 1)
    return record.jobs.select(
        "job_id",
        priority=scenario.in_history_order(points[0]).astype(np.int64),
        age=slurm.priority.age * age,
        fairshare=scenario.in_history_order(points[1]),
        **{
            name: it[request] for name, it in fixed_factors(slurm, scenario, of_association).items()
        },
    ).filter(pl.col("priority") > 0)
