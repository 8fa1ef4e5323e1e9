"""Time `qw.replay` under EASY against AccaSim, on one core each.

    python benchmarks/replay.py KTH-SP2.swf.gz RICC.swf.gz

Needs the `bench` extra. The logs get the literature's cleaning. The engine was profiled on
KTH-SP2, RICC and the generator's seed 0; no setting differs between inputs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

import polars as pl

import queuewright as qw
from common import seconds, show


def cleaned(path: Path) -> qw.History:
    history = qw.read_history(path)
    limit_s = pl.col("limit_s").fill_null(pl.col("run_s"))
    jobs = history.jobs.filter(pl.col("run_s") > 0)
    return replace(history, jobs=jobs.with_columns(limit_s, pl.col("run_s").clip(None, limit_s)))


def accasim_rate(history: qw.History, nodes: int) -> float:
    # AccaSim needs memory in its fields, so each job asks for 1 kB.
    record = pl.format(
        "{} {} 0 {} {} -1 1 {} {} 1 1 1 1 1 1 1 -1 -1",
        *("job_id", "submit", "run_s", "cpus", "cpus", "limit_s"),
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.swf")
        history.jobs.select(record).write_csv(log, include_header=False)
        peer = Path(__file__).with_name("accasim_peer.py")
        command = [sys.executable, peer, log, str(nodes), str(history.cluster.cpus // nodes)]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert result["jobs"] == len(history.jobs)
    return result["jobs"] / result["seconds"]


def our_rate(history: qw.History, repeats: int, policy: str = "easy", first: bool = False) -> float:
    """With `first`, each call gets a history that has not been replayed, and so must prepare it."""
    qw.replay(history, policy=policy)
    times = []
    for _ in range(repeats):
        jobs = replace(history) if first else history
        times.append(seconds(lambda jobs=jobs: qw.replay(jobs, policy=policy)))
    return len(history.jobs) / median(times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", type=Path, help="the log to run both on")
    parser.add_argument("others", type=Path, nargs="*", help="logs to hold against it")
    parser.add_argument("--seed", type=int, default=7, help="of the generated site")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    log = cleaned(args.log)
    rates = {
        "AccaSim, a node for each CPU": median(
            accasim_rate(log, log.cluster.cpus) for _ in range(3)
        ),
        "AccaSim, all CPUs in one node": median(accasim_rate(log, 1) for _ in range(3)),
        "qw.replay": our_rate(log, 101),
        "qw.replay, first call on a history": our_rate(log, 101, first=True),
    }
    by_node, as_one, ours, _ = rates.values()
    rows: list[dict[str, object]] = [
        {
            "run": f"{args.log.name}: {name}",
            "jobs": len(log.jobs),
            "jobs_per_s": round(rate),
            "times_accasim": round(rate / by_node, 1),
            "times_accasim_as_one_node": round(rate / as_one, 1),
        }
        for name, rate in rates.items()
    ]
    others = [(path.name, cleaned(path), "easy") for path in args.others]
    site = qw.generate(nodes=1000, days=30, load=0.9, seed=args.seed)
    others += [("1,000 nodes at 90% load", site, policy) for policy in ("easy", "wfp3", "sjf")]
    others.append((args.log.name, log, "conservative"))
    for name, history, policy in others:
        rate = our_rate(history, 5, policy)
        run = {"run": f"{name}: {policy}", "jobs": len(history.jobs), "jobs_per_s": round(rate)}
        rows.append(run | {"share_of_first_rate": round(rate / ours, 3)})
    show(rows, args.json)


if __name__ == "__main__":
    main()
