"""Time AccaSim 1.1.3's EASY backfilling on an SWF log: `accasim_peer.py LOG NODES CPUS_EACH`.

It runs in a process of its own because it patches `collections` and keeps global state. Its
output files are switched off, and only the simulation is timed. Prints JSON.
"""

import collections
import collections.abc
import json
import sys
import tempfile
import time
from pathlib import Path

collections.Mapping = collections.abc.Mapping  # removed in Python 3.10

from accasim.base.allocator_class import FirstFit  # noqa: E402
from accasim.base.scheduler_class import EASYBackfilling  # noqa: E402
from accasim.base.simulator_class import Simulator  # noqa: E402

log, nodes, cpus = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
with tempfile.TemporaryDirectory() as folder:
    system = Path(folder, "system.json")
    node = {"core": cpus, "mem": 10**12}
    system.write_text(json.dumps({"groups": {"pool": node}, "resources": {"pool": nodes}}))
    simulator = Simulator(
        log,
        str(system),
        EASYBackfilling(FirstFit()),
        scheduling_output=False,
        statistics_output=False,
        show_statistics=False,
        RESULTS_FOLDER_PATH=folder,
        LOG_LEVEL="ERROR",
    )
    began = time.perf_counter()
    simulator.start_simulation()
    print(json.dumps({"seconds": time.perf_counter() - began, "jobs": simulator.dispatched_jobs}))
