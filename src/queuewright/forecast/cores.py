"""Keep the numerical libraries within the cores allowed."""

from contextlib import AbstractContextManager
from typing import cast

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]


def one_core() -> AbstractContextManager[object]:
    """OpenMP's threads spin while they wait, which on a busy login node slows a fit many times."""
    return cast(AbstractContextManager[object], threadpool_limits(1))
