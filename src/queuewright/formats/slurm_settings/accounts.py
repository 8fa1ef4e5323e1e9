"""The tree of associations, and the QOS."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from queuewright.errors import InputError
from queuewright.formats.slurm_settings import values
from queuewright.formats.slurm_settings.records import Record
from queuewright.formats.slurm_settings.values import whole, words
from queuewright.model.slurm import Association, Preemption, Qos

ROOT = "root"
MAX_DEPTH = 50
_USE_PARENT = ("parent", str(2**31 - 1))
_OTHER_QOS_FLAGS = ("EnforceUsageThreshold", "NoDecay", "Relative", "UsageFactorSafe")
_CURE = "Save `sacctmgr -P show assoc tree`."


@dataclass(frozen=True)
class Tree:
    accounts: dict[str, Record]
    users: dict[tuple[str, str, str], Record]
    """By user, account and partition, which is "" for any."""
    lineage: dict[str, tuple[str, ...]]
    """Each account, then its parent, and so on up to the root."""

    def inherited(self, record: Record, column: str) -> Record:
        """The nearest association, from this one up, that sets the column."""
        above = (self.accounts.get(name) for name in self.lineage[_account(record)])
        return next((it for it in (record, *above) if it and it[column] not in ("", "-1")), record)


def tree_of(records: Sequence[Record], not_modelled: list[str]) -> Tree:
    accounts, users = {}, {}
    for record in records:
        if user := record.name("User"):
            users[user, _account(record), record.name("Partition")] = record
        else:
            accounts[_account(record)] = record
    parents = _parents(list(accounts.values()), not_modelled)
    names = dict.fromkeys((ROOT, *map(_account, records)))
    if names.keys() - {ROOT, *accounts}:
        not_modelled.append("the shares and limits of accounts (only their users were listed)")
    lineage = {}
    for name in names:
        line = [name]
        while line[-1] != ROOT:
            line.append(parents.get(line[-1], ROOT))
            if line[-1] not in names:
                cause = f"Its parent {line[-1][:80]!r} is not listed."
                raise InputError(f"{accounts[line[-2]].place}: {cause} {_CURE}")
            if len(line) > MAX_DEPTH:
                cause = f"Its parents do not lead to root within {MAX_DEPTH} steps."
                raise InputError(f"{accounts[name].place}: {cause} {_CURE}")
        lineage[name] = tuple(line)
    return Tree(accounts, users, lineage)


def _account(record: Record) -> str:
    return record.needed("Account").lower()


def _parents(accounts: Sequence[Record], not_modelled: list[str]) -> dict[str, str]:
    below_root = [record for record in accounts if _account(record) != ROOT]
    if all(record["ParentName"] for record in below_root):
        return {_account(record): record.name("ParentName").lower() for record in below_root}
    if any(record.cells["Account"].startswith(" ") for record in below_root):
        return dict(_by_indent(below_root))
    # Each account is followed by those inside it, and nothing marks the last of them. But
    # siblings are sorted, by name or by path, so that any other order proves a deeper tree.
    names = [_account(record) for record in below_root]
    if names not in (sorted(names), sorted(names, key="{}/".format)):
        raise InputError(
            f"{below_root[0].file}: Some accounts lie inside others, and it does not say which."
            f" {_CURE}"
        )
    if len(names) > 1:
        not_modelled.append("ParentName (not given, so every account was put under root)")
    return {}


def _by_indent(accounts: Sequence[Record]) -> Iterator[tuple[str, str]]:
    above = [(-1, ROOT)]
    for record in accounts:
        indent = len(cell := record.cells["Account"]) - len(cell.lstrip())
        while above[-1][0] >= indent:
            above.pop()
        yield _account(record), above[-1][1]
        above.append((indent, _account(record)))


def associations_of(tree: Tree, not_modelled: list[str]) -> tuple[Association, ...]:
    def association(record: Record, user: str | None, parent: str) -> Association:
        priority = tree.inherited(record, "Priority").read("Priority", _count, 0)
        return Association(
            _account(record), user, parent, record.read("Share", _shares, 1), priority
        )

    by_partition: defaultdict[tuple[str, str], dict[str, Association]] = defaultdict(dict)
    for (user, account, partition), record in tree.users.items():
        by_partition[account, user][partition] = association(record, user, ROOT)
    if any(len(each) > 1 for each in by_partition.values()):
        not_modelled.append("Fairshare of one user's associations with several partitions")
    return (
        *(
            association(record, None, tree.lineage[name][1])
            for name, record in sorted(tree.accounts.items())
            if name != ROOT
        ),
        *(each[min(each)] for _, each in sorted(by_partition.items())),
    )


def _count(text: str) -> int:
    return max(whole(text, least=-1), 0)


def _shares(text: str) -> int | Literal["parent"]:
    return "parent" if text.lower().removesuffix(".0") in _USE_PARENT else whole(text)


def qos_of(record: Record, preemption: Preemption, not_modelled: list[str]) -> Qos:
    flags = words(record.name("Flags"))
    not_modelled += [f"QOS Flags={flag}" for flag in _OTHER_QOS_FLAGS if flag.lower() in flags]
    mode = None
    if preemption.by != "none":
        times = ("GraceTime", "PreemptExemptTime")
        not_modelled += [f"QOS {column}" for column in times if record[column].strip("0:")]
    if preemption.by == "qos" and words(record["PreemptMode"]) - {"cluster", "off", "within"}:
        mode = record.read("PreemptMode", values.preempt_mode, None)
    if preemption.by == "qos":
        others = values.other_preempt_modes(record["PreemptMode"])
        not_modelled += [f"QOS PreemptMode={text}" for text in others]
    return Qos(
        priority=record.read("Priority", _count, 0),
        usage_factor=record.read("UsageFactor", values.factor, 1.0),
        preempts=frozenset(name.lstrip("+") for name in words(record.name("Preempt"))),
        preempt_mode=mode,
        no_reserve="noreserve" in flags,
    )
