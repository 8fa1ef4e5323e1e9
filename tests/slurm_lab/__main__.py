"""python -m tests.slurm_lab WORKLOAD FOLDER: record a workload, as root."""

import argparse
from pathlib import Path
from statistics import mean

from tests.slurm_lab.lab import why_unavailable
from tests.slurm_lab.recording import record
from tests.slurm_lab.workloads import WORKLOADS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workload", choices=WORKLOADS)
parser.add_argument("folder", type=Path)
parser.add_argument("--speed", type=int, default=60, help="of the clock")
parser.add_argument("--seed", type=int, nargs=1, default=[])
given = parser.parse_args()
if reason := why_unavailable():
    parser.error(reason)
if given.folder.exists():
    parser.error(f"{given.folder} exists")

recording = record(WORKLOADS[given.workload](*given.seed), given.folder, given.speed)
for kind, lag_s in recording.lag_s().items():
    print(f"{given.folder.name}: {kind} lag, mean {mean(lag_s):.1f} s, worst {max(lag_s)} s")
