"""Slurm's limits on QOS and associations, as `Limit`s that all hold at once.

Slurm takes each limit, and each TRES of it, from the first of these that sets it: the partition's
QOS, the job's QOS, the associations. The flag OverPartQOS swaps the first two. So the scope of a
`Limit` leaves out the partitions and QOS in which another takes its place.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from queuewright.formats.clusters.slurm_conf import SlurmConf
from queuewright.formats.slurm_settings import values
from queuewright.formats.slurm_settings.accounts import ROOT, Tree
from queuewright.formats.slurm_settings.records import (
    LIMIT_COLUMNS,
    ONE_TRES_COLUMNS,
    OTHER_LIMIT_COLUMNS,
    Record,
)
from queuewright.formats.slurm_settings.scheduler import partition_qos, partitions_that_allow
from queuewright.model.rules import Amounts, Limit, Scope

Names = frozenset[str]
Per = tuple[Literal["user", "account"], ...]
Most = tuple[tuple[str, int], ...]
"""Pairs of a TRES, or "jobs", and its amount."""
Where = tuple[Names, Names]
"""Partitions and QOS, as in a `Scope`."""

_NONE: Names = frozenset()
_PER_IN_QOS: Mapping[str, Per] = {"PU": ("user",), "PA": ("account",)}


def limits_of(
    tree: Tree, qos: Mapping[str, Record], conf: SlurmConf, not_modelled: list[str]
) -> tuple[Limit, ...]:
    records = (*qos.values(), *tree.accounts.values(), *tree.users.values())
    not_modelled += [
        column
        for column in OTHER_LIMIT_COLUMNS
        if any(record.cells.get(column, "") not in ("", "-1") for record in records)
    ]
    resolver = _Resolver(qos, conf, not_modelled)
    return (*resolver.of_qos(), *resolver.of_accounts(tree), *resolver.of_users(tree))


class _Resolver:
    def __init__(self, qos: Mapping[str, Record], conf: SlurmConf, not_modelled: list[str]) -> None:
        self._conf, self._not_modelled = conf, not_modelled
        flags = {name: values.words(record["Flags"]) for name, record in qos.items()}
        self._qos, self._partitions = frozenset(qos), frozenset(conf.partitions)
        self._over_partition = frozenset(name for name in qos if "overpartqos" in flags[name])
        self._partitions_of: defaultdict[str, Names] = defaultdict(frozenset)
        for partition, name in partition_qos(conf).items():
            self._partitions_of[name] |= {partition}
        # The amounts of a Relative QOS are percentages.
        self._qos_limits = {
            name: self._read(record)
            for name, record in qos.items()
            if "relative" not in flags[name]
        }
        self._setters: defaultdict[tuple[str, str], Names] = defaultdict(frozenset)
        for name, limits in self._qos_limits.items():
            for column, tres in limits:
                self._setters[column, tres] |= {name}
        self._setters["MaxJobs", "jobs"] = (
            self._setters["MaxJobsPU", "jobs"] | self._setters["MaxJobsPA", "jobs"]
        )
        self._in_partitions: defaultdict[tuple[str, str], Names] = defaultdict(frozenset)
        for limit, setters in self._setters.items():
            self._in_partitions[limit] = _NONE.union(*map(self._partitions_of.__getitem__, setters))

    def of_qos(self) -> Iterator[Limit]:
        for name, limits in self._qos_limits.items():
            own = self._partitions_of[name]
            # Elsewhere, a job comes under it by asking for it.
            others = partitions_that_allow(self._conf, name) - own if own else self._partitions
            places: defaultdict[tuple[str, Where], Most] = defaultdict(tuple)
            for limit, amount in limits.items():
                wheres = []
                if own:
                    first = self._setters[limit] & self._over_partition - {name}
                    wheres.append(self._where(own, _NONE, self._qos, first))
                if others or not own:
                    first = _NONE if name in self._over_partition else self._in_partitions[limit]
                    wheres.append(self._where(others, first, frozenset([name]), _NONE, exact=True))
                for where in filter(None, wheres):
                    places[limit[0], where] += ((limit[1], amount),)
            for (column, where), most in places.items():
                yield _limit(column, most, _PER_IN_QOS.get(column[-2:], ()), where)

    def of_accounts(self, tree: Tree) -> Iterator[Limit]:
        """Grp limits, which count the jobs of every account further down."""
        inside: defaultdict[str, set[str]] = defaultdict(set)
        for name, lineage in tree.lineage.items():
            for above in lineage:
                inside[above].add(name)
        alike: defaultdict[tuple[str, Where, Most], set[str]] = defaultdict(set)
        for name, record in sorted(tree.accounts.items()):
            limits = {key: n for key, n in self._read(record).items() if key[0].startswith("Grp")}
            for column, where, most in self._placed(limits, self._partitions):
                if name == ROOT:
                    yield _limit(column, most, (), where)
                elif len(inside[name]) > 1:
                    yield _limit(column, most, (), where, accounts=frozenset(inside[name]))
                else:
                    alike[column, where, most].add(name)
        for (column, where, most), names in alike.items():
            yield _limit(column, most, ("account",), where, accounts=frozenset(names))

    def of_users(self, tree: Tree) -> Iterator[Limit]:
        """A user's own Grp limits in an account, and the MaxJobs that is handed down to there."""
        partitions: defaultdict[tuple[str, str], Names] = defaultdict(frozenset)
        for user, account, partition in tree.users:
            partitions[user, account] |= {partition}
        alike: defaultdict[tuple[str, Where, Most], set[tuple[str, str]]] = defaultdict(set)
        for (user, account, partition), record in sorted(tree.users.items()):
            limits = self._read(record)
            limits |= self._read_column(tree.inherited(record, "MaxJobs"), "MaxJobs")
            # An association with a partition takes the place of the general one there.
            used_in = self._partitions - partitions[user, account]
            if partition or used_in or not self._partitions:
                for key in self._placed(limits, frozenset([partition]) if partition else used_in):
                    alike[key].add((user, account))
        grid = _Grid(set(partitions))
        for (column, where, most), pairs in alike.items():
            for users, accounts in grid.cover(pairs):
                yield _limit(column, most, ("user", "account"), where, users, accounts)

    def _placed(
        self, limits: Mapping[tuple[str, str], int], partitions: Names
    ) -> list[tuple[str, Where, Most]]:
        """An association's limits, by where no QOS takes their place."""
        places: defaultdict[tuple[str, Where], Most] = defaultdict(tuple)
        for limit, amount in sorted(limits.items()):
            setters, overridden = self._setters[limit], self._in_partitions[limit]
            if where := self._where(partitions, overridden, self._qos, setters):
                places[limit[0], where] += ((limit[1], amount),)
        return [(column, where, most) for (column, where), most in places.items()]

    def _where(
        self,
        partitions: Names,
        but_partitions: Names,
        qos: Names,
        but_qos: Names,
        exact: bool = False,
    ) -> Where | None:
        """None if nothing is left. All partitions are written as none, and so are all QOS."""
        if (partitions and partitions <= but_partitions) or (qos and qos <= but_qos):
            return None
        if partitions & but_partitions or but_qos:
            self._not_modelled.append("jobs that count towards a limit that their QOS overrides")
            partitions, qos = partitions - but_partitions, qos - but_qos
        return (
            _NONE if partitions == self._partitions else partitions,
            _NONE if qos == self._qos and not exact else qos,
        )

    def _read(self, record: Record) -> dict[tuple[str, str], int]:
        limits: dict[tuple[str, str], int] = {}
        for column in (*ONE_TRES_COLUMNS, *LIMIT_COLUMNS):
            if record.cells.get(column):
                limits |= self._read_column(record, column)
        return limits

    def _read_column(self, record: Record, column: str) -> dict[tuple[str, str], int]:
        name, tres = ONE_TRES_COLUMNS.get(column, (column, "jobs" if "Jobs" in column else ""))
        if record.kind == "qos" and name == "MaxJobs":
            name = "MaxJobsPU"
        amounts = record.read(
            column,
            lambda text: values.amounts(f"{tres}={text}" if tres else text),
            dict[str, int](),
        )
        for tres in list(amounts):
            if not (tres in ("cpu", "gres/gpu") if "RunMins" in name else _can_hold(tres)):
                self._not_modelled.append(f"{name}={tres}")
                del amounts[tres]
        return {(name, tres): amount for tres, amount in amounts.items()}


def _can_hold(tres: str) -> bool:
    return tres == "jobs" or values.is_modelled(tres)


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
            yield _NONE, _NONE
            return
        accounts = frozenset(a for a in {a for _, a in pairs} if self._of_account[a] <= pairs)
        rest = {(user, account) for user, account in pairs if account not in accounts}
        users = frozenset(u for u in {u for u, _ in rest} if self._of_user[u] <= pairs)
        if accounts:
            yield _NONE, accounts
        if users:
            yield users, _NONE
        by_account = defaultdict(set)
        for user, account in sorted(rest):
            if user not in users:
                by_account[account].add(user)
        for account, some in by_account.items():
            yield frozenset(some), frozenset([account])


def _limit(
    column: str, most: Most, per: Per, where: Where, users: Names = _NONE, accounts: Names = _NONE
) -> Limit:
    of = dict(most).get
    if "RunMins" in column:
        in_seconds = {tres: minutes * 60 for tres, minutes in most}.get
        amounts = Amounts(cpu_run_s=in_seconds("cpu"), gpu_run_s=in_seconds("gres/gpu"))
    else:
        typed = {tres.removeprefix("gres/gpu:"): count for tres, count in most if ":" in tres}
        amounts = Amounts(of("jobs"), of("node"), of("cpu"), of("mem"), of("gres/gpu"), typed)
    scope = Scope(users, accounts, *where)
    return Limit(most=amounts, per=per, scope=scope, evidence=f"sacctmgr: {column}")
