"""How well a twin matches its site, and whether its what-ifs come true.

    python benchmarks/fidelity.py logs KTH-SP2.swf.gz des.csv.gz ...
    python benchmarks/fidelity.py what-ifs --seeds 201 202 203
    python benchmarks/fidelity.py slurm FOLDER --runs 3
    python benchmarks/fidelity.py speed

Calibration's thresholds were chosen on KTH-SP2, SDSC-SP2, SDSC-DS, HPC2N, `des`, and generated
sites with seeds below 200. No setting differs between inputs.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import polars as pl

import queuewright as qw
from common import seconds, show
from queuewright.simulation.replay import rerun

sys.path.append(str(Path(__file__).parents[1]))
from tests.hidden_sites import hidden_site
from tests.slurm_lab.recording import Recording, record
from tests.slurm_lab.twins import mean_waits_s, priority_errors
from tests.slurm_lab.workloads import WORKLOADS

JITTER_S, JITTERS, WEEK_S = 30, 3, 604_800
Row = dict[str, object]


def read_log(path: Path) -> qw.History:
    """`des` counts as one pool of 164 nodes, which its jobs take whole."""
    history = qw.read_history(path)
    if not path.name.startswith("des"):
        return history
    jobs = history.jobs.with_columns(cpus="nodes", nodes=None)
    return replace(history, jobs=jobs, cluster=qw.Cluster.flat(164))


def weekly_error(history: qw.History, twin: qw.Twin | None, since: int) -> tuple[float, float]:
    """That, and the ratio of the mean waits, for jobs submitted `since`. Run times are jittered,
    so that a twin gains nothing from repeating the record's coincidences."""
    schedule, found = qw.replay(history, twin=twin), []
    for seed in range(JITTERS):
        jitter_s = np.random.default_rng(seed).integers(-JITTER_S, JITTER_S + 1, len(schedule.jobs))
        jobs = schedule.scenario.jobs.with_columns((pl.col("run_s") + jitter_s).clip(0))
        both = rerun(schedule, jobs).jobs.select("row", "submit", replayed="wait_s")
        both = both.with_columns(
            recorded=history.jobs["start"].gather(both["row"]) - both["submit"]
        )
        both = both.drop_nulls().filter(pl.col("submit") >= since)
        weeks = (
            both.group_by((pl.col("submit") - since) // WEEK_S)
            .agg(pl.len(), pl.mean("recorded", "replayed"))
            .filter(pl.col("len") > 20)
        )
        error = (weeks["replayed"] - weeks["recorded"]).abs().sum() / weeks["recorded"].sum()
        found.append((error, both["replayed"].mean() / both["recorded"].mean()))
    return tuple(np.mean(found, axis=0).tolist())


def of_log(path: Path) -> Row:
    history = read_log(path)
    first, cut = (int(history.jobs["submit"].quantile(share, "lower")) for share in (0, 0.6))
    row: Row = {"log": path.name.split("-19")[0].split("-20")[0]}
    for prefix, since, until in (("", first, 10**11), ("later_", cut, cut)):
        row[f"{prefix}plain"] = weekly_error(history, None, since)[0]
        for name, holds in (("rules", False), ("holds", True)):
            twin = qw.calibrate(history, holds=holds, priorities_until=until)
            row[prefix + name], ratio = weekly_error(history, twin, since)
            row |= {} if prefix else {f"{name}_mean_wait": ratio}
        row |= {} if prefix else {"held_share": qw.recorded(history, twin=twin).held_share}
    earlier = replace(history, jobs=history.jobs.filter(pl.col("submit") < cut))
    return row | {"blind": weekly_error(history, qw.calibrate(earlier, holds=False), cut)[0]}


def logs(args: argparse.Namespace) -> list[Row]:
    rows = [of_log(path) for path in args.logs]
    plain_of = {"rules": "plain", "holds": "plain"}
    plain_of |= dict.fromkeys(("later_rules", "later_holds", "blind"), "later_plain")
    ratios = {
        name: geometric_mean(row[name] / row[plain] for row in rows)
        for name, plain in plain_of.items()
    }
    return [*rows, {"log": "against plain"} | ratios]


def what_ifs(args: argparse.Namespace) -> list[Row]:
    """Predicted over true mean wait."""
    rows = []
    for seed in args.seeds:
        for held in (0, 0.05):
            site = hidden_site(seed, held=held, days=90, on_nodes=args.on_nodes)
            twin = qw.calibrate(site.log)
            predicted = {
                name: qw.replay(site.log, policy, cluster=twin.cluster.scaled(capacity), twin=twin)
                .jobs["wait_s"]
                .mean()
                / site.mean_wait_s(policy, capacity)
                for name, policy, capacity in (
                    ("as_is", None, 1),
                    ("125%", None, 1.25),
                    ("sjf", "sjf", 1),
                )
            }
            found = qw.recorded(site.log, twin=twin).held_share
            shares = {"truly_held": site.held_share, "put_down_to_holds": found}
            rows.append({"seed": str(seed), "jobs": len(site.log.jobs)} | predicted | shares)
    return rows


def slurm(args: argparse.Namespace) -> list[Row]:
    """Recordings that the folder already has are used again."""
    rows = []
    for name, workload in WORKLOADS.items():
        runs = []
        for number in range(1, args.runs + 1):
            if not (folder := args.folder / f"{name}-{number}").exists():
                folder.mkdir(parents=True)
                record(workload(), folder)
            runs.append(Recording(folder))
        real, ours, easy = zip(*map(mean_waits_s, runs), strict=True)
        errors = [error for run in runs for error in priority_errors(run)]
        rows.append(
            {
                "workload": name,
                "slurm_wait_s": fmean(real),
                "least_s": min(real),
                "most_s": max(real),
                "twin_over_slurm": fmean(ours) / fmean(real),
                "easy_over_slurm": fmean(easy) / fmean(real),
                "priorities": len(errors),
                "within_ten_points": sum(error <= 10 for error in errors),
            }
        )
    return rows


def speed(args: argparse.Namespace) -> list[Row]:
    weights = qw.Priority(age=1000, fairshare=10_000, size=1000)
    policy, rows = replace(qw.POLICIES["slurm"], slurm=qw.Slurm(weights)), []
    qw.calibrate(hidden_site(0, days=30).log)  # compiles
    for load in (0.8, 0.9, 1.0):
        site = qw.generate(nodes=1000, days=30, load=load, seed=args.seed)
        began = time.process_time()
        qw.replay(site, policy)
        rate = len(site.jobs) / (time.process_time() - began)
        run = f"slurm policy, 1,000 nodes at {load:.0%} load"
        rows.append({"run": run, "jobs": len(site.jobs), "jobs_per_cpu_s": round(rate)})
    for kind, on_nodes in (("one pool", False), ("nodes", True)):
        log = hidden_site(args.seed, days=400, on_nodes=on_nodes).log
        log = replace(log, jobs=log.jobs.head(100_000))
        took = seconds(lambda log=log: qw.calibrate(log))
        rows.append({"run": f"calibrate, {kind}", "jobs": len(log.jobs), "seconds": took})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(required=True)
    part = {}
    for run in (logs, what_ifs, slurm, speed):
        part[run] = parts.add_parser(run.__name__.replace("_", "-"))
        part[run].add_argument("--json", action="store_true")
        part[run].set_defaults(run=run)
    part[logs].add_argument("logs", type=Path, nargs="+")
    part[what_ifs].add_argument("--seeds", type=int, nargs="+", default=range(201, 206))
    part[what_ifs].add_argument("--on-nodes", action="store_true", help="with GPUs and node lists")
    part[slurm].add_argument("folder", type=Path, help="where to keep the recordings")
    part[slurm].add_argument("--runs", type=int, default=4)
    part[speed].add_argument("--seed", type=int, default=207)
    args = parser.parse_args()
    rows = [
        {name: round(it, 3) if isinstance(it, float) else it for name, it in row.items()}
        for row in args.run(args)
    ]
    show(rows, args.json)


if __name__ == "__main__":
    main()
