"""Slurm's limits on QOS and associations, as a few `Limit`s that all hold at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Literal, NamedTuple

from queuewright.formats.clusters.slurm_conf import SlurmConf
from queuewright.formats.slurm_settings import values
from queuewright.formats.slurm_settings.accounts import ROOT, Tree
from queuewright.formats.slurm_settings.precedence import ANY, Kind, Names, Precedence, Where
from queuewright.formats.slurm_settings.records import (
    LIMIT_COLUMNS,
    ONE_TRES_COLUMNS,
    OTHER_LIMIT_COLUMNS,
    Record,
)
from queuewright.model.rules import Amounts, Limit, Scope

Per = tuple[Literal["user", "account"], ...]

_PER_IN_QOS: Mapping[str, Per] = {"PU": ("user",), "PA": ("account",)}


class _Rule(NamedTuple):
    """A limit, apart from whose it is."""

    column: str
    where: Where
    most: tuple[tuple[str, int], ...]

    def limit(self, per: Per, users: Names = ANY, accounts: Names = ANY) -> Limit:
        if "RunMins" in self.column:
            of = {tres: minutes * 60 for tres, minutes in self.most}.get
            most = Amounts(cpu_run_s=of("cpu"), gpu_run_s=of("gres/gpu"))
        else:
            of = dict(self.most).get
            typed = {tres.partition(":")[2]: count for tres, count in self.most if ":" in tres}
            most = Amounts(of("jobs"), of("node"), of("cpu"), of("mem"), of("gres/gpu"), typed)
        scope, exempt = (
            Scope(users, accounts, *self.where.counted),
            Scope(ANY, ANY, *self.where.exempt),
        )
        return Limit(
            most=most, per=per, scope=scope, exempt=exempt, evidence=f"sacctmgr: {self.column}"
        )


def limits_of(
    tree: Tree, qos: Mapping[str, Record], conf: SlurmConf, not_modelled: list[str]
) -> tuple[Limit, ...]:
    records = (*qos.values(), *tree.accounts.values(), *tree.users.values())
    not_modelled += [
        column
        for column in OTHER_LIMIT_COLUMNS
        if any(record.cells.get(column, "") not in ("", "-1") for record in records)
    ]
    flags = {name: values.words(record["Flags"]) for name, record in qos.items()}
    # The amounts of a Relative QOS are percentages.
    in_qos = {
        name: {} if "relative" in flags[name] else _stated(record, not_modelled)
        for name, record in qos.items()
    }
    over_partition = frozenset(name for name in qos if "overpartqos" in flags[name])
    precedence = Precedence(conf, in_qos, over_partition)
    return (
        *(
            rule.limit(_PER_IN_QOS.get(rule.column[-2:], ()))
            for name, stated in in_qos.items()
            for rule in _rules(stated.items(), partial(precedence.of_qos, name))
        ),
        *_of_accounts(tree, precedence, not_modelled),
        *_of_users(tree, precedence, not_modelled),
    )


def _of_accounts(tree: Tree, precedence: Precedence, not_modelled: list[str]) -> Iterator[Limit]:
    """Grp limits, which count the jobs of every account further down."""
    inside = defaultdict(set)
    for name, lineage in tree.lineage.items():
        for above in lineage:
            inside[above].add(name)
    leaves = defaultdict(set)
    for name, record in sorted(tree.accounts.items()):
        stated = _stated(record, not_modelled).items()
        of_group = ((kind, amount) for kind, amount in stated if kind.column.startswith("Grp"))
        for rule in _rules(of_group, partial(precedence.of_association, precedence.partitions)):
            if name == ROOT:
                yield rule.limit(())
            elif len(inside[name]) > 1:
                yield rule.limit((), accounts=frozenset(inside[name]))
            else:
                leaves[rule].add(name)
    for rule, names in leaves.items():
        yield rule.limit(("account",), accounts=frozenset(names))


def _of_users(tree: Tree, precedence: Precedence, not_modelled: list[str]) -> Iterator[Limit]:
    """A user's own Grp limits in an account, and the MaxJobs that is handed down to there."""

    @cache  # thousands of users have the same
    def rules(stated: tuple[tuple[Kind, int], ...], partitions: Names) -> list[_Rule]:
        return _rules(stated, partial(precedence.of_association, partitions))

    # Slurm matches an association's partition in any letter case.
    spelled = {name.lower(): name for name in precedence.partitions}
    own_partitions = defaultdict(set)
    for user, account, partition in tree.users:
        own_partitions[user, account].add(spelled.get(partition.lower(), partition))
    holders = defaultdict(set)
    for (user, account, partition), record in sorted(tree.users.items()):
        stated = _stated(record, not_modelled)
        stated |= _stated(tree.inherited(record, "MaxJobs"), not_modelled, ["MaxJobs"])
        if partition:
            used_in = frozenset([spelled.get(partition.lower(), partition)])
        else:
            used_in = precedence.partitions - own_partitions[user, account]
        if used_in or not precedence.partitions:
            for rule in rules(tuple(stated.items()), used_in):
                holders[rule].add((user, account))
    grid = _Grid(set(own_partitions))
    for rule, pairs in holders.items():
        for users, accounts in grid.cover(pairs):
            yield rule.limit(("user", "account"), users, accounts)


def _rules(
    stated: Iterable[tuple[Kind, int]], wheres: Callable[[Kind], Iterable[Where]]
) -> list[_Rule]:
    """The TRES of a column stay together wherever they hold together."""
    together = defaultdict(list)
    for kind, amount in sorted(stated):
        for where in wheres(kind):
            together[kind.column, where].append((kind.tres, amount))
    return [_Rule(column, where, tuple(most)) for (column, where), most in together.items()]


def _stated(
    record: Record,
    not_modelled: list[str],
    columns: Iterable[str] = (*ONE_TRES_COLUMNS, *LIMIT_COLUMNS),
) -> dict[Kind, int]:
    stated = {}
    for column in filter(record.cells.get, columns):
        name, only = ONE_TRES_COLUMNS.get(column, (column, "jobs" if "Jobs" in column else ""))
        if record.kind == "qos" and name == "MaxJobs":
            name = "MaxJobsPU"
        amounts = record.read(column, partial(_amounts, only), dict[str, int]())
        for tres, amount in amounts.items():
            if "RunMins" in name:
                fits = tres in ("cpu", "gres/gpu")
            else:
                fits = tres == "jobs" or values.is_modelled(tres)
            if fits:
                stated[Kind(name, tres)] = amount
            else:
                not_modelled.append(f"{name}={tres}")
    return stated


def _amounts(only_tres: str, text: str) -> dict[str, int]:
    if only_tres == "jobs":
        return {"jobs": jobs} if (jobs := values.whole(text, least=-1)) >= 0 else {}
    return values.amounts(f"{only_tres}={text}" if only_tres else text)


class _Grid:
    """The pairs of a user and an account that exist. A scope may take in any that do not."""

    def __init__(self, pairs: set[tuple[str, str]]) -> None:
        self._count = len(pairs)
        self._of_user: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        self._of_account: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        for user, account in pairs:
            self._of_user[user].add((user, account))
            self._of_account[account].add((user, account))

    def cover(self, pairs: set[tuple[str, str]]) -> Iterator[tuple[Names, Names]]:
        """A few scopes, as users and accounts, that take in these pairs and no others."""
        if len(pairs) == self._count:
            yield ANY, ANY
            return
        accounts = frozenset(a for a in {a for _, a in pairs} if self._of_account[a] <= pairs)
        rest = {(user, account) for user, account in pairs if account not in accounts}
        users = frozenset(u for u in {u for u, _ in rest} if self._of_user[u] <= pairs)
        if accounts:
            yield ANY, accounts
        if users:
            yield users, ANY
        by_account = defaultdict(set)
        for user, account in sorted(rest):
            if user not in users:
                by_account[account].add(user)
        for account, some in by_account.items():
            yield frozenset(some), frozenset([account])
