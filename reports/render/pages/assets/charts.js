// Draws a view: two axes and some curves, as charts.py describes them. Colours and shapes come from
// the style sheet, by way of the legend, so that an entrant looks the same in every chart and table.

// Plotly reads its own subset of HTML in any text, and does not know &quot;.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const MOST_LABELLED = 2;

function common(dots, swatch) {
  const colour = style(swatch, "--colour");
  return {
    name: asText(swatch.nextElementSibling.textContent),
    x: dots.map((dot) => dot.x),
    y: dots.map((dot) => dot.y),
    error_y: {
      visible: dots.some((dot) => dot.high > dot.low),
      array: dots.map((dot) => dot.high - dot.y),
      arrayminus: dots.map((dot) => dot.y - dot.low),
      color: colour,
      thickness: 1,
      width: 3,
    },
    hovertext: dots.map((dot) => (dot.hover ?? []).map(asText).join("<br>")),
    hoverinfo: "text",
    hoverlabel: { bgcolor: theme("--paper"), bordercolor: colour, font: { color: theme("--ink") }, align: "left" },
  };
}

function line({ dots }, swatch, view, labelled) {
  const [colour, symbol] = [style(swatch, "--colour"), style(swatch, "--symbol")];
  const curve = {
    ...common(dots, swatch),
    mode: dots.some((dot) => dot.mark || (labelled && dot.label)) ? "lines+markers+text" : "lines+markers",
    line: { color: colour, width: view.dense ? 1.5 : 2 },
    marker: { symbol, size: view.dense ? 3 : 7, color: dots.map((dot) => (dot.unsure ? theme("--paper") : colour)), line: { color: colour, width: 1.5 } },
    text: dots.map((dot) => `${labelled ? (dot.label ?? "") : ""}${dot.mark ? `<b>${dot.mark}</b>` : ""}`),
    textposition: "top left",
    textfont: { color: colour, size: dots.map((dot) => (dot.mark ? 15 : 11)) },
    cliponaxis: false,
  };
  const knees = dots.filter((dot) => dot.knee);
  const ring = { symbol: "circle-open", size: 22, color: colour, line: { width: 1.5 } };
  const rings = { x: knees.map((dot) => dot.x), y: knees.map((dot) => dot.y), mode: "markers", marker: ring, hoverinfo: "skip", showlegend: false, cliponaxis: false };
  return knees.length ? [curve, rings] : [curve];
}

function bars({ dots }, swatch) {
  const trace = common(dots, swatch);
  return [{ ...trace, type: "bar", marker: { color: style(swatch, "--colour") }, error_y: { ...trace.error_y, color: theme("--ink") } }];
}

function spans({ name, tone, dots }, swatch) {
  const colour = tone === "failed" ? theme("--bad") : style(swatch, "--colour");
  const marker = { color: colour, opacity: tone === "waiting" ? 0.35 : 1, pattern: { shape: tone === "failed" ? "x" : "", size: 4 } };
  return [{ ...common(dots, swatch), name, type: "bar", orientation: "h", base: dots.map((dot) => dot.from), marker }];
}

function axisOf(axis, values) {
  const plain = {
    title: { text: axis.title, standoff: 8, font: { size: 12 } },
    gridcolor: theme("--rule"),
    zerolinecolor: theme("--faint"),
    automargin: true,
    fixedrange: true, // or a finger on a chart could not scroll the page
    ...(axis.title?.includes("(ms)") && { tickformat: ",~r" }), // or 12 seconds would read "12k"
    ...(axis.ticks && { tickvals: axis.ticks, ticktext: axis.labels, tickangle: 0 }),
  };
  if (axis.categories) {
    const labelalias = Object.fromEntries(axis.categories.map((name) => [name, name.replace(" ", "<br>")]));
    return { ...plain, type: "category", categoryarray: axis.categories, labelalias };
  }
  if (axis.reversed) return { ...plain, autorange: "reversed", showgrid: false, zeroline: false };
  const known = [...(axis.span ?? values), axis.target].filter((value) => value > 0);
  if (!axis.log || !known.length) {
    const room = axis.target && { range: [0, 1.1 * Math.max(...known)] };
    return { ...plain, type: "linear", rangemode: axis.free ? "normal" : "tozero", ...room };
  }
  const [first, last] = [Math.min(...known), Math.max(...known)].map(Math.log10);
  const margin = (last - first || 1) / 14;
  let dtick;
  if (last - first > 3) dtick = 1; // a tick at each power of ten
  else if (last - first > 0.7) dtick = "D2"; // and at 2 and 5 times each
  const ticks = !axis.ticks && { dtick, minorloglabels: "complete", tickformat: ",~r" };
  return { ...plain, type: "log", range: [first - margin, last + margin], ...ticks };
}

function targetLine(axis, along, across) {
  const line = { color: theme("--ink"), width: 1, dash: "dash" };
  const label = { text: "target", textposition: along === "y" ? "start" : "end", font: { size: 11 }, ...(along === "x" && { textangle: 0, yanchor: "bottom" }) };
  const ends = { [`${along}0`]: axis.target, [`${along}1`]: axis.target, [`${across}0`]: 0, [`${across}1`]: 1 };
  return axis.target ? [{ type: "line", [`${across}ref`]: "paper", ...ends, line, label }] : [];
}

function layoutOf(view, curves) {
  const dots = curves.flatMap((curve) => curve.dots);
  return {
    xaxis: axisOf(view.x, dots.map((dot) => dot.x)),
    yaxis: { ...axisOf(view.y, dots.flatMap((dot) => [dot.y, dot.low, dot.high])), visible: !view.empty },
    shapes: [...targetLine(view.x, "x", "y"), ...targetLine(view.y, "y", "x")],
    annotations: view.empty ? [{ text: "no data", xref: "paper", yref: "paper", showarrow: false }] : [],
    font: { family: style(document.body, "font-family"), color: theme("--faint"), size: 12 },
    margin: { l: 56, r: 12, t: 20, b: 44 },
    barmode: view.kind === "spans" ? "overlay" : "group",
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hovermode: "closest",
    showlegend: false,
  };
}

function draw(plot) {
  const view = plot.view();
  if (!view) return;
  const config = { displayModeBar: false, responsive: true };
  const ofSweep = { frontier: frontierChart, effects: effectsChart }[view.kind];
  if (ofSweep) return Plotly.react(plot, { ...ofSweep(view, plot), config });
  const boxes = plot.closest(".group").querySelectorAll(view.kind === "spans" ? ".legend input" : ".legend :checked");
  const swatches = new Map([...boxes].map((box) => [JSON.parse(box.value), box.nextElementSibling]));
  const curves = view.curves.filter((curve) => swatches.has(curve.entrant));
  const traces = curves.flatMap((curve) =>
    ({ bars, spans }[view.kind] ?? line)(curve, swatches.get(curve.entrant), view, curves.length <= MOST_LABELLED),
  );
  Plotly.react(plot, traces, layoutOf(view, curves), config);
}

// The image leaves the page, so it takes its title and legend along.
function save(figure) {
  const plot = figure.querySelector(".plot");
  draw(plot);
  const [name, hint] = [...figure.querySelector("figcaption").childNodes].map((node) => node.textContent.trim());
  const title = `${figure.closest(".group").dataset.name}: ${name}`;
  const layout = {
    ...structuredClone(plot.layout),
    title: { text: `${asText(title)}<br><sup>${asText(hint)}</sup>`, font: { size: 15, color: theme("--ink") } },
    margin: { l: 70, r: 20, t: 80, b: 50 },
    paper_bgcolor: theme("--paper"),
    showlegend: true,
  };
  const filename = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80);
  Plotly.downloadImage({ data: plot.data, layout }, { format: "png", width: 900, height: 520, scale: 2, filename });
}

// A chart is drawn once it comes near the screen: a large race has too many to draw at once.
const [near, stale] = [new Set(), new Set()];

function drawStale(plots) {
  for (const plot of plots) if (stale.delete(plot)) draw(plot);
}

function refresh(within) {
  for (const plot of within.querySelectorAll(".plot")) if (plot.view) stale.add(plot);
  drawStale(near);
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) near.add(target);
      else near.delete(target);
    }
    drawStale(near);
  },
  { rootMargin: "150px" },
);

function chart(figure, view) {
  const plot = Object.assign(figure.querySelector(".plot"), { view });
  figure.querySelector("button").addEventListener("click", () => save(figure));
  stale.add(plot);
  watcher.observe(plot);
}

for (const group of document.querySelectorAll(".group")) group.addEventListener("change", () => refresh(group));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => refresh(document));

addEventListener("beforeprint", () => {
  document.documentElement.classList.add("on-paper");
  refresh(document);
  drawStale([...stale].filter((plot) => !plot.closest("details:not([open])")));
  // There is no time to draw again at the paper's width, so the drawings are made to scale.
  for (const svg of document.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
});
addEventListener("afterprint", () => {
  document.documentElement.classList.remove("on-paper");
  for (const svg of document.querySelectorAll(".main-svg")) svg.removeAttribute("viewBox");
  refresh(document);
});

await Promise.all(
  [...document.querySelectorAll("figure:has(> script)")].map(async (figure) => {
    const { views } = await unpack(figure);
    chart(figure, () => views.only ?? views[figure.closest(".group").querySelector(".switch :checked").value]);
  }),
);
