"""The report's section "Demand ahead"."""

from dataclasses import dataclass, field, replace

import polars as pl

from queuewright.errors import InputError
from queuewright.forecast.given import with_given_types
from queuewright.forecast.outlook import Outlook, Prospect, outlook
from queuewright.forecast.sizing import GROWTHS, Need, with_holds
from queuewright.forecast.types.gap import ANY, flows
from queuewright.model.cluster import Cluster
from queuewright.model.history import History
from queuewright.model.twin import Twin
from queuewright.report import demand_charts
from queuewright.report.charts import Figure
from queuewright.report.words import counted, duration, percent

_FLOWS_SHOWN = 12
_MOST_LISTED = 3


@dataclass(frozen=True)
class DemandAhead:
    """What `demand.html` shows."""

    locked: str | None = None
    """Why there is no forecast, and what would give one."""
    outlook: Outlook | None = None
    sentences: list[str] = field(default_factory=list)
    rows: list[dict[str, str]] = field(default_factory=list)
    """For each of the outlook's prospects, its figures in words."""
    flows: list[dict[str, object]] = field(default_factory=list)
    flow_sentence: str = ""
    figures: dict[str, Figure] = field(default_factory=dict)


def demand_ahead(history: History, cluster: Cluster | None, twin: Twin | None) -> DemandAhead:
    """The waits are those of the twin or, without one, of a plain replay."""
    history = with_given_types(with_holds(history, twin), cluster)
    gap = _gap(history)
    if cluster and cluster.origin.startswith("assumed"):  # no ground for buying GPUs
        cluster = None
    try:
        found = outlook(history, cluster, twin)
    except InputError as error:
        return replace(gap, locked=str(error).removeprefix(f"{history.source}: "))
    fans = {
        f"demand{i}": demand_charts.fan(history, found, it) for i, it in enumerate(found.prospects)
    }
    return replace(
        gap,
        outlook=found,
        sentences=sentences(found),
        rows=[_row(it) for it in found.prospects],
        figures=gap.figures | fans,
    )


def sentences(found: Outlook) -> list[str]:
    days = len(found.times) // 24
    period = "the next day" if days == 1 else f"the next {days} days"
    known = [it for it in found.prospects if it.chance_short is not None]
    if not known:
        return [f"This is the demand to expect in {period}. Give --cluster to see what runs short."]
    likely = [it for it in known if (it.chance_short or 0) >= 0.5]
    said = [
        f"In {period}, {_gpus_of(found, likely) if likely else 'no GPUs'} are likely to run short."
    ]
    needs = {it: it.expected.more_gpus for it in known if it.expected}
    goal = f"9 in 10 GPU jobs start within {duration(found.target_wait_s)}"
    more = [f"{gpus:,} more {_gpus_of(found, [it])}" for it, gpus in needs.items() if gpus]
    beyond = [it for it, gpus in needs.items() if gpus is None]
    if len(more) > _MOST_LISTED:
        more = [f"{sum(filter(None, needs.values())):,} more GPUs, shared as below,"]
    if more:
        said.append(f"It would take {_listed(more)} to have {goal}.")
    elif needs and not beyond:
        said.append(f"As things are, expect to see {goal}.")
    if beyond:
        said.append(
            f"Even {GROWTHS[-1] + 1:g} times the {_gpus_of(found, beyond)} would not have {goal},"
            " so look at limits and at bursts of jobs instead."
        )
    return said


def _gpus_of(found: Outlook, prospects: list[Prospect]) -> str:
    names = _listed([it.name for it in prospects])
    if found.by == "all":
        return "GPUs"
    return f"{names} GPUs" if found.by == "type" else f"GPUs in {names}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _row(prospect: Prospect) -> dict[str, str]:
    def waits(need: Need | None) -> str:
        return duration(need.long_wait_s) if need else "–"

    def more(need: Need | None) -> str:
        if need is None:
            return "–"
        return (
            "no cure"
            if need.more_gpus is None
            else f"+{need.more_gpus:,}"
            if need.more_gpus
            else "none"
        )

    return {
        "name": prospect.name,
        "capacity": f"{prospect.capacity:,}" if prospect.capacity else "–",
        "lately": f"{prospect.past.mean():,.0f}",
        "ahead": f"{prospect.forecast.mean():,.0f}",
        "chance": _chance(prospect.chance_short),
        "hours": ""
        if not prospect.hours_short
        else f"for {duration(3600 * max(prospect.hours_short, 1))}",
        "wait": waits(prospect.expected),
        "busy_wait": waits(prospect.busy),
        "more": more(prospect.expected),
        "busy_more": more(prospect.busy),
    }


def _chance(share: float | None) -> str:
    """It rests on a few weeks, so it is no finer than a tenth, and never certain."""
    if share is None:
        return "–"
    return "<10%" if share < 0.1 else ">90%" if share > 0.9 else percent(round(share, 1))


def _gap(history: History) -> DemandAhead:
    if not (history.has("gpu_type") and history.has("gpu_type_given")):
        return DemandAhead()
    jobs = history.jobs.filter(pl.col("gpus") > 0)
    pairs = flows(jobs["gpu_type"], jobs["gpu_type_given"])
    if not (total := int(pairs["jobs"].sum())):
        return DemandAhead()
    named = pairs.filter(pl.col("asked") != ANY)
    others = int(named.filter(~pl.col("as_asked"))["jobs"].sum())
    shown = pairs.head(_FLOWS_SHOWN)
    return DemandAhead(
        flows=shown.with_columns(share=pl.col("jobs") / total).to_dicts(),
        flow_sentence=(
            f"Of {counted(total, 'GPU job')}, {percent(int(named['jobs'].sum()) / total)} named a"
            f" type, and {f'{others:,}' if others else 'none'} of those got another."
            + f" These are the {len(shown)} commonest of {len(pairs):,} pairs."
            * (len(pairs) > len(shown))
        ),
        figures={"flows": demand_charts.flow(shown)},
    )
