"""A fan chart of demand, and the flow from the GPU types asked for to those given."""

import html

import numpy as np
import polars as pl

from queuewright.forecast.outlook import Outlook, Prospect
from queuewright.forecast.types.gap import ANY
from queuewright.model.history import History
from queuewright.report.charts import (
    BLUE,
    INK,
    ORANGE,
    Figure,
    axis_style,
    clock_times,
    line_trace,
    time_axis,
)

_GREY = "#8a94a0"


def fan(history: History, found: Outlook, prospect: Prospect) -> Figure:
    past, ahead = clock_times(history, found.past_times), clock_times(history, found.times)
    lines = []
    for name, low, high, shade in (("80%", 0, 3, "33"), ("50%", 1, 2, "44")):
        lines += [
            line_trace(f"{name} from", ahead, prospect.fan[low], {"width": 0}),
            line_trace(f"{name} up to", ahead, prospect.fan[high], {"width": 0})
            | {"fill": "tonexty", "fillcolor": BLUE + shade},
        ]
    lines += [
        line_trace("Wanted", past, prospect.past, {"color": INK, "width": 1}),
        line_trace("Forecast", ahead, prospect.forecast, {"color": BLUE, "width": 2}),
    ]
    if prospect.capacity:
        level = np.full(2, prospect.capacity)
        style = {"color": ORANGE, "dash": "dash"}
        lines.append(
            line_trace("Capacity", [past[0], ahead[-1]], level, style) | {"hoverinfo": "skip"}
        )
    layout = {
        "xaxis": time_axis(history),
        "yaxis": axis_style("GPUs wanted"),
        "showlegend": False,
        "margin": {"t": 6},
        "height": 190,
    }
    return {"data": lines, "layout": layout}


def flow(pairs: pl.DataFrame) -> Figure:
    asked, given = (
        pairs[side].unique(maintain_order=True).to_list() for side in ("asked", "given")
    )
    colors = [
        BLUE if met else _GREY if name == ANY else ORANGE
        for name, met in pairs["asked", "as_asked"].iter_rows()
    ]
    sankey = {
        "type": "sankey",
        "arrangement": "fixed",
        "valueformat": ",",
        "valuesuffix": " jobs",
        "node": {
            # Plotly reads tags in labels, such as links.
            "label": [html.escape(name[:24], quote=False) for name in (*asked, *given)],
            "color": INK,
            "thickness": 8,
            "pad": 14,
            "line": {"width": 0},
        },
        "link": {
            "source": [asked.index(name) for name in pairs["asked"]],
            "target": [len(asked) + given.index(name) for name in pairs["given"]],
            "value": pairs["jobs"].to_list(),
            "color": [color + "66" for color in colors],
        },
    }
    sides = [
        {"text": text, "x": x, "xanchor": side, "y": 1, "yanchor": "bottom", "showarrow": False}
        for text, x, side in (("Asked for", 0, "left"), ("Given", 1, "right"))
    ]
    return {
        "data": [sankey],
        "layout": {"annotations": sides, "hovermode": "closest", "margin": {"b": 8}, "height": 300},
    }
