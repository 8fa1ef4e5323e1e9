"""A history's jobs on one cluster, made ready for the engine."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import polars as pl

from queuewright.engine.amounts import CPUS, GPUS, MEMORY
from queuewright.engine.nodes import count_slots
from queuewright.engine.state import NEVER, NO_USER, WHOLE_GPU, Usage, Workload, is_limited
from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.rules import Outage
from queuewright.records import Indices, Ints, zeros
from queuewright.simulation.columns import distinct
from queuewright.simulation.encode import Encoded, encode
from queuewright.simulation.node_sets import NodeIndex, Wish

_REQUEST = (*Wish._fields, "nodes", "min_nodes", "cpus", "mem_mb", "gpus", "limit_s")
_NONE_LEFT_OUT = pl.DataFrame(schema={"job_id": pl.String, "row": pl.UInt32, "why": pl.String})
_MAX_SLOTS = 2**32 - 2


@dataclass(frozen=True, eq=False)
class Scenario:
    """All that replays under different policies have in common."""

    cluster: Cluster
    jobs: pl.DataFrame
    """Those that take part, in the history's order."""
    by_arrival: Indices | None
    """Their positions in the engine's order; None where that is the same."""
    work: Workload
    encoded: Encoded
    shortfalls: dict[int, str]
    """Why a request can never run, for each that cannot."""
    never_fit: pl.DataFrame = field(default_factory=_NONE_LEFT_OUT.clone)

    @classmethod
    def of(cls, jobs: pl.DataFrame, cluster: Cluster, *, one_pool: bool = False) -> Self:
        """`jobs` is from `runnable`."""
        limit = _user_limit(cluster)
        limited = is_limited(limit)
        request_of, rows = distinct(jobs, (*_REQUEST, "user") if limited else _REQUEST)
        encoded = encode(jobs, rows, cluster, one_pool)
        if limited:
            known = jobs["user"].gather(rows).is_not_null().to_numpy()
            encoded.requests["user"] = np.where(known, distinct(jobs, ["user"], rows)[0], NO_USER)

        arrival, run_s = jobs["eligible"].to_numpy(), jobs["run_s"].to_numpy()
        by_arrival = None
        if (arrival[1:] < arrival[:-1]).any():
            by_arrival = np.argsort(arrival, kind="stable").astype(np.uint32)
            arrival, run_s, request_of = (a[by_arrival] for a in (arrival, run_s, request_of))
        first_slot = np.zeros(len(jobs) + 1, np.int64)
        np.cumsum(encoded.requests["slots"].astype(np.int64).take(request_of), out=first_slot[1:])
        if first_slot[-1] > _MAX_SLOTS:
            raise InputError(
                f"The jobs' node counts add up to over {_MAX_SLOTS:,}. Split the history."
            )
        work = Workload(
            arrival=np.append(arrival, NEVER),
            run_s=np.require(run_s, requirements="W"),  # to Numba, read-only is another type
            request_of=request_of,
            first_slot=first_slot.astype(np.uint32),
            requests=encoded.requests,
            allowed=encoded.allowed,
            outage_edges=outage_edges(cluster.rules.outages),
            user_limit=limit,
        )
        return cls(cluster, jobs, by_arrival, work, encoded, _shortfalls(work, encoded, jobs, rows))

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
        return replace(self.of(self.jobs.filter(why.is_null()), self.cluster), never_fit=never_fit)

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


def _user_limit(cluster: Cluster) -> Usage:
    limit, most = cluster.rules.user_limit, zeros(Usage, 1)[0]
    most["jobs"] = NEVER if limit.jobs is None else limit.jobs
    most["cpus"] = NEVER if limit.cpus is None else limit.cpus
    most["gpu_milli"] = NEVER if limit.gpus is None else limit.gpus * WHOLE_GPU
    return most


def outage_edges(outages: Iterable[Outage]) -> Ints:
    edges: list[int] = []
    for start, end in sorted((o.start, o.end) for o in outages):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += [start, end]
    return np.array([*edges, NEVER])


def _shortfalls(
    work: Workload, encoded: Encoded, jobs: pl.DataFrame, rows: Indices
) -> dict[int, str]:
    requests, limit = work.requests, work.user_limit
    hosts = np.zeros(len(requests), np.int64)
    count_slots(work, encoded.hardware.capacity, encoded.hardware.guard, hosts)
    past_limit = (requests["cpus"] > limit["cpus"]) | (requests["gpu_milli"] > limit["gpu_milli"])
    past_limit = (past_limit | (limit["jobs"] < 1)) & (requests["user"] != NO_USER)

    @cache
    def unmet(wish: Wish) -> str:
        index = NodeIndex(encoded.nodes)
        asked = {name: value for name, value in wish._asdict().items() if value}
        lacking = [name for name in asked if not index.granting(Wish(**{name: asked[name]})).any()]
        parts = (f"{name.replace('gpu_', 'GPU ')} {asked[name]}" for name in lacking or asked)
        return f"asks for {' and '.join(parts)}, which no node has"

    def shortfall(index: int) -> str:
        if past_limit[index]:
            return "asks for more than one user may hold"
        if requests["end_node"][index] == 0:
            return unmet(Wish(*(jobs[name][int(rows[index])] for name in Wish._fields)))
        if requests["stacks"][index]:
            return "needs more than all the nodes that it may use"
        units = {CPUS: "CPUs", MEMORY: "MB", GPUS: "GPUs"}
        share = encoded.shares[index]
        each = ", ".join(f"{share[i]:,} {unit}" for i, unit in units.items() if share[i])
        if requests["slots"][index] == 1:
            return f"needs {each}, more than any node or pool that it may use"
        return f"needs more nodes with {each} than the {hosts[index]:,} that it may use"

    never = np.flatnonzero((hosts < requests["slots"]) | past_limit)
    return {index: shortfall(index) for index in never.tolist()}
