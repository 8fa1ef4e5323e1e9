"""`cluster.toml`: our own description, short to write and able to hold all that is read."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, groupby
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Branch, Facts, Network, check_count, gpus_of
from queuewright.formats.clusters.files import MAX_MENTIONS, names_at, placed
from queuewright.formats.clusters.merge import merge
from queuewright.model.cluster import MAX_AMOUNT, MAX_NODES, UNTYPED, Cluster, Node
from queuewright.model.hostlist import fold_in_order, is_host_name
from queuewright.model.topology import MAX_GBPS, GpuLinks, Switch

VERSION = 1
MAX_TOML_MB = 40
_NEXT_ITEM = ",\n    "

_Count = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]
_NodeCount = Annotated[int, Field(gt=0, le=MAX_NODES)]
_Amount = Annotated[float, Field(gt=0, le=MAX_AMOUNT)]
_Gbps = Annotated[float, Field(gt=0, le=MAX_GBPS)]
_FAIL_FAST = Field(fail_fast=True)
_Words = Annotated[frozenset[str], _FAIL_FAST]
_Names = Annotated[list[str], _FAIL_FAST] | str
"""A host list, or names that no host list can hold."""


def _ratio(value: object) -> object:
    if isinstance(value, str) and ":" in value:
        down, up = map(float, value.split(":", 1))
        return down / up if up else 0
    return value


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Nodes(_Table):
    names: _Names = []
    count: _NodeCount | None = None
    cpus: _Count = 0
    mem_gb: _Amount | None = None
    gpus: dict[str, _Count] | _Count = 0
    features: _Words = frozenset()
    partitions: _Words = frozenset()
    pooled: bool = False
    nic_gbps: _Gbps | None = None
    gpu_links: Annotated[list[str], _FAIL_FAST] | str | None = None
    gpu_to_nic: str = ""

    def node(self, name: str) -> Node:
        by_type = self.gpus if isinstance(self.gpus, dict) else gpus_of(UNTYPED, self.gpus)
        gpus = {gpu_type: number for gpu_type, number in by_type.items() if number}
        if not (self.cpus or gpus or "cpus" in self.model_fields_set):
            raise InputError("It needs cpus or gpus.")
        mem_mb = None if self.mem_gb is None else round(self.mem_gb * 1024)
        labels = self.features, self.partitions, self.pooled
        links = self._links(sum(gpus.values()))
        return Node(name, self.cpus, mem_mb, gpus, *labels, nic_gbps=self.nic_gbps, gpu_links=links)

    def _links(self, gpus: int) -> GpuLinks | None:
        if self.gpu_links is None:
            return None
        if isinstance(self.gpu_links, str):
            rows = GpuLinks.uniform(gpus, self.gpu_links.upper()).between
        else:
            rows = tuple(tuple(row.upper().split()) for row in self.gpu_links)
        return GpuLinks(rows, tuple(self.gpu_to_nic.upper().split()))


class _Switch(_Table):
    name: str
    nodes: _Names = []
    switches: _Names = []
    uplink_gbps: _Gbps | None = None
    aggregators: _Count = 0
    devices: _Count = 1


class _Network(_Table):
    nodes_per_leaf: _NodeCount | None = None
    oversubscription: Annotated[float, BeforeValidator(_ratio), Field(ge=0.01, le=1000)] | None = (
        None
    )
    nic_gbps: _Gbps | None = None
    aggregators: _Count | None = None


class _File(_Table):
    version: Literal[1] = 1
    nodes: Annotated[list[_Nodes], _FAIL_FAST] = []
    network: _Network = _Network()
    switches: Annotated[list[_Switch], _FAIL_FAST] = []
    max_time_h: dict[str, _Count | _Amount] = {}


_TABLES: dict[str, type[_Table]] = {"nodes": _Nodes, "network": _Network, "switches": _Switch}


def read_cluster_toml(text: str, file: str) -> Facts:
    tables, values = text.count("[[") + text.count("{"), sum(map(text.count, "=,."))
    if len(text) > MAX_TOML_MB * 10**6 or tables > 2 * MAX_NODES or values > MAX_MENTIONS:
        raise InputError(
            f"{file}: The limit is {MAX_TOML_MB} MB, {2 * MAX_NODES:,} tables"
            f" and {MAX_MENTIONS:,} values."
        )
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file} is not TOML: {error}. A cluster.toml begins like this:\n"
            '  [[nodes]]\n  names = "gpu[01-16]"\n  cpus = 96\n  gpus = { h100 = 8 }'
        ) from error
    facts = _facts(document, file)
    partitions = {partition for node in facts.nodes for partition in node.partitions}
    for partition in facts.max_time_s:
        if partitions and partitions.isdisjoint([partition, *partition.split(",")]):
            facts.contradictions.add(f"{file}: max_time_h names {partition}, which has no nodes.")
    return facts


def cluster_from(document: Mapping[str, Any], source: str) -> Cluster:
    """The cluster in the tables of a cluster.toml, which may be part of another file."""
    return merge([_facts(document, source)]).cluster


def _facts(document: Mapping[str, Any], source: str) -> Facts:
    file = _validated(document, source)
    facts = Facts(source, "cluster.toml", network=Network(**file.network.model_dump()))
    facts.max_time_s = {name: round(hours * 3600) for name, hours in file.max_time_h.items()}

    places = [f"{source}: nodes #{i + 1}" for i in range(len(file.nodes))]
    numbered = (f"node{number}" for number in count(1))
    listed = _expanded([table.names for table in file.nodes], places, MAX_NODES)
    for table, names, place in zip(file.nodes, listed, places, strict=True):
        with placed(place):
            if not (names or table.count) or (names and table.count not in (None, len(names))):
                raise InputError('Give either names, such as "gpu[01-16]", or a count.')
            names = names or [next(numbered) for _ in range(table.count or 0)]
            node = table.node(names[0])
        facts.nodes += [node.but(name=name) for name in names]
        check_count(len(facts.nodes), source)

    places = [f"{source}: switches #{i + 1}" for i in range(len(file.switches))]
    facts.branches = [
        Branch(Switch(it.name, None, it.uplink_gbps, it.aggregators, it.devices), place, own, below)
        for it, place, own, below in zip(
            file.switches,
            places,
            _expanded([it.nodes for it in file.switches], places, MAX_MENTIONS),
            _expanded([it.switches for it in file.switches], places, MAX_MENTIONS),
            strict=True,
        )
    ]
    return facts


def _validated(document: Mapping[str, Any], source: str) -> _File:
    try:
        return _File.model_validate(document)
    except ValidationError as error:
        faults = error.errors()
        fault = faults[0] if faults[0]["loc"] == ("version",) else faults[-1]
        place, cause = (
            fault["loc"][: 3 if fault["loc"][0] in ("nodes", "switches") else 2],
            fault["msg"],
        )
        where = " ".join(f"#{key + 1}" if isinstance(key, int) else key for key in place)
        if fault["type"] == "extra_forbidden":
            table = _TABLES[str(place[0])] if place[1:] else _File
            cause = f"There is no such key. Choose from {', '.join(table.model_fields)}"
        elif place in (("nodes",), ("switches",)):
            cause = f"Write [[{where}]], with two brackets, above each entry"
        elif place == ("version",):
            cause = f"This release reads version {VERSION}. Upgrade Queuewright"
        raise InputError(f"{source}: {where}: {cause}.") from error


def _expanded(
    values: Sequence[str | list[str]], places: Sequence[str], most: int
) -> list[list[str]]:
    host_lists = [value if isinstance(value, str) else "" for value in values]
    expanded = names_at(list(zip(host_lists, places, strict=True)), most)
    return [
        it if isinstance(it, list) else names for it, names in zip(values, expanded, strict=True)
    ]


def document_of(cluster: Cluster) -> dict[str, Any]:
    """What `cluster_from` turns into the same nodes and switches, in the same order."""
    nodes = []
    for _, group in groupby(cluster.nodes, key=_shape):
        alike = list(group)
        nodes.append({"names": _folded([node.name for node in alike])} | _node_table(alike[0]))
    plugged, children = defaultdict(list), defaultdict(list)
    for node in cluster.nodes:
        plugged[node.switch].append(node.name)
    for switch in cluster.switches:
        children[switch.parent].append(switch.name)
    switches = [
        {"name": it.name}
        | _stated(
            nodes=_folded(plugged[it.name]),
            switches=_folded(children[it.name]),
            uplink_gbps=it.uplink_gbps,
            aggregators=it.aggregators,
        )
        | ({} if it.devices == 1 else {"devices": it.devices})
        for it in cluster.switches
    ]
    hours = {name: _plain(limit_s / 3600) for name, limit_s in cluster.max_time_s.items()}
    return _stated(nodes=nodes, switches=switches, max_time_h=hours)


def cluster_toml(cluster: Cluster) -> str:
    text = tomli_w.dumps({"version": VERSION} | document_of(cluster))
    # People edit this file, and tomli-w gives each feature and partition a line of its own.
    return re.sub(
        r'(?m)^(features|partitions) = \[\n((?: {4}".*",\n)++)\]',
        lambda it: f"{it[1]} = [{it[2].strip().replace(_NEXT_ITEM, ', ')[:-1]}]",
        text,
    )


def _shape(node: Node) -> dict[str, object]:
    return vars(node) | {"name": None, "switch": None}


def _node_table(node: Node) -> dict[str, object]:
    links = node.gpu_links
    rows = links and [" ".join(row) for row in links.between]
    return {"cpus": int(node.cpus)} | _stated(
        mem_gb=node.mem_mb and node.mem_mb / 1024,
        gpus=node.gpu_count
        if node.gpus.keys() == {UNTYPED}
        else {kind: int(number) for kind, number in node.gpus.items()},
        features=sorted(node.features),
        partitions=sorted(node.partitions),
        pooled=node.pooled,
        nic_gbps=node.nic_gbps,
        gpu_links=min(links.paths) if links and len(links.paths) == 1 else rows,
        gpu_to_nic=links and " ".join(links.to_nic),
    )


def _folded(names: list[str]) -> str | list[str]:
    return fold_in_order(names) if all(map(is_host_name, names)) else names


def _stated(**values: object) -> dict[str, object]:
    return {key: _plain(value) for key, value in values.items() if value}


def _plain(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
