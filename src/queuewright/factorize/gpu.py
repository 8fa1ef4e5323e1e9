"""A worker on one GPU: three blocks in flight, each on its own stream."""

import math
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numba import cuda

from queuewright.errors import InputError
from queuewright.factorize.gpu_kernel import LANES, train_block
from queuewright.factorize.grid import Share
from queuewright.factorize.ring import IN_FLIGHT, Seat, block_at, has_arrived, publish, wait_for
from queuewright.factorize.state import Array, Floats, Leg

_WARPS_PER_BLOCK = 4
_MOST_WARPS = 8192
_FEWEST_RATINGS_PER_WARP = 32
_LAUNCHING = threading.Lock()
"""The simulator runs one kernel at a time. On a device, a launch returns at once."""
_kernel = cuda.jit(fastmath=True)(train_block)


def device_count() -> int:
    if not cuda.is_available():
        raise InputError("No CUDA GPU was found. Leave out gpus, to train on the CPU.")
    return len(list(cuda.gpus))


@dataclass
class _Bay:
    """Room for one block, on its way from the host to the device and back."""

    stream: Any
    computed: Any
    pinned: list[Array]
    on_device: list[Any]

    @classmethod
    def for_blocks(cls, leg: Leg) -> "_Bay":
        largest = leg.block(int(np.diff(leg.block_edges).argmax()))
        return cls(
            cuda.stream(),
            cuda.event(),
            [cuda.pinned_array(part.shape, np.float32) for part in largest],
            [cuda.device_array(part.shape, np.float32) for part in largest],
        )


class GpuWorker:
    in_hand = IN_FLIGHT

    def __init__(self, device: int) -> None:
        self._device = device
        self._share: Share | None = None

    def run(self, seat: Seat, share: Share, leg: Leg, squares: Floats) -> float:
        with cuda.gpus[self._device]:
            if share is not self._share:
                self._take(share, leg)
            users = leg.users.part(slice(*share.users))
            self._users = [cuda.to_device(part) for part in users]
            self._squares = cuda.to_device(squares)
            cuda.synchronize()
            try:
                waited_s = self._pipeline(seat, leg, share.users[0])
            finally:
                cuda.synchronize()
            for there, here in zip([*self._users, self._squares], [*users, squares], strict=True):
                if here.size:
                    there.copy_to_host(here)
            return waited_s

    def _take(self, share: Share, leg: Leg) -> None:
        """Ratings stay on the device from leg to leg, in one array for each block."""
        tiles = np.arange(len(share.first)).reshape(len(leg.block_edges) - 1, -1)
        ratings = cast(Array, share.ratings)
        self._ratings: list[Any] = []
        for block in tiles:
            parts = [ratings[share.first[tile] : share.last[tile]] for tile in block]
            self._ratings.append(cuda.to_device(np.concatenate(parts)))
        self._bays = [_Bay.for_blocks(leg) for _ in range(IN_FLIGHT)]
        self._share = share

    def _pipeline(self, seat: Seat, leg: Leg, first_user: int) -> float:
        """It waits for a block only with none in flight, since a neighbour may need those first."""
        flying: deque[int] = deque()
        waited_s = 0.0
        for step in range(len(leg.paces) * seat.blocks):
            while len(flying) == IN_FLIGHT or (flying and not has_arrived(seat, step)):
                self._land(seat, leg, flying.popleft())
            waited_s += wait_for(seat, step)
            self._launch(seat, leg, step, first_user)
            flying.append(step)
        for step in flying:
            self._land(seat, leg, step)
        return waited_s

    def _launch(self, seat: Seat, leg: Leg, step: int, first_user: int) -> None:
        block, epoch, bay = block_at(seat, step), step // seat.blocks, self._bays[step % IN_FLIGHT]
        ratings, parts = self._ratings[block], leg.block(block)
        if not len(ratings):
            return
        rows = len(parts[0])
        copies = [(a[:rows], b[:rows]) for a, b in zip(bay.pinned, bay.on_device, strict=True)]
        for part, (pinned, on_device) in zip(parts, copies, strict=True):
            pinned[:] = part
            on_device.copy_to_device(pinned, bay.stream)
        # Copies overlap with computing, but kernels take turns, as they share the users.
        for other in self._bays:
            other.computed.wait(bay.stream)
        # With more warps than rows, each would work from factors that many others have changed.
        warps = min(_MOST_WARPS, rows, len(self._users[0]), len(ratings) / _FEWEST_RATINGS_PER_WARP)
        per_block = min(_WARPS_PER_BLOCK, math.ceil(warps))
        launch = math.ceil(warps / per_block), (LANES, per_block), bay.stream
        users = first_user, *self._users
        items = int(leg.block_edges[block]), *(on_device for _, on_device in copies)
        pace = tuple(cast(Any, leg.paces[epoch]))[:-1]  # no batches here
        with _LAUNCHING:
            _kernel[launch](ratings, *users, *items, pace, self._squares[epoch])
        bay.computed.record(bay.stream)
        for pinned, on_device in copies:
            on_device.copy_to_host(pinned, bay.stream)

    def _land(self, seat: Seat, leg: Leg, step: int) -> None:
        block, bay = block_at(seat, step), self._bays[step % IN_FLIGHT]
        if len(self._ratings[block]):
            bay.stream.synchronize()
            for part, pinned in zip(leg.block(block), bay.pinned, strict=True):
                part[:] = pinned[: len(part)]
        publish(seat.outbox, step + 1)
