"""Save a cluster in the format that the file's name asks for."""

from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clusters.cluster_toml import cluster_toml
from queuewright.formats.clusters.files import AnyPath
from queuewright.formats.clusters.topology_conf import topology_conf
from queuewright.formats.output import atomic_output
from queuewright.model.cluster import Cluster

_WRITERS = {".toml": cluster_toml, ".conf": topology_conf}


def write_cluster(cluster: Cluster, path: AnyPath) -> None:
    """Write a cluster.toml, or a topology.conf for Slurm's topology/tree."""
    path = Path(path)
    if path.suffix.lower() not in _WRITERS or path.name in ("slurm.conf", "gres.conf"):
        raise InputError(f"{path}: Name it like cluster.toml, or like topology.conf for Slurm.")
    text = _WRITERS[path.suffix.lower()](cluster)
    with atomic_output(path) as draft:
        draft.write_text(text, encoding="utf-8")
