"""Times in which a pool, or some of its nodes, started no job although it could have."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from queuewright.model.rules import MAX_SECONDS, Outage
from queuewright.records import Ints
from queuewright.twin.evidence import DAY_S, HOUR_S, SEVERAL, Evidence, Pool

_LEAST_DRAIN_S = 2 * HOUR_S
_LONGEST_KEPT_S = 3 * DAY_S
_DEADLINES_TRIED = 50


def stoppages(evidence: Evidence, least_s: int) -> list[Outage]:
    """Spells without a start, in which jobs were passed over for at least this long: those of
    several users, or of one if nothing was running."""
    return [outage for pool in evidence.pools for outage in _Starts(evidence, pool).gaps(least_s)]


class _Starts:
    def __init__(self, evidence: Evidence, pool: Pool) -> None:
        self._step_s, self._nodes = evidence.step_s, evidence.names_of(pool)
        jobs = pool.jobs.sort("start")
        start, end, limit_s = (jobs[name].to_numpy() for name in ("start", "end", "limit_s"))
        self._start, self._due = start, start + limit_s
        self._empty_from = np.maximum.accumulate(end)
        looks = pool.sightings.group_by("time").agg(pl.n_unique("user"), pl.max("limit_s"))
        time, users, longest_s = (column.to_numpy() for column in looks.sort("time"))
        after: Ints = np.searchsorted(start, time, "right") - 1
        counts = (after >= 0) & ((users >= SEVERAL) | (self._empty_from[after] <= time))
        self._time, self._after, self._longest_s = time[counts], after[counts], longest_s[counts]

    def gaps(self, least_s: int) -> Iterator[Outage]:
        seen_s: Ints = np.bincount(self._after) * self._step_s
        for job in np.flatnonzero(seen_s >= least_s).tolist():
            first_look = int(np.searchsorted(self._after, job))
            start, end = self._time[first_look], self._start[job + 1]
            drain_s = 0
            if self._empty_from[job] < end:
                start, drain_s = self._drained(job, start, end)
            why = f"No job started, though for {seen_s[job] / HOUR_S:.0f} h some could have."
            yield Outage(int(start), int(end), self._nodes, drain_s=int(drain_s), evidence=why)

    def _drained(self, job: int, start: int, end: int) -> tuple[int, int]:
        """The deadline that the last jobs kept to and that explains most, and its drain."""
        due = self._due[: job + 1]
        recent = np.sort(due[(self._empty_from[job] <= due) & (due < end)])[-_DEADLINES_TRIED:]
        best_s, best = _LEAST_DRAIN_S, (start, 0)
        for deadline in np.union1d(recent, [self._empty_from[job]]):
            broken = self._start[: job + 1][due > deadline]
            since = broken[-1] if len(broken) else -MAX_SECONDS
            looks = slice(*np.searchsorted(self._time, [since + 1, end]))
            time = self._time[looks]
            too_long = time[time + self._longest_s[looks] > deadline]
            gain_s = self._step_s * (len(too_long) - np.count_nonzero(time >= start))
            if gain_s > best_s:
                best_s, best = int(gain_s), (int(deadline), int(max(deadline - too_long[0], 0)))
        return best


def idle_nodes(evidence: Evidence, least_s: int) -> list[Outage]:
    """Nodes that stood idle this long while several users' jobs could have run there."""
    record, names = evidence.record, defaultdict[tuple[int, int], set[str]](set)
    busy = record.placements.join(record.jobs.select("row", "eligible", "start", "end"), on="row")
    # A node that then goes to a wide job may have been kept for it, since that job came.
    kept_from = pl.max_horizontal("eligible", pl.col("start") - _LONGEST_KEPT_S)
    busy = busy.with_columns(
        due=pl.when(pl.len().over("row") > 1).then(kept_from).otherwise("start")
    )
    gaps = (
        busy.sort("start")
        .group_by("node")
        .agg(
            start=pl.lit(-MAX_SECONDS).append(pl.col("end").cum_max()),
            end=pl.col("start").append(MAX_SECONDS),
            due=pl.col("due").append(MAX_SECONDS),
        )
        .explode("start", "end", "due")
        .filter(pl.col("end") - pl.col("start") >= least_s)
    )
    never_used = pl.DataFrame({"node": [node.name for node in evidence.cluster.nodes]})
    never_used = never_used.join(busy, on="node", how="anti")
    gaps = pl.concat(
        [gaps, never_used.with_columns(start=-MAX_SECONDS, end=MAX_SECONDS, due=MAX_SECONDS)]
    )
    for nodes, wanted in _wanted(evidence):
        its = gaps.filter(pl.col("node").is_in(nodes))
        first, after = (np.searchsorted(wanted, its[edge]) for edge in ("start", "due"))
        for i in np.flatnonzero((after - first) * evidence.step_s >= least_s).tolist():
            node, start, end, _ = its.row(i)
            names[start if start == -MAX_SECONDS else int(wanted[first[i]]), end].add(node)
    why = (
        f"Idle, though for {least_s // HOUR_S} h or more several users' jobs could have run there."
    )
    return [Outage(*span, frozenset(nodes), evidence=why) for span, nodes in sorted(names.items())]


def _wanted(evidence: Evidence) -> Iterator[tuple[list[str], Ints]]:
    """Nodes that the same jobs may use, and the looks at which several users' were passed over."""
    encoded = evidence.record.scenario.encoded
    allowed = np.unpackbits(
        encoded.allowed.view(np.uint8), 1, len(encoded.nodes), bitorder="little"
    )
    kinds, kind_of = np.unique(allowed.T, axis=0, return_inverse=True)
    seen = evidence.sightings.select("time", "user", "node_set").unique()
    for kind, node_sets in enumerate(kinds):
        members = np.flatnonzero(kind_of == kind)
        nodes = [encoded.nodes[i].name for i in members if not encoded.reserved_for[i]]
        users = (
            seen.filter(node_sets[seen["node_set"]] > 0).group_by("time").agg(pl.n_unique("user"))
        )
        yield nodes, users.filter(pl.col("user") >= SEVERAL)["time"].sort().to_numpy()
