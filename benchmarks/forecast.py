"""GPU-type and demand forecasts on real traces, beside their baselines.

    python benchmarks/forecast.py DATA/gpu [--only type|spot|instances|histories|memory] [--json]

Each test is the last fifth of its file, in time order. Models and settings were chosen on the
earlier four fifths of the same files (hours 0 to 2649 of the spot trace), and not on the instances.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import queuewright as qw
from common import show
from queuewright.forecast import forecast_demand, forecast_type
from queuewright.forecast.demand.forecast import errors
from queuewright.forecast.demand.from_jobs import Usage
from queuewright.forecast.types import asm
from queuewright.forecast.types.forecast import scores
from queuewright.forecast.types.memory import Timeline
from queuewright.forecast.types.requests import from_table

HORIZONS = (1, 24)
SPOT_TEST_FROM = 2650
TYPE_TABLES = {
    "tasks_first7500.csv.gz": ("start_time", ["task_name", "plan_cpu", "plan_mem", "plan_gpu"]),
    "jobs_with_user.csv": ("job_id", ["user", "num_inst", "num_cpu", "num_gpu"]),
}
HISTORIES = {"philly/philly_jobs.csv.gz": "account", "helios/venus_sept_jobs.csv.gz": "partition"}


def timed(call, *arguments, **options):
    began = time.perf_counter()
    return call(*arguments, **options), round(time.perf_counter() - began, 1)


def types(data):
    for name, (clock, features) in TYPE_TABLES.items():
        table = pl.read_csv(data / "pai2020" / name, infer_schema_length=None)
        table = table.drop_nulls("gpu_type")
        columns = {"target": "gpu_type", "features": features, "time": clock}
        found, seconds = timed(forecast_type, table, test_from="80%", **columns)
        timeline = Timeline.of(from_table(table, **columns))
        shuffled = np.mean([random_split(timeline, seed) for seed in range(3)], axis=0)
        for (model, accuracy, f1, _), at_random in zip(found.scores.rows(), shuffled, strict=True):
            yield {
                "data": name.partition(".")[0],
                "model": model,
                "accuracy %": round(100 * accuracy, 1),
                "macro-F1": round(f1, 3),
                "random split %": round(100 * float(at_random), 1),
            } | ({"rows": found.tested, "seconds": seconds} if model == "ASM" else {})


def random_split(timeline, seed):
    """The same features, but the classifiers learn from a random 80%, and so from later jobs."""
    order = np.random.default_rng(seed).permutation(len(timeline))
    tested, lessons = map(np.sort, np.split(order, [len(order) // 5]))
    count, given = len(timeline.names), timeline.given
    learned = asm.learn(timeline.recalled(lessons, count), given[lessons], count, seed, workers=2)
    chances = learned(timeline.recalled(tested, count))
    weights = asm.trust(chances, given[tested], timeline.time[tested], timeline.known_at[tested])
    return scores(asm.Verdict.of(chances, weights), given[tested])["accuracy"].to_numpy()


def spot(data):
    table = pl.read_csv(data / "alibaba_spot" / "hourly_gpu_demand.csv")
    yield from of_series("alibaba_spot", table, SPOT_TEST_FROM)


def instances(data):
    """The mean number of instances on the machines of each GPU type, by the hour."""
    folder = data / "pai2020"
    machines = pl.read_csv(folder / "pai_machine_spec.csv", has_header=False)
    machines = machines.select(machine=pl.nth(0), type=pl.nth(1))
    jobs = (
        pl.read_csv(folder / "instances_tail.csv.gz")
        .drop_nulls(["start_time", "end_time"])
        .join(machines.filter(pl.col("type") != "CPU"), on="machine")
        .select(
            submit="start_time", start="start_time", end="end_time", gpus=1, gpu_type_given="type"
        )
    )
    usage = Usage.of(qw.History(jobs))
    table = pl.DataFrame(usage.allocated, usage.names).with_row_index("hour")
    yield from of_series("PAI instances", table, int(0.8 * len(table)))


def of_series(name, table, first):
    values = table.drop("hour").to_numpy()
    for horizon in HORIZONS:
        yield from rows_of(name, *timed(forecast_demand, table, horizon, test_from=first))
        alone = forecast_demand(table, horizon, test_from=first, models=["lstm"])
        others = {"lstm, no spatial part": alone.scores.row(0, named=True)}
        for label, of_change in (
            ("peer: trees on levels", False),
            ("peer: trees on changes", True),
        ):
            predicted = [boosted_trees(it, horizon, first, of_change) for it in values.T]
            others[label] = errors(np.column_stack(predicted), values[first:])
        for model, score in others.items():
            yield {"data": name, "horizon": horizon, "model": model} | rounded(score)


def boosted_trees(values, horizon, first, of_change):
    """The usual baseline: one model for each series, on lags and the calendar."""
    hour = np.arange(168 + horizon, len(values))
    lags = [values[hour - horizon - lag] for lag in (0, 1, 2, 3, 6, 12, 24, 48, 168)]
    lags += [values[hour - 24], values[hour - 168]]
    base = lags[0] * of_change
    seen = np.column_stack([*(lag - base for lag in lags), hour % 24, hour // 24 % 7])
    past = hour <= first - horizon
    trees = HistGradientBoostingRegressor(learning_rate=0.05, random_state=0)
    trees.fit(seen[past], (values[hour] - base)[past])
    return (base + trees.predict(seen))[hour >= first]


def histories(data):
    for name, group in HISTORIES.items():
        history = qw.read_history(data / name)
        for by in ("all", group):
            for horizon in HORIZONS:
                found = timed(forecast_demand, history, horizon, test_from="80%", by=by)
                label = f"{Path(name).name.partition('_')[0]}, by {by}"
                yield from (
                    it for it in rows_of(label, *found) if it["model"] in ("blend", "persistence")
                )


def rows_of(name, found, seconds):
    for score in found.scores.iter_rows(named=True):
        row = {"data": name, "horizon": found.horizon, "model": score["model"]} | rounded(score)
        own = {"covered %": round(100 * found.coverage, 1), "seconds": seconds}
        yield row | own if score["model"] == "blend" else row


def rounded(score):
    return {"RMSE": round(score["rmse"], 2), "MAE": round(score["mae"], 2)}


def memory(data):
    """Both commands on a generated history of a million GPU jobs, as processes of their own."""
    site = qw.generate(nodes=300, days=60)
    placed = qw.replay(site)
    jobs = placed.jobs.with_columns(placed.table()["node_list"]).filter(pl.col("gpus") > 0)
    jobs = jobs.with_columns(gpu_type_given=pl.col("node_list").str.extract("^([^-]*)"))
    moments = pl.col("submit", "eligible", "start", "end")
    copies = [jobs.with_columns(moments + i * 63 * 86_400) for i in range(-(-(10**6) // len(jobs)))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "jobs.parquet")
        qw.write_jobs(replace(site, jobs=pl.concat(copies).head(10**6)), path)
        for kind in ("demand", "type"):
            command = [
                sys.executable,
                "-m",
                "queuewright",
                "forecast",
                kind,
                path,
                "--test-from=80%",
            ]
            _, seconds = timed(subprocess.run, command, check=True, capture_output=True)
            peak_kb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
            yield {
                "data": "generated",
                "model": kind,
                "seconds": seconds,
                "peak GB so far": round(peak_kb / 2**20, 2),
            }


def main():
    parts = {
        "type": types,
        "spot": spot,
        "instances": instances,
        "histories": histories,
        "memory": memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with pai2020, alibaba_spot and so on")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with threadpool_limits(1):
        rows = [row for name in options.only or parts for row in parts[name](options.data)]
    show(rows, options.json)


if __name__ == "__main__":
    main()
