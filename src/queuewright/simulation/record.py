"""What really happened, in the same form as a replay."""

import numpy as np
import polars as pl

from queuewright.engine.state import NO_DEVICE, NO_NODE
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.hostlist import expand
from queuewright.records import Indices
from queuewright.simulation.scenario import Grain, Scenario
from queuewright.simulation.schedule import Schedule


def record_of(history: History, jobs: pl.DataFrame, cluster: Cluster, grain: Grain) -> Schedule:
    """`jobs` is from `runnable`, and all have started."""
    named = expand(jobs["node_list"]).unique()
    scenario = Scenario.of(jobs, cluster, grain)
    placed = _recorded_nodes(scenario, named)
    if _crosses_pools(scenario, placed):  # nodes have since moved to other partitions
        scenario = Scenario.of(jobs, cluster, grain, one_pool=True)
        placed = _recorded_nodes(scenario, named)
    start = scenario.in_engine_order(jobs["start"].to_numpy())
    return Schedule.of(history, None, scenario, start, placed, np.full_like(placed, NO_DEVICE))


def _recorded_nodes(scenario: Scenario, named: pl.DataFrame) -> Indices:
    """By slot. A job's list counts only if it names enough of this cluster's nodes."""
    encoded, work = scenario.encoded, scenario.work
    names = pl.DataFrame(
        {"node": [node.name for node in encoded.nodes], "for": encoded.reserved_for},
        dict.fromkeys(("node", "for"), pl.String),
    ).with_row_index("number")
    if any(encoded.reserved_for):
        node_set = work.requests["node_set"][work.request_of[scenario.job_numbers]]
        purposes = pl.Series("for", [wish.reservation for wish in encoded.wishes], pl.String)
        named = named.with_columns(purposes.gather(node_set).gather(named["index"]))
    known = (
        named.join(names, on=[c for c in ("node", "for") if c in named], nulls_equal=True)
        .select("index", node="number")
        .sort("index", "node")
        .with_columns(count=pl.len().over("index"), nth=pl.int_range(pl.len()).over("index"))
    )
    count = known["count"].to_numpy()
    job = scenario.job_numbers[known["index"].to_numpy()]
    slots, stacks = (work.requests[name][work.request_of[job]] for name in ("slots", "stacks"))
    counts = (count == slots) | (stacks & (count < slots))
    placed = np.full(work.first_slot[-1], NO_NODE, np.uint32)
    slot = work.first_slot[job] + known["nth"].to_numpy()
    placed[slot[counts]] = known["node"].to_numpy()[counts]
    return placed


def _crosses_pools(scenario: Scenario, placed: Indices) -> bool:
    work, known = scenario.work, placed != NO_NODE
    queue = np.repeat(work.requests["pool"][work.request_of], np.diff(work.first_slot))
    return bool((scenario.encoded.hardware.pool_of[placed[known]] != queue[known]).any())
