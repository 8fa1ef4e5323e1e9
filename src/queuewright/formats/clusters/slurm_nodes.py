"""The hardware in Slurm's configuration, worked out as slurmctld does."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Devices, Facts, Members
from queuewright.formats.clusters.files import MAX_MENTIONS, names_at, placed
from queuewright.formats.clusters.slurm_conf import ConfReader, Entry, SlurmConf
from queuewright.formats.clusters.slurm_words import (
    as_slurm_offers,
    count,
    gpus_in,
    time_limit_s,
    words_in,
)
from queuewright.formats.clusters.topology_conf import branches_in
from queuewright.model.cluster import UNTYPED, Node
from queuewright.model.topology import GpuLinks

MAX_PARTITIONS = 1000
RESERVED = "Left out: CPUs or memory that Slurm keeps for the system, on"
FUTURE = "Left out: nodes in state FUTURE"

_COUNTS = (
    *("CPUs", "Procs", "CPUTot", "CPUEfctv", "CoreSpecCount", "RealMemory", "MemSpecLimit"),
    *("Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "Weight"),
)
_SHAPING = (
    *map(str.lower, _COUNTS),
    *("cpuspeclist", "gres", "features", "availablefeatures", "partitions"),
)


class _Shape(NamedTuple):
    node: Node
    weight: int
    reserves: bool
    fault: str | None


def read_slurm(text: str, file: str) -> Facts:
    reader = ConfReader()
    reader.read(text, file)
    conf = reader.conf
    facts = Facts(file, _kind(conf), from_slurm=True, included=frozenset(reader.included))
    for note in conf.notes:
        facts.notes.add(note)
    _add_nodes(conf.nodes, facts)
    _add_partitions(conf, facts)
    facts.devices = _devices(conf.gres)
    facts.branches = branches_in(conf)
    if select := conf.settings.get("selecttypeparameters"):
        facts.limits_memory = "memory" in select.text.lower()
    return facts


def _kind(conf: SlurmConf) -> str:
    parts = {
        "nodes": conf.nodes,
        "partitions": conf.partitions,
        "devices": conf.gres,
        "switches": conf.switches,
        "blocks": conf.blocks,
    }
    return f"Slurm's {' and '.join(name for name, part in parts.items() if part) or 'settings'}"


def _add_nodes(entries: Sequence[Entry], facts: Facts) -> None:
    shapes: dict[tuple[str | None, ...], _Shape] = {}
    weighted: dict[str, tuple[int, Node]] = {}
    host_lists = [(entry.values["nodename"], entry.place) for entry in entries]
    for (values, place), names in zip(entries, names_at(host_lists), strict=True):
        if "FUTURE" in values.get("state", "").upper():
            facts.notes.about(names, FUTURE)
            continue
        if (key := tuple(map(values.get, _SHAPING))) not in shapes:
            with placed(place):
                shapes[key] = _shape(values)
        node, weight, reserves, fault = shapes[key]
        if reserves:
            facts.notes.about(names, RESERVED)
        if fault:
            facts.contradictions.about(names, f"{facts.file}: {fault}")
        for name in names:
            if name in weighted:
                raise InputError(f"{place}: Node {name} is defined twice. Remove one of the two.")
            weighted[name] = weight, node.but(name=name)
    facts.nodes = as_slurm_offers(weighted.values())


def _shape(values: Mapping[str, str]) -> _Shape:
    number = {key: count(values[key.lower()], key) for key in _COUNTS if key.lower() in values}
    if "CPUTot" in number:
        total, fault = number["CPUTot"], None
    else:
        total, fault = _configured_cpus(number)
    cpus = number.get("CPUEfctv", total - _reserved_cpus(total, number, values.get("cpuspeclist")))
    # Slurm's default of 1 MB means that nobody stated the memory.
    mem_mb = number.get("RealMemory", 1) - number.get("MemSpecLimit", 0)
    node = Node(
        values["nodename"][:80],
        cpus,
        mem_mb if mem_mb > 1 else None,
        gpus_in(values.get("gres", "")),
        words_in(values.get("availablefeatures") or values.get("features", "")),
        words_in(values.get("partitions", "")),
    )
    return _Shape(node, number.get("Weight", 1), cpus < total or "MemSpecLimit" in number, fault)


def _configured_cpus(number: Mapping[str, int]) -> tuple[int, str | None]:
    """CPUs may count sockets, cores or threads. Slurm overrules any other number."""
    boards = number.get("Boards") or 1
    sockets = boards * number.get("SocketsPerBoard", 0) or number.get("Sockets")
    cores = (sockets or boards) * (number.get("CoresPerSocket") or 1)
    threads = cores * (number.get("ThreadsPerCore") or 1)
    cpus = number.get("CPUs") or number.get("Procs") or threads
    if not sockets or cpus in (sockets, cores, threads):
        return cpus, None
    # With no CoresPerSocket Slurm would leave one CPU to a socket, which no site means.
    taken = threads if "CoresPerSocket" in number else cpus
    return taken, (
        f"CPUs={cpus}, but sockets, cores and threads make {threads}. {taken} were counted on"
    )


def _reserved_cpus(total: int, number: Mapping[str, int], cpu_list: str | None) -> int:
    if cpu_list:
        ends = (
            [count(end, "CpuSpecList") for end in part.split("-")] for part in words_in(cpu_list)
        )
        return sum(abs(span[-1] - span[0]) + 1 for span in ends)
    sockets = number.get("Boards", 1) * number.get("SocketsPerBoard", 0) or number.get("Sockets")
    counts_cores = total == (sockets or 1) * number.get("CoresPerSocket", 1)
    return number.get("CoreSpecCount", 0) * (1 if counts_cores else number.get("ThreadsPerCore", 1))


def _add_partitions(conf: SlurmConf, facts: Facts) -> None:
    if len(conf.partitions) + len(conf.node_sets) > MAX_PARTITIONS:
        raise InputError(f"{facts.file}: It has over {MAX_PARTITIONS:,} partitions and node sets.")
    host_lists = [(entry.values.get("nodes", ""), entry.place) for entry in conf.node_sets]
    sets = {
        values["nodeset"]: Members(place, names, words_in(values.get("feature", "")))
        for (values, place), names in zip(
            conf.node_sets, names_at(host_lists, MAX_MENTIONS), strict=True
        )
    }
    stated = {name: own["nodes"] for name, own in conf.partitions.items() if "nodes" in own}
    mentions = 0
    for (partition, setting), items in zip(
        stated.items(), names_at(list(stated.values()), MAX_MENTIONS), strict=True
    ):
        parts = [sets[item] for item in sets.keys() & items]
        if (mentions := mentions + sum(len(part.names) for part in parts)) > MAX_MENTIONS:
            raise InputError(
                f"{setting.place}: Partitions name over {MAX_MENTIONS:,} nodes in all."
            )
        names = [item for item in items if item not in sets]
        names += [name for part in parts for name in part.names]
        everyone = any(name.upper() == "ALL" for name in names)
        features = frozenset[str]().union(*(part.features for part in parts))
        facts.partitions[partition] = Members(
            setting.place, () if everyone else names, features, everyone
        )
    for partition, own in conf.partitions.items():
        if "maxtime" in own and (limit_s := time_limit_s(own["maxtime"])):
            facts.max_time_s[partition] = limit_s


def _devices(gres: Sequence[Entry]) -> list[Devices]:
    """gres.conf has a line for each device, or group of them. A node's lines add up."""
    gpus = [entry for entry in gres if entry.values.get("name", "").lower() == "gpu"]
    hosts = names_at([(it.values.get("nodename", ""), it.place) for it in gpus], MAX_MENTIONS)
    files = names_at([(it.values.get("file", ""), it.place) for it in gpus], MAX_MENTIONS)
    everywhere = [i for i, names in enumerate(hosts) if not names]
    lines_of: dict[str, list[int]] = defaultdict(list)
    for i, names in enumerate(hosts):
        for name in names:
            lines_of[name].append(i)
    alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, lines in lines_of.items():
        alike[tuple(lines)].append(name)

    def devices(lines: Sequence[int], names: list[str] | None) -> Devices:
        by_type: Counter[str] = Counter()
        for i in lines:
            values, place = gpus[i]
            with placed(place):
                number = count(values.get("count", str(len(files[i]) or 1)), "Count")
            by_type[values.get("type", UNTYPED)] += number
        place = gpus[lines[0]].place
        with placed(place):
            links = _links([gpus[i] for i in lines]) if by_type.total() == len(lines) else None
        return Devices(place, names, dict(+by_type), links)

    found = [devices(lines, names) for lines, names in alike.items()]
    return [devices(everywhere, None), *found] if everywhere else found


def _links(gpus: Sequence[Entry]) -> GpuLinks | None:
    """`Links=-1,2,0` counts a GPU's NVLinks to each GPU, with -1 for itself."""
    if not all("links" in entry.values for entry in gpus):
        return None
    paths = {"-1": "X", "0": "PHB"}
    rows = [tuple(paths.get(n, f"NV{n}") for n in it.values["links"].split(",")) for it in gpus]
    return GpuLinks(tuple(sorted(rows, key=lambda row: (*row, "X").index("X"))))
