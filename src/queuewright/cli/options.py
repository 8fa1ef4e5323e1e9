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

    from queuewright.analysis.study import Stages
    from queuewright.cli.terminal import Result
    from queuewright.model.cluster import Cluster
    from queuewright.model.history import History
    from queuewright.model.policy import Policy

HistoryFile = Annotated[
    Path, Parameter(help="Output of sacct, or an SWF log. It may be compressed.")
]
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


@Parameter(name="*", group="Reading the history")
@dataclass(frozen=True)
class Reading:
    columns: str | None = None
    """For a file without a header: its fields, as given to sacct's --format."""
    timezone: str | None = None
    """The cluster's zone, such as Europe/Oslo. By default this machine's."""

    def history(self, path: Path | None, stage: "Stages") -> "History":
        from queuewright.formats import read_history, read_live_history

        if path is None:
            return read_live_history(on_slice=stage("Asking sacct for the last 90 days"))
        stage(f"Reading {path.name}")
        return read_history(path, columns=self.columns, timezone=self.timezone)


@Parameter(name="*", group="The cluster")
@dataclass(frozen=True)
class Hardware:
    cluster: tuple[Path, ...] = ()
    """A cluster.toml, or several. By default, capacity is taken or inferred from the history."""

    def described(self, history: "History") -> "Cluster | None":
        if not self.cluster:
            return None
        from queuewright.formats.cluster_toml import read_cluster

        return read_cluster(*self.cluster, epoch_s=history.epoch_s or 0)


@Parameter(name="*", group="The cluster")
@dataclass(frozen=True)
class ScaledHardware(Hardware):
    capacity: str | None = None
    """Replay on more or less hardware, such as 125%."""

    def described(self, history: "History") -> "Cluster | None":
        from queuewright.simulation.replay import cluster_of

        cluster = super().described(history)
        if self.capacity is None:
            return cluster
        number, sign, rest = self.capacity.strip().rpartition("%")
        if not sign or rest or not number.strip().replace(".", "", 1).isdecimal():
            raise InputError(f"--capacity takes a percentage, such as 125%, not {self.capacity!r}.")
        return (cluster or cluster_of(history)).scaled(float(number) / 100)


def policy_named(text: str) -> "Policy":
    from queuewright.formats.policy_file import read_policy
    from queuewright.model.policy import Policy

    return read_policy(Path(text)) if text.endswith(".py") else Policy.of(text)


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
