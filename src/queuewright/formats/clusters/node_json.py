"""Nodes as JSON: from scontrol, sinfo and slurmrestd since 20.11, or from pbsnodes."""

from functools import cache
from typing import Any

import msgspec

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Facts, check_count
from queuewright.formats.clusters.files import placed
from queuewright.formats.clusters.pbsnodes import pbs_facts
from queuewright.formats.clusters.slurm_nodes import FUTURE, RESERVED
from queuewright.formats.clusters.slurm_words import as_slurm_offers, gpus_in, words_in
from queuewright.model.cluster import Node

MAX_VALUES = 10_000_000
_CURE = "On a Slurm cluster, save the output of `scontrol show nodes`."

_Words = str | tuple[str, ...] | None  # a list from 23.02 on


class _Limit(msgspec.Struct):
    set: bool = False
    number: int = 0


class _Node(msgspec.Struct):
    name: str
    cpus: int
    effective_cpus: int | None = None
    real_memory: int = 0
    specialized_memory: int = 0
    gres: str | None = None
    features: _Words = None
    partitions: _Words = None
    state: _Words = None
    weight: int | _Limit = 1


class _Range(msgspec.Struct):
    minimum: int = 0
    maximum: int = 0


class _Total(msgspec.Struct):
    total: str | None = None


class _Names(msgspec.Struct):
    nodes: list[str]


class _Maximums(msgspec.Struct):
    time: _Limit = msgspec.field(default_factory=_Limit)


class _Partition(msgspec.Struct):
    name: str
    maximums: _Maximums = msgspec.field(default_factory=_Maximums)


class _Group(msgspec.Struct):
    """From 23.02 on, sinfo gives the alike nodes of a partition together."""

    nodes: _Names
    cpus: _Range
    memory: _Range
    weight: _Range
    features: _Total
    gres: _Total
    partition: _Partition


class _File(msgspec.Struct):
    nodes: list[_Node] | dict[str, dict[str, Any]] = []
    sinfo: list[_Group] = []


def read_node_json(text: str, file: str) -> Facts:
    if text.count(",") + text.count("[") + text.count("{") > MAX_VALUES:
        raise InputError(f"{file}: It holds more than {MAX_VALUES:,} values. {_CURE}")
    # A prompt or a warning may stand above and below.
    body = text[text.find("{") : text.rfind("}") + 1]
    try:
        content = msgspec.json.decode(body, type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a list of nodes in JSON: {error}. {_CURE}") from error
    if not (content.nodes or content.sinfo):
        raise InputError(f"{file} is JSON that lists no nodes. {_CURE}")
    check_count(len(content.nodes), file)
    if isinstance(content.nodes, dict):
        return pbs_facts({name: _flat(it) for name, it in content.nodes.items()}, file)

    facts = Facts(file, "Slurm's nodes, as JSON", from_slurm=True)
    with placed(file):
        _add_nodes(content.nodes or _ungrouped(content.sinfo, facts), facts)
    return facts


def _flat(attributes: dict[str, Any]) -> dict[str, str]:
    """With the keys that pbsnodes prints as text."""
    flat: dict[str, str] = {}
    for key, value in attributes.items():
        inner = value.items() if isinstance(value, dict) else [("", value)]
        flat |= {f"{key}.{name}".rstrip(".").lower(): str(it) for name, it in inner}
    return flat


def _ungrouped(groups: list[_Group], facts: Facts) -> list[_Node]:
    nodes: dict[str, _Node] = {}
    for group in groups:
        if any(it.minimum != it.maximum for it in (group.cpus, group.memory)):
            raise InputError(f"sinfo has put nodes of different sizes together. {_CURE}")
        partition = group.partition
        if partition.maximums.time.set and partition.maximums.time.number > 0:
            facts.max_time_s[partition.name] = partition.maximums.time.number * 60
        for name in group.nodes.nodes:
            earlier = nodes[name].partitions if name in nodes else ""
            nodes[name] = _Node(
                name,
                group.cpus.maximum,
                real_memory=group.memory.maximum,
                gres=group.gres.total,
                features=group.features.total,
                partitions=f"{earlier},{partition.name}",
                weight=group.weight.minimum,
            )
        check_count(len(nodes), "Its groups")
    return list(nodes.values())


def _add_nodes(nodes: list[_Node], facts: Facts) -> None:
    @cache
    def words(listed: _Words) -> frozenset[str]:
        return words_in(listed or "") if not isinstance(listed, tuple) else frozenset(listed) - {""}

    gpus, weighted = cache(gpus_in), []
    for it in nodes:
        if "future" in map(str.lower, words(it.state)):
            facts.notes.about([it.name], FUTURE)
            continue
        cpus, mem_mb = it.effective_cpus or it.cpus, it.real_memory - it.specialized_memory
        if cpus < it.cpus or it.specialized_memory:
            facts.notes.about([it.name], RESERVED)
        memory = mem_mb if mem_mb > 1 else None
        node = Node(
            it.name, cpus, memory, gpus(it.gres or ""), words(it.features), words(it.partitions)
        )
        weighted.append((it.weight if isinstance(it.weight, int) else it.weight.number, node))
    facts.nodes = as_slurm_offers(weighted)
