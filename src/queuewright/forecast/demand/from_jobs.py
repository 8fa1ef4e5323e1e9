"""Demand as a job history shows it: GPUs allocated, and GPUs wanted, by type."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from queuewright.analysis.over_time import Bins, mean_level
from queuewright.analysis.periods import complete_from
from queuewright.errors import InputError
from queuewright.forecast.demand.series import Floats, Series, check_size, faded, smoothed
from queuewright.model.history import MAX_SECONDS, History
from queuewright.records import Ints

Measure = Literal["allocated", "wanted"]
By = Literal["type", "partition", "account", "all"]

ALL = "all GPUs"
UNKNOWN = "unknown"
_AGES_S = np.array([0, *600 * 2 ** np.arange(12), 4 * MAX_SECONDS])
_HAZARD_HALF_LIFE_S = 21 * 86_400


@dataclass(frozen=True, eq=False)
class Usage:
    """A history's GPU jobs on a grid of steps. A job's `lane` is its place in `names`."""

    by: By
    names: list[str]
    bins: Bins
    runs: pl.DataFrame
    """`start`, `end`, `gpus`, `lane`, and `latest_end` by its time limit."""
    waits: pl.DataFrame
    """`start` and `end` of the wait, `gpus` and `lane`, which is the last one for any type."""
    notes: tuple[str, ...]

    @classmethod
    def of(cls, history: History, by: By | None = None, step_s: int = 3600) -> "Usage":
        """A step is complete once a job has been submitted after it."""
        jobs, notes = history.jobs.filter(pl.col("gpus") > 0), []
        if jobs.is_empty():
            raise InputError(
                f"{history.source}: No job shows any GPU. sacct lists them in ReqTRES and"
                " AllocTRES, where the site tracks them."
            )
        if not history.has("start"):
            notes.append("The history has no waits, so each job is taken to start on submission.")
            jobs = jobs.with_columns(start=pl.when(pl.col("run_s").is_not_null()).then("submit"))
        by = by or _best_grouping(jobs)
        given, asked = labels(by)
        start, is_live = pl.col("start"), pl.col("state").is_in(["RUNNING", "PENDING", "WAITING"])
        open_end = pl.when(is_live.fill_null(True)).then(MAX_SECONDS)
        so_far = is_live.fill_null(False) & pl.col("end").is_null()
        jobs = jobs.with_columns(
            end=pl.coalesce("end", pl.when(~so_far).then(start + pl.col("run_s")), open_end)
        )
        if endless := jobs["end"].null_count():
            notes.append(
                f"{endless:,} GPU jobs are over, but do not say since when. They are left out."
            )
        jobs = jobs.drop_nulls("end")
        runs = _by_label(
            jobs.drop_nulls("start").select(
                "start", "end", "gpus", label=given, latest_end=start + pl.col("limit_s")
            )
        )
        waits = jobs.select(
            "gpus",
            start=pl.coalesce("eligible", "submit"),
            end=pl.coalesce(start, "end"),
            label=asked,
        )
        waits = _by_label(waits.filter(pl.col("end") > start))
        names = sorted(runs["label"].unique())
        lane = pl.col("label").replace_strict(names, range(len(names)), default=len(names))
        first = -(-complete_from(history) // step_s) * step_s
        steps = max((history.jobs.select(pl.max("submit")).item() - first) // step_s, 0)
        check_size(steps, len(names))
        if not (names and steps):
            raise InputError(
                f"{history.source}: Too little history: no GPU job ran in a whole step."
            )
        runs, waits = (it.with_columns(lane=lane.cast(pl.Int64)) for it in (runs, waits))
        return cls(by, names, Bins(first, step_s, steps), runs, waits, tuple(notes))

    @property
    def allocated(self) -> Floats:
        """The mean over each step, by step and lane."""
        return self.means(self.runs)[:, :-1]

    @property
    def wanted(self) -> Floats:
        return self.allocated + self._shared_out(self.means(self.waits))

    def series(self, measure: Measure | None = None) -> Series:
        """By default both measures, where jobs waited."""
        both: tuple[Measure, ...] = ("allocated", "wanted") if len(self.waits) else ("wanted",)
        measures = (measure,) if measure else both
        known = _Running(self)
        queued = self._shared_out(self.at_ends(self.waits))

        def running(origin: Ints, lead: Ints) -> Floats:
            clues = known.of(origin, lead)
            with_queue = clues + queued[origin][..., None]
            other = {"allocated": with_queue[..., -1:], "wanted": clues[..., -1:]}
            own = {"allocated": clues, "wanted": with_queue}
            return np.hstack([np.dstack([own[it], other[it]]) for it in measures])

        return Series(
            tuple(
                f"{name} {it}" if measures[1:] else name for it in measures for name in self.names
            ),
            np.hstack([getattr(self, it) for it in measures]).round(6),
            self.bins.first,
            self.bins.width_s,
            self.bins.width_s,
            self.notes,
            running,
        )

    def at_ends(self, spells: pl.DataFrame) -> Floats:
        """By step and lane, the GPUs of the spells that were open as the step ended."""
        return np.cumsum(self.sums(spells, "start") - self.sums(spells, "end"), axis=0)

    def sums(self, spells: pl.DataFrame, moment: str) -> Floats:
        """By step and lane, the GPUs whose `moment` fell in it. Earlier ones count in the first."""
        first, width_s, steps = self.bins
        step = ((spells[moment].to_numpy() - first) // width_s).clip(0, steps)
        lanes = len(self.names) + 1
        cell = step * lanes + spells["lane"].to_numpy()
        totals = np.bincount(cell, spells["gpus"].to_numpy(), (steps + 1) * lanes)
        return totals.astype(np.float64).reshape(-1, lanes)[:-1]

    def means(self, spells: pl.DataFrame) -> Floats:
        columns = spells["start"], spells["end"], spells["gpus"], spells["lane"]
        return mean_level(self.bins, *columns, lanes=len(self.names) + 1).T.round(6)

    def _shared_out(self, queued: Floats) -> Floats:
        """Jobs that wait for any type are shared among the types as recent use has been."""
        use = faded(self.allocated, 7 * 86_400 / self.bins.width_s)
        return np.asarray(
            queued[:, :-1] + queued[:, -1:] * use / use.sum(1, keepdims=True).clip(1e-9)
        )


class _Running:
    """What the jobs that run at the end of each step say of later ones."""

    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        start, end = pl.col("start"), pl.col("end")
        held, hazards = [], []
        for young_s, old_s in pairwise(_AGES_S.tolist()):
            of_age = usage.runs.filter(end - start >= young_s).with_columns(
                start=start + young_s, end=end.clip(None, start + old_s), ends=end < start + old_s
            )
            held.append(usage.at_ends(of_age)[:, :-1])
            half_life = _HAZARD_HALF_LIFE_S / usage.bins.width_s
            ended = faded(usage.sums(of_age.filter("ends"), "end"), half_life)
            exposure_s = faded(usage.means(of_age), half_life) * usage.bins.width_s
            hazards.append((ended / exposure_s.clip(1))[:, :-1])
        self._held, self._hazards = np.dstack(held), np.dstack(hazards)
        self._allocated = usage.allocated
        self._by_lead = cache(self._at_lead)

    def of(self, origin: Ints, lead: Ints) -> Floats:
        """By case, lane and estimate."""
        clues = np.zeros((len(origin), len(self._usage.names), 5))
        for steps in np.unique(lead):
            cases = lead == steps
            clues[cases] = self._by_lead(int(steps))[origin[cases]]
        return clues

    def _at_lead(self, lead: int) -> Floats:
        """By step and lane. From last to first, the estimates are: the GPUs held now; those whose
        time limits reach the lead; those likely to, as jobs of their ages have lately lasted; and
        these with what new jobs have added, in the last day and in the last weeks.
        """
        ahead_s = int((lead - 0.5) * self._usage.bins.width_s)
        ages_s = np.append((_AGES_S[:-2] + _AGES_S[1:-1]) / 2, 1.5 * _AGES_S[-2])[:, None]
        spent_s = (
            np.minimum(ages_s + ahead_s, _AGES_S[1:]) - np.maximum(ages_s, _AGES_S[:-1])
        ).clip(0)
        survivors = (self._held * np.exp(-self._hazards @ spent_s.T)).sum(axis=-1)
        until = pl.min_horizontal("end", pl.col("latest_end") - ahead_s)
        runs = (
            self._usage.runs.lazy().with_columns(end=until).filter(pl.col("end") > pl.col("start"))
        )
        limited = self._usage.at_ends(runs.select("start", "end", "gpus", "lane").collect())[:, :-1]
        likely = np.minimum(survivors, limited)
        added = np.zeros_like(likely)
        added[lead:] = self._allocated[lead:] - likely[:-lead]
        usual = [likely + smoothed(added, steps) for steps in (200, 24)]
        return np.dstack([*usual, likely, limited, self._held.sum(axis=-1)]).round(6)


def _best_grouping(jobs: pl.DataFrame) -> By:
    kind = pl.coalesce("gpu_type_given", "gpu_type").filter(pl.col("start").is_not_null())
    if (jobs.select(kind.is_not_null().mean()).item() or 0) > 0.8:
        return "type"
    return "partition" if jobs["partition"].n_unique() > 1 else "all"


def labels(by: By) -> tuple[pl.Expr, pl.Expr]:
    """Of a job while it runs, and while it waits."""
    if by == "all":
        return pl.lit(ALL), pl.lit(ALL)
    asked = pl.col("gpu_type" if by == "type" else by).cast(pl.String)
    given = pl.col("gpu_type_given").cast(pl.String) if by == "type" else asked
    return pl.coalesce(given, asked, pl.lit(UNKNOWN)), asked


def _by_label(spells: pl.DataFrame) -> pl.DataFrame:
    """A job with several, as in "a100,h100", is split evenly among them."""
    several = pl.col("label").fill_null("").str.split(",")
    if not spells["label"].str.contains(",", literal=True).any():
        return spells
    return spells.with_columns(pl.col("gpus") / several.list.len(), label=several).explode("label")
