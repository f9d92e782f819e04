// Arithmetic on saved steps: a range of tokens per hour for each entrant, and their order. The verdict is Python's.

// Launches try slightly different loads. Those this close stand for one, so that no lucky launch sets a range's end.
const SAME_LOAD = 1.05;

const most = (items, by) => items.reduce((best, item) => (best && by(best) >= by(item) ? best : item), undefined);
const least = (items, by) => most(items, (item) => -by(item));
const [byLevel, byThroughput] = [(step) => step.level, (step) => step.perHour];
const around = (middle, steps) => steps.filter(({ level }) => Math.max(level / middle.level, middle.level / level) <= SAME_LOAD);

// "10 users" and "12 users" make "10 to 12 users".
const LEVEL = /\d[\d.,]*/;
const loadRange = (from, to) => to.load.replace(LEVEL, (level) => `${from.load.match(LEVEL)[0]} to ${level}`);

// Nothing, for a step that did not measure a target's metric.
function atTargets(step, slo) {
  if (!step.keepsUp) return [{ ...step, met: false, sure: true }];
  let [met, enough, clearlyMissed] = [true, !step.tooShort, false];
  for (const [key, limit] of Object.entries(slo)) {
    if (!step.thresholds[key]) return [];
    const [ms, sure, missedBelow] = step.thresholds[key];
    met &&= (ms ?? Infinity) <= limit;
    enough &&= sure;
    clearlyMissed ||= limit < ((sure ? ms : missedBelow) ?? Infinity);
  }
  return [{ ...step, met, sure: enough || clearlyMissed }];
}

// `low` is 0 if nothing is assured, and `high` is null if no limit is known. With no figure, both are left out.
function rangeAt(entrant, slo) {
  const curves = entrant.curves.map((curve) => curve.flatMap((step) => atTargets(step, slo)));
  const steps = curves.flat();
  const met = steps.filter((step) => step.met);
  // Where each launch stopped meeting the targets. A miss below a load that the same launch passed is noise.
  const stops = curves.flatMap((curve) => curve[curve.findLastIndex((step) => step.met) + 1] ?? []);
  const firstStop = least(stops, byLevel);
  const doubtsOf = (used, more) => ({
    doubts: Object.entries({ ...more, fewRequests: used.some((step) => !step.sure) }).flatMap(([code, holds]) => (holds ? code : [])),
    flags: [...new Set(used.flatMap((step) => step.flags))],
  });
  if (!firstStop && !met.length) return { load: "not measured", ...doubtsOf([]) };
  if (!met.length) return { load: `missed from ${firstStop.load}`, ...doubtsOf([firstStop]) };

  const agreed = met.filter((step) => !firstStop || step.level < firstStop.level);
  const floor = agreed.length ? around(most(agreed, byThroughput), agreed) : [];
  const highest = most(met, byLevel);
  const top = most(around(highest, met), byThroughput);
  const above = steps.filter((step) => step.level > highest.level);
  const next = above.length ? around(least(above, byLevel), above) : [];
  // Throughput may peak anywhere below the next load, but it cannot outgrow the load.
  const allows = (step) => (step.fewErrors && step.perHour > top.perHour ? step.perHour : (top.perHour * step.level) / top.level);
  const lowerBound = !next.length || next.some((step) => step.closedByUs);
  const [worst, roomiest] = [least(floor, byThroughput), most(next, allows)];
  const span = (from) => (lowerBound ? `${from.load} or more` : loadRange(from, roomiest));
  return {
    load: worst ? span(worst) : `${top.load} in some launches`,
    low: worst?.perHour ?? 0,
    high: lowerBound ? null : Math.max(allows(roomiest), ...met.map(byThroughput)),
    ...doubtsOf([...floor, top, ...next, firstStop ?? top], { lowerBound, launchesDisagree: agreed.length < met.length }),
  };
}

// What makes throughputs comparable, if anything does: the prices, one kind of card, or having no GPU to count.
function measureOf(race, entrants) {
  if (entrants.every((each) => each.price || each.tokenCost)) return "price";
  if (entrants.some((each) => each.isHosted)) return null;
  if (entrants.every((each) => !each.gpus)) return "server";
  return race.alike ? "gpus" : null;
}

// Of a million counted tokens, with all else that it bills, on an entrant that is a hosted API. No load changes it.
function tokenCost({ tokens, own }, { prices, isRepriced }) {
  if (own.ownCost && !isRepriced) return own.ownCost;
  return tokens && (requestCost(prices, tokens) / counted(tokens)) * 1e6;
}

// `prices` are per hour, in the order of the entrants. Where one is null, the run's own stays.
// `apis` are as race.hosted, with the reader's prices.
function rank(race, slo, prices, apis) {
  const keys = Object.keys({ ...slo, ...race.slo });
  const ownTargets = keys.every((key) => slo[key] === race.slo[key]);
  const apiOf = (entrant) => apis.find(({ name }) => name === entrant.name);
  const rows = race.entrants.map((entrant, place) => ({
    ...entrant,
    ...(ownTargets ? entrant.own : rangeAt(entrant, slo)),
    place,
    price: prices[place] ?? entrant.price,
    tokenCost: entrant.isHosted ? tokenCost(entrant, apiOf(entrant)) : null,
  }));
  const hasOwnPrice = (row) => (row.isHosted ? !apiOf(row).isRepriced : row.price === race.entrants[row.place].price);
  const asRun = ownTargets && rows.every(hasOwnPrice);
  const measure = measureOf(race, rows);
  if (!measure) return { asRun, ownTargets, measure, rows, ranked: [], overlaps: [] };

  const merit = (row, perHour) => (row.tokenCost ? 1e6 / row.tokenCost : perHour / (measure === "server" ? 1 : row[measure]));
  const ranked = rows.filter((row) => "low" in row).sort((a, b) => merit(b, b.value ?? b.low) - merit(a, a.value ?? a.low));
  const overlaps = ranked.flatMap((ahead, at) =>
    ranked.slice(at + 1).filter((behind) => merit(behind, behind.high ?? Infinity) >= merit(ahead, ahead.low)).map((behind) => [ahead.name, behind.name]),
  );
  return { asRun, ownTargets, measure, rows: [...new Set([...ranked, ...rows])], ranked: ranked.map((row) => row.name), overlaps };
}
