"""A user's scoring function, called whenever the engine stops for a decision."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from queuewright.engine.state import Sim
from queuewright.errors import InputError
from queuewright.model.policy import Policy, Queue
from queuewright.simulation.scenario import Scenario


class OwnOrder:
    """The function may rank identical jobs as it likes, so each needs a line to itself."""

    def __init__(self, policy: Policy, scenario: Scenario) -> None:
        assert policy.score is not None
        self._name, self._score = policy.name, policy.score
        work, jobs = scenario.work, scenario.jobs
        known = jobs.select(
            pl.col("row").cast(pl.Int64),
            pl.col("nodes", "cpus", "mem_mb", "gpus").fill_null(0).cast(pl.Float64),
            pl.col("user", "account", "partition", "qos").cast(pl.String).fill_null(""),
        )
        # Floats, so that a formula such as `wait_s ** 3` cannot overflow.
        self._columns: dict[str, NDArray[Any]] = {
            column.name: scenario.in_engine_order(column.to_numpy()) for column in known
        } | {"limit_s": work.requests["limit_s"][work.request_of].astype(np.float64)}

    def sort(self, sim: Sim) -> None:
        """Put the lines of each pool that is about to be scheduled in the function's order."""
        now = int(sim.state["now"])
        for i in range(len(sim.pools)):
            pool = sim.pools[i]
            lines = sim.lines[pool["first_line"] : pool["end_line"]]
            if not pool["due"] or len(lines) < 2:
                continue
            job = lines["job"].astype(np.intp)
            wait_s = (now - sim.since[job]).astype(np.float64)
            columns = {name: values[job] for name, values in self._columns.items()}
            scores = self._checked(Queue(now=now, wait_s=wait_s, **columns))
            lines["score"] = scores
            lines[:] = lines[np.lexsort((job, scores))]
            pool["first_unseen"] = 0

    def _checked(self, queue: Queue) -> np.ndarray:
        scores = np.asarray(self._score(queue))
        if scores.shape != (len(queue),) or scores.dtype.kind not in "biuf":
            raise InputError(
                f"The policy {self._name} must return a number for each of the {len(queue)} "
                f"waiting jobs, as in `return queue.limit_s * queue.cpus`, not {scores!r:.60}."
            )
        if np.isnan(scores).any():
            raise InputError(f"The policy {self._name} gave a score of NaN at time {queue.now}.")
        return scores
