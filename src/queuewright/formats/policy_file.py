"""A user's own policy: a Python file with a function named `policy`."""

import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from queuewright.errors import InputError
from queuewright.model.policy import Policy, Queue


def read_policy(path: Path) -> Policy:
    """Run the file, which is the user's own program. It may also set `policy` to a `Policy`."""
    if not path.is_file():
        raise InputError(f"There is no policy file {path}.")
    with _blamed_on(path):
        found = runpy.run_path(str(path), run_name=path.stem).get("policy")
    if not (callable(found) or isinstance(found, Policy)):
        raise InputError(
            f"{path} must define a function named policy, such as:\n"
            "  def policy(queue):\n      return queue.limit_s * queue.cpus"
        )
    policy = replace(Policy.of(found), name=path.stem)
    if (score := policy.score) is None:
        return policy

    def guarded(queue: Queue) -> ArrayLike:
        with _blamed_on(path):
            return score(queue)

    return replace(policy, score=guarded)


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    """Turn a fault in the user's code into one message that names its line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        message = f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        if "truth value" in message:
            message += "\nEach field holds the whole queue: write np.where(test, a, b) for `if`."
        raise InputError(message) from error
