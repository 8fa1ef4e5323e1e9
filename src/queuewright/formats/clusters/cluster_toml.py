"""`cluster.toml`: nodes, for sites that want better than inferred capacity."""

import os
import tomllib
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from queuewright.errors import InputError
from queuewright.model.cluster import MAX_AMOUNT, UNTYPED, Cluster, Node
from queuewright.model.hostlist import fold_in_order, is_host_name, names_in

_MAX_BYTES = 20_000_000
_Count = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]
_Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Nodes(_Table):
    names: Annotated[str, Field(pattern=r"\w")] | list[str]
    cpus: _Count
    mem_gb: _Amount | None = None
    gpus: dict[str, _Count] | _Count = 0
    features: frozenset[str] = frozenset()
    partitions: frozenset[str] = frozenset()
    pooled: bool = False

    def node(self, name: str) -> Node:
        by_type = self.gpus if isinstance(self.gpus, dict) else {UNTYPED: self.gpus}
        gpus = {gpu_type: count for gpu_type, count in by_type.items() if count}
        mem_mb = None if self.mem_gb is None else round(self.mem_gb * 1024)
        return Node(name, self.cpus, mem_mb, gpus, self.features, self.partitions, self.pooled)


class _File(_Table):
    nodes: list[_Nodes] = []
    max_time_h: dict[str, _Amount] = {}


_TABLES: dict[str, type[_Table]] = {"nodes": _Nodes}


def read_cluster(*paths: str | os.PathLike[str]) -> Cluster:
    """Several files add up, and where they set the same limit the later one counts."""
    files = [_read(Path(path)) for path in paths]
    merged = _File(
        nodes=[nodes for file in files for nodes in file.nodes],
        max_time_h={key: value for file in files for key, value in file.max_time_h.items()},
    )
    names = " and ".join(Path(path).name for path in paths)
    partitions = {partition for nodes in merged.nodes for partition in nodes.partitions}
    try:
        if partitions and (unknown := merged.max_time_h.keys() - partitions):
            raise InputError(f"max_time_h names the partition {min(unknown)}, which has no nodes.")
        return _cluster(merged, names)
    except InputError as error:
        raise InputError(f"{names}: {error}") from error


def _read(path: Path) -> _File:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise InputError(f"{path} is larger than {_MAX_BYTES // 10**6} MB.")
        return _validated(tomllib.loads(text), str(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML: {error}. A cluster is described in a cluster.toml that begins"
            ' like this:\n  [[nodes]]\n  names = "gpu[01-16]"\n  cpus = 96\n  gpus = { h100 = 8 }'
        ) from error


def _validated(document: Mapping[str, Any], path: str) -> _File:
    try:
        return _File.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[-1]
        place, cause = fault["loc"][:3], fault["msg"]
        where = " ".join(f"#{key + 1}" if isinstance(key, int) else key for key in place)
        if fault["type"] == "extra_forbidden":
            table = _TABLES[str(place[0])] if place[1:] else _File
            cause = f"There is no such key. Choose from {', '.join(table.model_fields)}"
        raise InputError(f"{path}: {where}: {cause}.") from error


def _cluster(file: _File, name: str) -> Cluster:
    listed = names_in([nodes.names if isinstance(nodes.names, str) else "" for nodes in file.nodes])
    made = []
    for nodes, names in zip(file.nodes, listed, strict=True):
        node = nodes.node("")
        made += [node.but(name=name) for name in names or nodes.names]
    return Cluster(
        nodes=tuple(made),
        max_time_s={partition: round(hours * 3600) for partition, hours in file.max_time_h.items()},
        origin=f"read from {name}",
    )


def cluster_from(document: Mapping[str, Any], source: str) -> Cluster:
    return _cluster(_validated(document, source), source)


def document_of(cluster: Cluster) -> dict[str, Any]:
    """What `cluster_from` turns into the same nodes, in the same order."""
    tables = []
    for table, alike in groupby(cluster.nodes, key=_table_of):
        names = [node.name for node in alike]
        folded = fold_in_order(names) if all(map(is_host_name, names)) else names
        tables.append({"names": folded} | table)
    hours = {partition: seconds / 3600 for partition, seconds in cluster.max_time_s.items()}
    return {"nodes": tables, "max_time_h": hours}


def _table_of(node: Node) -> dict[str, Any]:
    table = {
        "mem_gb": node.mem_mb and node.mem_mb / 1024,
        "gpus": dict(node.gpus),
        "features": sorted(node.features),
        "partitions": sorted(node.partitions),
        "pooled": node.pooled,
    }
    return {"cpus": node.cpus} | {key: value for key, value in table.items() if value}
