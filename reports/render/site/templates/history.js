// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
const GRID = "rgba(128, 128, 128, .25)";

for (const chart of document.querySelectorAll(".chart")) {
  const { traces, versions, unit } = JSON.parse(chart.dataset.figure);
  const data = traces.map(({ setup, ...trace }) => {
    const color = COLOURS[(setup - 1) % COLOURS.length];
    const symbol = SHAPES[(setup - 1) % SHAPES.length] + (trace.mode === "markers" ? "-open" : "");
    return { ...trace, hoverinfo: "y+text", marker: { color, symbol, size: 9 }, line: { color }, error_y: { ...trace.error_y, color } };
  });
  // Two rounds can give an interval many times its figure, which would flatten all the rest.
  const top = Math.max(...traces.flatMap(trace => trace.y));
  const layout = {
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { color: "#7d8693", family: "system-ui, sans-serif" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    xaxis: { title: { text: "version" }, tickvals: [...versions.keys()], ticktext: versions, range: [-0.5, versions.length - 0.5], zeroline: false, showgrid: false, automargin: true, fixedrange: true },
    yaxis: { title: { text: unit }, range: [0, 1.4 * top], gridcolor: GRID, zerolinecolor: GRID, automargin: true, fixedrange: true },
  };
  Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false });
}
