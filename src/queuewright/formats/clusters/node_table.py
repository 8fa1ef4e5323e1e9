"""Tables with a row for each node: those of the public traces, sinfo's, or a site's own."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import polars as pl

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Branch, Facts, check_count, gpus_of
from queuewright.formats.clusters.files import HEAD_CHARS, MAX_MENTIONS, ClusterLedger, at, names_at
from queuewright.formats.clusters.slurm_words import gpus_in, words_in
from queuewright.formats.layout import Column, Layout, TableKind, delimiter_of, head_lines
from queuewright.formats.source import CHUNK_CHARS
from queuewright.formats.table import REPEATED_HEADERS, read_table
from queuewright.model.cluster import Node
from queuewright.model.topology import Switch

MAX_ROWS = 500_000
HELIOS_GPUS_PER_NODE = 8

# Without letter case, spaces and underscores. Of two columns that mean the same, the first counts.
_SPELLINGS = {
    "name": "name node nodename nodelist host hostname hostnames machine machineid sn ip",
    "cpus": "cpus cpu ncpus cpunum capcpu cpucores cpucount numcpus",
    "cpu_milli": "cpumilli",
    "mem_mb": "memmb memmib memorymb memorymib rammb realmemory",
    "mem_gb": "memgb memgib memorygb memorygib ramgb ramgib capmem",
    "memory": "memory mem ram",
    "gpus": "gpus gpu ngpus gpunum capgpu gpucapacitynum numberofgpus gpucount numgpus",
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
_PAI_ROW = re.compile(
    r'(?i)[ "]*+[0-9a-f]{24}[ "]*+([,;|\t])[ "]*+\w++(?:[ "]*+\1[ "]*+[0-9][\w.+]*+){3}\W*'
)
_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,20})?|[0-9](\.[0-9]+)?[Ee]\+?0?[0-9]")
_WITH_UNIT = re.compile(r"(?i)([0-9]{1,9}(?:\.[0-9]{1,2})?) ?([mgt])(?:i?b)?")
_LEAST_MB_PER_CPU, _USUAL_CPUS = 50, 64
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum")

_Row = Mapping[str, str | None]


def read_node_table(text: str, file: str) -> Facts | None:
    """None if it is no such table."""
    lines = head_lines(text[:HEAD_CHARS])
    for number, line in enumerate(lines, start=1):
        if row := _PAI_ROW.fullmatch(line):
            # It has no header, and a damaged first row must not pass for a title.
            filled = [sum(map(bool, it.split(row[1]))) for it in lines]
            first = next(i for i, cells in enumerate(filled, start=1) if cells >= 4)
            names = _first_of_each([*_PAI_COLUMNS, *[""] * (line.count(row[1]) - 4)])
            layout = _layout(names, row[1], (), line, first)
            return _nodes(text, layout, Facts(file, "PAI's table of machines"))
        delimiter = delimiter_of(re.sub(r"[():/]", "", line))
        cells = [cell.strip(' "') for cell in line.split(delimiter)]
        keys = [re.sub(r"[\W_]+", "", cell.lower()) for cell in cells]
        if names := _helios_columns(cells, keys):
            layout = _layout(names, delimiter, cells, line, number + 1)
            return _helios(text, layout, Facts(file, "Helios's virtual clusters"))
        names = _first_of_each([_MEANING.get(key, "") for key in keys])
        if "name" in names and {*names} & {*_SIZES, "leaf"}:
            if any(map(_OF_JOBS.fullmatch, keys)):
                return None
            layout = _layout(names, delimiter, cells, line, number + 1)
            return _nodes(
                _as_delimited(text, delimiter, cells), layout, Facts(file, "a table of nodes")
            )
    return None


def _as_delimited(text: str, delimiter: str | None, header: Sequence[str]) -> str:
    """sinfo pads its columns with spaces, or may end a row in one delimiter too many."""
    if delimiter is None:
        return re.sub(r"(?m)(?<=\S) ++(?!$)", "\t", re.sub(r"(?m)^ +", "", text))
    if delimiter == "|" and header[-1]:
        return re.sub(rf"(?m)^((?:[^|\n]*+\|){{{len(header) - 1}}}[^|\n]*+)\| *+$", r"\1", text)
    return text


def _helios_columns(cells: Sequence[str], keys: Sequence[str]) -> list[str]:
    if "num" in keys and ("vc" in keys or "" in keys[:2]):
        return _first_of_each([{"num": "num", "vc": "vc", "": "vc"}.get(key, "") for key in keys])
    if "date" not in keys or not any(key.startswith("vc") for key in keys):
        return []
    names = (
        "date" if key == "date" else re.sub(r"\W", "", cell) * key.startswith("vc")
        for cell, key in zip(cells, keys, strict=True)
    )
    return _first_of_each(list(names))


def _first_of_each(names: Sequence[str]) -> list[str]:
    first = {name: i for i, name in reversed(list(enumerate(names)))}
    return [name if name and first[name] == i else f"#{i}" for i, name in enumerate(names)]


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


def _rows(text: str, layout: Layout, facts: Facts) -> Iterator[tuple[str, _Row]]:
    """Each with its place. A history can spare a damaged row, but a cluster cannot."""
    ledger, count = ClusterLedger(facts.file), 0
    chunks = (text[start : start + CHUNK_CHARS] for start in range(0, len(text), CHUNK_CHARS))
    for batch in read_table(chunks, layout, ledger):
        count += len(batch)
        if count > MAX_ROWS or count * batch.width > 10 * MAX_ROWS:
            raise ledger.error(f"The limit is {MAX_ROWS:,} rows, and {10 * MAX_ROWS:,} cells.")
        for row in batch.sort("line").iter_rows(named=True):
            place = at(facts.file, row.pop("line"))
            cells = {name: cell and cell.strip() for name, cell in row.items()}
            if _TOTAL.fullmatch(next(filter(None, cells.values()), "")):
                facts.notes.add(f"{place} is a row of totals, and was passed over.")
            else:
                yield place, cells
    for reason, skipped in ledger.skipped.items():
        if reason != REPEATED_HEADERS:
            raise ledger.error(f"It has {reason} ({skipped:,}). Mend or remove them.")


def _number(row: _Row, column: str, place: str) -> float:
    text = row.get(column) or "0"
    if not _NUMBER.fullmatch(text):
        cure = "Run sinfo with -N." if text.endswith("+") else "Write a plain one, such as 1024."
        raise InputError(f"{place}: {text[:40]!r} is not a number of {column}. {cure}")
    return float(text)


def _mem_mb(row: _Row, cpus: float, place: str) -> float:
    for column in ("mem_mb", "mem_gb", "memory"):
        if sized := _WITH_UNIT.fullmatch(row.get(column) or ""):
            return float(sized[1]) * (1 << 10 * "mgt".index(sized[2].lower()))
    if stated := _number(row, "mem_mb", place) or _number(row, "mem_gb", place) * 1024:
        return stated
    # sinfo means MB, and prints 1 where none is set. A spreadsheet more often means GB.
    bare = _number(row, "memory", place)
    if 1 < bare < _LEAST_MB_PER_CPU * (cpus or _USUAL_CPUS):
        raise InputError(
            f"{place}: Memory of {bare:g} may be MB or GB. Name its column mem_mb or mem_gb."
        )
    return bare if bare > 1 else 0


def _node(row: _Row, place: str) -> Node:
    if row.keys() & {"cpus", "cpu_milli"} and not (row.get("cpus") or row.get("cpu_milli")):
        raise InputError(f"{place}: The node's CPUs are left empty.")
    cpus = _number(row, "cpus", place) or _number(row, "cpu_milli", place) / 1000
    mem_mb = _mem_mb(row, cpus, place)
    gpus = gpus_of(row.get("gpu_type"), int(_number(row, "gpus", place)))
    features = words_in(row.get("features") or "") - {"(null)"}
    partitions = words_in((row.get("partitions") or "").replace("*", ""))  # marks the default
    try:
        gpus = gpus or gpus_in(row.get("gres") or "")
        return Node("", int(cpus), int(mem_mb) or None, gpus, features, partitions)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _nodes(text: str, layout: Layout, facts: Facts) -> Facts:
    shapes: dict[tuple[str | None, ...], Node] = {}
    host_lists, stated = [], []
    for place, row in _rows(text, layout, facts):
        if not row["name"] or len(row["name"].split()) > 1:
            raise InputError(f"{place}: The row needs a node's name, without spaces.")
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
        check_count(len(nodes), facts.file)
    sized = any(node.cpus or node.gpus for node in shapes.values())
    facts.nodes = list(nodes.values()) if sized else []
    facts.branches = _branches(plugged, facts.file)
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


def _helios(text: str, layout: Layout, facts: Facts) -> Facts:
    """Nodes by virtual cluster, or a row for each day with the GPUs of each."""
    rows, size = list(_rows(text, layout, facts)), HELIOS_GPUS_PER_NODE
    gpus: Counter[str] = Counter()
    if "date" in layout.names:
        for place, row in rows[-1:]:
            gpus.update({vc: round(_number(row, vc, place)) for vc in row if vc != "date"})
            facts.notes.add(f"{place}: Capacity varies by day. The last, {row['date']}, counts.")
    else:
        for place, row in rows:
            gpus[row["vc"] or "vc"] += round(_number(row, "num", place) * size)
    check_count(gpus.total() // size, facts.file)
    facts.notes.add(f"{facts.file}: As in the Helios trace, a node has {size} GPUs.")
    for vc, count in gpus.items():
        for number, first in enumerate(range(0, count, size), start=1):
            own = gpus_of(None, min(size, count - first))
            facts.nodes.append(Node(f"{vc}-{number}", 0, gpus=own, partitions=frozenset([vc])))
    return facts
