"""The spatial-temporal LSTM of Wang et al. (2025), reconstructed from their abstract.

At each step of a window, the spatial part gives every series a learned mix of the others.
One LSTM, shared by the series, then reads each one's own steps together with that mix.
"""

import os
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from queuewright.forecast.demand.clues import Clues
from queuewright.forecast.demand.models import Forecaster
from queuewright.forecast.demand.series import Floats, smoothed
from queuewright.records import Ints

_WINDOW = 24
_WIDTH, _MIXED, _IDENTITY = 24, 6, 4
_SERIES_IN_BATCH = 192
_FIRST_UPDATES, _LATER_UPDATES = 500, 160
_ENOUGH_STEPS = 1900
_QUIET = 0.1
_RATE = 4e-3
_OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(1), optax.scale_by_adam(), optax.add_decayed_weights(0.1)
)


class Case(NamedTuple):
    window: Any
    """By step, series and channel."""
    target: Any
    """By series and clue: the lead, the calendar and the rhythms at the step to forecast."""


class Network(eqx.Module):
    identity: Array
    """What sets each series apart."""
    affinity: Array
    """How much each series listens to each other one, before a softmax."""
    message: eqx.nn.Linear
    cell: eqx.nn.LSTMCell
    head: eqx.nn.MLP
    spatial: bool = eqx.field(static=True)

    def __init__(self, example: Case, spatial: bool, key: Array) -> None:
        count, channels = example.window.shape[-2:]
        keys = jax.random.split(key, 4)
        self.identity = 0.3 * jax.random.normal(keys[0], (count, _IDENTITY))
        self.affinity = jnp.zeros((count, count), jnp.float32)
        self.message = eqx.nn.Linear(channels + _IDENTITY, _MIXED, key=keys[1])
        self.cell = eqx.nn.LSTMCell(channels + _MIXED, _WIDTH, key=keys[2])
        inputs = _WIDTH + _IDENTITY + example.target.shape[-1]
        head = eqx.nn.MLP(inputs, "scalar", 2 * _WIDTH, 1, jax.nn.gelu, key=keys[3])
        # Untrained, it forecasts little change.
        self.head = eqx.tree_at(
            lambda it: it.layers[-1], head, jax.tree.map(lambda w: w * _QUIET, head.layers[-1])
        )
        self.spatial = spatial

    def __call__(self, case: Case) -> Array:
        count = len(self.identity)
        # Without the spatial part a series hears only itself, in a network that is otherwise equal.
        mixing = jax.nn.softmax(4 * self.affinity) if self.spatial else jnp.eye(count)

        def read(state: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], None]:
            messages = jnp.tanh(jax.vmap(self.message)(jnp.hstack([step, self.identity])))
            return jax.vmap(self.cell)(jnp.hstack([step, mixing @ messages]), state), None

        blank = jnp.zeros((count, _WIDTH))
        (memory, _), _ = jax.lax.scan(read, (blank, blank), case.window)
        return jax.vmap(self.head)(jnp.hstack([memory, self.identity, case.target]))


@eqx.filter_jit
def _learn(network: Network, state: Any, cases: Case, change: Any, rate: Any) -> Any:
    def loss(network: Network) -> Array:
        miss = jax.vmap(network)(cases) - jnp.nan_to_num(change).clip(-6, 6)
        return jnp.mean(jnp.isfinite(change) * miss**2)

    weights = eqx.filter(network, eqx.is_array)
    steps, state = _OPTIMIZER.update(eqx.filter_grad(loss)(network), state, weights)
    return eqx.apply_updates(network, jax.tree.map(lambda step: -rate * step, steps)), state


@eqx.filter_jit
def _predict(network: Network, cases: Case) -> Array:
    return jax.vmap(network)(cases)


class Learner:
    """Called again with later cases of the same series, it goes on from what it has learned."""

    def __init__(self, *, spatial: bool, seed: int, workers: int) -> None:
        # XLA sizes its thread pools by this when it first computes, and has no other setting.
        os.environ.setdefault("PJRT_NPROC", str(workers))
        self._spatial, self._seed = spatial, seed
        self._trained: dict[tuple[str, ...], Network] = {}

    def __call__(self, clues: Clues, origin: Ints, lead: Ints) -> Forecaster:
        series, rng = clues.series, np.random.default_rng(self._seed)
        level = smoothed(series.filled, series.week / 2)
        batch = max(_SERIES_IN_BATCH // len(series.names), 4)

        def cases(origin: Ints, lead: Ints) -> Case:
            steps = (origin[:, None] + np.arange(1 - _WINDOW, 1)).clip(0)
            past = series.filled[steps]
            bases = (series.filled[origin], level[origin])
            own = [(past - base[:, None]) / series.scale[origin][:, None] for base in bases]
            window = _beside(np.stack(own, -1).clip(-20, 20), _waves(clues.calendar(steps)))
            ahead = np.column_stack([_waves(clues.calendar(origin + lead)), np.log(lead) / 3])
            return Case(window, _beside(clues.of(origin, lead), ahead))

        network = self._trained.get(series.names)
        # A short series is overfitted sooner, and so are cases with long leads, which overlap.
        to_learn = min(np.ptp(origin) / _ENOUGH_STEPS, 1) * np.mean(lead**-0.38)
        count = round((_FIRST_UPDATES if network is None else _LATER_UPDATES) * to_learn)
        if network is None:
            network = Network(
                cases(origin[:1], lead[:1]), self._spatial, jax.random.key(self._seed)
            )
        state = _OPTIMIZER.init(eqx.filter(network, eqx.is_array))
        for done in range(count):
            drawn = rng.integers(len(origin), size=batch)
            some = origin[drawn], lead[drawn]
            rate = np.array(_RATE * min((done + 1) / 20, 1 - done / count), np.float32)
            network, state = _learn(network, state, cases(*some), clues.change(*some), rate)
        self._trained = {series.names: network}

        def forecast(origin: Ints, lead: Ints) -> Floats:
            # Batches of one size are compiled once.
            rows = np.resize(np.arange(len(origin)), (-(-len(origin) // batch), batch))
            change = [_predict(network, cases(origin[some], lead[some])) for some in rows]
            return clues.value(origin, np.concatenate(change)[: len(origin)])

        return forecast


def _waves(shares: Floats) -> Floats:
    return np.concatenate([np.sin(2 * np.pi * shares), np.cos(2 * np.pi * shares)], axis=-1)


def _beside(own: Floats, of_all: Floats) -> Any:
    repeated = np.broadcast_to(of_all[..., None, :], (*own.shape[:-1], of_all.shape[-1]))
    return np.concatenate([own, repeated], axis=-1, dtype=np.float32)
