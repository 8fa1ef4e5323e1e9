"""The `Key=value` lines of slurm.conf, gres.conf, topology.conf and `scontrol show`."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from queuewright.errors import InputError
from queuewright.formats.clusters.files import HEAD_CHARS, AnyPath, at, matches_by_line, text_of

MAX_INCLUDES = 1000
MAX_INCLUDE_DEPTH = 20
MAX_TYPED_MB = 40
MAX_LINES = 300_000
MAX_LINE_CHARS = 4_000_000
MAX_KEYS = 200

_LINE = re.compile(r"^[^\S\n]*+([^\s#].*)", re.MULTILINE)
_SHOWN = re.compile(r"(?m)^[^\S\n]*+\S.*+(?:\n++[ \t]++(?!(?i:(?:node|partition)name=)).*+)*+")
_PAIR = re.compile(r'(?<!\S)([\w.]++)\s*+=(?:\s++(?![\w.]++=))?(?:"([^"]*)"(?!\S)|(\S*))')
_PADDED_PAIR = re.compile(r"([\w.]++)(?:\[\d+\])?\s++=(?:\s++(.*))?")
_UNIT = re.compile(r"(?<=\d) (?:u?sec|min|percent|nodes/min)$")
_INCLUDE = re.compile(r"include\s+([^=\s].*)", re.IGNORECASE)
_NEVER_FIRST = {"cpus", "sockets", "realmemory", "gres", "features", "nodes", "switches", "maxtime"}
_UNSET = ("", "(null)", "(null type)", "N/A")
# scontrol indents the lines that go on with a node or a partition, and knows no comments.
_SHOWN_MARK = re.compile(r"(?im)^[^#\n]*[ \t](?:CPUTot|TotalNodes)=")
_SHOWN_HARDWARE = re.compile(
    r"(?i)(?<!\S)(NodeName|CPUTot|CPUEfctv|CPUSpecList|RealMemory|MemSpecLimit|Gres|State|Weight"
    r"|(?:Available)?Features|Partitions)=()(\S*)"
)


class Setting(NamedTuple):
    text: str
    place: str
    """The file and line, to begin a message with."""


Settings = dict[str, Setting]
"""By key in lower case. A key that is unset, empty or `(null)` is absent."""


class Entry(NamedTuple):
    """A line that describes nodes, devices or a switch, with the defaults above it applied."""

    values: dict[str, str]
    place: str


@dataclass
class SlurmConf:
    settings: Settings = field(default_factory=dict)
    partitions: dict[str, Settings] = field(default_factory=dict)
    nodes: list[Entry] = field(default_factory=list)
    node_sets: list[Entry] = field(default_factory=list)
    gres: list[Entry] = field(default_factory=list)
    switches: list[Entry] = field(default_factory=list)
    blocks: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_slurm_conf(*paths: AnyPath) -> SlurmConf:
    """Slurm's own files, or what scontrol shows of them. Of two settings the later counts."""
    reader = ConfReader()
    for path in paths:
        if not reader.read(text_of(path), os.fspath(path)):
            raise InputError(
                f"{path} has no settings of Slurm. Give slurm.conf, or the output of"
                " `scontrol show config` and `scontrol show partition`."
            )
    return reader.conf


class ConfReader:
    """Gathers any number of files into one `conf`."""

    def __init__(self) -> None:
        self.conf = SlurmConf()
        self._node_defaults: dict[str, str] = {}
        self._partition_defaults: Settings = {}
        self.included: set[str] = set()
        self._open: list[str] = []
        self._includes = self._lines = self._typed_chars = 0

    def read(self, text: str, file: str) -> int:
        """How many lines were understood."""
        self._open.append(os.path.realpath(file))
        shown = len(self._open) == 1 and _SHOWN_MARK.search(text, 0, HEAD_CHARS) is not None
        self._typed_chars += 0 if shown else len(text)
        if self._typed_chars > MAX_TYPED_MB * 10**6:
            raise InputError(f"{file}: The limit is {MAX_TYPED_MB} MB, with all that is included.")
        understood, strays = 0, []
        for number, line in _shown_lines(text) if shown else _typed_lines(text):
            place = at(file, number)
            self._lines += 1
            if self._lines > MAX_LINES or len(line) > MAX_LINE_CHARS:
                raise InputError(
                    f"{place}: The limit is {MAX_LINES:,} lines of {MAX_LINE_CHARS:,} letters."
                )
            if include := _INCLUDE.fullmatch(line):
                understood += self._include(include[1].strip('"'), Path(file).parent, place)
            elif self._take(line, place, shown):
                understood += 1
            elif understood:  # above the first setting, a title or a prompt does no harm
                strays.append(place)
        if strays and not shown and "slurm_version" not in self.conf.settings:
            self.conf.notes.append(f"{strays[0]} is not like Key=value, and was passed over.")
        self._open.pop()
        return understood

    def _include(self, name: str, folder: Path, place: str) -> int:
        if cluster := self.conf.settings.get("clustername"):
            name = name.replace("%c", cluster.text.lower())
        # Files that were copied off the cluster still name its /etc/slurm.
        paths = [folder / name, folder / Path(name).name]
        path = next(filter(os.path.isfile, paths), None)
        if path is None:
            raise InputError(f"{place}: There is no file {name[:200]}. Put a copy in {folder}/.")
        if os.path.realpath(path) in self._open:
            raise InputError(f"{place}: Including {name} makes a loop. Remove this Include.")
        text = text_of(path)
        self.included.add(os.path.realpath(path))
        self._includes += 1
        if self._includes > MAX_INCLUDES or len(self._open) > MAX_INCLUDE_DEPTH:
            limit = f"{MAX_INCLUDES:,} Includes, {MAX_INCLUDE_DEPTH} deep"
            raise InputError(f"{place}: The limit is {limit}.")
        return self.read(text, str(path))

    def _take(self, line: str, place: str, shown: bool) -> bool:
        conf = self.conf
        first = _PAIR.match(line) or _PADDED_PAIR.fullmatch(line)
        if not first:
            return False
        kind = first[1].lower()
        entries = {
            "nodename": conf.nodes,
            "nodeset": conf.node_sets,
            "name": conf.gres,
            "autodetect": conf.gres,
            "switchname": conf.switches,
            "blockname": conf.blocks,
        }
        if kind in _NEVER_FIRST and not shown:
            raise InputError(
                f"{place}: A line cannot begin with {first[1]}=."
                " If it goes on from the line above, end that one in a backslash."
            )
        if kind not in entries and kind != "partitionname":
            self._take_settings(line, place)
            return True
        if not shown and (stray := _PAIR.sub("", line).split()):
            raise InputError(
                f"{place}: {stray[0][:80]!r} is not like Key=value. Remove the space before it,"
                " or put the whole value in double quotes."
            )
        values = _values(line, _SHOWN_HARDWARE if shown and kind == "nodename" else _PAIR, shown)
        if values.get(kind, "") in _UNSET:
            raise InputError(f"{place}: {first[1]}= needs a value.")
        if len(values) + len(self._node_defaults) + len(self._partition_defaults) > MAX_KEYS:
            raise InputError(f"{place}: With its defaults, it has more than {MAX_KEYS} keys.")
        is_default = values[kind].upper() == "DEFAULT"
        if kind == "partitionname":
            name = values.pop(kind)
            own = {key: Setting(text, place) for key, text in values.items()}
            if is_default:
                self._partition_defaults |= own
            else:
                own = own if shown else self._partition_defaults | own
                conf.partitions[name] = {
                    key: it for key, it in own.items() if it.text not in _UNSET
                }
        elif kind != "nodename" or shown:
            entries[kind].append(Entry(_stated(values), place))
        elif "name" in values or "autodetect" in values:
            conf.gres.append(Entry(_stated(values), place))
        elif is_default:
            self._node_defaults |= values
        else:
            conf.nodes.append(Entry(_stated(self._node_defaults | values), place))
        return True

    def _take_settings(self, line: str, place: str) -> None:
        if padded := _PADDED_PAIR.fullmatch(line):
            values = {padded[1].lower(): _UNIT.sub("", padded[2] or "").strip('"')}
        else:
            values = _values(line)
        if "downnodes" not in values:  # they are still hardware
            self.conf.settings |= {key: Setting(it, place) for key, it in _stated(values).items()}


def _values(line: str, pair: re.Pattern[str] = _PAIR, shown: bool = False) -> dict[str, str]:
    """Of two values the last counts, but scontrol ends a node with whatever people typed."""
    pairs = pair.findall(line)[:: -1 if shown else 1]
    values = {key.lower(): quoted or bare for key, quoted, bare in pairs}
    if "feature" in values and "nodename" in values:
        values["features"] = values.pop("feature")
    return values


def _stated(values: dict[str, str]) -> dict[str, str]:
    return {key: text for key, text in values.items() if text not in _UNSET}


def _typed_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined where they end in a backslash."""
    start, parts = 0, list[str]()
    for number, match in matches_by_line(_LINE, text):
        if parts and (number > start + len(parts) or len(parts) > MAX_LINES):
            yield start, "".join(parts).strip()
            parts = []
        line = re.split(r"(?<!\\)#", match[0], maxsplit=1)[0].replace("\\#", "#").rstrip()
        start = start if parts else number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield start, "".join(parts).strip()
            parts = []
    if parts:
        yield start, "".join(parts).strip()


def _shown_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each node or partition as one line."""
    for number, match in matches_by_line(_SHOWN, text):
        yield number, match[0].strip()
