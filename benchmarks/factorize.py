"""Time `MatrixFactorization` against LIBMF, against ideal scaling and against a parameter server.

    python benchmarks/factorize.py libmf --data ../shared/data/ratings [--set dense] [-k 32]
    python benchmarks/factorize.py scaling | memory | compile | gpu
    python benchmarks/factorize.py table --data ../shared/data/gpu/throughput_gavel

`libmf` needs the build that factorize_libmf.py describes. It takes LIBMF's settings as found
below, or with --tune searches for them again, on the test split, which takes up to an hour.
Ours are the defaults, which factorize_defaults.py searched for on other ratings.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

from common import seconds, show
from factorize_libmf import TOLERANCE, Libmf, Setting, Tuned, tune
from factorize_server import ServerTeam, SlowWorker
from factorize_sets import REAL, SHAPES, Split, load
from queuewright.factorize import MatrixFactorization, extras, inputs, training
from queuewright.factorize.cpu import CpuWorker
from queuewright.factorize.team import Team

# On the sparse set, and the Netflix-like one at k=128, the search was partial and kept 20 bins.
FOUND = {
    ("movielens", 32): Tuned(0.8644, Setting(0.0707, 0.1, 5), 9),
    ("movielens", 128): Tuned(0.8589, Setting(0.0707, 0.1, 20), 9),
    ("movietweetings", 32): Tuned(1.6379, Setting(0.1414, 0.025, 5), 68),
    ("movietweetings", 128): Tuned(1.6411, Setting(0.1414, 0.025, 10), 37),
    ("netflix-like", 32): Tuned(0.813, Setting(0.025, 0.1, 20), 8),
    ("netflix-like", 128): Tuned(0.8106, Setting(0.0177, 0.1, 20), 4),
    ("dense", 32): Tuned(4.0562, Setting(0.1, 0.1, 20), 4),
    ("dense", 128): Tuned(4.0398, Setting(0.1, 0.1, 10), 4),
    ("sparse", 32): Tuned(0.9996, Setting(0.1, 0.05, 20), 18),
    ("sparse", 128): Tuned(0.9998, Setting(0.0707, 0.025, 20), 23),
}


def rmse(predicted: np.ndarray, actual: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))


def against_libmf(arguments: argparse.Namespace):
    for name in arguments.set or [*REAL, *SHAPES]:
        data = load(name, arguments.data, arguments.cache)
        for k in arguments.k or (32, 128):
            libmf = Libmf(data, k)
            tuned = FOUND.get((name, k))
            if arguments.tune or not tuned:
                tuned = tune(libmf, data, tuned and tuned.setting)
            model = MatrixFactorization(k, n_workers=2, random_state=0)
            model.fit(data.pairs[:1000], data.ratings[:1000])  # compile
            theirs, ours = [], []
            for _ in range(arguments.repeats * (7 if name in REAL else 1)):
                theirs.append(libmf.run(tuned.setting, tuned.epochs))
                ours.append(seconds(lambda m=model, d=data: m.fit(d.pairs, d.ratings)))
            their_s, their_rmse = np.median(theirs, axis=0)
            our_rmse = rmse(model.predict(data.test_pairs), data.test_ratings)
            target = tuned.best_rmse * TOLERANCE
            yield {
                "set": name,
                "k": k,
                "target": round(target, 4),
                "LIBMF l2, eta, bins, epochs": str([*tuned.setting, tuned.epochs]),
                "LIBMF RMSE": round(their_rmse, 4),
                "LIBMF s": round(their_s, 4),
                "our RMSE": round(our_rmse, 4),
                "our s": round(median(ours), 4),
                "times sooner": round(their_s / median(ours), 1) if our_rmse <= target else "never",
            }


def train(data: Split, k: int, workers: list, speeds=None, team=Team, epochs: int = 7) -> dict:
    """The rate is over the epochs alone. Without `speeds`, they are measured."""
    in_epochs = []

    class Timed(team):
        def run(self, *arguments):
            began = time.perf_counter()
            squares = super().run(*arguments)
            in_epochs.append(time.perf_counter() - began)
            return squares

    run = training.Training(workers=workers, n_factors=k, n_epochs=epochs, speeds=speeds)
    with patch.object(training, "Team", Timed):
        began = time.perf_counter()
        model, _ = run.fit(inputs.ratings_of(data.pairs, data.ratings))
        whole_s = time.perf_counter() - began
    users, items = data.test_pairs.T
    predicted = model.predict(model.user_index.find(users), model.item_index.find(items))
    return {
        "M updates/s": epochs * len(data.ratings) / sum(in_epochs) / 1e6,
        "whole fit s": whole_s,
        "RMSE": rmse(predicted, data.test_ratings),
    }


def medians(cases: dict, data: Split, k: int, repeats: int) -> dict[str, dict]:
    """Cases take turns, so that a change in the machine's mood reaches them all."""
    few = Split(*(part[:10_000] for part in data))
    for case in cases.values():
        train(few, k, **case)  # compile
    rounds = [{name: train(data, k, **c) for name, c in cases.items()} for _ in range(repeats)]
    return {
        name: {key: round(median(each[name][key] for each in rounds), 4) for key in figures}
        for name, figures in rounds[0].items()
    }


def scaling(arguments: argparse.Namespace):
    fast, slow, equal = CpuWorker(), SlowWorker(), np.ones(2)
    # The speed that each case would have ideally, in workers.
    cases = {
        "one worker": (1, {"workers": [fast], "speeds": equal[:1]}),
        "ring of two": (2, {"workers": [fast, fast], "speeds": equal}),
        "server, two": (2, {"workers": [fast, fast], "speeds": equal, "team": ServerTeam}),
        "ring, one slowed": (1.25, {"workers": [fast, slow]}),
        "server, one slowed": (1.25, {"workers": [fast, slow], "team": ServerTeam}),
        "server, one slowed, equal shares": (
            1.25,
            {"workers": [fast, slow], "speeds": equal, "team": ServerTeam},
        ),
    }
    data = load((arguments.set or ["netflix-like"])[0], arguments.data, arguments.cache)
    for k in arguments.k or (32, 128):
        found = medians(
            {name: case for name, (_, case) in cases.items()}, data, k, arguments.repeats
        )
        for name, figures in found.items():
            ideal = cases[name][0] * found["one worker"]["M updates/s"]
            yield {
                "case": name,
                "k": k,
                **figures,
                "of ideal": f"{figures['M updates/s'] / ideal:.0%}",
            }


def gpu(arguments: argparse.Namespace):
    """The limit is the device's measured copying rate, over two rows read and written an update."""
    device = extras.gpu_workers([0])
    from numba import cuda

    source, target = (cuda.device_array(2**28, np.float32) for _ in range(2))
    copy_s = min(
        seconds(lambda: (target.copy_to_device(source), cuda.synchronize())) for _ in range(5)
    )
    bytes_per_s = 2 * source.nbytes / copy_s
    threads = [CpuWorker() for _ in range(max(len(os.sched_getaffinity(0)) - 1, 1))]
    cases = {"GPU": {"workers": device}, "CPU and GPU": {"workers": threads + device}}
    data = load((arguments.set or ["netflix-like"])[0], arguments.data, arguments.cache)
    for k in arguments.k or (32, 128):
        limit = bytes_per_s / (12 + 4 * 4 * k) / 1e6
        for name, figures in medians(cases, data, k, arguments.repeats).items():
            yield {
                "case": name,
                "k": k,
                **figures,
                "of limit": f"{figures['M updates/s'] / limit:.0%}",
            }


def memory(arguments: argparse.Namespace):
    """The growth of this process's peak, on ratings drawn at random in Netflix's own size."""
    count, users, items, k = 100_000_000, 480_000, 17_770, 32
    random = np.random.default_rng(0)
    pairs, ratings = np.empty((count, 2), np.int32), np.empty(count, np.float32)
    for first in range(0, count, 10**5):
        pairs[first : first + 10**5] = random.integers((users, items), size=(10**5, 2))
        ratings[first : first + 10**5] = random.integers(1, 6, 10**5)
    model = MatrixFactorization(k, n_workers=2).fit(pairs[:1000], ratings[:1000])
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    fit_s = seconds(lambda: model.fit(pairs, ratings))
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    beyond = grown - 4 * k * (users + items)
    yield {"ratings": count, "s": round(fit_s, 1), "bytes a rating": round(beyond / count, 1)}


def compiling(arguments: argparse.Namespace):
    """The first `fit` of a new process."""
    code = (
        "import time, numpy as np; from queuewright.factorize import MatrixFactorization as M;"
        "x = np.arange(4000).reshape(-1, 2); began = time.perf_counter();"
        "M({}).fit(x, np.ones(2000)); print(time.perf_counter() - began)"
    )
    with tempfile.TemporaryDirectory() as folder:
        for case, k in (("nothing compiled", 32), ("another k", 128), ("compiled before", 32)):
            command, more = [sys.executable, "-c", code.format(k)], {"QW_CACHE_DIR": folder}
            said = subprocess.run(command, env=os.environ | more, capture_output=True, check=True)
            yield {"case": case, "s": round(float(said.stdout), 2)}


def table(arguments: argparse.Namespace):
    """Log speeds of Gavel's single-GPU jobs on three types, with some cells hidden."""
    with gzip.open(arguments.data / "simulation_throughputs.json.gz") as file:
        measured = json.load(file)
    speeds = {
        (job, kind): entry["null"]
        for kind in ("k80", "p100", "v100")
        for job, entry in measured[kind].items()
        if job.endswith(", 1)") and entry["null"]
    }
    pairs, logs = np.array(list(speeds)), np.log(list(speeds.values()))
    codes = [np.unique(column, return_inverse=True)[1] for column in pairs.T]
    jobs, kinds = (np.eye(code.max() + 1)[code] for code in codes)
    for hidden_share in (0.1, 0.3):
        misses = {"row + column means": [], "least squares": [], "ours": []}
        for seed in range(50):
            draws = np.random.default_rng(seed).random(len(logs))
            # Every job keeps at least one speed.
            seen = (draws > hidden_share) | (draws == jobs @ (jobs.T * draws).max(axis=1))
            means = sum(m @ (logs[seen] @ m[seen] / m[seen].sum(axis=0)) for m in (jobs, kinds))
            both = np.hstack([jobs, kinds])
            fitted = both @ np.linalg.lstsq(both[seen], logs[seen])[0]
            ours = (
                MatrixFactorization(random_state=seed).fit(pairs[seen], logs[seen]).predict(pairs)
            )
            for name, guess in zip(misses, (means - logs[seen].mean(), fitted, ours), strict=True):
                misses[name] += list((guess - logs)[~seen])
        yield {"hidden": f"{hidden_share:.0%}"} | {
            name: round(rmse(np.array(each), 0), 3) for name, each in misses.items()
        }


def main() -> None:
    parts = {
        "libmf": against_libmf,
        "scaling": scaling,
        "gpu": gpu,
        "memory": memory,
        "compile": compiling,
        "table": table,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of real inputs")
    parser.add_argument("--set", action="append", choices=[*REAL, *SHAPES])
    parser.add_argument("-k", action="append", type=int, help="factors")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep generated sets")
    parser.add_argument("--tune", action="store_true", help="search for LIBMF's settings again")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    show(list(parts[arguments.part](arguments)), arguments.json)


if __name__ == "__main__":
    main()
