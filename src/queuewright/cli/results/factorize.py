"""The result of a factorization."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from rich.table import Table

from queuewright.cli.terminal import Result
from queuewright.factorize import MatrixFactorization
from queuewright.formats.ratings import Ratings
from queuewright.report.words import counted

if TYPE_CHECKING:
    from mpi4py import MPI


class Score(NamedTuple):
    trained_on: int
    held_out: int
    held_out_rmse: float | None
    mean_rmse: float | None
    """Of guessing the mean every time."""
    held_out_unseen: int
    """Those whose user or item was not trained on."""


def score(
    model: MatrixFactorization, trained_on: int, held: pl.DataFrame, comm: "MPI.Comm | None"
) -> Score:
    actual = held["rating"].to_numpy()
    misses = model.predict(held[:, :2]) - actual, model.mean_ - actual
    is_seen = held["user"].is_in(model.user_ids_) & held["item"].is_in(model.item_ids_)
    counts = trained_on, len(held), (~is_seen).sum()
    sums = np.array([*counts, *(np.square(miss).sum() for miss in misses)])
    if comm:
        comm.Allreduce(sums.copy(), sums)
    ours, guessing = (math.sqrt(squares / sums[1]) if sums[1] else None for squares in sums[3:])
    return Score(int(sums[0]), int(sums[1]), ours, guessing, int(sums[2]))


def of_training(
    read: Ratings, model: MatrixFactorization, score: Score, seconds: float, output: Path | None
) -> Result:
    users, items = len(model.user_ids_), len(model.item_ids_)
    lines: list[str | Table] = [
        f"Learned {counted(model.n_factors, 'factor')} for {counted(users, 'user')} and"
        f" {counted(items, 'item')} from {counted(score.trained_on, 'rating')}, in"
        f" {counted(model.n_epochs_, 'epoch')} and {seconds:,.2f} s."
    ]
    if score.held_out:
        lines.append(
            f"On {counted(score.held_out, 'held-out rating')} the RMSE is"
            f" {score.held_out_rmse:.4g}, against {score.mean_rmse:.4g} for guessing the mean."
        )
    if 2 * score.held_out_unseen > score.held_out:
        lines.append(
            f"That says little: {score.held_out_unseen:,} of them have a user or an item that was"
            " not trained on."
        )
    if output:
        lines.append(f"Wrote {output}")
    figures: dict[str, object] = {
        "source": read.source,
        "rows_read": read.rows_read,
        "skipped": read.skipped,
        "users": users,
        "items": items,
        "factors": model.n_factors,
        "epochs": model.n_epochs_,
        "training_s": seconds,
        "training_rmse": float(model.training_rmse_[-1]),
        **score._asdict(),
        "output": output and str(output),
    }
    skips = "".join(f" Skipped {count:,} {reason}." for reason, count in read.skipped.items())
    said = f"Read {counted(read.rows_read, 'row')} of {read.source}.{skips}"
    return Result(figures, lines, [said, *read.notes])
