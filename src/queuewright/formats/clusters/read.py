"""Recognise each cluster file by its content, and merge what they say."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clusters.cluster_toml import read_cluster_toml
from queuewright.formats.clusters.facts import Facts
from queuewright.formats.clusters.files import HEAD_CHARS, AnyPath, collector_paused, text_of
from queuewright.formats.clusters.ibnetdiscover import read_ibnetdiscover
from queuewright.formats.clusters.merge import Survey, merge
from queuewright.formats.clusters.node_json import read_node_json
from queuewright.formats.clusters.node_table import read_node_table
from queuewright.formats.clusters.nvidia_smi import read_nvidia_smi
from queuewright.formats.clusters.pbsnodes import read_pbsnodes
from queuewright.formats.clusters.slurm_nodes import read_slurm
from queuewright.formats.clusters.topology_yaml import read_topology_yaml
from queuewright.model.cluster import Cluster

_IN_A_FOLDER = ("slurm.conf", "gres.conf", "topology.conf", "topology.yaml")

# How a line begins that only one kind of file has.
_READERS: dict[str, Callable[[str, str], Facts]] = {
    r'\{\s*+"': read_node_json,
    r"\[\[?[ \t]*+(nodes|switches|network|max_time_h)[ \t]*+\]|nodes *+= *+\[": read_cluster_toml,
    r'(switch|ca)[ \t]++[0-9]++[ \t]++"[sh]-': read_ibnetdiscover,
    r'"?gpu0[ \t,;"]++x\b': read_nvidia_smi,
    r"(np|pcpus|resources_available\.\w++) = ": read_pbsnodes,
    r"(- ++)?topology:": read_topology_yaml,
    r"((node|partition|switch|block|cluster|)name|nodeset|autodetect)[ \t]*+=": read_slurm,
    r"include[ \t]++\S++[ \t]*+$": read_slurm,
}
_BY_ENDING = {".toml": read_cluster_toml, ".conf": read_slurm}
_NOT_READ = {
    r"kind: ++(Node|List)\b": "It holds objects of Kubernetes, which are not read.",
    r"<system\b": "It is NCCL's XML, which is not read. `nvidia-smi topo -m` shows those links.",
}


def read_cluster(*paths: AnyPath) -> Cluster:
    """One cluster from any of the files that describe one. `survey_cluster` says more."""
    return survey_cluster(*paths).cluster


def survey_cluster(*paths: AnyPath) -> Survey:
    """The cluster, with what was assumed and where the files contradict each other."""
    return merge(facts_in(paths))


@collector_paused()
def facts_in(paths: Iterable[AnyPath]) -> list[Facts]:
    """A folder stands for Slurm's files in it. A file that another includes is read once."""
    files = {os.path.realpath(file): file for path in paths for file in _files(os.fspath(path))}
    if not files:
        raise InputError("Give a file that describes the cluster, such as slurm.conf.")
    found = {real: _facts(file) for real, file in files.items()}
    included = frozenset[str]().union(*(facts.included for facts in found.values()))
    return [facts for real, facts in found.items() if real not in included]


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on some names)
        return [path]
    files = [str(file) for name in _IN_A_FOLDER if (file := Path(path, name)).exists()]
    if not files:
        raise InputError(f"{path} is a folder with no {' or '.join(_IN_A_FOLDER)}.")
    return files


def _facts(file: str) -> Facts:
    text = text_of(file)
    head = text[:HEAD_CHARS]

    def has_line(start: str) -> bool:
        return re.search(rf"(?im)^[ \t]*+(?:{start})", head) is not None

    if not text or text.isspace():
        raise InputError(f"{file}: It is empty.")
    for start, reader in _READERS.items():
        if has_line(start):
            return reader(text, file)
    if facts := read_node_table(text, file):
        return facts
    if by_ending := _BY_ENDING.get(Path(file).suffix):
        return by_ending(text, file)
    cause = next(
        (cause for start, cause in _NOT_READ.items() if has_line(start)),
        "It is no description of a cluster. A table needs a header with a column of node names,"
        " and one of CPUs or GPUs.",
    )
    raise InputError(
        f"{file}: {cause} Give slurm.conf, a cluster.toml, or the output of `scontrol show nodes`"
        " or `pbsnodes -a`."
    )
