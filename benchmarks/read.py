"""Time `read_history` against a bare Polars read of the same file.

    python benchmarks/read.py                  generated sacct files
    python benchmarks/read.py FILE...          your own sacct or SWF files

The peer is `polars.read_csv` for delimited sacct output. It cannot read JSON or SWF, so for those
the peer is `polars.read_lines`. The two run in turn and the best time of each is reported.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from common import seconds, show
from queuewright.formats import read_history

ZONE = "Europe/Oslo"
TIMES = ("Submit", "Eligible", "Start", "End")


def generate(count: int) -> pl.DataFrame:
    """A year of a mixed site, with both clock changes and a `|` in one constraint in twenty."""
    rng = np.random.default_rng(0)
    submit = 1_704_067_200 + np.sort(rng.integers(0, 365 * 86_400, count))
    draws = pl.DataFrame(
        {
            "Submit": submit,
            "Eligible": submit + rng.choice([0, 0, 0, 600], count),
            "wait": rng.lognormal(5, 2.5, count).astype(int),
            "ElapsedRaw": rng.lognormal(6.5, 2, count).astype(int),
            "user": rng.zipf(1.3, count) % 900,
            "name": rng.zipf(1.2, count) % 50_000,
            "NNodes": rng.choice([1, 1, 1, 1, 1, 2, 4, 16], count),
            "cores": rng.choice([1, 2, 4, 8, 12, 16, 32, 64], count),
            "gb": rng.zipf(1.5, count) % 500 + 1,
            "gpus": rng.choice([0, 0, 0, 1, 2, 4, 8], count),
            "host": rng.integers(1, 980, count),
            "TimelimitRaw": rng.choice([10, 60, 240, 720, 1440, 4320, 10080], count),
            "State": rng.choice(
                ["COMPLETED"] * 7 + ["FAILED", "TIMEOUT", "CANCELLED by 51"], count
            ),
            "Constraints": rng.choice([""] * 18 + ["ib", "a100|h100"], count),
        }
    )
    nodes, host, start = pl.col("NNodes"), pl.col("host"), pl.col("Eligible") + pl.col("wait")
    cpus, gpus = nodes * pl.col("cores"), nodes * pl.col("gpus")

    def tres(gpu_text: pl.Expr) -> pl.Expr:
        gpu_text = pl.when(gpus > 0).then(gpu_text).otherwise(pl.lit(""))
        return pl.format("billing={},cpu={},{}mem={}G,node={}", cpus, cpus, gpu_text, "gb", nodes)

    return draws.select(
        (pl.int_range(pl.len()) + 4_000_000).cast(pl.String).alias("JobID"),
        pl.format("experiment-{}", "name").alias("JobName"),
        pl.format("user{}", "user").alias("User"),
        pl.format("project{}", pl.col("user") // 8).alias("Account"),
        pl.when(gpus > 0).then(pl.lit("gpu")).otherwise(pl.lit("cpu")).alias("Partition"),
        pl.lit("normal").alias("QOS"),
        "State",
        pl.lit("None").alias("Reason"),
        "Submit",
        "Eligible",
        start.alias("Start"),
        (start + pl.col("ElapsedRaw")).alias("End"),
        "ElapsedRaw",
        "TimelimitRaw",
        "NNodes",
        cpus.alias("NCPUS"),
        tres(pl.format("gres/gpu={},", gpus)).alias("ReqTRES"),
        tres(pl.format("gres/gpu:a100={},gres/gpu={},", gpus, gpus)).alias("AllocTRES"),
        pl.when(nodes > 1)
        .then(pl.format("node[{}-{}]", host, host + nodes - 1))
        .otherwise(pl.format("node{}", host))
        .alias("NodeList"),
        pl.col("Constraints").replace("", None),
    )


def in_local_time(jobs: pl.DataFrame) -> pl.DataFrame:
    local = pl.from_epoch(pl.col(TIMES)).dt.replace_time_zone("UTC").dt.convert_time_zone(ZONE)
    return jobs.with_columns(local.dt.strftime("%Y-%m-%dT%H:%M:%S"))


def write_parsable(jobs: pl.DataFrame, path: Path, steps: tuple[str, ...] = ()) -> Path:
    blank = ["User", "Partition", "QOS", "Reason", "TimelimitRaw", "ReqTRES", "Constraints"]
    step_rows = [
        jobs.drop(blank).with_columns(pl.col("JobID") + f".{step}", JobName=pl.lit(step))
        for step in steps
    ]
    rows = pl.concat([jobs, *step_rows], how="diagonal").sort("JobID")
    rows.write_csv(path, separator="|", quote_style="never")
    return path


def write_json(jobs: pl.DataFrame, path: Path) -> Path:
    """The shape of Slurm 24.11, without the many fields that the reader passes over."""

    def tres(text: str) -> Iterator[dict[str, Any]]:
        for key, count in (item.split("=") for item in text.split(",")):
            kind, _, name = key.partition("/")
            yield {"type": kind, "name": name, "count": int(count.rstrip("G"))}

    records = [
        {
            "account": job["Account"],
            "constraints": job["Constraints"] or "",
            "time": {
                "elapsed": job["ElapsedRaw"],
                "eligible": job["Eligible"],
                "end": job["End"],
                "start": job["Start"],
                "submission": job["Submit"],
                "limit": {"set": True, "infinite": False, "number": job["TimelimitRaw"]},
            },
            "job_id": int(job["JobID"]),
            "name": job["JobName"],
            "nodes": job["NodeList"],
            "partition": job["Partition"],
            "qos": job["QOS"],
            "state": {"current": job["State"].split()[:1], "reason": "None"},
            "tres": {
                "allocated": list(tres(job["AllocTRES"])),
                "requested": list(tres(job["ReqTRES"])),
            },
            "user": job["User"],
        }
        for job in jobs.iter_rows(named=True)
    ]
    path.write_text(json.dumps({"jobs": records}, indent=2))
    return path


def measure(path: Path, repeats: int) -> dict[str, Any]:
    def read_csv() -> object:
        # Without the option it fails on a `|` in a constraint or a name.
        return pl.read_csv(path, separator="|", truncate_ragged_lines=True)

    def read_lines() -> object:
        return pl.read_lines(path)

    peer = read_lines if {".json", ".swf"} & set(path.suffixes) else read_csv
    history = read_history(path, timezone=ZONE)
    rows, jobs = history.rows_read, len(history.jobs)
    del history
    times = [
        (seconds(lambda: read_history(path, timezone=ZONE)), seconds(peer)) for _ in range(repeats)
    ]
    ours_s, peer_s = map(min, zip(*times, strict=True))
    return {
        "file": path.name,
        "mb": round(path.stat().st_size / 1e6, 1),
        "rows": rows,
        "jobs": jobs,
        "read_history_s": round(ours_s, 4),
        "peer": peer.__name__,
        "peer_s": round(peer_s, 4),
        "ratio": round(ours_s / peer_s, 2),
    }


def generated_files(count: int, folder: Path) -> list[Path]:
    jobs = generate(count)
    plain = jobs.with_columns(pl.col("Constraints").str.replace("|", "&", literal=True))
    return [
        write_parsable(plain, folder / "unix-times.psv"),
        write_parsable(in_local_time(plain), folder / "local-times.psv"),
        write_parsable(in_local_time(jobs), folder / "unescaped-bars.psv"),
        write_parsable(in_local_time(plain), folder / "steps.psv", steps=("batch", "extern")),
        write_json(jobs.head(count // 20), folder / "jobs.json"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--jobs", type=int, default=1_000_000, help="jobs to generate")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        files = args.files or generated_files(args.jobs, Path(folder))
        results = [measure(path, args.repeats) for path in files]
    show(results, args.json)


if __name__ == "__main__":
    main()
