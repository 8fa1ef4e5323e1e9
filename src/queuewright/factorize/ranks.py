"""The processes that train together. `Alone` is one process, and says what several must do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from queuewright.factorize.grid import Columns
from queuewright.factorize.ring import Seat
from queuewright.factorize.state import Array, Floats, Leg, Side
from queuewright.records import Ints


class Alone:
    rank = 0
    size = 1

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails on one rank, it fails on all. It must not itself talk to others."""
        yield

    def gather(self, numbers: Array) -> list[Array]:
        """Every rank's array of one dimension, in the order of the ranks."""
        return [numbers]

    def total(self, numbers: Array) -> Array:
        """The sum over the ranks, which is the same to the last bit on each."""
        return numbers

    def link_costs(self, message_bytes: int) -> Floats:
        """The seconds that a message takes from each rank to each other."""
        return np.zeros((1, 1))

    def exchange(self, columns: Columns, user_edges: Ints) -> Columns:
        """Send each rating to the rank that owns its user, and give those that came here."""
        return columns

    def spread(self, side: Side, rows: slice, owner: int) -> None:
        """Copy some rows from their owner to every other rank."""

    def relay(self, order: list[int], seats: list[Seat], leg: Leg) -> Callable[[], bool] | None:
        """A call that carries blocks between ranks, and says whether any are left to carry."""
        return None
