"""`pbsnodes -a` of Torque, PBS Pro and OpenPBS."""

import re
from collections.abc import Mapping
from dataclasses import replace

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Facts, check_count, gpus_of
from queuewright.formats.clusters.files import at, line_of, placed
from queuewright.formats.clusters.slurm_words import count, words_in
from queuewright.model.cluster import Node

_AVAILABLE = "resources_available."
# A node's name stands alone on a line, and the lines below it are `key = value`.
_NAME = re.compile(r"(?m)^[ \t]*+([^\s=]++)\s*?\n(?=[ \t]*+[\w.-]++ =)")
_ATTRIBUTE = re.compile(
    r"(?im)^[ \t]*+(np|gpus|pcpus|properties|queue|status|"
    r"resources_available\.(?:ncpus|ngpus|mem|gpu_type|gpu_model)) = *+(.*)"
)
_SIZE = re.compile(r"([0-9]{1,18})([kmgtp]?)([bw]?)", re.IGNORECASE)


def read_pbsnodes(text: str, file: str) -> Facts:
    names = []
    for name in _NAME.finditer(text):
        names.append(name)
        check_count(len(names), file)
    if not names:
        raise InputError(f"{file}: No line holds a node's name. Save all of `pbsnodes -a`.")
    vnodes = {}
    for name, end in zip(names, [*(it.start() for it in names[1:]), len(text)], strict=True):
        if name[1] in vnodes:
            raise InputError(f"{at(file, line_of(name))}: Node {name[1]} is listed twice.")
        pairs = _ATTRIBUTE.finditer(text, name.end(), end)
        vnodes[name[1]] = {pair[1].lower(): pair[2].strip() for pair in pairs}
    return pbs_facts(vnodes, file)


def pbs_facts(vnodes: Mapping[str, Mapping[str, str]], file: str) -> Facts:
    """The vnodes of a host, which PBS names `host[0]`, `host[1]` and so on, add up to one node."""
    hosts: dict[str, Node] = {}
    for name, attributes in vnodes.items():
        with placed(f"{file}, node {name[:80]}"):
            node = _node(name.partition("[")[0], attributes)
            hosts[node.name] = _both(hosts[node.name], node) if node.name in hosts else node
    return Facts(file, "pbsnodes", nodes=list(hosts.values()))


def _node(name: str, attributes: Mapping[str, str]) -> Node:
    def first(*keys: str) -> str:
        """`@other` is a resource that another vnode has, and is counted there."""
        text = next(filter(None, map(attributes.get, keys)), "")
        return "" if text.startswith("@") or text == "<various>" else text

    if not attributes.keys() & {f"{_AVAILABLE}ncpus", "np", "pcpus"}:
        raise InputError("It has no np or resources_available.ncpus. Is the file cut off?")
    reported = re.search(r"(?i)\bphysmem=([^,]*)", first("status"))
    memory = first(f"{_AVAILABLE}mem") or (reported[1] if reported else "0")
    return Node(
        name,
        count(first(f"{_AVAILABLE}ncpus", "np", "pcpus") or "0", "The count of CPUs"),
        _megabytes(memory) or None,
        gpus_of(
            first(f"{_AVAILABLE}gpu_type", f"{_AVAILABLE}gpu_model"),
            count(first(f"{_AVAILABLE}ngpus", "gpus") or "0", "The count of GPUs"),
        ),
        words_in(first("properties")),
        words_in(first("queue")),
    )


def _megabytes(size: str) -> int:
    if not (match := _SIZE.fullmatch(size)):
        raise InputError(f"Memory must be a size like 256gb, not {size[:40]!r}.")
    word_bytes = 8 if match[3].lower() == "w" else 1
    return int(match[1]) * count(f"1{match[2]}", "Memory") * word_bytes >> 20


def _both(one: Node, other: Node) -> Node:
    gpus = {
        kind: one.gpus.get(kind, 0) + other.gpus.get(kind, 0) for kind in (*one.gpus, *other.gpus)
    }
    return replace(
        one,
        cpus=one.cpus + other.cpus,
        mem_mb=(one.mem_mb or 0) + (other.mem_mb or 0) or None,
        gpus=gpus,
        features=one.features | other.features,
        partitions=one.partitions | other.partitions,
    )
