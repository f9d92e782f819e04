// The "What if" form: it reads targets, prices and a demand, and writes out what ranking.js and bills.js find.

const DOUBTS = {
  lowerBound: "only a lower bound",
  fewRequests: "rests on too few requests, or on buffered tokens",
  fewRounds: "too few rounds for a range",
  launchesDisagree: "launches disagree on which loads meet the targets",
};
const ORDERS = { price: "cheapest first", gpus: "most tokens per GPU-hour first", server: "most tokens per hour first" };
const MOST_PAIRS_NAMED = 3;
const listed = (items) => new Intl.ListFormat("en").format(items);

const whole = (count) => count.toLocaleString("en-US");
const hardwareNeeded = ({ copies, each, gpus }) => `${whole(copies * each)} ${gpus ? "GPU" : "replica"}${copies * each > 1 ? "s" : ""}`;

function doubtsAbout({ doubts, flags, faults }) {
  const flagged = flags.length ? [`rests on a step that was disturbed or is in doubt (${flags.join(", ")})`] : [];
  return [...doubts.map((code) => DOUBTS[code]), ...flagged, ...faults];
}

// `convert` turns tokens per hour into the figure. A cost falls as they rise, which turns its bounds round.
function figureCell({ value, interval, low, high, doubts }, convert, write = quantity) {
  const [atLeast, atMost] = convert(2) > convert(1) ? ["≥", "≤"] : ["≤", "≥"];
  const written = (between, ...ends) => ends.map(convert).sort((a, b) => a - b).map(write).join(between);
  if (value) return [(doubts.includes("lowerBound") ? `${atLeast} ` : "") + written("", value), ...(interval ? small(written("–", ...interval)) : [])];
  if (low && high) return written(" to ", low, high);
  if (low) return `${atLeast} ${written("", low)}`;
  return high ? `${atMost} ${written("", high)}` : "–";
}

function sentences({ asRun, measure, rows, ranked, overlaps }) {
  if (asRun) return ["The entrants are at the run's own targets and prices, so its verdict above stands. Change one to see what follows."];
  if (rows.length < 2) return [];
  if (!measure) return ["Their hardware differs, so they cannot be ranked until each has a price."];
  if (ranked.length < 2) return [ranked.length ? `Only ${ranked[0]} has a figure at these targets.` : "No entrant has a figure at these targets."];
  const pairs = overlaps.length > MOST_PAIRS_NAMED ? `${overlaps.length} pairs` : overlaps.map(listed).join(", and for ");
  return [
    `In order, ${ORDERS[measure]}: ${ranked.join(", ")}. This is arithmetic, not a verdict.`,
    overlaps.length ? `The ranges overlap for ${pairs}, so that order could be the other way round.` : "The ranges do not overlap.",
  ];
}

function cautions({ asRun, rows }) {
  const doubted = rows.filter((row) => doubtsAbout(row).length).map((row) => row.name);
  return doubted.length && !asRun ? [`Read the notes on ${listed(doubted)}.`] : [];
}

function billsTable({ bills, hosted, demand }, swatchOf, money) {
  const notes = (...texts) => (texts.some(Boolean) ? small(texts.filter(Boolean).join(", ")) : []);
  const ofEntrant = (bill) => {
    const name = [swatchOf(bill), bill.name];
    if (!bill.copies) return [name, "–", "–", "–"];
    const [atMost, estimate] = [bill.isAtMost ? "≤ " : "", bill.isEstimate && "estimate"];
    const [fewest, most] = (bill.range ?? []).map((copies) => copies && whole(copies * bill.each));
    const range = bill.interval === null ? "too few rounds for a range" : fewest && (most ? `${fewest} to ${most}` : `${fewest} or more`);
    return [
      name,
      bill.monthly ? [atMost + money(bill.monthly), ...notes(estimate)] : "no price",
      [atMost + hardwareNeeded(bill), ...notes(estimate, range)],
      bill.headroom < 2 ? `${Math.round(100 * bill.headroom)}%` : `${number(1 + bill.headroom)}-fold`,
    ];
  };
  const rows = [...bills.map(ofEntrant), ...hosted.map(({ name, monthly }) => [name, [money(monthly), ...notes("if steady")], "–", "–"])];
  const headings = [`For ${demand.toLocaleString("en-US", { maximumSignificantDigits: 9 })} a second`, ["Bill", ...small("a month")], "Needs", "Headroom"];
  return element("div", { className: "scroll", tabIndex: 0 }, table(headings, rows));
}

function billSentences({ bills, hosted, sameCost, unbilled }) {
  const byEstimate = (holds) => (holds ? ", by an estimate of what a copy serves" : "");
  const ofHosted = ({ name, breakEven, staysCheaperFrom, entrant, reason, isEstimate, hasMissed }) => {
    const missed = hasMissed ? ` But ${name} met these targets at no load.` : "";
    if (reason === "no_rival") return `To find a break-even against ${name}, an entrant needs a price and a reliable capacity at these targets.${missed}`;
    const where = reason === "always_cheaper" ? "at any demand" : "at every load that a copy is known to serve";
    if (reason) return `${name} costs less than self-hosting ${where}${byEstimate(isEstimate)}.${missed}`;
    const again = staysCheaperFrom > breakEven ? ` Just after a copy is added it costs more again, up to ${number(staysCheaperFrom)} a second.` : "";
    return `${entrant} costs less than ${name} from a steady ${number(breakEven)} requests a second${byEstimate(isEstimate)}.${again}${missed}`;
  };
  return [
    ...sameCost.map((alike) => `${listed(alike.map(({ name }) => name))} cost the same${byEstimate(alike.some((bill) => bill.isEstimate))}: each needs ${hardwareNeeded(alike[0])}.`),
    ...grouped(unbilled, ({ why }) => why).map((own) => `There is no bill for ${listed(own.map(({ name }) => name))}, as ${own[0].why}`),
    ...bills.filter(({ doubt }) => doubt).map(({ name, doubt }) => `Do not rely on the bill of ${name}: ${doubt}.`),
    ...hosted.map(ofHosted),
  ];
}

// An empty field keeps the run's own price. An API is left out until it has an input price and, for text, an output price.
function readApis(form, race) {
  const apis = [...form.querySelectorAll(".hosted")].map((fields, place) => {
    const { name, prices } = race.hosted[place];
    const typed = [...fields.querySelectorAll("input")].filter((input) => input.value).map((input) => [input.dataset.price, input.valueAsNumber]);
    return { name, prices: { ...prices, ...Object.fromEntries(typed) }, isRepriced: typed.some(([key, price]) => price !== prices?.[key]) };
  });
  return apis.filter(({ prices }) => "input" in prices && ("output" in prices || !race.streams));
}

function showWhatIf(form, race) {
  const inputs = [...form.querySelectorAll("input")];
  const isAllowed = (input) => input.valueAsNumber <= 1e9 && (input.valueAsNumber >= 1e-6 || (input.dataset.price && input.valueAsNumber === 0));
  const wrong = inputs.filter((input) => input.validity.badInput || (input.value && !isAllowed(input)));
  for (const input of inputs) input.setAttribute("aria-invalid", wrong.includes(input));
  const [order, figures, billed] = [".order", ".scroll", ".bills"].map((part) => form.querySelector(part));
  billed.replaceChildren();
  if (wrong.length) {
    order.textContent = "A target, a price or a demand must be a number above 0, and up to a billion. A token may cost 0.";
    return figures.replaceChildren();
  }
  const slo = {};
  for (const field of form.querySelectorAll("[data-metric]")) {
    const [key, limit] = [`${field.dataset.metric}_${field.querySelector("select").value}_ms`, field.querySelector("input")];
    if (limit.value) slo[key] = Math.min(slo[key] ?? Infinity, limit.valueAsNumber);
  }
  const forAll = form.querySelector(".price-of-all")?.valueAsNumber;
  const own = form.querySelectorAll(".price");
  const rented = race.entrants.filter((entrant) => !entrant.isHosted);
  const priceOf = (entrant) => (own[rented.indexOf(entrant)]?.valueAsNumber || forAll) * (entrant.gpus || 1) || null;
  const apis = readApis(form, race);
  const result = rank(race, slo, race.entrants.map((entrant) => (entrant.isHosted ? null : priceOf(entrant))), apis);
  const { rows } = result;
  const bills = billsAt(race, result, form.querySelector(".demand").valueAsNumber || race.demand, apis);
  const money = (value) => race.currencySign + number(value);

  const swatches = form.querySelector("template").content.children;
  const swatchOf = (row) => swatches[row.place].cloneNode();
  const costCell = (row) => {
    if (row.tokenCost) return "low" in row ? money(row.tokenCost) : "–";
    return row.price ? figureCell(row, (perHour) => (row.price / perHour) * 1e6, money) : "–";
  };
  const figure = (title, unit, applies, convert) => ({
    heading: [title, ...small(unit)],
    shown: rows.some(applies),
    cell: (row) => (applies(row) ? figureCell(row, (perHour) => convert(row, perHour)) : "–"),
  });
  const notes = (row) => doubtsAbout(row).flatMap((note) => [" ", element("small", { className: "doubt" }, note)]);
  const columns = [
    { heading: "Entrant", shown: true, cell: (row) => [swatchOf(row), row.name] },
    { heading: "Load", shown: true, cell: (row) => [row.load, ...notes(row)] },
    { heading: ["Cost", ...small(race.costUnit)], shown: rows.some((row) => row.price || row.tokenCost), cell: costCell },
    figure("Tokens", "per GPU-hour", (row) => row.gpus, (row, perHour) => perHour / row.gpus),
    figure("Tokens", "per hour", (row) => !row.gpus, (row, perHour) => perHour),
  ].filter(({ shown }) => shown);
  order.textContent = [...sentences(result), ...cautions(result)].join(" ");
  figures.replaceChildren(table(columns.map(({ heading }) => heading), rows.map((row) => columns.map(({ cell }) => cell(row))), 2));
  if (bills.demand) billed.append(billsTable(bills, swatchOf, money));
  billed.append(...billSentences(bills).map((sentence) => element("p", {}, sentence)));
  form.result = { ...result, ...bills };
}

for (const form of document.querySelectorAll("form.what-if")) {
  const race = await unpack(form);
  const show = () => {
    showWhatIf(form, race);
    keepInAddress(form);
  };
  form.addEventListener("input", show);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.querySelector("button").addEventListener("click", () => {
    form.reset();
    show();
  });
  fillFromAddress(form);
  showWhatIf(form, race);
}
