"""Where each of Slurm's limits holds.

Slurm takes each limit, and each TRES of it, from the first of these that sets it: the partition's
QOS, the job's QOS, the associations. The flag OverPartQOS swaps the first two.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from queuewright.formats.clusters.slurm_conf import SlurmConf
from queuewright.formats.slurm_settings.scheduler import partition_qos, partitions_that_allow

Names = frozenset[str]
ANY: Names = frozenset()
_NO_NAMES: Names = frozenset()


class Kind(NamedTuple):
    """One limit can take the place of another of its kind."""

    column: str
    tres: str
    """Or "jobs"."""


class Where(NamedTuple):
    partitions: Names
    qos: Names


class Precedence:
    def __init__(
        self,
        conf: SlurmConf,
        kinds_of_qos: Mapping[str, Collection[Kind]],
        over_partition: Names,
        not_modelled: list[str],
    ) -> None:
        self._conf, self._over_partition, self._not_modelled = conf, over_partition, not_modelled
        self.partitions, self._qos = frozenset(conf.partitions), frozenset(kinds_of_qos)
        self._partition_qos = partition_qos(conf)
        setters = defaultdict(set)
        for name, kinds in kinds_of_qos.items():
            for kind in kinds:
                setters[kind].add(name)
                if kind.column in ("MaxJobsPU", "MaxJobsPA"):
                    setters[Kind("MaxJobs", "jobs")].add(name)
        self._overridden = defaultdict(
            lambda: Where(_NO_NAMES, _NO_NAMES),
            {kind: Where(self._under(names), frozenset(names)) for kind, names in setters.items()},
        )

    def of_qos(self, name: str, kind: Kind) -> Iterator[Where]:
        """First as the QOS of partitions, then as one that jobs ask for in the others."""
        own, overridden = self._under({name}), self._overridden[kind]
        first = overridden.qos & (self._over_partition - {name})
        if own and (qos := self._without(self._qos, first, self._qos)) is not None:
            yield Where(ANY if own == self.partitions else own, qos)

        others = partitions_that_allow(self._conf, name) - own if own else self.partitions
        first = _NO_NAMES if name in self._over_partition else overridden.partitions
        partitions = self._without(others, first, self.partitions)
        if partitions is not None and (others or not own):
            yield Where(partitions, frozenset([name]))

    def of_association(self, partitions: Names, kind: Kind) -> Iterator[Where]:
        overridden = self._overridden[kind]
        left = self._without(partitions, overridden.partitions, self.partitions)
        qos = self._without(self._qos, overridden.qos, self._qos)
        if left is not None and qos is not None:
            yield Where(left, qos)

    def _under(self, qos: Collection[str]) -> Names:
        return frozenset(
            partition for partition, name in self._partition_qos.items() if name in qos
        )

    def _without(self, names: Names, overridden: Names, everything: Names) -> Names | None:
        """As in a `Scope`, or None if nothing is left."""
        if names.isdisjoint(overridden):
            return ANY if names == everything else names
        if left := names - overridden:
            self._not_modelled.append("jobs that count towards a limit that their QOS overrides")
        return left or None
