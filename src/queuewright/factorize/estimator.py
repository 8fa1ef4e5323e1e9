"""The scikit-learn estimator."""

import math
import os
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from queuewright.errors import InputError
from queuewright.factorize import extras, inputs, store
from queuewright.factorize.cpu import CpuWorker
from queuewright.factorize.ids import UNSEEN, Index
from queuewright.factorize.model import Model
from queuewright.factorize.ranks import Alone
from queuewright.factorize.schedule import History
from queuewright.factorize.state import Array, Floats, Side
from queuewright.factorize.team import Worker
from queuewright.factorize.training import Progress, Training
from queuewright.workers import default_workers

if TYPE_CHECKING:
    from mpi4py import MPI

MAX_FACTORS = 1024
MAX_WORKERS = 1024
MAX_EPOCHS = 1_000_000
_RATINGS_PER_WORKER = 20_000
"""With fewer, a thread costs more than it saves."""


class MatrixFactorization(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts a rating as mean + user's bias + item's bias + the dot product of their factors.

    >>> model = MatrixFactorization(random_state=0).fit([("ann", 1), ("bob", 2)], [5.0, 1.0])
    >>> model.recommend("ann", n=1)[0][0]
    1

    Args:
        n_factors: The length of each user's and item's vector.
        n_epochs: Passes over the ratings. By default, as many as the error calls for.
        learning_rate: A multiple of the step that is chosen from the data.
        regularization: A multiple of the penalties that are chosen from the data.
        early_stopping: Hold out `validation_fraction`, and stop once its error no longer falls.
        n_workers: CPU threads. By default two, or the cores of a batch allocation.
        gpus: CUDA device numbers, or "all". Each is one more worker.
        speeds: One for each worker, CPUs first, or "measured". By default, threads in one process
            count as equal, and with GPUs or ranks the speeds are measured.
        link_costs: A square array, of passing a block from each worker to each other, or with
            several ranks from each rank to each other. Between ranks they are measured by default.
        random_state: With a seed, the same ratings and shares give the same model on CPUs.
    """

    def __init__(
        self,
        n_factors: int = 32,
        *,
        n_epochs: int | None = None,
        learning_rate: float = 1.0,
        regularization: float = 1.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_workers: int | None = None,
        gpus: Sequence[int] | Literal["all"] = (),
        speeds: Sequence[float] | Literal["measured"] | None = None,
        link_costs: ArrayLike | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_factors = n_factors
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.regularization = regularization
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_workers = n_workers
        self.gpus = gpus
        self.speeds = speeds
        self.link_costs = link_costs
        self.random_state = random_state

    def fit(
        self,
        X: Any,  # noqa: N803
        y: ArrayLike | None = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int = 1,
        comm: "MPI.Comm | None" = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train on pairs of user and item and their ratings, or on a sparse matrix alone.

        Args:
            checkpoint: A file that is written every so many epochs. If it exists, training goes
                on from it.
            comm: Every rank of this communicator calls `fit`, with any part of the ratings. Each
                ends with the whole model.
            progress: Is called now and then with the epochs done, and those now planned.
        """
        with extras.ranks_of(comm) as ranks:
            with ranks.together():
                self._check(checkpoint_every)
                triples = inputs.ratings_of(X, y)
                workers = self._workers(len(triples[2]))
                training = Training(
                    workers=workers,
                    n_factors=int(self.n_factors),
                    seed=int(np.random.default_rng(self.random_state).integers(2**62)),
                    n_epochs=self.n_epochs and int(self.n_epochs),
                    learning_rate=float(self.learning_rate),
                    regularization=float(self.regularization),
                    validation_fraction=float(self.validation_fraction)
                    if self.early_stopping
                    else None,
                    speeds=self._speeds(workers, ranks),
                    link_costs=self._link_costs(ranks.size if ranks.size > 1 else len(workers)),
                    ranks=ranks,
                    checkpoint=None if checkpoint is None else Path(checkpoint),
                    checkpoint_every=checkpoint_every,
                    parameters=self._saved_parameters(),
                    progress=progress or (lambda done, planned: None),
                )
            self._fitted = training.fit(triples)
        return self

    def predict(self, X: Any) -> Floats:  # noqa: N803
        """A rating for each pair. An unseen id counts as an average user or item."""
        model, (users, items) = self._model, inputs.pairs_of(X)
        return model.predict(model.user_index.find(users), model.item_index.find(items))

    def score(self, X: Any, y: ArrayLike | None = None, sample_weight: Any = None) -> float:  # noqa: N803
        """R², on ratings given as to `fit`."""
        ratings = inputs.ratings_of(X, y)[2]
        return float(r2_score(ratings, self.predict(X), sample_weight=sample_weight))

    def recommend(
        self, user: Hashable, n: int = 10, *, exclude: Iterable[Hashable] = ()
    ) -> list[tuple[Any, float]]:
        """The `n` items that `user` would rate highest, best first, with those ratings.

        Args:
            exclude: Items to leave out, such as those that the user has rated.
        """
        _require("n", n, Integral, 0, math.inf)
        exclude = [exclude] if isinstance(exclude, str) else exclude  # not its letters
        model = self._model
        row = model.user_index.find(inputs.ids_of(np.fromiter([user], object), "user"))
        unwanted = model.item_index.find(inputs.ids_of(np.fromiter(exclude, object), "item"))
        items = np.arange(len(model.item_index.ids), dtype=np.uint32)
        items = np.delete(items, unwanted[unwanted != UNSEEN])
        ratings = model.predict(row.repeat(len(items)), items)
        best = np.argpartition(-ratings, n)[:n] if n < len(items) else np.arange(len(items))
        best = best[np.argsort(-ratings[best], kind="stable")]
        ids = model.item_index.ids[items[best]]
        return list(zip(ids.tolist(), ratings[best].tolist(), strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, as .npz without pickle."""
        store.write(store.Saved(self._model, self._history, self._saved_parameters()), Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved model, or a checkpoint."""
        saved = store.read(Path(path))
        if not saved.parameters.keys() <= cls().get_params().keys():
            raise InputError(f"{path} is damaged: it has settings that this release lacks.")
        estimator = cls(**saved.parameters)
        estimator._fitted = saved.model, saved.history
        return estimator

    # What was learned, in the ratings' own units, with users and items in the order of their ids.

    @property
    def mean_(self) -> float:
        return self._model.mean

    @property
    def user_ids_(self) -> Array:
        return self._model.user_index.ids[self._model.user_index.in_order]

    @property
    def item_ids_(self) -> Array:
        return self._model.item_index.ids[self._model.item_index.in_order]

    @property
    def user_biases_(self) -> Floats:
        return self._biases(self._model.users, self._model.user_index)

    @property
    def item_biases_(self) -> Floats:
        return self._biases(self._model.items, self._model.item_index)

    @property
    def user_factors_(self) -> Floats:
        return self._factors(self._model.users, self._model.user_index)

    @property
    def item_factors_(self) -> Floats:
        return self._factors(self._model.items, self._model.item_index)

    @property
    def n_epochs_(self) -> int:
        return len(self._history.training)

    @property
    def training_rmse_(self) -> Floats:
        """For each epoch, of every rating just before it was learned from."""
        return np.multiply(self._history.training, self._model.scale)

    @property
    def validation_rmse_(self) -> Floats:
        """In each epoch. Empty without early stopping."""
        return np.multiply(self._history.probes if self.early_stopping else [], self._model.scale)

    def _biases(self, side: Side, index: Index) -> Floats:
        return side.terms["bias"][index.in_order].astype(np.float64) * self._model.scale

    def _factors(self, side: Side, index: Index) -> Floats:
        factors = side.rows["factors"][index.in_order, : self._model.n_factors]
        return np.asarray(factors, np.float64) * math.sqrt(self._model.scale)

    @property
    def _model(self) -> Model:
        return self._trained[0]

    @property
    def _history(self) -> History:
        return self._trained[1]

    @property
    def _trained(self) -> tuple[Model, History]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This MatrixFactorization has not been trained. Call fit first.")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _saved_parameters(self) -> dict[str, Any]:
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        return {**self.get_params(), "random_state": seed}

    def _check(self, checkpoint_every: int) -> None:
        _require("n_factors", self.n_factors, Integral, 1, MAX_FACTORS)
        _require("learning_rate", self.learning_rate, Real, 1e-9, 1e9)
        _require("regularization", self.regularization, Real, 0, 1e9)
        _require("validation_fraction", self.validation_fraction, Real, 1e-6, 0.9)
        _require("checkpoint_every", checkpoint_every, Integral, 1, MAX_EPOCHS)
        if self.n_epochs is not None:
            _require("n_epochs", self.n_epochs, Integral, 1, MAX_EPOCHS)
        if isinstance(self.random_state, Real):
            _require("random_state", self.random_state, Integral, 0, math.inf)

    def _workers(self, ratings: int) -> list[Worker]:
        if not isinstance(self.gpus, Sequence | np.ndarray):
            raise InputError(f'gpus must be a list of device numbers, or "all", not {self.gpus!r}.')
        gpus = extras.gpu_workers(self.gpus) if len(self.gpus) else []
        threads = self.n_workers
        if threads is None:
            # Each GPU keeps one core busy with its copies.
            threads = max(default_workers() - len(gpus), 0 if gpus else 1)
            if self.link_costs is None and self.speeds is None:
                threads = min(threads, 1 + ratings // _RATINGS_PER_WORKER)
        _require("n_workers", threads, Integral, 0 if gpus else 1, MAX_WORKERS)
        return [*(CpuWorker() for _ in range(threads)), *gpus]

    def _speeds(self, workers: list[Worker], ranks: Alone) -> Floats | None:
        if self.speeds is None:
            return None if len(self.gpus) or ranks.size > 1 else np.ones(len(workers))
        if str(self.speeds) == "measured":
            return None
        wanted = f'"measured", or {len(workers)} positive numbers, one for each worker'
        return _array("speeds", self.speeds, (len(workers),), 1e-300, wanted)

    def _link_costs(self, count: int) -> Floats | None:
        if self.link_costs is None:
            return None
        wanted = f"{count} by {count} finite numbers, none negative"
        return _array("link_costs", self.link_costs, (count, count), 0, wanted)


def _require(name: str, value: Any, kind: type, least: float, most: float) -> None:
    if not (isinstance(value, kind) and least <= value <= most):  # type: ignore[operator]
        what = "a whole number" if kind is Integral else "a number"
        limit = f"to {most:,.10g}" if most < math.inf else "up"
        raise InputError(f"{name} must be {what} from {least:g} {limit}, not {value!r}.")


def _array(name: str, value: Any, shape: tuple[int, ...], least: float, wanted: str) -> Floats:
    numbers = np.asarray(value, dtype=object)
    if numbers.shape != shape or not all(
        isinstance(each, Real) and least <= float(each) < math.inf for each in numbers.flat
    ):
        raise InputError(f"{name} must be {wanted}.")
    return numbers.astype(np.float64)
