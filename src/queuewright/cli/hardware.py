"""The options that say which site to replay, and what to change in it."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter

from queuewright.errors import InputError

if TYPE_CHECKING:
    from queuewright.analysis.comparison import Variant
    from queuewright.model.cluster import Cluster
    from queuewright.model.history import History
    from queuewright.model.policy import Policy
    from queuewright.model.slurm import Settings
    from queuewright.model.twin import Twin

TwinFile = Annotated[Path | None, Parameter(group="The cluster", help="A twin from qw calibrate.")]


class Site(NamedTuple):
    history: "History"
    cluster: "Cluster | None"
    """The hardware that files describe."""
    settings: "Settings"
    twin: "Twin | None"

    @property
    def ruled(self) -> "Cluster | None":
        """With the rules that were given. None is the twin's cluster, or else the history's."""
        from queuewright.simulation.replay import with_rules

        return with_rules(self.history, self.cluster, self.twin, self.settings.rules)

    def policy(self, name: str | None) -> "Policy":
        """With no name, the twin's. `slurm` has the settings of the files, or else the twin's."""
        from queuewright.formats.policy_file import read_policy
        from queuewright.model.policy import Policy

        if self.twin and name in (None, "twin"):
            return self.twin.policy
        if name and name.endswith(".py"):
            return read_policy(Path(name))
        policy, given = Policy.of(name or "easy"), self.settings.has_priorities
        slurm = self.settings.slurm if given or not self.twin else self.twin.policy.slurm
        return replace(policy, slurm=slurm) if policy.uses_slurm else policy

    def anonymized(self) -> "Site":
        from queuewright.formats import Anonymizer
        from queuewright.simulation.columns import with_stand_in_users

        names, settings = Anonymizer(), self.settings
        history = self.history
        if self.twin:  # whose limits may name the stand-ins
            history = replace(history, jobs=with_stand_in_users(history.jobs))
        history, cluster = names.history(history), self.cluster and names.cluster(self.cluster)
        slurm, rules = names.slurm(settings.slurm), names.rules(settings.rules)
        settings = replace(settings, slurm=slurm, rules=rules, not_modelled=())
        return Site(history, cluster, settings, self.twin and names.twin(self.twin))


@Parameter(name="*", group="The cluster")
@dataclass(frozen=True)
class Hardware:
    cluster: tuple[Path, ...] = ()
    """Any file that qw cluster reads, or output of scontrol show config or sacctmgr. Repeat it."""

    def site(self, history: "History", twin: Path | None = None) -> Site:
        from queuewright.model.slurm import Settings

        site = Site(history, None, Settings(), None)
        if twin:
            from queuewright.formats.twin_toml import read_twin

            site = site._replace(twin=read_twin(twin))
        if self.cluster:
            from queuewright.formats.slurm_settings import is_settings, read_settings
            from queuewright.simulation.described import described_cluster

            files = [path for path in self.cluster if path.is_file() or path.is_dir()]  # no pipes
            settings = read_settings(files, timezone=history.timezone, epoch_s=history.epoch_s)
            hardware = [p for p in self.cluster if p not in files or not is_settings(p)]
            cluster = described_cluster(hardware, history) if hardware else None
            site = site._replace(cluster=cluster, settings=settings)
        return site


@Parameter(name="*", group="What if")
@dataclass(frozen=True)
class Changes:
    capacity: str | None = None
    """More or less hardware, such as 125%."""
    nodes: tuple[str, ...] = ()
    """More or fewer nodes of a GPU type or partition, such as h100:+8 or cpu:-4."""
    load: str | None = None
    """More or fewer jobs, such as 120%."""
    limit: tuple[str, ...] = ()
    """Another limit for each user, such as gpus=64, jobs=100 or cpus=none."""
    set: tuple[str, ...] = ()
    """Another value of a Slurm setting, such as PriorityWeightAge=5000 or bf_window=4320."""

    @property
    def words(self) -> str:
        shares = (
            f"{name} {text}" for name in ("capacity", "load") if (text := getattr(self, name))
        )
        return ", ".join([*shares, *self.nodes, *self.limit, *self.set])

    def applied(self, site: Site, policies: "list[Policy]") -> "list[Variant]":
        from queuewright.analysis.comparison import Variant

        if self.set and not any(policy.uses_slurm for policy in policies):
            raise InputError(
                "--set changes Slurm's settings, so it needs --twin or --policy slurm."
            )
        cluster, load = self._cluster(site), _share("--load", self.load) if self.load else 1.0
        return [Variant(self._policy(policy), cluster, load) for policy in policies]

    def _cluster(self, site: Site) -> "Cluster | None":
        from queuewright.simulation.replay import cluster_of

        if self.capacity is None and not self.nodes and not self.limit:
            return site.ruled
        cluster = site.ruled or (site.twin.cluster if site.twin else cluster_of(site.history))
        if self.capacity is not None:
            cluster = cluster.scaled(_share("--capacity", self.capacity))
        for text in self.nodes:
            if not (change := re.fullmatch(r"(.+):([+-][0-9]{1,9})", text.strip())):
                raise InputError(
                    f"--nodes takes a GPU type or partition and a change with its sign,"
                    f" such as h100:+8, not {text!r}."
                )
            cluster = cluster.with_nodes(change[1], int(change[2]))
        for text in self.limit:
            if not (
                most := re.fullmatch(r"\s*(\w+)\s*=\s*(?:([0-9]{1,15})|none)\s*", text.lower())
            ):
                raise InputError(
                    f"--limit takes a value such as gpus=64 or gpus=none, not {text!r}."
                )
            rules = cluster.rules.with_user_limit(most[1], int(most[2]) if most[2] else None)
            cluster = replace(cluster, rules=rules)
        return cluster

    def _policy(self, policy: "Policy") -> "Policy":
        if not (self.set and policy.uses_slurm):
            return policy
        from queuewright.formats.slurm_settings import with_setting
        from queuewright.model.policy import Backfill

        slurm = reduce(with_setting, self.set, policy.slurm)
        if slurm.backfill != policy.slurm.backfill and policy.backfill != Backfill.SLURM:
            raise InputError(
                "This twin does not backfill as Slurm does, so Slurm's backfill settings change"
                ' nothing. Calibrate with slurm.conf, or write scheduler = "slurm" in the twin.'
            )
        return replace(policy, slurm=slurm)


def _share(option: str, text: str) -> float:
    if not (percent := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*%\s*", text)):
        raise InputError(f"{option} takes a percentage, such as 125%, not {text!r}.")
    return float(percent[1]) / 100
