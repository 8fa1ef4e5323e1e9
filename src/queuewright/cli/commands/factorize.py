"""`qw factorize`."""

from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from queuewright.cli.app import app
from queuewright.cli.options import OUTPUT, Common, check_output
from queuewright.errors import InputError

if TYPE_CHECKING:
    from queuewright.factorize import MatrixFactorization

_POSITIVE = Parameter(validator=validators.Number(gt=0))


@Parameter(name="*", group="Training")
@dataclass(frozen=True)
class Settings:
    factors: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1024))] = 32
    """The length of each user's and item's vector."""
    epochs: Annotated[int | None, _POSITIVE] = None
    """Passes over the ratings. By default, as many as the error calls for."""
    learning_rate: Annotated[float, _POSITIVE] = 1.0
    """A multiple of the step that is chosen from the data."""
    regularization: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 1.0
    """A multiple of the penalties that are chosen from the data."""
    early_stopping: bool = False
    """Set a further tenth aside, and stop once its error no longer falls."""
    gpu: tuple[int, ...] = ()
    """A CUDA device to use as well, such as 0. Give it once for each."""
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0
    """For the held-out part and the starting factors."""

    def estimator(self, workers: int | None) -> "MatrixFactorization":
        from queuewright.factorize import MatrixFactorization

        return MatrixFactorization(
            self.factors,
            n_epochs=self.epochs,
            learning_rate=self.learning_rate,
            regularization=self.regularization,
            early_stopping=self.early_stopping,
            n_workers=workers,
            gpus=self.gpu,
            random_state=self.seed,
        )


@app.command(sort_key=30)
def factorize(
    ratings: Path,
    /,
    *,
    output: Annotated[Path | None, OUTPUT] = None,
    columns: str | None = None,
    holdout: Annotated[float, Parameter(validator=validators.Number(gte=0, lt=1))] = 0.1,
    test: Path | None = None,
    checkpoint: Path | None = None,
    mpi: bool = False,
    settings: Settings = Settings(),
    common: Common = Common(),
) -> None:
    """Learn to predict ratings, or fill in any table, and say how well on held-out ones.

    Args:
        ratings: Users, items and ratings, as CSV, TSV, Parquet, MovieLens or LIBMF.
        output: Where to save the model, as .npz.
        columns: The names or numbers of the three columns, such as job,gpu,speed or 2,1,4.
        holdout: The share to score on and not train on. With 0, all are trained on.
        test: Ratings to score on, in place of a held-out share.
        checkpoint: A file to write after each epoch. If it exists, training goes on from it.
        mpi: Train on all the ranks that srun or mpiexec has started.
    """
    check_output(output, ratings, test)
    check_output(checkpoint, ratings, test)
    if output and checkpoint and output.resolve() == checkpoint.resolve():
        raise InputError(f"{output} is also the checkpoint. Give the output another name.")
    with common.working() as stage:
        from queuewright.cli.results import factorize as results
        from queuewright.factorize.extras import world
        from queuewright.formats.ratings import read_ratings

        comm = world() if mpi else None
        part = (comm.Get_rank(), comm.Get_size()) if comm else (0, 1)
        stage(f"Reading {ratings.name}")
        names = columns.split(",") if columns else ()
        read = read_ratings(ratings, names, part)
        if test:
            training, held = read.beside(read_ratings(test, names, part))
        else:
            training, held = read.split(holdout, settings.seed)

        model, began = settings.estimator(common.workers), perf_counter()
        follow = stage("Training")
        model.fit(
            training[:, :2],
            training["rating"],
            checkpoint=checkpoint,
            comm=comm,
            progress=lambda done, planned: follow and follow(int(100 * done), 100 * planned),
        )
        seconds = perf_counter() - began
        score = results.score(model, len(training), held, comm)
        if part[0]:
            return
        if output:
            stage(f"Writing {output.name}")
            model.save(output)
    common.show(results.of_training(read, model, score, seconds, output))
