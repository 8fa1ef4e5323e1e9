"""Random names in place of a site's own, so that it can share a history or a report."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from random import SystemRandom
from typing import Literal

import polars as pl

from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.hostlist import expand
from queuewright.model.rules import Rules, Scope
from queuewright.model.slurm import Slurm
from queuewright.model.twin import Twin

Kind = Literal[
    "user", "account", "partition", "qos", "name", "reservation", "feature", "node", "switch",
    "job", "server", "state", "reason",
]  # fmt: skip

SOURCE = "an anonymized history"
NOTE = "Every name was replaced with a random one. GPU types, times and job numbers were kept."

# Inference offers nodes and partitions in the order of their names, so a replay needs it kept.
_IN_ORDER = ("node", "partition")
_WORDS: dict[Kind, str] = {"partition": "[^,]+", "feature": r"(?<![*0-9])[^&,|()\[\]\s*]+"}
"""Where a text lists several names: what one is. A count, as in `a100*2`, is none."""
_SLURMS_OWN: dict[Kind, str] = {
    "state": "BOOT_FAIL|CANCELLED|COMPLET(ED|ING)|CONFIGURING|DEADLINE|FAILED|NODE_FAIL|PENDING"
    "|OUT_OF_MEMORY|PREEMPTED|REQUEUE(D|_FED|_HOLD)|RESIZING|REVOKED|RUNNING|SPECIAL_EXIT"
    "|SUSPENDED|TIMEOUT",
    "reason": "(Assoc|QOS|Max|JobHeld|Partition|Invalid|Dependency)[A-Z][A-Za-z]+|Priority"
    "|Resources|Dependency|BeginTime|Licenses|Reservation|ReqNodeNotAvail|NodeDown|TimeLimit"
    "|Prolog|Cleaning|JobArrayTaskLimit|BadConstraints|NonZeroExitCode|OutOfMemory"
    "|AccountingPolicy|JobLaunchFailure",
}
_COLUMNS: dict[str, Kind] = {
    **{"user": "user", "account": "account", "partition": "partition", "qos": "qos"},
    **{"name": "name", "reservation": "reservation", "constraint": "feature"},
    **{"state": "state", "reason": "reason"},
}
# Slurm's 12, 12_3, 12_[4-9%2] and 12+0, or PBS's 12[3]. After a dot stands the server.
_JOB_NUMBER = r"^([0-9][-+_,:%\[\]0-9]*)(?:\.(.*))?$"
# Any other origin of a cluster may name its files.
_OUR_ORIGINS = re.compile(
    "(inferred from the most|assumed, as the|taken from the log's)[ %a-z0-9]*"
)
_LISTS_AT_ONCE = 50_000


class Anonymizer:
    """Gives a name the same pseudonym wherever it meets it.

    Pseudonyms are drawn, not computed from the names, and are forgotten with this object.
    """

    def __init__(self) -> None:
        self._drawn: dict[Kind, dict[str, str]] = defaultdict(dict)
        self._drawn["account"]["root"] = "root"  # Slurm's own, and the top of the tree

    def name(self, kind: Kind, text: str) -> str:
        """The pseudonym. For a list of partitions or a constraint, that of each name in it."""
        return self._texts(kind, [text])[text]

    def history(self, history: History) -> History:
        jobs = history.jobs
        return replace(
            history,
            jobs=jobs.with_columns(
                *(self._column(kind, jobs[name]) for name, kind in _COLUMNS.items()),
                job_id=self._job_ids(jobs["job_id"]),
                node_list=self._host_lists(jobs["node_list"]),
            ),
            source=SOURCE,
            cluster=history.cluster and self.cluster(history.cluster),
            notes=(*map(_without_names, history.notes), NOTE),
            caveat=history.caveat and _without_names(history.caveat),
        )

    def cluster(self, cluster: Cluster) -> Cluster:
        self._draw("node", (node.name for node in cluster.nodes))
        nodes = tuple(
            replace(
                node,
                name=self.name("node", node.name),
                features=self._all("feature", node.features),
                partitions=self._all("partition", node.partitions),
                switch=node.switch and self.name("switch", node.switch),
            )
            for node in cluster.nodes
        )
        switches = tuple(
            replace(
                switch,
                name=self.name("switch", switch.name),
                parent=switch.parent and self.name("switch", switch.parent),
            )
            for switch in cluster.switches
        )
        ours = _OUR_ORIGINS.match(cluster.origin)
        scaling = re.findall(", times [0-9.]+$", cluster.origin)
        return replace(
            cluster,
            nodes=nodes,
            switches=switches,
            max_time_s={self.name("partition", name): s for name, s in cluster.max_time_s.items()},
            rules=self.rules(cluster.rules),
            origin="".join([ours[0] if ours else "described by the site", *scaling]),
        )

    def rules(self, rules: Rules) -> Rules:
        """`evidence` is free text, and is dropped."""
        return replace(
            rules,
            outages=tuple(
                replace(it, nodes=self._all("node", it.nodes), evidence="") for it in rules.outages
            ),
            reservations=tuple(
                replace(
                    it, name=self.name("reservation", it.name), nodes=self._all("node", it.nodes)
                )
                for it in rules.reservations
            ),
            limits=tuple(
                replace(it, scope=self._scope(it.scope), exempt=self._scope(it.exempt), evidence="")
                for it in rules.limits
            ),
            exclusive=self._all("partition", rules.exclusive),
        )

    def slurm(self, slurm: Slurm) -> Slurm:
        return replace(
            slurm,
            partitions={self.name("partition", n): it for n, it in slurm.partitions.items()},
            qos={
                self.name("qos", name): replace(it, preempts=self._all("qos", it.preempts))
                for name, it in slurm.qos.items()
            },
            associations=tuple(
                replace(
                    it,
                    account=self.name("account", it.account),
                    user=it.user and self.name("user", it.user),
                    parent=self.name("account", it.parent),
                )
                for it in slurm.associations
            ),
        )

    def twin(self, twin: Twin) -> Twin:
        """Its notes are free text, and are dropped."""
        policy = replace(twin.policy, slurm=self.slurm(twin.policy.slurm))
        return replace(twin, cluster=self.cluster(twin.cluster), policy=policy, notes=())

    def _scope(self, scope: Scope) -> Scope:
        kinds: tuple[Kind, ...] = ("user", "account", "partition", "qos")
        return Scope(*map(self._all, kinds, vars(scope).values()))

    def _draw(self, kind: Kind, names: Iterable[str]) -> dict[str, str]:
        drawn = self._drawn[kind]
        new = sorted({name for name in names if name not in drawn})
        if kind not in _IN_ORDER:
            SystemRandom().shuffle(new)
        # The x keeps them apart from real names such as node-01, which would look like a leak.
        digits = len(str(len(drawn) + len(new)))
        drawn |= {name: f"{kind}-x{n:0{digits}}" for n, name in enumerate(new, len(drawn) + 1)}
        return drawn

    def _texts(self, kind: Kind, texts: Iterable[str]) -> dict[str, str]:
        """What each of the texts becomes."""
        if kind in _WORDS:
            word, texts = re.compile(_WORDS[kind]), list(texts)
            drawn = self._draw(kind, (name for text in texts for name in word.findall(text)))
            return {text: word.sub(lambda name: drawn[name[0]], text) for text in texts}
        if kind in _SLURMS_OWN:
            # A reason may go on, as in "ReqNodeNotAvail, UnavailableNodes:n1".
            own = {text: re.match(f"({_SLURMS_OWN[kind]})(?=,|$)", text) for text in texts}
            drawn = self._draw(kind, (text for text, word in own.items() if not word))
            return {text: word[0] if word else drawn[text] for text, word in own.items()}
        return self._draw(kind, texts)

    def _all(self, kind: Kind, names: frozenset[str]) -> frozenset[str]:
        return frozenset(map(self._texts(kind, names).__getitem__, names))

    def _column(self, kind: Kind, texts: pl.Series) -> pl.Series:
        texts = texts.cast(pl.String)
        becomes = self._texts(kind, texts.drop_nulls().unique().to_list())
        return texts.replace_strict(becomes, default=None, return_dtype=pl.String)

    def _job_ids(self, ids: pl.Series) -> pl.Series:
        number, server = ids.str.extract_groups(_JOB_NUMBER).struct.unnest()
        words = self._column("job", pl.select(pl.when(number.is_null()).then(ids)).to_series())
        numbered = pl.concat_str(
            number, self._column("server", server), separator=".", ignore_nulls=True
        )
        return pl.select(pl.coalesce(words, numbered)).to_series()

    def _host_lists(self, lists: pl.Series) -> pl.Series:
        distinct = lists.drop_nulls().unique()
        if distinct.is_empty():
            return lists
        parts = [
            distinct.slice(at, _LISTS_AT_ONCE) for at in range(0, len(distinct), _LISTS_AT_ONCE)
        ]
        drawn = self._draw("node", (name for it in parts for name in expand(it)["node"].unique()))
        folded = pl.concat(_folded(part, drawn) for part in parts)
        return lists.replace_strict(folded["list"], folded["folded"], default=None)


def _folded(lists: pl.Series, drawn: dict[str, str]) -> pl.DataFrame:
    """Each `list`, and it `folded` again from its pseudonyms: millions, so not one by one."""
    digits, number = pl.col("digits"), pl.col("digits").cast(pl.Int64)
    nodes = (
        expand(lists)
        .select("index", digits=pl.col("node").replace_strict(drawn).str.strip_prefix("node-x"))
        .unique()
        .sort("index", number)
    )
    width = digits.str.len_bytes()
    follows = (
        (number.diff() == 1)
        & (pl.col("index") == pl.col("index").shift())
        & (width == width.shift())
    )
    first, last = digits.first(), digits.last()
    ranges = nodes.group_by(
        "index", run=(~follows).fill_null(True).cum_sum(), maintain_order=True
    ).agg(text=pl.when(pl.len() > 1).then(first + "-" + last).otherwise(first))
    text = pl.col("text").list.join(",")
    return (
        ranges.group_by("index")
        .agg("text")
        .select(
            list=pl.lit(lists).gather("index"),
            folded=pl.when(text.str.contains("[-,]"))
            .then("node-x[" + text + "]")
            .otherwise("node-x" + text),
        )
    )


def _without_names(note: str) -> str:
    """A name may hold a backtick itself, so all from the first to the last one goes."""
    return re.sub("(?s)`.*`", "(left out)", note)
