"""What was understood of a cluster."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from rich.table import Table

from queuewright.cli.terminal import Result, table
from queuewright.formats.clusters.facts import gpus_in_words, listed
from queuewright.formats.clusters.merge import Survey
from queuewright.model.cluster import Cluster, Node
from queuewright.model.hostlist import fold
from queuewright.model.topology import ASSUMED_NIC_GBPS
from queuewright.model.tree import Tree

_MOST_ROWS = 20
_NAME_CHARS = 36
_UNKNOWN = "–"

_Row = dict[str, Any]


def of_survey(survey: Survey, output: Path | None) -> Result:
    cluster = survey.cluster
    totals = {
        "nodes": len(cluster.nodes),
        "cpus": cluster.cpus,
        "gpus": cluster.gpus,
        "switches": sum(switch.devices for switch in cluster.switches),
    }
    by_type: Counter[str] = Counter()
    for node in cluster.nodes:
        by_type.update(node.gpus)
    kinds, partitions, switches = _kinds(cluster), _partitions(cluster), _switches(cluster)
    figures = totals | {
        "gpus_by_type": dict(by_type),
        "node_kinds": kinds,
        "partitions": partitions,
        "tree": switches,
        "files": [{"file": file, "kind": kind} for file, kind in survey.files],
        "contradictions": survey.contradictions,
        "output": output and str(output),
    }
    notes = [f"Read {file} as {kind}." for file, kind in survey.files] + survey.notes
    if cluster.switches and not all(node.nic_gbps for node in cluster.nodes):
        notes.append(
            f"A node whose link no file states is taken to have {ASSUMED_NIC_GBPS:g} Gbit/s."
            " Add the output of ibnetdiscover, or nic_gbps in a cluster.toml."
        )

    nouns = [("node", "nodes"), ("CPU", "CPUs"), ("GPU", "GPUs"), ("switch", "switches")]
    counts = zip(totals.values(), nouns, strict=True)
    lines: list[str | Table] = [", ".join(f"{n:,} {noun[n != 1]}" for n, noun in counts if n)]
    lines += _table(_KIND_HEADINGS, [_kind_cells(row) for row in kinds[: _MOST_ROWS + 1]], kinds)
    lines += _table(_PARTITION_HEADINGS, [_partition_cells(row) for row in partitions], partitions)
    lines += _table(_SWITCH_HEADINGS, alike := _alike_switches(switches), alike)
    if found := survey.contradictions:
        lines += ["", "Contradictions:", *(f"- {it}" for it in found[:_MOST_ROWS]), *_more(found)]
    if output:
        lines += ["", f"Wrote {output}"]
    return Result(dict(figures), lines, notes)


def _kinds(cluster: Cluster) -> list[_Row]:
    """Nodes with the same hardware, the commonest first."""
    groups: dict[object, list[Node]] = defaultdict(list)
    for it in cluster.nodes:
        groups[it.cpus, it.mem_mb, tuple(it.gpus.items()), it.nic_gbps, it.gpu_links].append(it)
    return [
        {
            "names": fold(node.name for node in nodes),
            "nodes": len(nodes),
            "cpus": nodes[0].cpus,
            "mem_mb": nodes[0].mem_mb,
            "gpus": dict(nodes[0].gpus),
            "gpu_links": sorted(links.paths) if (links := nodes[0].gpu_links) else [],
            "nic_gbps": nodes[0].nic_gbps,
        }
        for nodes in sorted(groups.values(), key=len, reverse=True)
    ]


def _partitions(cluster: Cluster) -> list[_Row]:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    alike = Counter((node.partitions, node.cpus, node.gpu_count) for node in cluster.nodes)
    for (partitions, cpus, gpus), count in alike.items():
        for name in partitions:
            sums[name].update(nodes=count, cpus=count * cpus, gpus=count * gpus)
    return [
        {"name": name, **sums[name], "max_time_s": cluster.max_time_s.get(name)}
        for name in sorted(sums)
    ]


def _switches(cluster: Cluster) -> list[_Row]:
    tree, first = Tree.of(cluster), len(cluster.nodes)
    parent = tree.parent.tolist()
    below, level = [1] * first + [0] * (len(parent) - first), [0] * len(parent)
    for child, above in enumerate(parent[:-1]):
        below[above] += below[child]
        level[above] = max(level[above], level[child] + 1)
    vertex = {name: first + i for i, name in enumerate(tree.names[first:])}
    return [
        {
            "name": it.name,
            "parent": it.parent,
            "level": level[i := vertex[it.name]],
            "devices": it.devices,
            "nodes": below[i],
            "uplink_gbps": it.uplink_gbps,
            "oversubscription": it.uplink_gbps and float(tree.downlink_gbps[i]) / it.uplink_gbps,
            "aggregators": it.aggregators,
        }
        for it in cluster.switches
    ]


_KIND_HEADINGS = ["Nodes", "Count", "CPUs", "Memory GB", "Link Gbit/s", "GPUs"]
_PARTITION_HEADINGS = ["Partition", "Nodes", "CPUs", "GPUs", "Longest job"]
_SWITCH_HEADINGS = ["Switches", "Level", "Devices each", "Nodes each", "Uplink Gbit/s", "Under"]


def _kind_cells(row: _Row) -> list[str]:
    links = f" ({', '.join(row['gpu_links'])})" if row["gpu_links"] else ""
    return [
        _cut(row["names"]),
        *map(_amount, (row["nodes"], row["cpus"], (row["mem_mb"] or 0) / 1024, row["nic_gbps"])),
        gpus_in_words(row["gpus"]) + links if row["gpus"] else _UNKNOWN,
    ]


def _partition_cells(row: _Row) -> list[str]:
    longest = f"{row['max_time_s'] / 3600:,.4g} h" if row["max_time_s"] else _UNKNOWN
    return [row["name"], *(_amount(row[key]) for key in ("nodes", "cpus", "gpus")), longest]


def _alike_switches(switches: list[_Row]) -> list[list[str]]:
    groups: dict[tuple[str, ...], list[_Row]] = defaultdict(list)
    for row in sorted(switches, key=lambda row: -row["level"]):
        ratio = f" ({row['oversubscription']:.2g}:1)" if row["uplink_gbps"] else ""
        counts = (_amount(row[key]) for key in ("level", "devices", "nodes"))
        groups[*counts, _amount(row["uplink_gbps"]) + ratio].append(row)
    return [
        [
            _cut(listed(row["name"] for row in rows)),
            *cells,
            _cut(listed(row["parent"] or _UNKNOWN for row in rows)),
        ]
        for cells, rows in groups.items()
    ]


def _table(headings: list[str], rows: list[list[str]], whole: list[Any]) -> list[str | Table]:
    return ["", table(headings, rows[:_MOST_ROWS]), *_more(whole)] if rows else []


def _more(rows: list[Any]) -> list[str]:
    hidden = len(rows) - _MOST_ROWS
    return [f"... and {hidden:,} more, which --json lists."] if hidden > 0 else []


def _amount(number: float | None) -> str:
    return f"{number:,.0f}" if number else _UNKNOWN


def _cut(text: str) -> str:
    return text if len(text) <= _NAME_CHARS else f"{text[: _NAME_CHARS - 3]}..."
