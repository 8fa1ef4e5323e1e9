"""The parts that need an extra, imported only when they are asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from queuewright.errors import InputError
from queuewright.factorize.ranks import Alone
from queuewright.factorize.team import Worker

if TYPE_CHECKING:
    from mpi4py import MPI


def gpu_workers(devices: Sequence[int] | str) -> list[Worker]:
    """One for each device number, or for "all"."""
    _need("numba_cuda", "Training on a GPU", "cuda")
    from queuewright.factorize.gpu import GpuWorker, device_count

    present = range(device_count())
    chosen = present if str(devices) == "all" else devices
    if not all(device in present for device in chosen):
        raise InputError(f'The GPUs here are {list(present)}, or "all". {devices!r} is not those.')
    return [GpuWorker(int(device)) for device in chosen]


def world() -> "MPI.Comm":
    _need("mpi4py", "Training on several machines", "mpi")
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "No MPI library was found. Load your site's, or: pip install mpich"
        ) from error
    return MPI.COMM_WORLD


@contextmanager
def ranks_of(comm: "MPI.Comm | None") -> Iterator[Alone]:
    """A copy of the communicator keeps our messages apart from the caller's."""
    if comm is None or comm.Get_size() == 1:
        yield Alone()
        return
    from queuewright.factorize.mpi import Ranks

    own = comm.Dup()
    try:
        yield Ranks(own)
    finally:
        own.Free()


def _need(module: str, purpose: str, extra: str) -> None:
    if not find_spec(module):
        raise InputError(f'{purpose} needs an extra: pip install "queuewright[{extra}]"')
