// The charts of one chosen step, beside the other entrants' steps at the same load in the same round.

const waterfallKey = ({ streams }) => `A bar is ${streams ? "pale until its first token, and " : ""}red if it failed. Up to 40 are shown.`;
const spreads = (values) => Math.min(...values) > 0 && Math.max(...values) > 30 * Math.min(...values);

function lines(steps, x, title, dotsOf, dense) {
  const curves = steps.map((step) => ({ entrant: step.entrant, name: step.name, dots: dotsOf(step) }));
  const known = curves.flatMap(({ name, dots }) => dots.filter((dot) => dot.y !== null).map((dot) => Object.assign(dot, { name })));
  if (!known.length) return null;
  for (const dot of known) dot.hover = [`${dot.name}, ${dot.at}`, `${title}: ${number(dot.y)}`];
  const log = title.endsWith("(ms)") && spreads(known.map((dot) => dot.y));
  return {
    x,
    y: { title: title + (log ? ", log scale" : ""), log },
    curves: curves.filter(({ dots }) => dots.some((dot) => dot.y !== null)),
    dense,
    headings: ["Entrant", "At", title],
    rows: known.map((dot) => [dot.name, dot.at, (dot.unsure ? "~" : "") + number(dot.y)]),
  };
}

function overTime(steps, field, title) {
  const scale = field === "kv_cache" ? 100 : 1;
  // A slower engine ramps up for longer, so only the windows line up.
  const since = ({ at_s }, at) => at_s[at] - at_s[0] + (at_s[1] - at_s[0]) / 2;
  const dotsOf = ({ timeline }) =>
    (timeline?.[field] ?? []).map((value, at) => ({ x: since(timeline, at), y: value && value * scale, at: `${number(since(timeline, at))} s` }));
  return lines(steps, { title: "Time since measuring began (s)" }, title, dotsOf, true);
}

function tail(steps, field, title) {
  const oneIn = (percentile) => 100 / (100 - percentile);
  const dotsOf = ({ tails }) => (tails[field] ?? []).map(([p, y, unsure]) => ({ x: oneIn(p), y, unsure, at: `p${p}` }));
  const furthest = Math.max(...steps.flatMap(dotsOf).map((dot) => dot.x));
  const ticks = [50, 90, 99, 99.9, 99.99, 99.999];
  const x = { title: "Percentile", log: true, span: [1, Math.max(furthest, 10)], ticks: ticks.map(oneIn), labels: ticks.map((p) => `p${p}`) };
  return lines(steps, x, title, dotsOf, false);
}

function waterfall({ entrant, streams, waterfall: all }) {
  if (!all) return null;
  const headings = ["Request", "Result", "Start (s)", ...(streams ? ["First token (ms)"] : []), "Whole reply (ms)"];
  const rows = all.start_s.map((start, at) => [`${at + 1}`, all.failed[at] ? "failed" : "ok", ...[start, ...(streams ? [all.ttft_ms[at]] : []), all.e2e_ms[at]].map(number)]);
  const parts = { waiting: [], writing: [], failed: [] };
  all.start_s.forEach((start, at) => {
    const hover = headings.map((heading, column) => `${heading}: ${rows[at][column]}`);
    const add = (tone, from, to) => parts[tone].push({ y: at + 1, from: start + from / 1000, x: (to - from) / 1000, hover });
    const [first, end] = [all.ttft_ms[at] ?? all.e2e_ms[at], all.e2e_ms[at]];
    if (all.failed[at]) return add("failed", 0, end);
    if (!streams) return add("writing", 0, end);
    add("waiting", 0, first);
    add("writing", first, end);
  });
  const curves = Object.entries(parts).map(([tone, dots]) => ({ entrant, tone, name: tone, dots }));
  const y = { title: "Requests, in order of start", reversed: true };
  const x = { title: "Time since the step began (s)", free: true };
  return { kind: "spans", x, y, curves: curves.filter(({ dots }) => dots.length), headings, rows };
}

for (const group of document.querySelectorAll(".close-up")) {
  const [steps, choice] = [await unpack(group), group.querySelector("select")];
  const figures = [...group.querySelectorAll("figure")];
  const tabulate = (figure) => {
    const { headings, rows } = figure.view ?? {};
    figure.querySelector(".scroll").replaceChildren(...(rows && figure.querySelector("details").open ? [table(headings, rows, 2)] : []));
  };
  const choose = () => {
    const chosen = steps[choice.selectedIndex];
    const alike = steps.filter((step) => step.place === chosen.place && step.complete);
    // Of an entrant's two steps at one load, the later was run for longer.
    const beside = [...new Map([...alike, chosen].map((step) => [step.entrant, step])).values()];
    for (const figure of figures) {
      const { kind, field, axis } = figure.dataset;
      figure.view = kind === "waterfall" ? waterfall(chosen) : { overTime, tail }[kind](beside, field, axis);
      figure.hidden = !figure.view;
      figure.querySelector("figcaption .aside").textContent = kind === "waterfall" ? `${chosen.name}, ${chosen.place}. ${waterfallKey(chosen)}` : chosen.place;
      tabulate(figure);
    }
  };
  choose();
  choice.addEventListener("change", choose);
  for (const figure of figures) {
    figure.querySelector("details").addEventListener("toggle", () => tabulate(figure));
    chart(figure, () => figure.view);
  }
}
