"""Generated series and jobs, whose true structure is known."""

import numpy as np
import polars as pl

import queuewright as qw

HOUR = 3600
QUICK = ["persistence", "seasonal", "linear", "trees"]
COLUMNS = {"target": "type", "features": ["user", "gpus"], "time": "t"}


def daily(hours=700, noise=5, seed=0):
    """Two series that follow the day. No forecast can have an RMSE much below `noise`."""
    rng, hour = np.random.default_rng(seed), np.arange(hours)
    wave = np.sin(2 * np.pi * hour / 24)
    a100, h100 = rng.normal([100 + 40 * wave, 300 - 30 * wave], noise)
    return pl.DataFrame({"hour": hour, "a100": a100, "h100": h100})


def requests(count=400, seed=0):
    """Large jobs get h100s, and small ones their user's usual type, but one in ten is moved."""
    rng = np.random.default_rng(seed)
    user, gpus = rng.integers(6, size=count), rng.choice([1, 2, 8], count)
    kind = np.where(gpus == 8, "h100", np.where(user % 2, "a100", "t4"))
    kind = np.where(rng.random(count) < 0.1, rng.choice(["h100", "a100", "t4"], count), kind)
    return pl.DataFrame(
        {
            "t": np.arange(count) // 2,
            "user": [f"u{it}" for it in user],
            "gpus": gpus,
            "noise": rng.random(count),
            "type": kind,
        }
    )


def gpu_history(days=12, per_day=60, seed=0):
    """Jobs that wait and run for random times, half of them for a type that they name."""
    rng, count = np.random.default_rng(seed), days * per_day
    submit = np.sort(rng.integers(days * 24 * HOUR, size=count))
    start = submit + rng.exponential(HOUR, count).astype(int)
    run_s = 1 + rng.exponential(6 * HOUR, count).astype(int)
    jobs = pl.DataFrame(
        {
            "submit": submit - submit[0],
            "start": start,
            "end": start + run_s,
            "limit_s": 2 * run_s,
            "user": rng.choice(["ann", "bo", "cy"], count),
            "gpus": rng.choice([1, 2, 4], count),
            "gpu_type_given": rng.choice(["a100", "h100"], count),
        }
    )
    names_one = pl.Series(rng.random(count) < 0.5)
    return qw.History(
        jobs.with_columns(cpus="gpus", gpu_type=pl.when(names_one).then("gpu_type_given"))
    )


def as_of(history, time):
    """The record as sacct would have given it then, with one late job to keep the clock running."""
    later = {name: pl.col(name) >= time for name in ("start", "end")}
    jobs = history.jobs.filter(pl.col("submit") < time).with_columns(
        pl.when(~later["start"]).then(pl.col("start", "gpu_type_given")),
        pl.when(~later["end"]).then(pl.col("end", "run_s")),
    )
    late = history.jobs.tail(1).with_columns(gpu_type_given=pl.lit("b200", pl.Categorical))
    return qw.History(pl.concat([jobs, late]))
