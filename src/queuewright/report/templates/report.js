const figures = JSON.parse(document.getElementById("figures").textContent);
const axis = { gridcolor: "#e9ecef", linecolor: "#c4cad1", automargin: true, title: { standoff: 8 } };
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1b2430" },
    margin: { l: 10, r: 10, t: 30, b: 30 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    // On a touch screen, dragging must scroll the page and not zoom the chart.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: axis,
    yaxis: { ...axis, fixedrange: true },
  },
};
const charts = [...document.querySelectorAll(".chart")];
for (const chart of charts) {
  const { data, layout } = figures[chart.dataset.figure];
  chart.style.height = `${layout.height}px`;
  Plotly.newPlot(chart, data, { ...layout, template }, { responsive: true, displayModeBar: false });
}

// Plotly resizes too late for the printer, so charts take the paper's width beforehand.
const setWidth = (width) => charts.forEach((chart) => Plotly.relayout(chart, { width }));
addEventListener("beforeprint", () => setWidth(680));
addEventListener("afterprint", () => setWidth(null));
