"""topology.yaml, which Slurm reads from 25.05 on. Its default topology is the one that counts."""

from typing import Any

import msgspec
import yaml

from queuewright.errors import InputError
from queuewright.formats.clusters.facts import Facts
from queuewright.formats.clusters.slurm_conf import Entry
from queuewright.formats.clusters.topology_conf import block_branches, tree_branches

MAX_YAML_MB = 2


class _Switch(msgspec.Struct):
    switch: str
    children: str = ""
    nodes: str = ""


class _Block(msgspec.Struct):
    block: str
    nodes: str = ""


class _Tree(msgspec.Struct):
    switches: list[_Switch]


class _Blocks(msgspec.Struct):
    blocks: list[_Block]
    block_sizes: list[int] = []


class _Topology(msgspec.Struct):
    topology: str
    cluster_default: str = "false"
    tree: _Tree | None = None
    block: _Blocks | None = None


class _Loader(yaml.BaseLoader):
    """Every value stays text, so that a switch may be named 010 or no."""

    def fetch_alias(self) -> None:
        raise yaml.YAMLError("aliases such as *name are not read, so write the values out")

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        return str(node.value).encode().decode()  # an escape can spell half a character

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key).lower(): it for key, it in super().construct_mapping(node, deep).items()}


def read_topology_yaml(text: str, file: str) -> Facts:
    if len(text) > MAX_YAML_MB * 10**6:
        raise InputError(f"{file}: A topology.yaml may hold {MAX_YAML_MB} MB at most.")
    try:
        topologies = msgspec.convert(yaml.load(text, _Loader), list[_Topology], strict=False)
        default = max(topologies, key=lambda it: it.cluster_default.lower() in ("true", "yes"))
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{file} is not a topology.yaml of Slurm: {cause[:300]}.") from error

    facts = Facts(file, "Slurm's topology.yaml")
    if default.tree:
        switches = (
            {"switchname": it.switch}
            | ({"switches": it.children} if it.children else {"nodes": it.nodes})
            for it in default.tree.switches
        )
        facts.branches = tree_branches([Entry(values, file) for values in switches])
    elif default.block:
        blocks = ({"blockname": it.block, "nodes": it.nodes} for it in default.block.blocks)
        entries = [Entry(values, file) for values in blocks]
        facts.branches = block_branches(entries, default.block.block_sizes)
    else:
        facts.notes.add(f"{file}: {default.topology} is no tree or block, and gives no switches.")
    others = [it.topology for it in topologies if it is not default]
    facts.notes.about(others, f"{file}: {default.topology} is the default. Passed over")
    return facts
