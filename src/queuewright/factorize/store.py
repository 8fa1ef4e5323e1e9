"""Models and checkpoints as .npz files without pickle. A checkpoint is a model with more to do.

Version 1 holds `about`, the bytes of a JSON object, and for `user` and `item` the arrays `*_ids`
(see `ids.pack`), `*_factors` and `*_biases`, all in the same order and of standardised ratings.
"""

import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from queuewright.errors import InputError
from queuewright.factorize import ids
from queuewright.factorize.model import Model
from queuewright.factorize.schedule import History
from queuewright.factorize.state import Array, Side

FORMAT = "queuewright-factorization"
VERSION = 1


class Saved(NamedTuple):
    model: Model
    history: History
    parameters: dict[str, Any]
    """The estimator's."""
    run: dict[str, Any] | None = None
    """In a checkpoint: the seed, and what a run must match to go on from here."""


def write(saved: Saved, path: Path) -> None:
    """The file is replaced whole or not at all."""
    model = saved.model
    about = {
        "format": FORMAT,
        "version": VERSION,
        "mean": model.mean,
        "scale": model.scale,
        "history": asdict(saved.history),
        "parameters": saved.parameters,
        "run": saved.run,
    }
    text = json.dumps(about, default=lambda numbers: np.asarray(numbers).tolist())
    arrays: dict[str, Any] = {"about": np.frombuffer(text.encode(), np.uint8)}
    for name, index, side in (
        ("user", model.user_index, model.users),
        ("item", model.item_index, model.items),
    ):
        arrays[f"{name}_ids"] = ids.pack(index.ids)
        arrays[f"{name}_factors"] = side.rows["factors"][:, : model.n_factors]
        arrays[f"{name}_biases"] = side.terms["bias"]
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} cannot be written: it is not a plain file.")
    try:
        with tempfile.TemporaryDirectory(prefix=".queuewright-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as file:
                np.savez(file, allow_pickle=False, **arrays)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def read(path: Path) -> Saved:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            about = json.loads(arrays["about"].tobytes())
            if about["format"] == FORMAT and about["version"] > VERSION:
                raise InputError(
                    f"{path} is a model of format version {about['version']}, and this release"
                    f" reads up to {VERSION}. Upgrade Queuewright."
                )
            user_index, users, n_factors = _side(arrays, "user")
            item_index, items, item_factors = _side(arrays, "item")
        standard = float(about["mean"]), float(about["scale"])
        if (
            about["format"] != FORMAT
            or n_factors != item_factors
            or not np.isfinite(standard).all()
        ):
            raise ValueError("its parts do not agree")
        model = Model(user_index, item_index, users, items, n_factors, *standard)
        return Saved(model, History(**about["history"]), dict(about["parameters"]), about["run"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except Exception as error:  # zipfile, NumPy and json each have error classes of their own
        raise InputError(f"{path} is not a saved factorization, or is damaged.") from error


def _side(arrays: dict[str, Array], name: str) -> tuple[ids.Index, Side, int]:
    index = ids.Index(ids.unpack(arrays[f"{name}_ids"]))
    factors, biases = arrays[f"{name}_factors"], arrays[f"{name}_biases"]
    count, n_factors = factors.shape
    if not index.ids.shape == biases.shape == (count,) or not factors.size:
        raise ValueError("its arrays differ in length")
    if not np.isfinite(factors.sum() + biases.sum()):
        raise ValueError("it holds NaN")
    side = Side.zeros(count, n_factors)
    side.rows["factors"][:, :n_factors], side.terms["bias"] = factors, biases
    return index, side, n_factors
