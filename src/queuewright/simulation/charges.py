"""A site's limits, as what each request counts for against them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from queuewright.engine.state import NEVER, NO_LIMIT, WHOLE_GPU, Charge, Edge, Request
from queuewright.model.rules import Amounts, Limit, Scope
from queuewright.records import Table, joined, zeros
from queuewright.simulation.owners import Owner, Requests

_TRES = {"nodes": "node", "cpus": "cpu", "mem_mb": "mem", "gpus": "gres/gpu"}
_TIMED = {"cpu_run_s": "cpu", "gpu_run_s": "gres/gpu"}
_NO_CHARGES, _NO_EDGES = zeros(Charge, 0), zeros(Edge, 0)


class Gauge(NamedTuple):
    """What is measured. Limits for different periods share one."""

    scope: Scope
    exempt: Scope
    per: tuple[str, ...]
    tres: str | None  # None counts jobs
    timed: bool

    @property
    def unit(self) -> int:
        return WHOLE_GPU if self.tres and self.tres.startswith("gres/gpu") else 1


def charges_of(
    limits: Sequence[Limit], asked: Requests, requests: Table[Request]
) -> tuple[Table[Charge], Table[Edge]]:
    """Also notes each request's part of the charges in `requests`."""
    if not any(map(gauges_of, limits)):
        return _NO_CHARGES, _NO_EDGES
    periods = defaultdict[Gauge, list[tuple[int, int, int]]](list)
    for limit in limits:
        for gauge, most in gauges_of(limit).items():
            periods[gauge].append((limit.start, limit.end, most))

    gauges, measures = list(periods), {gauge.tres: gauge.unit for gauge in periods}
    amounts = [np.ceil(asked.tres(t) * unit - 1e-6) if t else None for t, unit in measures.items()]
    amount = np.array([np.ones(len(requests)) if a is None else a for a in amounts], np.int64)
    rows = (
        pl.DataFrame({"owner": asked.owner_of})
        .with_row_index("request")
        .join(_counted(gauges, asked.owners), on="owner", maintain_order="left_right")
    )
    request, number = rows["request"].to_numpy(), rows["limit"].to_numpy()
    charges = zeros(Charge, len(rows))
    charges["limit"] = np.where(rows["exempt"], NO_LIMIT, number)
    charges["usage"] = rows["usage"].to_numpy()
    charges["timed"] = np.take([gauge.timed for gauge in gauges], number)
    charges["amount"] = amount[
        np.take([list(measures).index(g.tres) for g in gauges], number), request
    ]

    counts = charges["amount"] > 0
    ends = np.cumsum(np.bincount(request[counts], minlength=len(requests)))
    requests["first_charge"], requests["end_charge"] = np.append(0, ends[:-1]), ends
    used = np.unique(number[counts]).tolist()
    return charges[counts], joined(_NO_EDGES, *(_edges(i, periods[gauges[i]]) for i in used))


def gauges_of(limit: Limit) -> dict[Gauge, int]:
    """With the most of each. The engine numbers gauges in the order in which they first appear."""
    found = {
        Gauge(limit.scope, limit.exempt, limit.per, tres, timed): most
        for tres, timed, most in _measures(limit.most)
    }
    return {gauge: min(most * gauge.unit, NEVER) for gauge, most in found.items()}


def _measures(most: Amounts) -> Iterator[tuple[str | None, bool, int]]:
    for name, value in vars(most).items():
        if name == "gpus_of_type":
            yield from ((f"gres/gpu:{kind}", False, count) for kind, count in value.items())
        elif value is not None:
            yield (_TRES | _TIMED).get(name), name in _TIMED, value


def _counted(gauges: list[Gauge], owners: list[Owner]) -> pl.DataFrame:
    """A row for each owner that each gauge applies to, with the `usage` that it adds to."""
    having = defaultdict[tuple[str, str | None], set[int]](set)
    for i, owner in enumerate(owners):
        names = [("users", owner.user), ("accounts", owner.account), ("qos", owner.qos)]
        for name in (*names, *(("partitions", name) for name in owner.partitions)):
            having[name].add(i)

    def matching(scope: Scope) -> list[set[int]]:
        given = {field: names for field, names in vars(scope).items() if names}
        return [set[int]().union(*(having[f, name] for name in given[f])) for f in given]

    rows, usages = [], dict[tuple[object, ...], int]()
    for number, gauge in enumerate(gauges):
        matches, exempt = matching(gauge.scope), set[int]().union(*matching(gauge.exempt))
        for i in set.intersection(*sorted(matches, key=len)) if matches else range(len(owners)):
            if None not in (whose := [getattr(owners[i], field) for field in gauge.per]):
                usage = usages.setdefault((number, *whose), len(usages))
                rows.append((i, number, usage, i in exempt))
    schema = dict.fromkeys(("owner", "limit", "usage"), pl.UInt32) | {"exempt": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")


def _edges(number: int, periods: list[tuple[int, int, int]]) -> Table[Edge]:
    """Where periods overlap, the lowest limit counts."""
    start, end, most = np.array(periods).T
    times = np.union1d(start, end)[:, None]
    edges = zeros(Edge, len(times))
    edges["time"], edges["limit"] = times[:, 0], number
    edges["amount"] = np.where((start <= times) & (times < end), most, NEVER).min(axis=1)
    return edges
