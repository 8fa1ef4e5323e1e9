"""The same ring across machines. Only the thread that called `fit` speaks MPI, in plain buffers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from mpi4py import MPI

from queuewright.errors import InputError
from queuewright.factorize.grid import Columns
from queuewright.factorize.ranks import Alone
from queuewright.factorize.ring import Seat, block_at, publish, read
from queuewright.factorize.state import Array, Floats, Leg, Side
from queuewright.records import Ints

_BLOCK, _STOP = 1, 2


class Ranks(Alone):
    def __init__(self, comm: MPI.Comm) -> None:
        self._comm, self.rank, self.size = comm, comm.Get_rank(), comm.Get_size()

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._first_failure(f"{type(error).__name__}: {error}")
            raise
        if failure := self._first_failure(""):
            rank, kind, message = failure
            raise (InputError if kind == InputError.__name__ else RuntimeError)(
                f"Rank {rank} stopped with {kind}: {message}"
            )

    def _first_failure(self, mine: str) -> tuple[int, str, str] | None:
        for rank, text in enumerate(self.gather(np.frombuffer(mine.encode(), np.uint8))):
            if len(text):
                kind, _, message = text.tobytes().decode().partition(": ")
                return rank, kind, message
        return None

    def gather(self, numbers: Array) -> list[Array]:
        kinds = np.empty((self.size, 2), np.int64)
        self._comm.Allgather(np.array([ord(numbers.dtype.char), numbers.nbytes]), kinds)
        sizes = kinds[:, 1].tolist()
        whole = np.empty(sum(sizes), np.uint8)
        self._comm.Allgatherv(np.ascontiguousarray(numbers).view(np.uint8), (whole, sizes))
        parts = np.split(whole, np.cumsum(sizes[:-1]))
        return [part.copy().view(chr(kind)) for part, kind in zip(parts, kinds[:, 0], strict=True)]

    def total(self, numbers: Array) -> Array:
        # Allreduce may round differently on each rank, and they could then disagree on stopping.
        total = np.empty_like(numbers)
        self._comm.Reduce(numbers, total)
        self._comm.Bcast(total)
        return total

    def link_costs(self, message_bytes: int) -> Floats:
        out, back = np.zeros((2, message_bytes), np.uint8)
        seconds_from = np.full(self.size, np.inf)
        for shift in [*range(self.size)] * 3:
            to, source = (self.rank + shift) % self.size, (self.rank - shift) % self.size
            self._comm.Barrier()
            began = time.perf_counter()
            sending = self._comm.Isend(out, to)
            self._comm.Recv(back, source)
            seconds_from[source] = min(seconds_from[source], time.perf_counter() - began)
            sending.Wait()
        return np.array(self.gather(seconds_from)).T

    def exchange(self, columns: Columns, user_edges: Ints) -> Columns:
        owners = np.arange(self.size, dtype=np.uint16).repeat(np.diff(user_edges))[columns.users]
        leaving, coming = np.bincount(owners, minlength=self.size), np.empty(self.size, np.int64)
        self._comm.Alltoall(leaving, coming)
        order = np.argsort(owners, kind="stable")

        def deliver(column: Array) -> Array:
            mine = np.empty(coming.sum(), column.dtype)
            self._comm.Alltoallv((column[order], leaving.tolist()), (mine, coming.tolist()))
            return mine

        # The ranks' ratings may differ in type.
        values = columns.values.astype(np.float64, copy=False)
        return Columns(deliver(columns.users), deliver(columns.items), deliver(values))

    def spread(self, side: Side, rows: slice, owner: int) -> None:
        for numbers in side.part(rows):
            self._comm.Bcast(numbers, owner)

    def relay(self, order: list[int], seats: list[Seat], leg: Leg) -> Callable[[], bool]:
        place = order.index(self.rank)
        neighbours = order[place - 1], order[(place + 1) % self.size]
        return _Relay(self._comm, neighbours, seats, leg).carry


class _Relay:
    """Stands for the rest of the ring: it follows this rank's last worker, and leads its first.

    A link carries one message for each step, or fewer and then a stop. Either way both ends know
    when it is over, so a failure leaves nothing in flight.
    """

    def __init__(
        self, comm: MPI.Comm, neighbours: tuple[int, int], seats: list[Seat], leg: Leg
    ) -> None:
        self._comm, (self._source, self._destination) = comm, neighbours
        self._first, self._last, self._leg = seats[0], seats[-1], leg
        self._steps = len(leg.paces) * self._first.blocks
        self._sent = self._received = 0
        self._sending: list[MPI.Request] = []
        self._receiving: MPI.Request | None = None
        self._arrival = np.empty(0, np.float32)

    def carry(self) -> bool:
        self._send()
        while self._received < self._steps and self._receive():
            pass
        return bool(self._sending) or min(self._sent, self._received) < self._steps

    def _send(self) -> None:
        while self._sent < read(self._last.outbox):
            block = self._leg.block(block_at(self._last, self._sent))
            message = np.concatenate(block, axis=None)
            self._sending.append(self._comm.Isend(message, self._destination, _BLOCK))
            self._sent += 1
        if self._sent < self._steps and read(self._last.stop):
            self._sending.append(self._comm.Isend(b"", self._destination, _STOP))
            self._sent = self._steps
        self._sending = [request for request in self._sending if not request.Test()]

    def _receive(self) -> bool:
        factors, terms = self._leg.block(
            block_at(self._first, self._received + self._first.in_hand)
        )
        if self._receiving is None:
            self._arrival = np.empty(factors.size + terms.size, np.float32)
            self._receiving = self._comm.Irecv(self._arrival, self._source)
        status = MPI.Status()
        if not self._receiving.Test(status):
            return False
        self._receiving = None
        if status.Get_tag() == _STOP:
            self._received = self._steps
            publish(self._first.stop, 1)
        else:
            factors[:] = self._arrival[: factors.size].reshape(factors.shape)
            terms[:] = self._arrival[factors.size :].reshape(terms.shape)
            self._received += 1
            publish(self._first.inbox, self._received)
        return True
