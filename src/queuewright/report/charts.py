"""Plotly figures, as plain data whose size does not grow with the number of jobs."""

import html
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from queuewright.analysis.fidelity import Fidelity
from queuewright.analysis.over_time import Bins, mean_level
from queuewright.analysis.study import Study
from queuewright.model.history import History

Figure = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, INK = "#0072b2", "#d55e00", "#009e73", "#1b2430"
_TIME_BINS = 500
_LANES = 24
_MOST_JOBS_AS_LANES = 40
_DURATION_TICKS = {
    "1 s": 1,
    "1 min": 60,
    "10 min": 600,
    "1 h": 3600,
    "6 h": 21_600,
    "1 day": 86_400,
    "1 week": 604_800,
}


def record_and_replay(history: History, fit: Fidelity) -> Figure:
    x = clock_times(history, fit.periods["period"].to_numpy())
    longest_s = fit.periods.select(pl.max_horizontal("recorded", "replayed").max()).item()
    unit, unit_s = ("hours", 3600) if longest_s > 7200 else ("minutes", 60)
    styles = {"recorded": {"color": INK}, "replayed": {"color": ORANGE, "dash": "dot"}}
    lines = [
        line_trace(name.capitalize(), x, fit.periods[name].to_numpy() / unit_s, style)
        | {"mode": "lines+markers", "marker": {"size": 4}}
        for name, style in styles.items()
    ]
    layout = {"xaxis": time_axis(history), "yaxis": axis_style(f"Mean wait, {unit}")}
    return {"data": lines, "layout": layout | {"height": 300}}


def use_and_queue(study: Study) -> Figure:
    jobs, bins = study.jobs, _bins(study)
    x = clock_times(study.history, bins.middles)
    queued = _queued(study)
    waiting = mean_level(bins, queued["submit"], queued["start"])[0]
    lines = [line_trace("Jobs waiting", x, waiting, {"color": ORANGE}) | {"fill": "tozeroy"}]
    layout = {"xaxis": time_axis(study.history), "yaxis": axis_style("Jobs waiting"), "height": 260}
    if study.replays:
        cluster = study.replays.baseline.cluster
        for name, total, color in (("CPUs", cluster.cpus, BLUE), ("GPUs", cluster.gpus, GREEN)):
            if total:
                used = mean_level(bins, jobs["start"], jobs["end"], jobs[name.lower()])[0]
                lines.append(
                    line_trace(f"{name} in use", x, 100 * used / total, {"color": color})
                    | {"yaxis": "y2"}
                )
        layout |= {
            "yaxis": axis_style("Jobs waiting") | {"domain": [0, 0.42]},
            "yaxis2": axis_style("In use") | {"domain": [0.5, 1], "ticksuffix": "%"},
            "height": 420,
            "hoversubplots": "axis",
        }
    return {"data": lines, "layout": layout}


def limits_against_use(jobs: pl.DataFrame) -> Figure:
    """`jobs` all have a limit and a run time."""
    limit, run = (np.log10(jobs[name].clip(1).to_numpy()) for name in ("limit_s", "run_s"))
    edges = np.arange(0, max(limit.max(), run.max()) + 0.4, 0.2)
    counts = np.histogram2d(run, limit, (edges, edges))[0]
    ticks = {
        "tickvals": np.log10(list(_DURATION_TICKS.values())).tolist(),
        "ticktext": list(_DURATION_TICKS),
    }
    cells = {
        "type": "heatmap",
        "x": rounded(edges),
        "y": rounded(edges),
        "z": [[round(count**0.5, 1) or None for count in row] for row in counts.tolist()],
        "customdata": counts.astype(int).tolist(),
        "hovertemplate": "%{customdata:,} jobs<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, "#dcecf7"], [0.4, BLUE], [1, "#02263d"]],
        "showscale": False,
    }
    diagonal = line_trace(
        "Ran to its limit", [0, edges[-1]], [0, edges[-1]], {"color": ORANGE, "dash": "dot"}
    )
    layout = {
        "xaxis": ticks
        | {"title": {"text": "Time limit"}, "range": [limit.min() - 0.3, limit.max() + 0.3]},
        "yaxis": ticks | {"title": {"text": "Run time"}, "range": [0, edges[-1]]},
        "height": 380,
        "hovermode": "closest",
        "showlegend": True,
    }
    return {"data": [cells, diagonal | {"hoverinfo": "skip"}], "layout": layout}


def lane_kind(study: Study) -> str:
    """The column whose values get a lane each in the Gantt view."""
    if len(study.jobs) > _MOST_JOBS_AS_LANES:
        for column in ("user", "account", "partition"):
            if study.jobs[column].n_unique() > 1:
                return column
        return "size"
    return "job_id"


def gantt(study: Study, lanes: pl.Series) -> Figure:
    """A lane for each of the busiest values of `lanes`: a band for running, a strip for waiting."""
    jobs = study.jobs.select(
        "submit", "start", "end", "cpus", lane=lanes.cast(pl.String).fill_null("unknown")
    )
    busy = jobs.group_by("lane", maintain_order=True).agg(
        work=((pl.col("end") - pl.col("start")) * pl.col("cpus").cast(pl.Float64)).sum()
    )
    if len(jobs) > _MOST_JOBS_AS_LANES:
        busy = busy.sort("work", descending=True, maintain_order=True).head(_LANES)
    names = busy["lane"].to_list()
    lane = jobs["lane"].replace_strict(names, range(len(names)), default=len(names))
    names += ["all others"] * bool((lane == len(names)).any())

    bins = _bins(study)
    counts = np.zeros((len(names), 3, bins.number))  # the third row of a lane is the gap below it
    counts[:, 0] = mean_level(bins, jobs["start"], jobs["end"], lane=lane, lanes=len(names))
    counts[:, 1] = mean_level(bins, jobs["submit"], jobs["start"], lane=lane, lanes=len(names))
    counts = counts.round(3)
    shade = np.sqrt(counts / np.maximum(counts.max(axis=2, keepdims=True), 1)) * [
        [100],
        [-100],
        [0],
    ]
    cells = {
        "type": "heatmap",
        "x": clock_times(study.history, bins.middles),
        "y": rounded(np.append(np.arange(len(names))[:, None] + [0, 0.52, 0.8], len(names))),
        "z": shade.astype(int).reshape(-1, bins.number).tolist(),
        "customdata": counts.round(1).reshape(-1, bins.number).tolist(),
        "hovertemplate": "%{x}: %{customdata} jobs<extra></extra>",
        "colorscale": [[0, ORANGE], [0.5, "#ffffff"], [1, BLUE]],
        "zmin": -100,
        "zmax": 100,
        "showscale": False,
    }
    lane_axis = {
        "tickvals": rounded(np.arange(len(names)) + 0.4),
        # Plotly reads tags in labels, such as links.
        "ticktext": [
            html.escape(name if len(name) <= 18 else f"{name[:17]}…", quote=False) for name in names
        ],
        "autorange": "reversed",
        "showgrid": False,
        "zeroline": False,
    }
    layout = {"xaxis": time_axis(study.history), "yaxis": lane_axis, "hovermode": "closest"}
    return {"data": [cells], "layout": layout | {"height": 90 + 21 * len(names)}}


def _queued(study: Study) -> pl.DataFrame:
    """When each job joined and left the queue, including those that left it without starting."""
    started = study.jobs.select("submit", "start")
    if study.replays and not study.record:
        return started
    return pl.concat([started, study.never_started.select("submit", start="left")])


def _bins(study: Study) -> Bins:
    last = max(
        study.jobs["end"].to_numpy().max(), study.never_started["left"].to_numpy().max(initial=0)
    )
    return Bins.covering(study.complete_from, int(last), _TIME_BINS)


def clock_times(history: History, times: NDArray[np.int64]) -> list[Any]:
    """The site's local dates or, where the log has none, days."""
    if history.epoch_s is None:
        return rounded(times / 86_400, 5)
    moments = pl.from_epoch(pl.Series(times + history.epoch_s)).dt.replace_time_zone("UTC")
    return moments.dt.convert_time_zone(history.timezone).dt.strftime("%F %T").to_list()


def time_axis(history: History) -> Figure:
    return {"title": {"text": "Day"}} if history.epoch_s is None else {"type": "date"}


def axis_style(title: str) -> Figure:
    return {"title": {"text": title}, "rangemode": "tozero"}


def line_trace(name: str, x: list[Any], y: ArrayLike, style: Figure) -> Figure:
    return {"name": name, "x": x, "y": rounded(y), "mode": "lines", "line": {"width": 1.5} | style}


def rounded(values: ArrayLike, digits: int = 2) -> list[float]:
    return list(np.round(np.asarray(values, float), digits).tolist())
