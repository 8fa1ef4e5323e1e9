"""A worker on one core: stochastic gradient descent, tile by tile, without the GIL."""

from queuewright.factorize.grid import LOOKAHEAD, Share
from queuewright.factorize.machine import add, dot, load, prefetch, store, times
from queuewright.factorize.ring import Seat, block_at, may_take, pass_on, wait_for
from queuewright.factorize.state import MOST_ERROR, PROBE, Floats, Leg, Rating, Side, single
from queuewright.jit import ONE, inline, kernel, unsigned
from queuewright.records import Table


class CpuWorker:
    in_hand = 2
    """Nothing is copied between threads, and fewer blocks give each user longer batches."""

    def run(self, seat: Seat, share: Share, leg: Leg, squares: Floats) -> float:
        step, steps, waited_s = 0, len(leg.paces) * seat.blocks, 0.0
        while step < steps:
            waited_s += wait_for(seat, step)
            step = self.advance(seat, share, leg, squares, step, steps)
        return waited_s

    def advance(
        self, seat: Seat, share: Share, leg: Leg, squares: Floats, step: int, until: int
    ) -> int:
        """Work for as long as blocks are there, and give the next step."""
        return _advance(seat, share, leg, squares, step, until)


@kernel
def _advance(seat: Seat, share: Share, leg: Leg, squares: Floats, step: int, until: int) -> int:
    tiles = len(share.first) // seat.blocks
    while step < until and may_take(seat, step):
        epoch, block = step // seat.blocks, block_at(seat, step)
        for tile in range(block * tiles, (block + 1) * tiles):
            train(share.ratings, share.first[tile], share.last[tile], leg, epoch, squares)
        pass_on(seat, step)
        step += 1
    return step


@inline
def train(
    ratings: Table[Rating], first: int, last: int, leg: Leg, epoch: int, squares: Floats
) -> None:
    """A user's ratings are taken in batches, which all see the user as it was before the batch.

    So its factors stay in registers, and no update waits for the one before: the processor
    interleaves them. Items change at every rating.
    """
    users, items, pace = leg.users, leg.items, leg.paces[epoch]
    step, bias_step, decay, bias_decay = pace.step, pace.bias_step, pace.decay, pace.bias_decay
    batch = unsigned(pace.batch)
    at, zero, one, total = unsigned(first), single(0), single(1), 0.0
    while at < unsigned(last):
        _fetch(ratings[at + unsigned(LOOKAHEAD)], users, items)
        u, end = ratings[at].user, min(at + batch, unsigned(last))
        user, p = users.terms[u], load(users.rows, u)
        bias, stride = user.bias, step * user.step
        moved, errors, batch_squares, count = p, zero, zero, zero
        while at < end and ratings[at].user == u:
            rating = ratings[at]
            at += ONE
            i = rating.item & (PROBE - 1)
            item, q = items.terms[i], load(items.rows, i)
            error = rating.value - bias - item.bias - dot(p, q)
            if rating.item < PROBE:
                batch_squares += error * error
            else:
                squares[epoch, 1] += error * error
                if not pace.learns_probes:
                    continue
            error = min(max(error, single(-MOST_ERROR)), single(MOST_ERROR))
            pull = item.step * error
            store(items.rows, i, add(times(one - decay * item.decay, q), times(step * pull, p)))
            item.bias = (one - bias_decay * item.bias_decay) * item.bias + bias_step * pull
            moved = add(moved, times(stride * error, q))
            errors += error
            count += one
        # Dividing cannot overshoot zero, as subtracting a whole batch's decay could.
        store(users.rows, u, times(one / (one + count * decay * user.decay), moved))
        bias += bias_step * user.step * errors
        user.bias = bias / (one + count * bias_decay * user.bias_decay)
        total += batch_squares
    squares[epoch, 0] += total


@inline
def _fetch(coming: Rating, users: Side, items: Side) -> None:
    prefetch(users.rows, coming.user)
    prefetch(users.terms, coming.user)
    prefetch(items.rows, coming.item & (PROBE - 1))
