"""Time `read_history` against a bare Polars read of the same bytes.

    python benchmarks/read.py                  generated files of every kind
    python benchmarks/read.py FILE...          your own

The peer is `polars.read_lines`, and for sacct's text also `polars.read_csv`. They run in turn, and
the best time of each is reported. With --alone there is no peer, which must hold the whole file.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from common import seconds, show
from histories import KINDS, ZONE, write
from queuewright.formats import read_history


def measure(path: Path, repeats: int, alone: bool) -> dict[str, Any]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    counts = []
    calls = {"read_history": lambda: counts.append(len(read_history(path, timezone=ZONE).jobs))}
    if not alone:
        calls["read_lines"] = lambda: [pl.read_lines(file) for file in files]
        if path.name.startswith("sacct-") or ".psv" in path.suffixes:
            # Without the option it fails on a `|` in a constraint or a name.
            calls["read_csv"] = partial(
                pl.read_csv, path, separator="|", truncate_ragged_lines=True
            )
    rounds = [[seconds(call) for call in calls.values()] for _ in range(repeats)]
    ours_s, *peers_s = map(min, zip(*rounds, strict=True))
    return {
        "file": path.name,
        "mb": round(sum(file.stat().st_size for file in files) / 1e6),
        "jobs": counts[0],
        "seconds": round(ours_s, 3),
    } | {
        f"times_{name}": round(ours_s / s, 1) for name, s in zip([*calls][1:], peers_s, strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--jobs", type=int, default=1_000_000, help="jobs to generate")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()

    results = [measure(path, args.repeats, args.alone) for path in args.files]
    for kind in () if args.files else args.kinds:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(write(kind, args.jobs, Path(folder)), args.repeats, args.alone))
    show(results, args.json)


if __name__ == "__main__":
    main()
