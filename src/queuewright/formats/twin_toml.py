"""`twin.toml`: a twin as a file that people read and edit. What is left out has its default."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from datetime import date, datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import tomli_w
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from queuewright.errors import InputError
from queuewright.formats.clock import is_zone
from queuewright.formats.clusters.cluster_toml import MAX_TOML_MB, cluster_from, document_of
from queuewright.formats.clusters.files import placed, text_of
from queuewright.formats.output import atomic_output
from queuewright.model.cluster import MAX_NODES
from queuewright.model.hostlist import fold, is_host_name, names_in
from queuewright.model.policy import Backfill
from queuewright.model.rules import MAX_SECONDS, Amounts, Rules, Scope
from queuewright.model.slurm import Slurm
from queuewright.model.twin import Twin, twin_policy

VERSION = 1
_HEADER = (
    "# A Queuewright twin: rules under which a replay behaves like the site. Edit it freely.\n\n"
)
_PERIODS = ("limits", "outages", "reservations")
_DATES = range(0, 253_402_000_000)  # to the year 9999

Table = dict[str, Any]


@dataclass(frozen=True)
class _Head:
    version: int
    scheduler: Literal["slurm", "easy", "conservative", "none"] = "slurm"
    holds: bool = False
    hold_spell_s: Annotated[int, Field(ge=1, le=MAX_SECONDS)] = 600
    epoch_s: Annotated[int, Field(ge=0, le=MAX_SECONDS)] | Literal["unknown"] = 0
    timezone: str = "UTC"
    notes: tuple[str, ...] = ()
    cluster: Table = field(default_factory=dict)


@dataclass(frozen=True)
class _File(Rules, Slurm, _Head):
    __pydantic_config__ = ConfigDict(extra="forbid")


def write_twin(twin: Twin, path: str | os.PathLike[str]) -> None:
    head = {"version": VERSION, "scheduler": twin.policy.backfill.name.lower(), "holds": twin.holds}
    head |= {"hold_spell_s": twin.hold_spell_s} if twin.holds else {}
    clock = {
        "epoch_s": "unknown" if twin.epoch_s is None else twin.epoch_s,
        "timezone": twin.timezone,
    }
    rules = _plain(twin.cluster.rules)
    for name in set(_PERIODS) & rules.keys():
        rules[name] = [_for_people(entry, twin) for entry in rules[name]]
    parts = (
        head | clock | {"notes": list(twin.notes), "exclusive": rules.pop("exclusive", [])},
        _plain(twin.policy.slurm),
        {"cluster": document_of(twin.cluster)},
    )
    text = "\n".join(tomli_w.dumps(part) for part in parts if part)
    for name, entries in rules.items():  # tomli-w would put the shorter ones on one line
        text += "".join(f"\n[[{name}]]\n{_with_dotted_keys(entry)}" for entry in entries)
    with atomic_output(path) as draft:
        draft.write_text(_HEADER + _with_short_lists(text), encoding="utf-8")


def read_twin(path: str | os.PathLike[str]) -> Twin:
    text, name = text_of(path), os.fspath(path)
    with placed(name):
        document = _document(text)
        head = {key: value for key, value in document.items() if key in ("epoch_s", "version")}
        epoch_s = _validated(head).epoch_s
        for kind in _PERIODS:
            if isinstance(entries := document.get(kind), list):
                document[kind] = [
                    _for_the_model(e, kind, i, epoch_s) for i, e in enumerate(entries)
                ]
        file = _validated(document)
        if not file.cluster or not is_zone(file.timezone):
            raise InputError("It needs a [cluster] with nodes, and a timezone such as Europe/Oslo.")
    cluster = cluster_from(file.cluster, os.path.basename(name))  # noqa: PTH119
    rules, slurm = Rules(**_part(file, Rules)), Slurm(**_part(file, Slurm))
    known = {node.name for node in cluster.nodes}
    for kind in ("outages", "reservations"):
        for number, entry in enumerate(getattr(rules, kind), start=1):
            if entry.nodes and entry.nodes.isdisjoint(known):
                stray = min(entry.nodes)
                raise InputError(f"{name}: {kind} #{number} names {stray}, which [cluster] lacks.")
    return Twin(
        replace(cluster, rules=rules),
        twin_policy(slurm, Backfill[file.scheduler.upper()]),
        file.holds,
        file.hold_spell_s,
        file.notes,
        None if epoch_s == "unknown" else epoch_s,
        file.timezone,
    )


def _part(file: _File, kind: type) -> Table:
    return {each.name: getattr(file, each.name) for each in fields(kind)}


def _document(text: str) -> Table:
    if len(text) > MAX_TOML_MB * 10**6:
        raise InputError(f"It is larger than {MAX_TOML_MB} MB.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not TOML: {error}. `qw calibrate` writes a twin.") from error
    if "version" not in document or "cluster" not in document:
        raise InputError(
            "It is not a twin, which has a version and a [cluster]. See `qw calibrate`."
        )
    if document["version"] != VERSION:
        raise InputError(f"This release reads twins of version {VERSION}. Upgrade Queuewright.")
    return document


def _validated(document: Table) -> _File:
    try:
        return TypeAdapter(_File).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
        path = (key for key in fault["loc"] if key not in ("most", "scope"))
        where = " ".join(f"#{key + 1}" if isinstance(key, int) else key for key in path)
        cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "unexpected_keyword_argument":
            close = get_close_matches(str(fault["loc"][-1])[:80], _keys(), n=1)
            cause = "There is no such key" + (f". Did you mean {close[0]}" if close else "")
        raise InputError(f"{where[:200]}: {cause}.") from error


def _keys() -> set[str]:
    schema = TypeAdapter(_File).json_schema()
    return {key for table in (schema, *schema["$defs"].values()) for key in table["properties"]}


def _plain(value: Any) -> Any:
    """As TOML's types, without the fields that have their defaults."""
    if is_dataclass(value):
        return {
            f.name: _plain(getattr(value, f.name))
            for f in fields(value)
            if getattr(value, f.name)
            != (f.default if f.default_factory is MISSING else f.default_factory())
        }
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, frozenset | tuple):
        return [_plain(each) for each in (value if isinstance(value, tuple) else sorted(value))]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _for_people(entry: Table, twin: Twin) -> Table:
    """With dates, host lists, and a limit's amounts and scope among its own keys."""
    flat: Table = entry.pop("most", {}) | entry.pop("scope", {}) | entry
    for key in {"start", "end"} & flat.keys():
        if twin.epoch_s is not None and flat[key] + twin.epoch_s in _DATES:
            flat[key] = datetime.fromtimestamp(flat[key] + twin.epoch_s, ZoneInfo(twin.timezone))
    if isinstance(nodes := flat.get("nodes"), list) and all(map(is_host_name, nodes)):
        flat["nodes"] = fold(nodes)
    return flat


def _for_the_model(entry: object, kind: str, number: int, epoch_s: int | str) -> object:
    if not isinstance(entry, dict):
        return entry
    with placed(f"{kind} #{number + 1}"):
        for key in ("start", "end"):
            if isinstance(time := entry.get(key), date):
                if not (isinstance(time, datetime) and time.tzinfo and isinstance(epoch_s, int)):
                    raise InputError(
                        f"{key} needs a time and its zone, as in 2026-01-28T07:00:00+01:00,"
                        " or seconds where the history has no dates."
                    )
                entry[key] = int(time.timestamp()) - epoch_s
        if kind == "reservations" and not entry.get("nodes"):
            raise InputError("It needs nodes.")
        if kind == "limits":
            if entry.keys() & {"most", "scope"} or entry.keys().isdisjoint(vars(Amounts())):
                raise InputError(f"It needs one of {', '.join(vars(Amounts()))}.")
            for name, part in (("most", Amounts), ("scope", Scope)):
                entry[name] = {f.name: entry.pop(f.name) for f in fields(part) if f.name in entry}
        elif isinstance(entry.get("nodes"), str):
            entry["nodes"] = names_in([entry["nodes"]], MAX_NODES)[0]
    return entry


def _with_dotted_keys(entry: Table) -> str:
    def line(key: str, value: object) -> str:
        if not isinstance(value, dict):
            return tomli_w.dumps({key: value})
        return "".join(f"{key}.{tomli_w.dumps({k: v})}" for k, v in value.items())

    return "".join(line(key, value) for key, value in entry.items())


def _with_short_lists(text: str) -> str:
    def joined(found: re.Match[str]) -> str:
        line = " = [" + ", ".join(item.strip()[:-1] for item in found[1].split("\n")[:-1]) + "]"
        return line if len(line) < 80 else found[0]

    return re.sub(r' = \[\n((?: {4}".*",\n)++)\]', joined, text)
