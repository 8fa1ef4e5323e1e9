"""One cluster from what several files say, and where they disagree."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import (
    NO_PARTITION,
    Devices,
    Facts,
    Members,
    Remarks,
    check_count,
    gpus_in_words,
)
from queuewright.formats.clusters.files import collector_paused, placed
from queuewright.formats.clusters.network import connect
from queuewright.model.cluster import UNTYPED, Cluster, Node
from queuewright.model.hostlist import natural

_MIG_SLICE = re.compile(r"(?<![0-9])[0-9]{1,2}g\.[0-9]{1,4}gb")


@dataclass(frozen=True)
class Survey:
    cluster: Cluster
    files: list[tuple[str, str]]
    """Each with what it was read as."""
    paths: list[str]
    """The same files, and those that they include."""
    notes: list[str]
    contradictions: list[str]


@collector_paused()
def merge(files: Sequence[Facts]) -> Survey:
    """What one file lacks another may add. Where they differ, the later counts."""
    notes, contradictions = Remarks(), Remarks()
    for facts in files:
        notes.extend(facts.notes)
        contradictions.extend(facts.contradictions)
    source = " and ".join(Path(facts.file).name for facts in files)
    with placed(source):
        nodes = _stated_nodes(files, contradictions) or _mentioned_nodes(files)
        check_count(len(nodes), "Together")
        for facts in files:
            for devices in facts.devices:
                _add_devices(nodes, devices, notes, contradictions)
        _add_partitions(nodes, files, notes, contradictions)
        _note_sizes(nodes, files, notes)
    switches = connect(nodes, files, notes, contradictions)
    max_time_s = {name: limit_s for it in files for name, limit_s in it.max_time_s.items()}
    with placed(source):
        if not nodes:
            raise InputError(
                "No node is described. Add slurm.conf, the output of `scontrol show nodes`,"
                " or a [[nodes]] table."
            )
        cluster = Cluster(
            tuple(nodes.values()), max_time_s, origin=f"read from {source}", switches=switches
        )
    read_as = [(facts.file, facts.kind) for facts in files]
    paths = [path for facts in files for path in (facts.file, *facts.included)]
    return Survey(cluster, read_as, paths, notes.sentences(), contradictions.sentences())


def _stated_nodes(files: Sequence[Facts], contradictions: Remarks) -> dict[str, Node]:
    nodes: dict[str, Node] = {}
    for facts in files:
        own = {node.name: node for node in facts.nodes}
        if len(own) < len(facts.nodes):
            Cluster(tuple(facts.nodes))  # says which name is repeated
        for name in filter(nodes.__contains__, own):
            own[name] = _updated(nodes[name], own[name], facts.file, contradictions)
        nodes |= own
    return nodes


def _updated(old: Node, new: Node, file: str, contradictions: Remarks) -> Node:
    sizes = {
        "CPUs": (old.cpus, new.cpus),
        "MB": (old.mem_mb, new.mem_mb),
        "GPUs": (old.gpu_count, new.gpu_count),
    }
    for unit, (was, now) in sizes.items():
        if was and now and was != now:
            sentence = f"{file} counts {now:,} {unit} where an earlier file has {was:,}, on"
            contradictions.add(sentence, [new.name])
    same_count = old.gpu_count == new.gpu_count
    keeps_gpus = not new.gpus or (same_count and new.gpus.keys() == {UNTYPED})
    return new.but(
        cpus=new.cpus or old.cpus,
        mem_mb=new.mem_mb or old.mem_mb,
        gpus=old.gpus if keeps_gpus else new.gpus,
        features=old.features | new.features,
        partitions=old.partitions | new.partitions,
        nic_gbps=new.nic_gbps or old.nic_gbps,
        gpu_links=new.gpu_links or (old.gpu_links if keeps_gpus or same_count else None),
    )


def _mentioned_nodes(files: Sequence[Facts]) -> dict[str, Node]:
    """Without a list of nodes, those under a switch or in a partition are all that is known."""
    names: set[str] = set()
    for facts in files:
        names.update(*(branch.nodes for branch in facts.branches))
        names.update(*(members.names for members in facts.partitions.values()))
        names.update(*(devices.names or () for devices in facts.devices))
    check_count(len(names), "Together")
    if not names and any(facts.devices for facts in files):
        names.add("node")
    blank = Node("", 0)
    return {name: blank.but(name=name) for name in sorted(names, key=natural)}


def _add_devices(
    nodes: dict[str, Node], devices: Devices, notes: Remarks, contradictions: Remarks
) -> None:
    Node(devices.place, devices.cpus, gpus=devices.gpus, gpu_links=devices.links)  # checks them
    total, found = sum(devices.gpus.values()), gpus_in_words(devices.gpus)
    names = devices.names or _likely_owners(nodes, devices)
    if not names:
        contradictions.add(f"{devices.place} shows {found}, and no node has {total}.")
    found_types = _types(devices.gpus)
    for name in names:
        if not (node := nodes.get(name)):
            contradictions.add(f"{devices.place} names nodes that are not defined", [name])
            continue
        types = _types(node.gpus)
        if node.gpus and (node.gpu_count != total or (types and found_types not in (types, set()))):
            stated = gpus_in_words(node.gpus)
            contradictions.add(f"{devices.place} has {found}, but {stated} were counted on", [name])
            continue
        if not node.gpus and node.cpus:
            remarks = contradictions if devices.names else notes
            remarks.add(f"Only {devices.place} shows GPUs, and {found} were counted on", [name])
        elif node.gpu_links and devices.links and node.gpu_links.between != devices.links.between:
            contradictions.add(f"{devices.place} replaces other GPU links on", [name])
        nodes[name] = node.but(
            cpus=node.cpus or devices.cpus,
            gpus=node.gpus if types else devices.gpus,
            gpu_links=devices.links or node.gpu_links,
        )


def _types(gpus: Mapping[str, int]) -> set[str]:
    return set(map(str.lower, gpus)) - {UNTYPED}


def _likely_owners(nodes: Mapping[str, Node], devices: Devices) -> list[str]:
    """Those with that many GPUs. A node or a GPU type in the file's name narrows them down."""
    if not any(node.gpus for node in nodes.values()):
        return list(nodes)
    total = sum(devices.gpus.values())
    fitting = [node for node in nodes.values() if node.gpu_count == total]
    title = re.sub(r"[\W_]+", " ", f" {Path(devices.place).name.lower()} ")

    @cache
    def in_title(name: str) -> bool:
        return bool(name) and re.sub(r"[\W_]+", " ", f" {name.lower()} ") in title

    kinds = {frozenset(it.gpus) for it in fitting if any(map(in_title, (it.name, *it.gpus)))}
    if not kinds and UNTYPED not in devices.gpus:
        kinds = {frozenset(devices.gpus)} & {frozenset(node.gpus) for node in fitting}
    return [node.name for node in fitting if not kinds or frozenset(node.gpus) in kinds]


def _add_partitions(
    nodes: dict[str, Node], files: Sequence[Facts], notes: Remarks, contradictions: Remarks
) -> None:
    partitions = {name: members for it in files for name, members in it.partitions.items()}
    universal = frozenset(name for name, members in partitions.items() if members.everyone)
    selective = {name: it.features for name, it in partitions.items() if it.features}
    named = _partitions_by_node(nodes, partitions, contradictions)

    @cache
    def joined(own: frozenset[str], features: frozenset[str], names: tuple[str, ...]) -> object:
        by_feature = (name for name, wanted in selective.items() if wanted & features)
        return own.union(universal, by_feature, names)

    if partitions:
        for name, node in nodes.items():
            own = joined(node.partitions, node.features, tuple(named.get(name, ())))
            nodes[name] = node.but(partitions=own)
    if any(node.partitions for node in nodes.values()):
        of_slurm = (node.name for facts in files if facts.from_slurm for node in facts.nodes)
        idle = [name for name in of_slurm if not nodes[name].partitions]
        nodes |= {name: nodes[name].but(partitions=frozenset([NO_PARTITION])) for name in idle}
        notes.about(idle, "In no partition, and so given no jobs")


def _partitions_by_node(
    nodes: Mapping[str, Node], partitions: Mapping[str, Members], contradictions: Remarks
) -> dict[str, list[str]]:
    named = defaultdict(list)
    for partition, members in partitions.items():
        unknown = [name for name in members.names if name not in nodes]
        sentence = f"{members.place}: Partition {partition} names nodes that are not defined"
        contradictions.about(unknown, sentence)
        for name in members.names:
            named[name].append(partition)
    return named


def _note_sizes(nodes: dict[str, Node], files: Iterable[Facts], notes: Remarks) -> None:
    if not all(facts.limits_memory for facts in files):
        nodes |= {name: node.but(mem_mb=None) for name, node in nodes.items()}
        notes.add("Memory limits no job, because SelectTypeParameters does not count it.")
    unsized = [name for name, node in nodes.items() if not node.cpus]
    notes.about(unsized, "No file gives the CPUs of")
    kinds = {kind for node in nodes.values() for kind in node.gpus}
    if slices := sorted(filter(_MIG_SLICE.search, kinds)):
        notes.add(f"As in Slurm, each MIG slice counts as one GPU: {', '.join(slices)}.")
