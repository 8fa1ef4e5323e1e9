"""One run, from ratings to a model: legs of epochs, with validation and checkpoints between."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from queuewright.errors import InputError
from queuewright.factorize import ids, store
from queuewright.factorize.model import Model
from queuewright.factorize.problem import OTHER_RUN, Problem, prepare
from queuewright.factorize.ranks import Alone
from queuewright.factorize.schedule import History, Schedule, set_terms, start_items
from queuewright.factorize.state import Array, Floats, Side
from queuewright.factorize.team import Team, Worker

Progress = Callable[[float, int], None]
"""Takes the epochs done, and those now planned."""

MOST_HALVINGS = 12
_DIVERGED = 2.0
"""A training error of twice what guessing the mean would give."""


@dataclass(kw_only=True)
class Training:
    workers: Sequence[Worker]
    n_factors: int
    seed: int = 0
    n_epochs: int | None = None
    learning_rate: float = 1.0
    regularization: float = 1.0
    validation_fraction: float | None = None
    speeds: Floats | None = None
    link_costs: Floats | None = None
    ranks: Alone = field(default_factory=Alone)
    checkpoint: Path | None = None
    checkpoint_every: int = 1
    parameters: dict[str, Any] = field(default_factory=dict)
    """What a checkpoint keeps of the estimator."""
    progress: Progress = lambda done, planned: None

    def fit(self, triples: tuple[Array, Array, Array]) -> tuple[Model, History]:
        with ThreadPoolExecutor(len(self.workers), "factorize") as pool:
            self.team = Team(self.workers, pool, self.ranks, self.speeds, self.link_costs)
            self._pool = pool
            self._begin(triples)
            while len(self._schedule.ahead(self._history)):
                self._run_leg()
        return self._model, self._history

    def _begin(self, triples: tuple[Array, Array, Array]) -> None:
        ranks, pool = self.ranks, self._pool
        with ranks.together():
            resuming = self.checkpoint and self.checkpoint.exists()
            saved = store.read(self.checkpoint) if self.checkpoint and resuming else None
        seed = saved.run["seed"] if saved and saved.run else self.seed
        self.seed = int(ranks.gather(np.array([seed]))[0][0])
        known = saved and (saved.model.user_index, saved.model.item_index)
        problem = prepare(triples, self.seed, known, pool, ranks)
        self._run = self._identity(problem, saved) if self.checkpoint else None

        self._counts = problem.user_counts, problem.item_counts
        ratings = int(problem.user_counts.sum())
        self._schedule = Schedule(
            ratings,
            self.n_epochs,
            self.learning_rate,
            self.regularization,
            self.validation_fraction,
        )
        self._history = saved.history if saved else History()
        self._model = saved.model if saved else self._blank(problem)
        starting = pool.submit(self._start, fresh=not saved)
        self.team.deal(self._model, problem, self._schedule.probe_share)
        starting.result()
        if self.validation_fraction and not 0 < self.team.probes < ratings:
            raise InputError("There are too few ratings to hold some out. Turn early_stopping off.")

    def _identity(self, problem: Problem, saved: store.Saved | None) -> dict[str, Any]:
        """What a checkpoint must match. The workers may change."""
        settings = "seed n_factors n_epochs learning_rate regularization validation_fraction"
        run = {name: getattr(self, name) for name in settings.split()}
        run["checksum"] = problem.checksum(self.ranks)
        resumed = self.ranks.gather(np.array([bool(saved)]))
        with self.ranks.together():
            if any(resumed) and not saved:
                raise InputError(f"{self.checkpoint} must be in a folder that all ranks share.")
            if saved and saved.run != run:
                raise InputError(f"{self.checkpoint}: {OTHER_RUN}")
            for index in (problem.user_index, problem.item_index):
                ids.pack(index.ids)  # so as to refuse now what could not be saved later
        return run

    def _blank(self, like: Problem | Model) -> Model:
        users, items = (Side.zeros(len(counts), self.n_factors) for counts in self._counts)
        return Model(
            like.user_index, like.item_index, users, items, self.n_factors, like.mean, like.scale
        )

    def _start(self, fresh: bool) -> None:
        model, (user_counts, item_counts) = self._model, self._counts
        set_terms(model.users, user_counts, len(item_counts))
        set_terms(model.items, item_counts, len(user_counts))
        if fresh:
            start_items(model.items, item_counts, self.n_factors, self.seed)

    def _run_leg(self) -> None:
        history, model = self._history, self._model
        paces, done = self._schedule.ahead(history), len(history.training)
        if self.validation_fraction:
            paces = paces[:1]
        elif self.checkpoint:
            paces = paces[: self.checkpoint_every - done % self.checkpoint_every]
        planned = self._schedule.phases(history)[1]
        squares = self.team.run(model, paces, lambda more: self.progress(done + more, planned))
        counts = np.array([self._schedule.ratings - self.team.probes, self.team.probes])
        if not (squares.sum(axis=1) < counts.sum() * _DIVERGED**2).all():
            self._begin_again()
            return
        history.add(squares, counts)
        done, planned = len(history.training), self._schedule.phases(history)[1]
        saving = self.checkpoint and (done % self.checkpoint_every == 0 or done == planned)
        if saving or done == planned:
            self.team.collect(model)
            # A row's last update can overflow, and then no later error shows it.
            if not model.is_finite(self._pool):
                self._begin_again()
                return
        with self.ranks.together():
            if self.checkpoint and saving and self.ranks.rank == 0:
                saved = store.Saved(model, history, self.parameters, self._run)
                store.write(saved, self.checkpoint)
            self.progress(done, planned)

    def _begin_again(self) -> None:
        halvings = self._history.halvings + 1
        if halvings > MOST_HALVINGS:
            raise InputError(
                f"Training diverged, even with the step halved {MOST_HALVINGS} times."
                " Lower learning_rate or regularization."
            )
        if self.ranks.rank == 0:
            logging.getLogger("queuewright").warning(
                "Training diverged, so it begins again with half the step."
            )
        self._history, self._model = History(halvings=halvings), self._blank(self._model)
        self._start(fresh=True)
