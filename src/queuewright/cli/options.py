"""The options that several commands share, so that each means the same in all of them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from queuewright.errors import InputError
from queuewright.workers import default_workers

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from queuewright.cli.terminal import Result
    from queuewright.simulation.running import Stages

OUTPUT = Parameter(name=["--output", "-o"])
Output = Annotated[Path, OUTPUT]


@Parameter(name="*")
@dataclass(frozen=True)
class Common:
    json: bool = False
    """Print one JSON object, and nothing else, on standard output."""
    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None
    """Cores to use. By default two, or all those of a batch allocation."""

    def working(self) -> "AbstractContextManager[Stages]":
        """Limit the cores and show progress. Polars must not have been imported yet."""
        from queuewright.cli.terminal import progress

        os.environ["POLARS_MAX_THREADS"] = str(self.workers or default_workers())
        return progress()

    def show(self, result: "Result") -> None:
        from queuewright.cli.terminal import show

        show(result, as_json=self.json)


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse now what would fail after the work is done, or would destroy an input."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise InputError(f"{output} cannot be written: there is no folder {output.parent}.")
    if not os.access(output if output.exists() else output.parent, os.W_OK):
        raise InputError(f"{output} cannot be written: permission denied. Choose another with -o.")
    for path in inputs:
        if path and path.is_file() and output.exists() and output.samefile(path):
            raise InputError(f"{output} is also an input. Give the output another name.")
