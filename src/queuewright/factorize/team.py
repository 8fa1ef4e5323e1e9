"""The workers of one process: where they sit in the ring, how much each gets, and their threads."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import Protocol

import numpy as np

from queuewright import records
from queuewright.factorize import ring
from queuewright.factorize.grid import Coding, Columns, Grid, Share, cache_bytes, cut
from queuewright.factorize.model import Model
from queuewright.factorize.problem import Problem
from queuewright.factorize.ranks import Alone
from queuewright.factorize.ring import IN_FLIGHT, Seat, StoppedError
from queuewright.factorize.schedule import MOST_BATCH
from queuewright.factorize.state import Floats, Leg, Pace, Side
from queuewright.factorize.tour import shortest_ring
from queuewright.records import Table

_TRIAL_RATINGS = 2**18
_TRIAL_ROWS = 2**13
_TRIAL_S = 0.02
_WORTH_MOVING = 1.03
"""Shares are cut again when the slowest worker takes this much longer than all would then."""


class Worker(Protocol):
    in_hand: int
    """The fewest blocks that it needs, so as not to wait."""

    def run(self, seat: Seat, share: Share, leg: Leg, squares: Floats) -> float:
        """Take every step of the leg, and give the seconds spent waiting for blocks.

        `squares[epoch]` gains the squared errors of ordinary ratings, and those of probes.
        """


class Team:
    def __init__(
        self,
        workers: Sequence[Worker],
        pool: Executor,
        ranks: Alone,
        speeds: Floats | None = None,
        link_costs: Floats | None = None,
    ) -> None:
        """Without `speeds`, they are measured. With several ranks, `link_costs` are theirs."""
        local_costs = link_costs if ranks.size == 1 else None
        order = range(len(workers)) if local_costs is None else shortest_ring(local_costs)
        self._workers = [workers[i] for i in order]
        self._pool, self._ranks, self._link_costs = pool, ranks, link_costs
        self._in_hand = IN_FLIGHT if ranks.size > 1 else max(each.in_hand for each in workers)
        self._measuring = speeds is None
        self.speeds = np.ones(len(workers)) if speeds is None else speeds[order]
        """Of this process's workers, in the order of the ring."""

    def deal(self, model: Model, problem: Problem, probe_share: float) -> None:
        """Seat the workers, cut the items into blocks, and give each worker its users."""
        ranks = self._ranks
        with ranks.together():
            if self._measuring:
                self.speeds = self._try_out(model)
        speeds = ranks.gather(self.speeds)
        blocks = self._in_hand * sum(map(len, speeds))
        # Half of the cache is left to the users and the ratings that stream through it.
        tile_bytes = min(ranks.gather(np.array([cache_bytes() // 2])))[0]
        tiles_per_block = math.ceil(model.items.rows.nbytes / blocks / tile_bytes)
        tile_edges = cut(problem.item_counts, np.ones(blocks * tiles_per_block))
        self._block_edges = tile_edges[::tiles_per_block].copy()

        costs = self._link_costs
        if costs is None or ranks.size == 1:
            costs = ranks.link_costs(min(model.items.rows.nbytes // blocks, 2**20))
        self._order = shortest_ring(costs)
        self._rank_of_seat = [rank for rank in self._order for _ in speeds[rank]]

        self._user_edges = cut(problem.user_counts, np.array([each.sum() for each in speeds]))
        columns = ranks.exchange(problem.columns, self._user_edges)
        users = range(*self._user_edges[ranks.rank : ranks.rank + 2])
        coding, threads = Coding(model.mean, model.scale, probe_share), len(self._workers)
        with ranks.together():
            self._grid = Grid(columns, coding, users, tile_edges, self._pool, threads)
        self.shares = self._grid.shares(self.speeds)
        self.probes = int(ranks.total(np.array([self._grid.probes]))[0])

    def run(self, model: Model, paces: Table[Pace], progress: Callable[[float], None]) -> Floats:
        """Run some epochs, and give their sums of squared errors, as `Worker.run` does."""
        leg = Leg(model.users, model.items, self._block_edges, paces)
        seats = self._seats()
        squares = np.zeros((len(seats), len(paces), 2))
        relay = self._ranks.relay(self._order, seats, leg)
        with self._ranks.together():
            running: list[Future[float]] = []
            try:
                for work in zip(self._workers, seats, self.shares, squares, strict=True):
                    running.append(self._pool.submit(_work, *work, leg))
                _attend(running, seats, relay, progress)
            finally:
                ring.publish(seats[0].stop, 1)
                wait(running)
                while relay and relay():
                    ring.nap(0.001)
            busy_s = np.array([future.result() for future in running])
        if self._measuring:
            self._rebalance(busy_s)
        return self._ranks.total(squares.sum(axis=0))

    def collect(self, model: Model) -> None:
        """Between legs, make the model whole on every rank."""
        for rank in range(self._ranks.size):
            self._ranks.spread(model.users, slice(*self._user_edges[rank : rank + 2]), rank)
        for position, rank in enumerate(self._rank_of_seat):
            first = ring.first_block(position, len(self._rank_of_seat), self._in_hand)
            rows = slice(*self._block_edges[[first, first + self._in_hand]])
            self._ranks.spread(model.items, rows, rank)

    def _seats(self) -> list[Seat]:
        stop, *links = ring.counters(len(self._workers) + 2)
        if self._ranks.size == 1:
            links[0] = links[-1]
        first, seats = self._rank_of_seat.index(self._ranks.rank), len(self._rank_of_seat)
        starts = [ring.first_block(first + i, seats, self._in_hand) for i in range(len(links) - 1)]
        return [
            Seat(links[i], links[i + 1], stop, start, seats * self._in_hand, self._in_hand)
            for i, start in enumerate(starts)
        ]

    def _rebalance(self, busy_s: Floats) -> None:
        sizes = np.array([share.size for share in self.shares])
        if sizes.all():
            self.speeds = sizes / busy_s
            if busy_s.max() > _WORTH_MOVING * sizes.sum() / self.speeds.sum():
                self.shares = self._grid.shares(self.speeds)

    def _try_out(self, model: Model) -> Floats:
        """Each worker's updates a second on made-up ratings, all at once, as a ring of its own."""
        user_rows, item_rows = (
            min(len(side.rows), _TRIAL_ROWS) for side in (model.users, model.items)
        )
        count = min(_TRIAL_RATINGS, user_rows * item_rows)
        draw = np.random.default_rng(0).integers
        users, items = (draw(rows, size=count, dtype=np.uint32) for rows in (user_rows, item_rows))
        edges = np.linspace(0, item_rows, IN_FLIGHT + 1, dtype=np.int64)
        columns = Columns(users, items, np.zeros(count, np.float32))
        grid = Grid(columns, Coding(0.0, 1.0, 0.0), range(user_rows), edges, self._pool, 1)
        (share,), standstill = grid.shares(np.ones(1)), records.zeros(Pace, 1)
        standstill["batch"] = MOST_BATCH

        def speed(worker: Worker) -> float:
            sides = (Side.zeros(rows, model.n_factors) for rows in (user_rows, item_rows))
            leg = Leg(next(sides), next(sides), edges, standstill)
            seconds: list[float] = []
            # The first run compiles, and fills the caches.
            while sum(seconds[1:]) < _TRIAL_S:
                seconds.append(_work(worker, ring.alone(IN_FLIGHT), share, np.zeros((1, 2)), leg))
            return count / float(np.median(seconds[1:]))

        return np.array(list(self._pool.map(speed, self._workers)))


def _work(worker: Worker, seat: Seat, share: Share, squares: Floats, leg: Leg) -> float:
    """The seconds for which the worker was busy. One that fails stops the others."""
    began = time.perf_counter()
    try:
        waited_s = worker.run(seat, share, leg, squares)
    except StoppedError:
        return math.nan
    except BaseException:
        ring.publish(seat.stop, 1)
        raise
    return time.perf_counter() - began - waited_s


def _attend(
    running: list[Future[float]],
    seats: list[Seat],
    relay: Callable[[], bool] | None,
    progress: Callable[[float], None],
) -> None:
    """Until the workers are done: carry blocks between ranks, and say how many epochs have run."""
    began = time.perf_counter()
    while True:
        if relay and relay():
            ring.nap((time.perf_counter() - began) / 20)
        elif not wait(running, timeout=0.1).not_done:
            return
        progress(min(ring.read(seat.outbox) for seat in seats) / seats[0].blocks)
