"""Calibration: rules are read from the record one kind after another, and then priorities fitted.

Every rule needs evidence. Where that can be read more or less strictly, replays choose how.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from operator import itemgetter
from typing import NamedTuple

import polars as pl

from queuewright.analysis.periods import complete_from
from queuewright.errors import InputError
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.policy import Policy
from queuewright.model.rules import MAX_SECONDS, Limit, Outage
from queuewright.model.slurm import Settings
from queuewright.model.twin import Twin, twin_policy
from queuewright.simulation.columns import (
    for_evidence,
    runnable,
    takes_part,
    without_preempted_runs,
)
from queuewright.simulation.passed_over import passed_over
from queuewright.simulation.replay import cluster_of
from queuewright.simulation.running import Stages, needs_of, run
from queuewright.simulation.scenario import Scenario
from queuewright.simulation.schedule import Schedule
from queuewright.twin import capacity, limits, outages
from queuewright.twin.evidence import DAY_S, HOUR_S, WEEK_S, Evidence
from queuewright.twin.pools import as_used
from queuewright.twin.priorities import Search
from queuewright.twin.stated import as_far_as_kept
from queuewright.twin.trials import Trials
from queuewright.workers import default_workers

FEWEST_JOBS, LEAST_SPAN_S = 300, 2 * DAY_S
LEAST_HELD, MOST_HELD = 0.05, 0.48
"""Of the waiting. Less may be false alarms, and a twin with more would be a recording."""
_HOLD_SPELLS_S = (600, 1200, 1800, HOUR_S, 3 * HOUR_S, 12 * HOUR_S)
_MOST_SITE_LIMITS = 4
_BREACHES = (8, 2, 0.5)
_DIPS = list(product((WEEK_S, DAY_S, DAY_S // 2), (0.95, 0.8, 0.7)))
_JOBS_TRIED = {True: 500_000, False: 60_000}  # the latest, by whether the cluster is pooled
_LEAST_GAIN, _CLEARLY = 0.01, 0.9


def why_no_twin(history: History, settings: Settings | None = None) -> str | None:
    """What keeps a twin from being made, as the end of a sentence."""
    if not takes_part(history.jobs).any():
        return "no job that ran has a size"
    if settings and settings.has_priorities:
        return None
    started = history.jobs.select("submit", "start").filter(takes_part(history.jobs)).drop_nulls()
    if started.is_empty():
        return "the history does not record when its jobs started"
    span_s = started.select(pl.max("submit") - pl.min("submit")).item()
    if len(started) < FEWEST_JOBS or span_s < LEAST_SPAN_S:
        return (
            f"the history is too short: calibration takes {FEWEST_JOBS} jobs over"
            f" {LEAST_SPAN_S // DAY_S} days, and it has {len(started):,} over {span_s / DAY_S:.1f}"
        )
    return None


def calibrate(
    history: History,
    *,
    cluster: Cluster | None = None,
    settings: Settings | None = None,
    holds: bool = True,
    priorities_until: int = MAX_SECONDS,
    workers: int | None = None,
    stage: Stages = lambda name: None,
) -> Twin:
    """A twin of the scheduler that made this history.

    What `cluster` and `settings` state is taken as it is, and the rest is inferred. Priorities are
    fitted only to jobs submitted before `priorities_until`, which leaves later ones for a test.
    """
    if why_not := why_no_twin(history, settings):
        raise InputError(
            f"{history.source}: No twin can be made, because {why_not}. Give a longer history with"
            " start times, or the site's slurm.conf. `qw report` works without a twin."
        )
    settings, why_not = settings or Settings(), why_no_twin(history)
    stage("Reading the record")
    jobs = for_evidence(runnable(history.jobs))
    site = cluster or (cluster_of(history) if why_not else as_used(cluster_of(history), jobs))
    site, exceeded = as_far_as_kept(
        replace(site, rules=site.rules + settings.rules.on({node.name for node in site.nodes})),
        jobs.filter("known"),
    )
    twin = Twin(
        site, twin_policy(settings.slurm), epoch_s=history.epoch_s, timezone=history.timezone
    )
    twin = replace(twin, notes=_notes(settings, exceeded))
    if why_not:
        return replace(twin, notes=(*twin.notes, f"No rules were inferred, because {why_not}."))

    jobs = Scenario.of(jobs, site).without_misfits().jobs
    if not (jobs["submit"] < priorities_until).any():
        raise InputError(f"No job was submitted before {priorities_until} to fit priorities to.")
    with ThreadPoolExecutor(workers or default_workers()) as executor:
        search = None if settings.has_priorities else Search(jobs, settings.slurm)
        fit = _Fit(history, jobs, twin, search, executor, priorities_until)
        return fit.twin(holds and not history.has("eligible"), stage)


def _notes(settings: Settings, exceeded: int) -> tuple[str, ...]:
    notes = {
        "Priorities and backfill are those of the site's configuration.": settings.has_priorities,
        "Priorities and backfill were fitted: they give waits like the site's, but need not be"
        " its settings.": not settings.has_priorities,
        f"The record goes past {exceeded:,} of the stated limits, which count only from the last"
        " time that it does.": exceeded,
    }
    return (*(note for note, holds in notes.items() if holds), *settings.notes)


class _Holds(NamedTuple):
    spell_s: int
    jobs: pl.DataFrame
    """With the time at which each is `released`."""


class _Fit:
    def __init__(
        self,
        history: History,
        jobs: pl.DataFrame,
        stated: Twin,
        search: Search | None,
        executor: Executor,
        until: int,
    ) -> None:
        self._history, self._jobs, self._stated, self._site = history, jobs, stated, stated.cluster
        self._search, self._executor, self._until = search, executor, until
        self._pooled = all(node.pooled for node in self._site.nodes)
        self._names_nodes = not self._pooled and jobs["node_list"].count() > len(jobs) / 2
        self._trials = self._trials_on(jobs)
        self._found: dict[str, Sequence[Outage | Limit]] = {}
        self._seen: Evidence | None = None

    @property
    def policy(self) -> Policy:
        return self._search.policy if self._search else self._stated.policy

    def twin(self, holds: bool, stage: Stages) -> Twin:
        stage("Looking for limits and lasting changes in capacity")
        self._lasting_losses()
        self._found["stoppages"] = outages.stoppages(self._evidence(), 6 * HOUR_S)
        if self._site_limits():
            self._lasting_losses()
            self._found["stoppages"] = outages.stoppages(self._evidence("stoppages"), 6 * HOUR_S)
        self._long_stoppages = self._found["stoppages"]
        stage("Fitting priorities")
        self._fit_priorities(self._jobs, fine=False)
        self._drop_if_harmful("lasting")
        stage("Looking for outages and users' own limits")
        self._choose(
            "stoppages", lambda seen: (outages.stoppages(seen, h * HOUR_S) for h in (12, 6, 3))
        )
        self._drop_if_harmful("stoppages")
        self._own_limits()
        if self._names_nodes:
            self._choose(
                "dips", lambda seen: (outages.idle_nodes(seen, h * HOUR_S) for h in (48, 12, 3))
            )
        else:
            self._choose("dips", lambda seen: (capacity.dips(seen, *dip) for dip in _DIPS))
        stage("Refining priorities")
        self._fit_priorities(self._jobs, fine=False)
        self._fit_priorities(self._jobs, fine=True)

        twin = replace(self._stated, cluster=self._cluster(), policy=self.policy)
        if not (holds and (found := self._holds())):
            return twin
        stage("Refining priorities, with holds")
        for fine in (False, True):
            self._fit_priorities(found.jobs, fine=fine)
        cluster, policy = self._cluster(), self.policy
        (without,) = self._trials.losses([(twin.cluster, twin.policy)])
        (with_holds,) = self._trials_on(found.jobs).losses([(cluster, policy)])
        if with_holds > _CLEARLY * without and self._are_false_alarms(found, twin):
            return twin
        return replace(twin, cluster=cluster, policy=policy, holds=True, hold_spell_s=found.spell_s)

    def _are_false_alarms(self, found: _Holds, unheld: Twin) -> bool:
        """Slurm too passes jobs over, deep in a long queue. A replay without holds shows that."""
        policy, jobs = unheld.policy, self._jobs
        scenario = Scenario.of(jobs, unheld.cluster, *needs_of(policy))
        schedule = Schedule.replayed(self._history, policy, scenario, run(scenario, policy), None)
        releases = passed_over(schedule, found.spell_s).released, found.jobs["released"]
        false_s, found_s = (float((released - jobs["eligible"]).sum()) for released in releases)
        return false_s > found_s / 2

    def _holds(self) -> _Holds | None:
        """Holds can pass for weak evidence of a rule, so they are also tried in place of those."""
        weak = self._found
        strong = weak | {"dips": (), "stoppages": self._long_stoppages if weak["stoppages"] else ()}
        tried = []
        for self._found in (weak, strong) if strong != weak else (weak,):
            if found := self._held(self._evidence()):
                (loss,) = self._trials_on(found.jobs).losses([(self._cluster(), self.policy)])
                tried.append((loss, self._found, found))
        _, self._found, best = min(tried, key=itemgetter(0), default=(0, weak, None))
        return best

    def _held(self, evidence: Evidence) -> _Holds | None:
        """With the shortest spell that keeps holds the lesser part of the waiting."""
        jobs = self._jobs
        waited_s = float((jobs["start"] - jobs["submit"]).sum())
        for spell_s in _HOLD_SPELLS_S:
            released = passed_over(evidence.record, spell_s).released
            share = float((released - jobs["eligible"]).sum()) / max(waited_s, 1)
            if share < MOST_HELD:
                return _Holds(spell_s, jobs.with_columns(released)) if share >= LEAST_HELD else None
        return None

    def _cluster(self, **instead: Sequence[Outage | Limit]) -> Cluster:
        found, rules = (
            [rule for rules in (self._found | instead).values() for rule in rules],
            self._site.rules,
        )
        rules = replace(
            rules,
            outages=(
                *rules.outages,
                *sorted((r for r in found if isinstance(r, Outage)), key=lambda r: r.start),
            ),
            limits=(*rules.limits, *(rule for rule in found if isinstance(rule, Limit))),
        )
        return replace(self._site, rules=rules)

    def _evidence(self, *without: str) -> Evidence:
        """What is left unexplained by the rules so far, less those of some kinds."""
        cluster = self._cluster(**dict.fromkeys(without, ()))
        if self._seen is None or self._seen.cluster.rules != cluster.rules:
            self._seen = Evidence(self._history, self._jobs, cluster)
        return self._seen

    def _lasting_losses(self) -> None:
        seen = self._evidence("lasting")
        self._found["lasting"] = (
            outages.idle_nodes(seen, 4 * DAY_S)
            if self._names_nodes
            else capacity.lasting_losses(seen)
        )

    def _site_limits(self) -> bool:
        for nth in range(_MOST_SITE_LIMITS):
            kind, found = f"limit {nth}", limits.site_wide(self._evidence())
            if found.beyond_doubt:
                self._found[kind] = found.limits
            elif not (found.limits and self._best(kind, [found.limits])):
                return nth > 0
        return True

    def _own_limits(self) -> None:
        """Each user gets the reading, or none, under which their own waits come out best."""
        readings = [[], *limits.of_each_user(self._evidence(), _BREACHES)]
        if not any(readings):
            return
        candidates = [(self._cluster(own=reading), self.policy) for reading in readings]
        none, *others = map(self._trials.by_user, self._trials.errors(candidates))
        best = {
            user: min(
                range(len(readings)), key=[0.97 * part, *(o[user] for o in others)].__getitem__
            )
            for user, part in none.items()
        }
        self._found["own"] = [
            limit
            for i, found in enumerate(readings)
            for limit in found
            if best.get(min(limit.scope.users)) == i
        ]

    def _drop_if_harmful(self, kind: str) -> None:
        """Strong evidence is believed, unless the replay is clearly better off without it."""
        if self._found[kind]:
            candidates = [(self._cluster(**some), self.policy) for some in ({}, {kind: ()})]
            kept, dropped = self._trials.losses(candidates)
            self._found[kind] = () if dropped < _CLEARLY * kept else self._found[kind]

    def _choose(self, kind: str, read: Callable[[Evidence], Iterable[list[Outage]]]) -> None:
        self._best(kind, list(read(self._evidence(kind))))

    def _best(self, kind: str, readings: Sequence[Sequence[Outage | Limit]]) -> bool:
        """Keep the reading that does best. One that has more rules must do clearly better."""
        first = readings[0] if kind == "stoppages" else ()
        readings = [
            first,
            *(r for i, r in enumerate(readings) if r and r != first and r not in readings[:i]),
        ]
        self._found[kind] = first
        if len(readings) > 1:
            losses = self._trials.losses(
                [(self._cluster(**{kind: r}), self.policy) for r in readings]
            )
            least = losses[0]
            for reading, loss in zip(readings, losses, strict=True):
                if loss < (1 - _LEAST_GAIN) * least:
                    least, self._found[kind] = loss, reading
        return bool(self._found[kind])

    def _fit_priorities(self, jobs: pl.DataFrame, *, fine: bool) -> None:
        if self._search:
            trials = self._trials_on(jobs.filter(pl.col("submit") < self._until))
            self._search.round(trials, self._cluster(), fine=fine)

    def _trials_on(self, jobs: pl.DataFrame) -> Trials:
        """Of a long history, the latest jobs. The first of those only fill the cluster."""
        since, most = complete_from(self._history), _JOBS_TRIED[self._pooled]
        jobs = without_preempted_runs(jobs) if self._stated.policy.preempts else jobs
        if len(jobs) > most:
            jobs = jobs.sort("submit", maintain_order=True).tail(most)
            since = max(since, jobs["submit"][most // 20])
        return Trials(jobs, since, self._executor)
