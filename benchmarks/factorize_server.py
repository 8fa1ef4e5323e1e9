"""A synchronous parameter server in the style of HCC-MF, as the baseline for the ring.

It has the same kernel, layout and schedule. Each epoch, every worker pulls a copy of all the
items, trains on its own users and pushes the copy back. The server waits for all, then merges.
"""

import time

import numpy as np

from queuewright.factorize import ring
from queuewright.factorize.cpu import CpuWorker
from queuewright.factorize.state import Leg, Side
from queuewright.factorize.team import Team


class SlowWorker(CpuWorker):
    """Takes four times as long over every block, and holds the block all that time."""

    owed_s = 0.0

    def advance(self, seat, share, leg, squares, step, until):
        unseen = seat._replace(outbox=ring.counters(1)[0])
        began = time.perf_counter()
        done = super().advance(unseen, share, leg, squares, step, step + 1)
        computed = time.perf_counter()
        self.owed_s += 3 * (computed - began)
        time.sleep(max(self.owed_s, 0))
        self.owed_s -= time.perf_counter() - computed
        ring.publish(seat.outbox, done)
        return done


class ServerTeam(Team):
    def run(self, model, paces, progress):
        copies = [Side.zeros(len(model.items.rows), model.n_factors) for _ in self.shares]
        squares = np.zeros((len(copies), len(paces), 2))
        everything, blocks = slice(None), len(self._block_edges) - 1

        def pull_and_train(worker: int, epoch: int) -> float:
            began = time.perf_counter()
            copies[worker].rows[:], copies[worker].terms[:] = model.items
            leg = Leg(model.users, copies[worker], self._block_edges, paces[epoch : epoch + 1])
            alone = ring.alone(blocks)
            self._workers[worker].run(alone, self.shares[worker], leg, squares[worker, epoch:])
            return time.perf_counter() - began

        for epoch in range(len(paces)):
            busy_s = list(self._pool.map(pull_and_train, range(len(copies)), [epoch] * len(copies)))
            sizes = np.array([share.size for share in self.shares], np.float32)
            pushed = zip(*(copy.part(everything) for copy in copies), strict=True)
            for ours, theirs in zip(model.items.part(everything), pushed, strict=True):
                ours[:] = sum(w * part for w, part in zip(sizes / sizes.sum(), theirs, strict=True))
            if self._measuring:
                self._rebalance(np.array(busy_s))
        return squares.sum(axis=0)
