"""Outages and reservations, as the moments at which nodes go out of service and come back."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from queuewright.engine.state import NEVER, NO_LIMIT, SOME_DAY, Edge
from queuewright.model.rules import MAX_SECONDS, Outage, Reservation, Rules
from queuewright.records import Indices, Table, joined, zeros
from queuewright.simulation.encode import Encoded

_NONE = zeros(Edge, 0), np.zeros(0, np.uint32)
_COPY = re.compile(r"\+\d+\+*$")


def closures_of(rules: Rules, encoded: Encoded) -> tuple[Table[Edge], Indices]:
    """The edges, and their nodes."""
    if not (rules.outages or rules.reservations):
        return _NONE
    everywhere = [outage for outage in rules.outages if not outage.nodes]
    own = defaultdict[str, list[Outage]](list)
    for outage in rules.outages:
        for name in outage.nodes:
            own[name].append(outage)
    reserved = _reserved(rules.reservations)

    alike = defaultdict[tuple[int, ...], list[int]](list)
    outages_of = {}
    for i, (node, purpose) in enumerate(zip(encoded.nodes, encoded.reserved_for, strict=True)):
        # An added node is out whenever the one that it copies is, but not for good.
        copied = own.get(_COPY.sub("", node.name), [])
        its = own.get(node.name) or [outage for outage in copied if outage.end < MAX_SECONDS]
        its = its + reserved.get((node.name, purpose), [])
        key = (encoded.hardware.capacity[i], *map(id, its))
        alike[key].append(i)
        outages_of[key] = its

    edges, nodes = [_NONE[0]], list[int]()
    for key, members in alike.items():
        if outages := everywhere + outages_of[key]:
            its_edges = _edges(outages)
            lost = (its_edges["share"][:, None] * encoded.capacity[members[0]] + 0.5).astype(int)
            its_edges["amount"] = encoded.layout.pack(lost)
            its_edges["first"], its_edges["end"] = len(nodes), len(nodes) + len(members)
            edges.append(its_edges)
            nodes += members
    return joined(*edges), np.array(nodes, np.uint32)


def _reserved(reservations: tuple[Reservation, ...]) -> dict[tuple[str, str | None], list[Outage]]:
    """By node and by the reservation that it is a copy for, if any."""
    outages = defaultdict[tuple[str, str | None], list[Outage]](list)
    windows = defaultdict[tuple[str, str], list[Reservation]](list)
    for reservation in sorted(reservations, key=lambda reservation: reservation.start):
        closed = Outage(reservation.start, reservation.end, drain_s=MAX_SECONDS)
        for node in reservation.nodes:
            outages[node, None].append(closed)
            windows[node, reservation.name].append(reservation)
    for key, its in windows.items():
        outages[key] = list(_between(its))
    return outages


def _between(windows: list[Reservation]) -> Iterator[Outage]:
    """After its last window a reservation stays open, so that none of its jobs is lost."""
    since = -MAX_SECONDS
    for window in windows:
        if since < window.start:
            yield Outage(since, window.start, drain_s=1)
        since = max(since, window.end)


def _edges(outages: list[Outage]) -> Table[Edge]:
    start, end, drain_s = np.array([(o.start, o.end, o.drain_s) for o in outages]).T
    times = np.unique([start - drain_s, start, end])
    edges = zeros(Edge, len(times))
    edges["time"], edges["limit"], edges["closes"] = times, NO_LIMIT, NEVER
    # Plans know when an outage will end only if it was announced.
    back = np.where(drain_s > 0, end, SOME_DAY)
    bounds = np.searchsorted(times, [start - drain_s, start, end]).T
    for i, (drains, begins, ends) in enumerate(bounds):
        before, during = edges[drains:begins], edges[begins:ends]
        before["closes"] = np.minimum(before["closes"], start[i])
        during["share"] = np.maximum(during["share"], outages[i].share)
        during["back"] = np.maximum(during["back"], back[i])
    return edges
