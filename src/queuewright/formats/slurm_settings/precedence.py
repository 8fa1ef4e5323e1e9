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


class Queues(NamedTuple):
    partitions: Names = _NO_NAMES
    qos: Names = _NO_NAMES


class Where(NamedTuple):
    counted: Queues
    """The jobs that count towards a limit. No names stand for all."""
    exempt: Queues
    """Those for which another limit takes its place."""


class Precedence:
    def __init__(
        self,
        conf: SlurmConf,
        kinds_of_qos: Mapping[str, Collection[Kind]],
        over_partition: Names,
    ) -> None:
        self._conf, self._over_partition = conf, over_partition
        self.partitions, self._qos = frozenset(conf.partitions), frozenset(kinds_of_qos)
        self._partition_qos = partition_qos(conf)
        setters = defaultdict(set)
        for name, kinds in kinds_of_qos.items():
            for kind in kinds:
                setters[kind].add(name)
                if kind.column in ("MaxJobsPU", "MaxJobsPA"):
                    setters[Kind("MaxJobs", "jobs")].add(name)
        self._overridden = defaultdict(
            Queues,
            {kind: Queues(self._under(names), frozenset(names)) for kind, names in setters.items()},
        )

    def of_qos(self, name: str, kind: Kind) -> Iterator[Where]:
        """First as the QOS of partitions, then as one that jobs ask for in the others."""
        own, overridden = self._under({name}), self._overridden[kind]
        first = overridden.qos & (self._over_partition - {name})
        if own:
            yield from self._where(own, ANY, Queues(qos=first))

        others = partitions_that_allow(self._conf, name) - own if own else self.partitions
        first = _NO_NAMES if name in self._over_partition else overridden.partitions
        if others or not own:
            yield from self._where(others, frozenset([name]), Queues(partitions=first))

    def of_association(self, partitions: Names, kind: Kind) -> Iterator[Where]:
        return self._where(partitions, ANY, self._overridden[kind])

    def _under(self, qos: Collection[str]) -> Names:
        return frozenset(
            partition for partition, name in self._partition_qos.items() if name in qos
        )

    def _where(self, partitions: Names, qos: Names, exempt: Queues) -> Iterator[Where]:
        """Nowhere, if every job is exempt."""
        if (partitions and partitions <= exempt.partitions) or _NO_NAMES < self._qos <= exempt.qos:
            return
        counted = Queues(ANY if partitions == self.partitions else partitions, qos)
        yield Where(counted, exempt._replace(partitions=exempt.partitions & partitions))
