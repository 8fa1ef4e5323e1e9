"""`nvidia-smi topo -m`: the links inside one node."""

import re

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Devices, Facts
from queuewright.formats.clusters.files import at, line_of, placed
from queuewright.model.cluster import UNTYPED
from queuewright.model.topology import MAX_LINKED_GPUS, PCIE_PATHS, GpuLinks

_ROW = re.compile(r"(?im)^[ \t\"]*+GPU([0-9]{1,4})[ \t,;\"]++((?!GPU).{0,4000})")
_RENAMED = {"SOC": "SYS"}  # by older drivers


def read_nvidia_smi(text: str, file: str) -> Facts:
    rows: list[list[str]] = []
    for row in _ROW.finditer(text):
        if int(row[1]) != len(rows) or len(rows) == MAX_LINKED_GPUS:
            raise InputError(
                f"{at(file, line_of(row))}: The row of GPU{row[1]} is out of place."
                f" Give each node's table, of {MAX_LINKED_GPUS} GPUs at most, a file of its own."
            )
        rows.append([_RENAMED.get(it, it) for it in re.findall(r"[\w/-]+", row[2].upper())])
    header = re.search(r"(?i)GPU0(?:[^\w\n]{1,80}+GPU[0-9]{1,4}){0,999}+", text)
    if header and (columns := header[0].upper().count("GPU")) > len(rows):
        raise InputError(f"{file}: It is cut off: {columns} GPUs have only {len(rows)} rows.")

    # After the GPUs come the network cards, then the CPUs near the GPU, then its NUMA node.
    rest = [row[len(rows) :] for row in rows]
    nearest = [next((path for path in PCIE_PATHS if path in cells), None) for cells in rest]
    to_nic = tuple(filter(None, nearest)) if all(nearest) else ()
    cpu_ranges = (re.fullmatch(r"[0-9]+-([0-9]{1,6})", cell) for cells in rest for cell in cells)
    cpus = max((int(span[1]) + 1 for span in cpu_ranges if span), default=0)
    with placed(file):
        links = GpuLinks(tuple(tuple(row[: len(rows)]) for row in rows), to_nic)
    devices = Devices(file, None, {UNTYPED: len(rows)}, links, cpus)
    return Facts(file, "nvidia-smi topo", devices=[devices])
