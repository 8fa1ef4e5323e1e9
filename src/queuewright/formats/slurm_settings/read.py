"""Tell files of settings apart, and put together what they say."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from queuewright.errors import InputError
from queuewright.formats.clusters.files import AnyPath, text_of
from queuewright.formats.clusters.slurm_conf import ConfReader, SlurmConf
from queuewright.formats.slurm_settings import scheduler
from queuewright.formats.slurm_settings.accounts import associations_of, qos_of, tree_of
from queuewright.formats.slurm_settings.keys import KEYS
from queuewright.formats.slurm_settings.limits import limits_of
from queuewright.formats.slurm_settings.periods import periods_of
from queuewright.formats.slurm_settings.records import (
    DUMP,
    RESERVATIONS,
    Record,
    holds_records,
    records_in,
)
from queuewright.model.rules import Rules
from queuewright.model.slurm import Settings

_GLOBAL_KEYS = (
    *(name for name, key in KEYS.items() if not key.is_option),
    *("clustername", "slurmctldhost", "controlmachine", "schedulerparameters", "selecttype"),
    "accountingstorageenforce",
)
_CONF_LINE = re.compile(
    rf"(?im)^[ \t]*+(?:(?:{'|'.join(_GLOBAL_KEYS)}|partitionname)[ \t]*+=|include[ \t]++[^=\s])"
)
_TABLE_HEADER = re.compile(r"(?im)^(?:Cluster|Name|Account)\|")


def is_settings(path: AnyPath) -> bool:
    """Whether the file holds settings, and nothing about nodes or which partition has them."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on some names)
        return False
    text = text_of(path)
    if not _CONF_LINE.search(text):
        return holds_records(text)
    reader = ConfReader()
    reader.read(text, os.fspath(path))
    return _has_priorities(reader.conf) and not (reader.conf.nodes or reader.conf.partitions)


def read_settings(
    paths: Iterable[AnyPath], *, timezone: str | None = None, epoch_s: int | None = 0
) -> Settings:
    """What the files say, the later counting. Those that hold only hardware are passed over.

    Dates are in `timezone`, by default this machine's. `epoch_s` is the history's.
    """
    conf, records = _gathered(paths)
    associations, qos_records, periods = (
        _of_one_cluster([record for record in records if record.kind in kinds], conf)
        for kinds in (("association",), ("qos",), ("event", "reservation"))
    )
    not_modelled: list[str] = []
    slurm = scheduler.scheduler_of(conf, not_modelled)
    tree = tree_of(associations, not_modelled)
    qos = {record.needed("Name").lower(): record for record in qos_records}
    slurm = replace(
        slurm,
        associations=associations_of(tree, not_modelled),
        qos={name: qos_of(record, slurm.preemption, not_modelled) for name, record in qos.items()},
    )

    rules = Rules(exclusive=scheduler.exclusive_partitions(conf))
    if scheduler.enforces_limits(conf) or not _has_priorities(conf):
        rules = replace(rules, limits=limits_of(tree, qos, conf, not_modelled))
    if epoch_s is not None:
        outages, reservations = periods_of(periods, timezone, epoch_s, not_modelled)
        rules = replace(rules, outages=outages, reservations=reservations)
    elif periods:
        not_modelled.append("node events and reservations (the history has no dates)")
    return Settings(
        slurm,
        rules,
        has_priorities=_has_priorities(conf),
        not_modelled=tuple(sorted(set(not_modelled), key=str.lower)),
    )


def _gathered(paths: Iterable[AnyPath]) -> tuple[SlurmConf, list[Record]]:
    reader = ConfReader()
    records: list[Record] = []
    for file in _files(paths):
        if os.path.realpath(file) in reader.included:
            continue
        text = text_of(file)
        is_conf = _CONF_LINE.search(text)
        kinds = (is_conf, _TABLE_HEADER.search(text), DUMP.search(text), RESERVATIONS.search(text))
        if sum(map(bool, kinds)) > 1:
            raise InputError(
                f"{file}: It mixes the output of different commands. Give each a file of its own."
            )
        if is_conf:
            reader.read(text, file)
        else:
            records += records_in(text, file) or []
    return reader.conf, records


def _files(paths: Iterable[AnyPath]) -> Iterator[str]:
    """A folder stands for the slurm.conf in it."""
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112
            yield os.fspath(path)
        elif (conf := Path(path, "slurm.conf")).exists():
            yield str(conf)


def _has_priorities(conf: SlurmConf) -> bool:
    return not conf.settings.keys().isdisjoint(_GLOBAL_KEYS)


def _of_one_cluster(records: Sequence[Record], conf: SlurmConf) -> Sequence[Record]:
    """One database may serve several clusters."""
    clusters = {record["Cluster"].lower() for record in records} - {""}
    if len(clusters) < 2:
        return records
    setting = conf.settings.get("clustername")
    if not setting or setting.text.lower() not in clusters:
        raise InputError(
            f"{records[-1].file}: There are rows of {', '.join(sorted(clusters))[:200]}."
            " Give the slurm.conf of one of them too, or add cluster=NAME to sacctmgr's command."
        )
    return [record for record in records if record["Cluster"].lower() in ("", setting.text.lower())]
