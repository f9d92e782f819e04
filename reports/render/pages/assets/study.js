// A sweep's frontier and effects, as study_charts.py describes them. Each function returns Plotly's data and layout.

function sweepLayout(margin, more) {
  return {
    font: { family: style(document.body, "font-family"), color: theme("--faint"), size: 12 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hovermode: "closest",
    hoverlabel: { bgcolor: theme("--paper"), bordercolor: theme("--faint"), font: { color: theme("--ink") }, align: "left" },
    showlegend: false,
    margin,
    ...more,
  };
}

const hoverOf = (dots) => ({ hovertext: dots.map((dot) => dot.hover.map(asText).join("<br>")), hoverinfo: "text" });

// An axis that fits its values, with a function from a value to its place along it, from 0 to 1.
function fittedAxis(axis, values) {
  const scaled = axis.log ? Math.log10 : (value) => value;
  const [least, most] = [Math.min(...values), Math.max(...values)].map(scaled);
  const room = 0.16 * Math.max(most - least, axis.log ? 0 : most / 10) || 1;
  const range = [least - room, most + room];
  const drawn = { ...axisOf(axis, values), range, zeroline: false, automargin: false };
  // The room for labels may reach below zero, where no figure can be.
  if (!axis.log && range[0] < 0) range[0] = -room / 4;
  return [drawn, (value) => (scaled(value) - range[0]) / (range[1] - range[0])];
}

// Gives each label, in turn, the place near its dot where it hides the least. All is in pixels, with y going down.
function placeLabels(points, taken, width, height) {
  const shared = (one, other, apart) => Math.max(0, Math.min(one, other, (one + other) / 2 - Math.abs(apart)));
  const overlap = (a, b) => shared(a.w, b.w, a.x - b.x) * shared(a.h, b.h, a.y - b.y);
  const frame = { x: width / 2, y: height / 2, w: width, h: height };
  const ways = [[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]];
  return points.map(({ x, y, label }) => {
    const [w, h] = [7 * label.length + 8, 16];
    const boxes = [8, 20, 34].flatMap((gap) =>
      ways.map(([dx, dy]) => ({ x: x + dx * (gap + w / 2), y: y + dy * (gap + h / 2), w, h, gap })),
    );
    const hidden = (box) => taken.reduce((sum, other) => sum + overlap(box, other), 2 * (w * h - overlap(box, frame)));
    const best = boxes.reduce((one, next) => (3 * hidden(next) + next.gap < 3 * hidden(one) + one.gap - 0.01 ? next : one));
    taken.push(best);
    return { ax: best.x - x, ay: best.y - y, far: best.gap > 8 };
  });
}

function frontierChart(view, plot) {
  const { dots } = view;
  const margin = { l: 64, r: 8, t: 12, b: 44 };
  const [width, height] = [plot.clientWidth - margin.l - margin.r, plot.clientHeight - margin.t - margin.b];
  const [[xaxis, across], [yaxis, up]] = ["x", "y"].map((name) => fittedAxis(view[name], dots.map((dot) => dot[name])));
  const colourOf = (dot) => theme(dot.leads ? "--good" : "--faint");
  const at = (dot) => ({ xref: "x domain", yref: "y domain", x: across(dot.x), y: up(dot.y) });

  const reach = view.better === "down" ? 24 : -24;
  const points = dots.map((dot) => ({ ...dot, x: across(dot.x) * width, y: (1 - up(dot.y)) * height }));
  const marks = points.map(({ x, y, bound }) => (bound ? { x, y: y + reach / 2, w: 14, h: 38 } : { x, y, w: 14, h: 14 }));
  const labels = placeLabels(points, marks, width, height).map(({ ax, ay, far }, n) => ({
    ...at(dots[n]),
    ax,
    ay,
    text: asText(dots[n].label),
    font: { color: theme(dots[n].leads ? "--ink" : "--faint") },
    arrowcolor: far ? theme("--faint") : "transparent",
    arrowwidth: 0.7,
    arrowhead: 0,
    standoff: 6,
    borderpad: 0,
  }));
  const arrows = dots
    .filter((dot) => dot.bound)
    .map((dot) => ({ ...at(dot), text: "", ax: 0, ay: -reach, yshift: -reach, startstandoff: 5, arrowhead: 2, arrowwidth: 1.5, arrowcolor: colourOf(dot) }));

  const series = (name, some) => ({
    name,
    x: some.map((dot) => dot.x),
    y: some.map((dot) => dot.y),
    mode: "markers",
    marker: { size: 10, color: some.map((dot) => (dot.leads ? colourOf(dot) : "transparent")), line: { color: some.map(colourOf), width: 1.5 } },
    cliponaxis: false,
    ...hoverOf(some),
  });
  return {
    data: [series("bettered", dots.filter((dot) => !dot.leads)), series("on the frontier", dots.filter((dot) => dot.leads))],
    layout: sweepLayout(margin, { xaxis, yaxis, annotations: [...arrows, ...labels] }),
  };
}

// A row has its words above its line, since beside it they would leave a narrow chart no room.
function effectsChart(view, plot) {
  const [least, most] = view.x.span;
  const range = [least - (most - least) / 12, most + (most - least) / 12];
  const within = (value) => Math.min(Math.max(value, range[0]), range[1]);
  const colourOf = (row) => theme(row.tone ? `--${row.tone}` : "--faint");
  const data = view.rows.flatMap((row, y) => {
    const [color, ends] = [colourOf(row), row.interval ?? []];
    const symbol = ends.map((end, side) => (end === within(end) ? "line-ns" : ["triangle-left", "triangle-right"][side]));
    const line = { color, width: 1.5 };
    const common = { showlegend: false, cliponaxis: false };
    return [
      { ...common, x: ends.map(within), y: [y, y], mode: "lines+markers", line, marker: { symbol, size: 7, color, line }, hoverinfo: "skip" },
      { ...common, x: [row.x], y: [y], mode: "markers", marker: { size: 9, color: row.tone === "doubt" ? theme("--paper") : color, line }, ...hoverOf([row]) },
    ];
  });
  const annotations = view.rows.flatMap((row, y) => {
    const fits = Math.floor(plot.clientWidth / 6.6) - row.text.length - 3;
    // The end of a change says what it changes to, so the middle is what is cut.
    const head = Math.floor(fits / 3);
    const label = row.label.length > fits ? `${row.label.slice(0, head)}…${row.label.slice(head + 1 - fits)}` : row.label;
    const above = { xref: "paper", y, yshift: 18, showarrow: false, borderpad: 0 };
    return [
      { ...above, x: 0, xanchor: "left", text: asText(label), font: { color: theme("--ink") } },
      { ...above, x: 1, xanchor: "right", text: asText(row.text), font: { color: colourOf(row) } },
    ];
  });
  const shapes = view.rows.flatMap((_, y) => {
    const band = { type: "rect", y0: y - 0.19, y1: y + 0.19, line: { width: 0 }, layer: "below" };
    return [
      { ...band, x0: range[0], x1: range[1], fillcolor: theme("--panel") },
      { ...band, x0: -view.margin, x1: view.margin, fillcolor: theme("--faint"), opacity: 0.25 },
      { ...band, type: "line", x0: 0, x1: 0, line: { color: theme("--faint"), width: 1 } },
    ];
  });
  const margin = { l: 8, r: 8, t: 8, b: 44 };
  const room = Math.max(view.rows.length, (plot.clientHeight - margin.t - margin.b) / 46);
  return {
    data,
    layout: sweepLayout(margin, {
      xaxis: { ...axisOf({ title: view.x.title }, []), range, zeroline: false, showgrid: false, ticks: "outside", tickcolor: theme("--rule"), tickformat: "+,~r", labelalias: { "+0": "0" }, automargin: false },
      yaxis: { visible: false, fixedrange: true, range: [room - 0.65, -0.65] },
      shapes,
      annotations,
    }),
  };
}
