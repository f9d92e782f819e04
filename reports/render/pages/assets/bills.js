// The arithmetic of reports/money, on what each copy was found to serve. A test holds the two together.

const OTHER_TARGETS = "the run did not measure random arrivals at these targets.";
const FOR_A_BILL = { estimate: "For an estimate, give deadheat report --slo and --demand.", race: "To measure that, race again with these and --demand." };
const copiesFor = (demand, eachServes) => Math.max(Math.ceil(demand / eachServes - 1e-9), 1);

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

// Of a request's tokens, those that its work is counted in.
const counted = (tokens) => tokens.prompt_sent ?? tokens.output;

function requestCost(prices, tokens) {
  const cached = tokens.prompt * (tokens.cached_share ?? 0);
  return ((tokens.prompt - cached) * prices.input + cached * (prices.cached_input ?? prices.input) + tokens.output * (prices.output ?? 0)) / 1e6;
}

// At other targets only steps with random arrivals will do, and the best one that passed is a lower bound.
function supplyOf(row, ownTargets, streams) {
  if (ownTargets) return row.supply;
  if (!row.randomArrivals || !row.tokens) return { why: `${OTHER_TARGETS} ${streams ? FOR_A_BILL.estimate : FOR_A_BILL.race}` };
  if (!row.low) return { why: "no load met these targets in every launch." };
  return { perS: row.low / 3600 / counted(row.tokens), isAtLeast: true, doubt: row.supply.doubt };
}

function billOf(copy, demand) {
  if (!copy.perS) return copy;
  const copies = copiesFor(demand, copy.perS);
  const range = copy.interval?.map((end) => (end ? copiesFor(demand, end) : null)).reverse();
  return {
    ...copy,
    copies,
    range: range?.some((end) => end !== copies) ? range : null,
    monthly: copy.monthlyEach && copies * copy.monthlyEach,
    headroom: Math.max((copies * copy.perS) / demand - 1, 0),
    isAtMost: Boolean(copy.isAtLeast) && copies > 1,
  };
}

// `rate` is the API's monthly bill for one request a second.
function breakEvenOf(rate, copies) {
  const rented = copies.filter((copy) => copy.monthlyEach && !copy.doubt);
  const [best] = rented.filter((copy) => copy.monthlyEach < rate * copy.perS).sort((a, b) => a.monthlyEach - b.monthlyEach || b.perS - a.perS);
  if (best) {
    const breakEven = best.monthlyEach / rate;
    const staysCheaperFrom = Math.ceil(best.monthlyEach / (rate * best.perS - best.monthlyEach)) * breakEven;
    return { entrant: best.name, breakEven, staysCheaperFrom, isEstimate: best.isEstimate };
  }
  if (!rented.some((copy) => copy.perS)) return { reason: "no_rival" };
  const mayServeEnough = (copy) => copy.isAtLeast || !copy.interval || copy.monthlyEach < rate * copy.interval[1];
  const mayPay = rented.length < copies.length || rented.some((copy) => (copy.perS ? mayServeEnough(copy) : !copy.neverMet));
  return { reason: mayPay ? "cheaper_so_far" : "always_cheaper", isEstimate: rented.some((copy) => copy.isEstimate) };
}

// `ranking` is what rank() returned. With no demand there are no bills, but there are break-evens.
function billsAt(race, { rows, ownTargets }, demand, apis) {
  const copies = rows.filter((row) => !row.isHosted).map((row) => ({
    name: row.name,
    place: row.place,
    gpus: row.gpus,
    each: row.gpus || row.replicas,
    monthlyEach: row.price && row.price * race.hoursAMonth,
    ...supplyOf(row, ownTargets, race.streams),
  }));
  const bills = demand ? copies.map((copy) => billOf(copy, demand)) : [];
  const known = bills.filter((bill) => bill.copies && !bill.isAtMost && !bill.doubt && (bill.monthly || (bill.gpus && race.alike)));
  const hosted = apis.flatMap(({ name, prices }) => {
    const raced = rows.find((row) => row.isHosted && row.name === name);
    const tokens = (raced ?? race).tokens;
    if (!tokens) return [];
    const rate = requestCost(prices, tokens) * 3600 * race.hoursAMonth;
    return { name, monthly: demand && demand * rate, hasMissed: Boolean(raced) && !("low" in raced), ...breakEvenOf(rate, copies) };
  });
  return {
    demand,
    bills,
    hosted,
    unbilled: bills.filter((bill) => bill.why),
    sameCost: grouped(known, (bill) => `${bill.copies * bill.each} ${bill.monthly?.toFixed(6)}`).filter((alike) => alike.length > 1),
  };
}
