"""Start and stop the processes."""

import multiprocessing
import secrets
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuewright.aggregation.mappings import Mapping, mapping
from queuewright.aggregation.server import check_mapping
from queuewright.aggregation.setting import Job, Network
from queuewright.aggregation.udp.host import Host
from queuewright.aggregation.udp.port import LOOPBACK, Faults, Port, Setup, bound_socket
from queuewright.aggregation.udp.switch import Switch
from queuewright.aggregation.udp.worker import Worker
from queuewright.errors import InputError

_SHORT_WINDOWS = Network(window=32)  # a few of which fit in a socket's buffer
_NO_FAULTS = Faults()


class Fabric:
    """A switch process and a server process, for as long as the `with` block lasts.

    Give `setup` to each `Worker`. Afterwards, `counts` says what the two processes saw.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        pool: int,
        scheme: str | Mapping = "fair",
        network: Network = _SHORT_WINDOWS,
        *,
        faults: Faults = _NO_FAULTS,
        scale: float = 1e6,
        timeout_s: float = 10,
        host: str = LOOPBACK,
    ) -> None:
        if not (0 < scale < 1e300 and 0 < timeout_s < 1e6):
            raise InputError("scale and timeout_s must be above zero, and finite.")
        if host in ("", "0.0.0.0"):
            raise InputError("host must be one address of this machine, which workers can reach.")
        if isinstance(scheme, str):
            scheme = mapping(scheme, jobs, pool, network, faults.seed)
        check_mapping(jobs, scheme, network)
        self.counts: Counter[str] = Counter()
        with ExitStack() as started, bound_socket(host) as switch, bound_socket(host) as server:
            places = secrets.token_bytes(8), switch.getsockname(), server.getsockname()
            self.setup = Setup(jobs, scheme, network, faults, scale, timeout_s, *places)
            self._pipes = [
                _start(started, _serve, kind, udp, self.setup)
                for kind, udp in ((Switch, switch), (Host, server))
            ]
            self._started = started.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        with self._started:
            for pipe in self._pipes:
                with suppress(BrokenPipeError):
                    pipe.send("stop")
                self.counts.update(_result(pipe))


def all_reduce(
    fabric: Fabric, arrays: Sequence[Sequence[ArrayLike]]
) -> list[list[NDArray[np.float64]]]:
    """Sum `arrays[job][worker]` with a process for each worker, and return what each received.

    Each job begins at its `start_s`.
    """
    if [len(own) for own in arrays] != [job.workers for job in fabric.setup.jobs]:
        raise InputError("Give a list for each job, with an array for each of its workers.")
    if any(len({np.shape(array) for array in own}) > 1 for own in arrays):
        raise InputError("The arrays of one job must have one shape.")
    with ExitStack() as started:
        pipes = [
            [_start(started, _work, fabric.setup, job, *each) for each in enumerate(own)]
            for job, own in enumerate(arrays)
        ]
        for pipe in (pipe for own in pipes for pipe in own):
            pipe.send("go")
        return [[_result(pipe) for pipe in own] for own in pipes]


def _start(started: ExitStack, task: Callable[..., None], *arguments: object) -> Connection:
    """Return once the process is ready. It is ended when `started` closes."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])  # so that NumPy and Numba are imported once
    ours, theirs = context.Pipe()
    process = context.Process(target=task, args=(theirs, *arguments), daemon=True)
    with theirs:
        process.start()
    started.enter_context(ours)
    started.callback(process.join)
    started.callback(process.kill)
    _result(ours)
    return ours


def _result(pipe: Connection) -> Any:
    try:
        result = pipe.recv()
    except (EOFError, ConnectionError) as error:
        raise ChildProcessError("A process of the fabric has died.") from error
    if isinstance(result, Exception):
        raise result
    return result


def _serve(pipe: Connection, kind: type[Switch | Host], udp: socket.socket, setup: Setup) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and asks us to stop
    port = Port(udp, setup, kind.__name__, stop=pipe)
    device = kind(port, setup)
    pipe.send("ready")
    with suppress(EOFError):
        while True:
            device.step()
    with suppress(BrokenPipeError):
        pipe.send(port.counts)


def _work(pipe: Connection, setup: Setup, job: int, rank: int, array: ArrayLike) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Worker(setup, job, rank, setup.switch[0]) as worker:
        pipe.send("ready")
        pipe.recv()
        time.sleep(setup.jobs[job].start_s)
        try:
            pipe.send(worker.all_reduce(array))
        except (InputError, TimeoutError) as error:
            pipe.send(error)
