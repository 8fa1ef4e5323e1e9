"""The two decorators through which all code is compiled.

`@kernel` marks a function that Python calls, and `@inline` one that only compiled code calls.
Neither may allocate: reference counting is off, which makes a named tuple of arrays free to pass.
"""

import functools
import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import register_jitable

from queuewright.by_reference import CalleeCompiler

_F = TypeVar("_F", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


# Conversions for use in kernels, where every integer is an `int` to mypy. An unsigned index
# spares Numba's check for counting from the end.
signed = cast(Callable[[int], int], np.int64)
unsigned = cast(Callable[[int], int], np.uint64)
ONE = unsigned(1)


def inline(function: _F) -> _F:
    """Compile `function` into the kernels that call it."""
    return cast(
        _F, register_jitable(forceinline=True, pipeline_class=CalleeCompiler, **_OPTIONS)(function)
    )


def kernel(function: _F) -> _F:
    """Compile `function` on its first call, and keep the machine code for later processes."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    if folder and not numba.config.DISABLE_JIT:
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = users_folder
    return cast(_F, compiled)


@functools.cache
def _cache_folder(package: Path) -> Path | None:
    """A folder named after every source of the package, or None if none can be written.

    Numba watches only the file of the function it caches, so after a change to a callee
    elsewhere it would go on running the old code.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    here = Path(__file__)
    # Kernels take constants from the model, and those are compiled in.
    for source in (
        here,
        here.with_name("by_reference.py"),
        *sorted([*package.glob("*.py"), *here.parent.glob("model/*.py")]),
    ):
        digest.update(source.read_bytes())
    root = os.environ.get("QW_CACHE_DIR") or platformdirs.user_cache_dir("queuewright")
    folder = Path(root, f"{package.name}-{digest.hexdigest()[:16]}")
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow."""

    announced = False

    def on_start(self, compiling: Any) -> None:
        function = compiling.data["dispatcher"].py_func
        if self.announced or not str(function.__module__).startswith("queuewright."):
            return
        self.announced = True
        kept = _cache_folder(Path(inspect.getfile(function)).parent)
        logging.getLogger("queuewright").warning(
            "Compiling for this machine, which takes up to half a minute. %s",
            "Later runs skip this."
            if kept
            else "Set QW_CACHE_DIR to a writable folder to keep it.",
        )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
