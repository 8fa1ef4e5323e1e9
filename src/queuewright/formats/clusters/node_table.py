"""Tables with a row for each node: those of the public traces, sinfo's, or a site's own."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Branch, Facts, check_count, gpus_of
from queuewright.formats.clusters.files import MAX_MENTIONS, ClusterLedger, at, names_at
from queuewright.formats.clusters.slurm_words import gpus_in, words_in
from queuewright.formats.layout import Column, Layout, TableKind, delimiter_of, head_lines
from queuewright.formats.source import CHUNK_CHARS
from queuewright.formats.table import REPEATED_HEADERS, read_table
from queuewright.model.cluster import Node
from queuewright.model.topology import Switch

HELIOS_GPUS_PER_NODE = 8

# Without letter case, spaces and underscores. Of two columns that mean the same, the first counts.
_SPELLINGS = {
    "name": "name node nodename nodelist host hostname hostnames machine machineid sn ip",
    "cpus": "cpus cpu ncpus cpunum capcpu",
    "cpu_milli": "cpumilli",
    "mem_mb": "memmb memory memorymb memorymib realmemory",
    "mem_gb": "memgb memorygb memorygib capmem",
    "gpus": "gpus gpu ngpus gpunum capgpu gpucapacitynum numberofgpus",
    "gpu_type": "gputype gpumodel model",
    "gres": "gres",
    "features": "features availfeatures",
    "partitions": "partition partitions",
    "core": "core dsw",
    "spine": "spine psw",
    "leaf": "leaf switch asw",
}
_SIZES = ("cpus", "cpu_milli", "gpus", "gres")
_LEVELS = ("core", "spine", "leaf")
_MEANING = {word: name for name, words in _SPELLINGS.items() for word in words.split()}
_OF_JOBS = re.compile(r"job(id|name)|(submit|start|creation)(time)?|duration")
_PAI_COLUMNS = ("name", "gpu_type", "cpus", "mem_gb", "gpus")
_PAI_ROW = re.compile(r'(?i)"?[0-9a-f]{24}"?(\W)"?\w+"?(?:\1"?[0-9]+"?){3}\s*')

_Row = Mapping[str, str | None]


def read_node_table(text: str, file: str) -> Facts | None:
    """None if it is no such table."""
    for number, line in enumerate(head_lines(text[:CHUNK_CHARS]), start=1):
        if row := _PAI_ROW.fullmatch(line):
            layout = _layout(_PAI_COLUMNS, row[1], (), line, number)
            return _nodes(_rows(text, layout, file), file, "PAI's table of machines")
        delimiter = delimiter_of(re.sub(r"[():/]", "", line))
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
        keys = [re.sub(r"[\W_]+", "", cell.lower()) for cell in cells]
        names = _first_of_each([_MEANING.get(key, "") for key in keys])
        is_helios = keys[:1] == ["date"] and any(key.startswith("vc") for key in keys)
        if is_helios or keys[:2] in (["", "num"], ["vc", "num"]):
            names = _first_of_each(
                ["first", *(it if it.lower() != "total" else "" for it in cells[1:])]
            )
            rows = _rows(text, _layout(names, delimiter, cells, line, number + 1), file)
            return _helios(rows, names, file, by_day=is_helios)
        if "name" in names and {*names} & {*_SIZES, "leaf"}:
            if any(map(_OF_JOBS.fullmatch, keys)):
                return None
            if delimiter is None:  # sinfo pads its columns with spaces
                text = re.sub(r"(?m)(?<=\S) ++(?!$)", "\t", text)
            elif delimiter == "|" and cells[-1]:  # and it may end a row in one
                text = re.sub(rf"(?m)^((?:[^|\n]*+\|){{{len(cells) - 1}}}[^|\n]*+)\|$", r"\1", text)
            layout = _layout(names, delimiter, cells, line, number + 1)
            return _nodes(_rows(text, layout, file), file, "a table of nodes")
    return None


def _first_of_each(names: Sequence[str]) -> list[str]:
    first = {name: i for i, name in reversed(list(enumerate(names)))}
    plain = re.compile(r"\w[\w.-]*").fullmatch
    return [name if plain(name) and first[name] == i else f"#{i}" for i, name in enumerate(names)]


def _layout(
    names: Sequence[str], delimiter: str | None, header: Sequence[str], line: str, first_line: int
) -> Layout:
    kind = TableKind({name: Column(dtype=pl.String()) for name in names if name[0] != "#"})
    return Layout(
        kind,
        tuple(names),
        delimiter or "\t",
        header=tuple(header),
        example=line,
        first_line=first_line,
    )


def _rows(text: str, layout: Layout, file: str) -> Iterator[tuple[str, _Row]]:
    """Each with its place. A history can spare a damaged row, but a cluster cannot."""
    ledger, count = ClusterLedger(file), 0
    chunks = (text[start : start + CHUNK_CHARS] for start in range(0, len(text), CHUNK_CHARS))
    for batch in read_table(chunks, layout, ledger):
        if (count := count + len(batch)) > MAX_MENTIONS:
            raise ledger.error(f"It has more than {MAX_MENTIONS:,} rows.")
        for row in batch.sort("line").iter_rows(named=True):
            place = at(file, row.pop("line"))
            yield place, {name: cell and cell.strip() for name, cell in row.items()}
    for reason, skipped in ledger.skipped.items():
        if reason != REPEATED_HEADERS:
            raise ledger.error(f"It has {reason} ({skipped:,}). Mend or remove them.")


def _number(row: _Row, column: str, place: str) -> float:
    text = row.get(column) or "0"
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,20})?", text):
        cure = "Run sinfo with -N." if text.endswith("+") else "Write a plain one, such as 1024."
        raise InputError(f"{place}: {text[:40]!r} is not a number of {column}. {cure}")
    return float(text)


def _node(row: _Row, place: str) -> Node:
    cpus = _number(row, "cpus", place) or _number(row, "cpu_milli", place) / 1000
    mem_mb = _number(row, "mem_mb", place) or _number(row, "mem_gb", place) * 1024
    gpus = gpus_of(row.get("gpu_type"), int(_number(row, "gpus", place)))
    features = words_in(row.get("features") or "") - {"(null)"}
    partitions = words_in((row.get("partitions") or "").replace("*", ""))  # marks the default
    try:
        gpus = gpus or gpus_in(row.get("gres") or "")
        return Node("", int(cpus), int(mem_mb) or None, gpus, features, partitions)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _nodes(rows: Iterator[tuple[str, _Row]], file: str, kind: str) -> Facts:
    shapes: dict[tuple[str | None, ...], Node] = {}
    host_lists, stated = [], []
    for place, row in rows:
        if not row["name"]:
            raise InputError(f"{place}: The row names no node.")
        key = tuple(cell for name, cell in row.items() if name not in ("name", *_LEVELS))
        if key not in shapes:
            shapes[key] = _node(row, place)
        host_lists.append((row["name"], place))
        stated.append((shapes[key], tuple(filter(None, map(row.get, _LEVELS))), place))

    nodes: dict[str, Node] = {}
    plugged: dict[tuple[str, ...], list[str]] = defaultdict(list)
    union = cache(frozenset[str].union)
    for (node, path, place), names in zip(stated, names_at(host_lists, MAX_MENTIONS), strict=True):
        plugged[path] += names
        for name in names:  # sinfo repeats a node for each of its partitions
            old = nodes.get(name, node)
            if (old.cpus, old.mem_mb, old.gpus) != (node.cpus, node.mem_mb, node.gpus):
                raise InputError(f"{place}: Node {name} has another size in a row above.")
            nodes[name] = node.but(name=name, partitions=union(old.partitions, node.partitions))
        check_count(len(nodes), file)
    sized = any(node.cpus or node.gpus for node in shapes.values())
    facts = Facts(file, kind, nodes=list(nodes.values()) if sized else [])
    facts.branches = _branches(plugged, file)
    return facts


def _branches(plugged: Mapping[tuple[str, ...], list[str]], file: str) -> list[Branch]:
    """A leaf's name may be used again under another spine, and then the whole path names it."""
    paths = {path[:end]: None for path in plugged for end in range(len(path), 0, -1)}
    unique = len({path[-1] for path in paths}) == len(paths)
    name = {path: path[-1] if unique else "-".join(path) for path in paths}
    children = defaultdict(list)
    for path in paths:
        children[path[:-1]].append(name[path])
    return [Branch(Switch(name[it]), file, plugged.get(it, ()), children[it]) for it in paths]


def _helios(
    rows: Iterator[tuple[str, _Row]], names: Sequence[str], file: str, by_day: bool
) -> Facts:
    """Nodes by virtual cluster, or a row for each day with the GPUs of each."""
    facts = Facts(file, "Helios's virtual clusters")
    counts: dict[str, float] = {}
    for place, row in rows:
        if by_day:
            clusters = (name for name in row if name != "first")
            counts = {vc: _number(row, vc, place) / HELIOS_GPUS_PER_NODE for vc in clusters}
            day = row["first"]
        else:
            counts[row["first"] or "vc"] = _number(row, names[1], place)
    check_count(int(sum(counts.values())), file)
    if by_day and counts:
        facts.notes.add(
            f"{file}: Capacity changes by the day. That of the last row, {day}, counts."
        )
    facts.notes.add(f"{file}: As in the Helios trace, a node has {HELIOS_GPUS_PER_NODE} GPUs.")
    for vc, count in counts.items():
        gpus = round(count * HELIOS_GPUS_PER_NODE)
        for number, first in enumerate(range(0, gpus, HELIOS_GPUS_PER_NODE), start=1):
            own = gpus_of(None, min(HELIOS_GPUS_PER_NODE, gpus - first))
            facts.nodes.append(Node(f"{vc}-{number}", 0, gpus=own, partitions=frozenset([vc])))
    return facts
