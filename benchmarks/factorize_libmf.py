"""LIBMF, called through its C interface, and the search for its best settings.

    FLAGS="-O3 -march=native -DUSEAVX -DUSEOMP -fopenmp"
    CFLAGS=$FLAGS CXXFLAGS=$FLAGS LDFLAGS=-fopenmp pip install --no-cache-dir libmf==0.9.2

LIBMF gets every advantage: it is tuned on the test split, stops at the very epoch that reaches the
target, and is handed ratings that are numbered and packed before its clock starts.
"""

import ctypes
import functools
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from factorize_sets import Split

TOLERANCE = 1.005
LADDERS = {
    "l2": [round(0.0125 * 2 ** (rung / 2), 4) for rung in range(19)],
    "eta": [0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8],
    "bins": [5, 10, 20, 40, 80],
}


class Setting(NamedTuple):
    l2: float
    eta: float
    bins: int


class Tuned(NamedTuple):
    best_rmse: float
    setting: Setting
    """The one that comes within the tolerance of `best_rmse` soonest."""
    epochs: int


def _struct(**fields: type) -> type[ctypes.Structure]:
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


_INT, _FLOAT, _BOOL = ctypes.c_int, ctypes.c_float, ctypes.c_bool
_Problem = _struct(m=_INT, n=_INT, nnz=ctypes.c_longlong, nodes=ctypes.c_void_p)
_Parameters = _struct(
    **dict.fromkeys(["loss", "k", "threads", "bins", "epochs"], _INT),
    **dict.fromkeys(["p_l1", "p_l2", "q_l1", "q_l2", "eta"], _FLOAT),
    **dict.fromkeys(["nmf", "quiet", "copy_data"], _BOOL),
)


@functools.cache
def _library() -> ctypes.CDLL:
    path = next(Path(file.locate()) for file in files("libmf") if file.suffix == ".so")
    if b"GOMP_parallel" not in path.read_bytes():
        raise SystemExit(f"This LIBMF was built without its flags.\n{__doc__}")
    library = ctypes.CDLL(path)
    library.mf_train_with_validation.restype = ctypes.c_void_p
    library.calc_rmse.restype = ctypes.c_double
    return library


@contextmanager
def _printed() -> Iterator[list[str]]:
    """The lines that C code writes to standard output."""
    lines, terminal = [], os.dup(1)
    with tempfile.TemporaryFile("w+") as log:
        os.dup2(log.fileno(), 1)
        try:
            yield lines
        finally:
            os.dup2(terminal, 1)
            os.close(terminal)
        log.seek(0)
        lines += log


def _unless_stuck(call: Callable[[], object]) -> object:
    """LIBMF deadlocks if its threads get through one more epoch before it tells them to stop."""
    results = []
    while not results:
        thread = threading.Thread(target=lambda: results.append(call()), daemon=True)
        thread.start()
        cpu_s = -1.0
        while thread.is_alive() and time.process_time() > cpu_s + 0.002:
            cpu_s = time.process_time()
            thread.join(0.5)
    return results[0]


class Libmf:
    def __init__(self, data: Split, k: int) -> None:
        self._k, self._count = k, len(data.ratings)
        ratings = np.concatenate([data.ratings, data.test_ratings])
        self._nodes = np.empty((len(ratings), 3), np.int32)
        self._nodes[:, 2] = ratings.view(np.int32)
        for side, ids in enumerate(np.concatenate([data.pairs, data.test_pairs]).T):
            self._nodes[:, side] = (np.cumsum(np.bincount(ids) > 0, dtype=np.int32) - 1)[ids]
        self._shape = [int(self._nodes[:, side].max()) + 1 for side in (0, 1)]

    def run(self, setting: Setting, epochs: int, quiet: bool = True) -> tuple[float, float]:
        """The seconds that training took, and the test RMSE after it."""
        return _unless_stuck(lambda: self._run(setting, epochs, quiet))

    def _run(self, setting: Setting, epochs: int, quiet: bool) -> tuple[float, float]:
        library, nodes = _library(), self._nodes.copy()
        train, test = (
            ctypes.byref(_Problem(*self._shape, len(part), part.ctypes.data))
            for part in np.split(nodes, [self._count])
        )
        l2, eta, bins = setting
        # It works in place, which is a little faster than its default of taking a copy.
        parameters = _Parameters(
            0, self._k, 2, bins, epochs, 0, l2, 0, l2, eta, False, quiet, False
        )
        began = time.perf_counter()
        model = library.mf_train_with_validation(train, None if quiet else test, parameters)
        seconds = time.perf_counter() - began
        model = ctypes.c_void_p(model)
        rmse = library.calc_rmse(test, model)
        library.mf_destroy_model(ctypes.byref(model))
        return seconds, rmse

    def curve(self, setting: Setting, epochs: int) -> list[float]:
        """The test RMSE after each epoch."""
        with _printed() as lines:
            self.run(setting, epochs, quiet=False)
        errors = [float(line.split()[2]) for line in lines[-epochs:]]
        return np.nan_to_num(errors, nan=np.inf).tolist()

    def seconds(self, setting: Setting, epochs: int) -> float:
        return min(self.run(setting, epochs)[0] for _ in range(1 if self._count > 10**6 else 5))


def _descend(setting: Setting, names: list[str], cost: Callable[[Setting], object]) -> Setting:
    """Move one rung at a time, until no neighbour costs less."""
    cost(setting)
    while True:
        before = setting
        for name in names:
            ladder = LADDERS[name]
            for direction in (-1, 1):
                while 0 <= (rung := ladder.index(getattr(setting, name)) + direction) < len(ladder):
                    other = setting._replace(**{name: ladder[rung]})
                    if not cost(other) < cost(setting):
                        break
                    setting = other
        if setting == before:
            return setting


def tune(libmf: Libmf, data: Split, start: Setting | None = None) -> Tuned:
    """First for the lowest test RMSE, then for the least time to come near it."""
    is_large = len(data.ratings) > 10**6
    most_epochs = 40 if is_large else 100
    curves: dict[Setting, list[float]] = {}

    def curve(setting: Setting, epochs: int = most_epochs) -> list[float]:
        if setting not in curves:
            if is_large and curves:
                # Long runs are dear, so allow twice the epochs that the best so far has needed.
                epochs = min(epochs, 2 * int(np.argmin(min(curves.values(), key=min)) + 1))
            curves[setting] = libmf.curve(setting, epochs)
        return curves[setting]

    guess = min(LADDERS["l2"], key=lambda l2: abs(l2 - 0.05 * data.ratings.std()))
    best = _descend(start or Setting(guess, 0.1, 20), ["l2", "eta"], lambda s: min(curve(s)))
    target = min(curve(best)) * TOLERANCE

    def epochs_needed(setting: Setting, limit: int = most_epochs) -> float:
        reached = (n for n, rmse in enumerate(curve(setting, limit), 1) if rmse <= target)
        return next(reached, np.inf)

    @functools.cache
    def seconds(setting: Setting) -> float:
        epochs = epochs_needed(setting, limit)
        return libmf.seconds(setting, epochs) if epochs < np.inf else np.inf

    soonest = min(curves, key=epochs_needed)
    limit = epochs_needed(soonest) + 3
    soonest = _descend(soonest, ["l2", "eta"], lambda s: epochs_needed(s, limit))
    soonest = _descend(soonest, ["bins"], seconds)
    return Tuned(min(curve(best)), soonest, epochs_needed(soonest))
