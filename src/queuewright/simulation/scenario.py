"""A history's jobs on one cluster, made ready for the engine."""

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, cached_property
from typing import Self

import numpy as np
import polars as pl

from queuewright.engine.amounts import CPUS, GPUS, MEMORY
from queuewright.engine.nodes import count_slots
from queuewright.engine.state import NEVER, Edge, Workload
from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.records import Indices, Table, joined, zeros
from queuewright.simulation.charges import charges_of
from queuewright.simulation.closures import closures_of
from queuewright.simulation.columns import distinct, with_series
from queuewright.simulation.encode import Encoded, encode
from queuewright.simulation.node_sets import NodeIndex, Wish
from queuewright.simulation.owners import Requests

_SIZE = (*Wish._fields, "nodes", "min_nodes", "cpus", "mem_mb", "gpus", "limit_s", "exclusive")
_NONE_LEFT_OUT = pl.DataFrame(schema={"job_id": pl.String, "row": pl.UInt32, "why": pl.String})
_MAX_SLOTS = 2**32 - 2
_LAST_EDGE = zeros(Edge, 1)
_LAST_EDGE["time"] = NEVER


class Grain(Enum):
    """The columns in which jobs must agree to wait in one line. The fewer, the faster."""

    SIZE = _SIZE
    OWNER = (*_SIZE, "user", "account", "qos", "nice", "site_factor")
    JOB = ("job",)


@dataclass(frozen=True, eq=False)
class Scenario:
    """All that replays under different policies have in common."""

    cluster: Cluster
    jobs: pl.DataFrame
    """Those that take part, in the history's order."""
    grain: Grain
    one_pool: bool
    by_arrival: Indices | None
    """Their positions in the engine's order; None where that is the same."""
    work: Workload
    encoded: Encoded
    asked: Requests
    never_fit: pl.DataFrame = field(default_factory=_NONE_LEFT_OUT.clone)

    @classmethod
    def of(
        cls, jobs: pl.DataFrame, cluster: Cluster, grain: Grain = Grain.SIZE, one_pool: bool = False
    ) -> Self:
        """`jobs` is from `runnable`. Where it has a column `released`, they arrive then."""
        grain = Grain.OWNER if grain is Grain.SIZE and cluster.rules.limits else grain
        keyed = _with_keys(jobs, cluster, grain)
        request_of, rows = distinct(keyed, [*grain.value, *{"held"}.intersection(keyed.columns)])
        encoded, asked = encode(keyed, rows, cluster, one_pool), Requests(keyed, rows)

        arrival = since = jobs["eligible"].to_numpy()
        arrival = jobs["released"].to_numpy() if "released" in jobs else arrival
        run_s, by_arrival = jobs["run_s"].to_numpy(), None
        if (arrival[1:] < arrival[:-1]).any():
            by_arrival = np.argsort(arrival, kind="stable").astype(np.uint32)
            in_order = (column[by_arrival] for column in (arrival, since, run_s, request_of))
            arrival, since, run_s, request_of = in_order
        first_slot = np.zeros(len(jobs) + 1, np.int64)
        np.cumsum(encoded.requests["slots"].astype(np.int64).take(request_of), out=first_slot[1:])
        if first_slot[-1] > _MAX_SLOTS:
            raise InputError(
                f"The jobs' node counts add up to over {_MAX_SLOTS:,}. Split the history."
            )

        charges, limit_edges = charges_of(cluster.rules.limits, asked, encoded.requests)
        node_edges, edge_nodes = closures_of(cluster.rules, encoded)
        arrival = np.append(arrival, NEVER)
        work = Workload(
            arrival=arrival,
            since=np.append(since, NEVER) if "released" in jobs else arrival,
            run_s=np.require(run_s, requirements="W"),  # to Numba, read-only is another type
            request_of=request_of,
            first_slot=first_slot.astype(np.uint32),
            requests=encoded.requests,
            allowed=encoded.allowed,
            charges=charges,
            edges=_in_order(limit_edges, node_edges),
            edge_nodes=edge_nodes,
        )
        return cls(cluster, jobs, grain, one_pool, by_arrival, work, encoded, asked)

    @cached_property
    def shortfalls(self) -> dict[int, str]:
        """Why a request can never run, for each that cannot."""
        return _shortfalls(self.work, self.encoded)

    def without_misfits(self) -> Self:
        """The same less the jobs that can never run, which would block the queue for good."""
        if not self.shortfalls:
            return self
        request = pl.Series(self.in_history_order(self.work.request_of))
        why = request.replace_strict(self.shortfalls, default=None, return_dtype=pl.String)
        never_fit = self.jobs.select("job_id", "row", why=why).drop_nulls("why")
        if len(never_fit) == len(self.jobs):
            job_id, _, reason = never_fit.row(0)
            raise InputError(f"No job fits this cluster. Job {job_id}, for one, {reason}.")
        rest = self.of(self.jobs.filter(why.is_null()), self.cluster, self.grain, self.one_pool)
        return replace(rest, never_fit=never_fit)

    @cached_property
    def job_numbers(self) -> Indices:
        """The engine's number for each of `jobs`."""
        return self.in_history_order(np.arange(len(self.jobs), dtype=np.uint32))

    def in_history_order(self, by_job: np.ndarray) -> np.ndarray:
        if self.by_arrival is None:
            return by_job
        ordered = np.empty_like(by_job)
        ordered[self.by_arrival] = by_job
        return ordered

    def in_engine_order(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if self.by_arrival is None else by_row[self.by_arrival]


def _with_keys(jobs: pl.DataFrame, cluster: Cluster, grain: Grain) -> pl.DataFrame:
    """With the columns that tell requests apart, and only the reservations that are known."""
    keys = {}
    if jobs["reservation"].count():
        known = [reservation.name for reservation in cluster.rules.reservations]
        asked = pl.col("reservation")
        keys["reservation"] = jobs.select(pl.when(asked.is_in(known)).then(asked)).to_series()
    if grain is Grain.JOB:
        keys["job"] = pl.int_range(len(jobs), eager=True)
    if "released" in jobs:  # a held job may be older than those of its kind that are waiting
        keys["held"] = (jobs["released"] > jobs["eligible"]) * (jobs["row"] + 1)
    return with_series(jobs, **keys) if keys else jobs


def _in_order(*tables: Table[Edge]) -> Table[Edge]:
    if not any(map(len, tables)):
        return _LAST_EDGE
    edges = joined(*tables, _LAST_EDGE)
    return edges[np.argsort(edges["time"], kind="stable")]


def _shortfalls(work: Workload, encoded: Encoded) -> dict[int, str]:
    requests = work.requests
    hosts = np.zeros(len(requests), np.int64)
    count_slots(work, encoded.hardware.capacity, encoded.hardware.guard, hosts)

    @cache
    def unmet(wish: Wish) -> str:
        index = NodeIndex(encoded.nodes, encoded.reserved_for)
        asked = {name: value for name, value in wish._asdict().items() if value}
        lacking = [name for name in asked if not index.granting(Wish(**{name: asked[name]})).any()]
        parts = (f"{name.replace('gpu_', 'GPU ')} {asked[name]}" for name in lacking or asked)
        return f"asks for {' and '.join(parts)}, which no node has"

    def shortfall(index: int) -> str:
        if requests["end_node"][index] == 0:
            return unmet(encoded.wishes[requests["node_set"][index]])
        if requests["stacks"][index]:
            return "needs more than all the nodes that it may use"
        units = {CPUS: "CPUs", MEMORY: "MB", GPUS: "GPUs"}
        share = encoded.shares[index]
        each = ", ".join(f"{share[i]:,} {unit}" for i, unit in units.items() if share[i])
        if requests["slots"][index] == 1:
            return f"needs {each}, more than any node or pool that it may use"
        return f"needs more nodes with {each} than the {hosts[index]:,} that it may use"

    never = np.flatnonzero(hosts < requests["slots"])
    return {index: shortfall(index) for index in never.tolist()}
