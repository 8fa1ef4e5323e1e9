"""Time whole `qw` commands, with their peak memory, starting from an empty compilation cache.

    python benchmarks/commands.py KTH-SP2.swf.gz

The large inputs are generated, and need 3 GB of temporary files.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from common import show


def write_sacct(path: Path, count: int) -> None:
    """The record of a generated site of 1,000 nodes, repeated until it has `count` jobs."""
    import polars as pl

    import queuewright as qw

    days = 170
    schedule = qw.replay(qw.generate(nodes=1000, days=days, seed=2), "wfp3")
    gpus = pl.col("gpus").cast(pl.Int64)

    def tres(gpu_type: pl.Expr) -> pl.Expr:
        parts = pl.format(",gres/gpu={}", gpus), pl.format(",gres/gpu:{}={}", gpu_type, gpus)
        sizes = pl.format("cpu={},mem={}M,node={}", "cpus", "mem_mb", "nodes")
        return pl.concat_str(sizes, *(pl.when(gpus > 0).then(p) for p in parts), ignore_nulls=True)

    ran = pl.col("row") % 50 > 0  # the rest were cancelled in the queue
    node_list = pl.when(ran).then(schedule.table()["node_list"])
    rows = schedule.jobs.select(
        JobID="row",
        JobName="name",
        User="user",
        Account="account",
        Partition="partition",
        State=pl.when(ran).then("state").otherwise(pl.lit("CANCELLED")),
        Submit="submit",
        Eligible="eligible",
        Start=pl.when(ran).then("start"),
        End="end",
        TimelimitRaw=pl.col("limit_s") // 60,
        ReqTRES=tres(pl.col("gpu_type").cast(pl.String)),
        AllocTRES=pl.when(ran).then(tres(node_list.str.extract("^([a-z0-9]+)-"))),
        NodeList=node_list,
        Constraints="constraint",
    )
    with path.open("wb") as file:
        for i in range(math.ceil(count / len(rows))):
            later = pl.col("Submit", "Eligible", "Start", "End") + i * (days + 5) * 86_400
            part = rows.with_columns(later, pl.col("JobID") + i * len(rows)).head(
                count - i * len(rows)
            )
            part.write_csv(file, separator="|", quote_style="never", include_header=i == 0)


def run(name: str, folder: Path, *arguments: object, repeats: int = 1) -> dict[str, object]:
    command = [sys.executable, "-m", "queuewright", *map(str, arguments)]
    environment = os.environ | {"QW_CACHE_DIR": str(folder / "cache")}
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, env=environment, cwd=folder
        ) as qw:
            _, status, usage = os.wait4(qw.pid, 0)
        assert status == 0, command
        times.append(time.perf_counter() - began)
    row = {"run": name, "seconds": round(sorted(times)[repeats // 2], 2)}
    row["peak_gb"] = round(usage.ru_maxrss * 1024 / 1e9, 2)
    if arguments[0] in ("report", "demo"):
        row["report_mb"] = round((folder / "report.html").stat().st_size / 1e6, 1)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", type=Path)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    log = args.log.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            run(f"report {log.name}, compiling everything", folder, "report", log),
            run("--help", folder, "--help", repeats=9),
            run(f"replay {log.name} -o", folder, "replay", log, "-o", "out.csv", repeats=5),
            run(f"report {log.name}", folder, "report", log),
            run("demo", folder, "demo"),
        ]
        for count, command in (
            (10**5, "report"),
            (10**6, "report --quick"),
            (10**6, "replay"),
            (10**7, "replay"),
        ):
            # In another process, since a child's peak memory starts at its parent's size.
            with ProcessPoolExecutor(1, get_context("spawn")) as other:
                other.submit(write_sacct, folder / "jobs.psv", count).result()
            output = ["-o", "out.csv"] * (command == "replay")
            title = f"{command} {count:,} sacct jobs {' '.join(output[:1])}"
            rows.append(run(title, folder, *command.split(), "jobs.psv", *output))
    show(rows, args.json)


if __name__ == "__main__":
    main()
