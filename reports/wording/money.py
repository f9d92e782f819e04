"""Bills and hosted rivals in plain words."""

from collections.abc import Collection, Iterator

from deadheat.reports import units
from deadheat.reports.store.money import Bill, HostedBill, Supply
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.wording.timing import of_doubt

NO_RANGE = "too few rounds for a range"


def of_money(summary: Summary, workload: Workload, entrants: Collection[str]) -> Iterator[str]:
    """Each of these entrants' bills, those that cost the same, and then each hosted API."""
    bills = {bill.entrant: bill for bill in summary.bills if bill.workload == workload.name}
    supplies = (s for s in summary.supplies if s.workload == workload.name and s.entrant in entrants)
    yield from filter(None, (of_supply(s, bills.get(s.entrant), workload, summary.currency) for s in supplies))
    yield from of_same_cost([bill for bill in bills.values() if bill.entrant in entrants])
    yield from (of_hosted(found, summary) for found in summary.hosted if found.workload == workload.name)


def of_lower_bill(summary: Summary, workload: Workload, leader: str) -> Iterator[str]:
    """The cheapest for each token is so only when it is busy. A small demand leaves a large copy idle."""
    bills = {name: bill for name, bill in summary.sound_bills(workload.name).items() if bill.monthly}
    if not (own := bills.get(leader)):
        return
    alike = (bill for bill in bills.values() if bill.requests_per_s == own.requests_per_s)  # Merged runs may differ.
    lowest = min((own, *alike), key=lambda bill: round(bill.monthly or 0, 6))
    if lowest is own:
        return
    counted = [bill for bill in (own, lowest) if bill.replicas]
    is_open = own.is_at_most or any(
        b.is_estimate or b.replicas_range or not summary.supply_of(b).interval for b in counted
    )
    ours, theirs = (hedge_of(bill) + units.money(bill.monthly, summary.currency) for bill in (own, lowest))
    yield (
        f"For {_rate(own.requests_per_s)}, {lowest.entrant} {'may have' if is_open else 'has'} the lower bill: "
        f"{theirs} a month, against {ours} on {leader}."
    )


def hedge_of(bill: Bill) -> str:
    return "at most " if bill.is_at_most else "about " if bill.is_estimate else ""


def of_supply(supply: Supply, bill: Bill | None, workload: Workload, currency: str | None) -> str | None:
    """An entrant's bill, or why it has none. None if no demand was given."""
    if bill and bill.replicas:
        return _of_bill(bill, supply, workload, currency)
    if workload.peak_requests_per_s and supply.reason_code:
        return f"{supply.entrant} has no bill, as {why_no_bill(supply)}"
    return None


def why_no_bill(supply: Supply) -> str:
    """A clause that ends its sentence, and then what to run."""
    assert supply.reason_code
    reason = Reason(supply.reason_code, supply.reason_figures)
    said = [f"{reason}.", of_doubt(supply.model_doubt) if supply.model_doubt else "", reason.next_step]
    return " ".join(filter(None, said))


def doubt_of(supply: Supply) -> str:
    assert supply.reason_code
    return str(Reason(supply.reason_code, supply.reason_figures))


def hardware_needed(bill: Bill) -> str:
    """6 GPUs, or 1 replica."""
    count, thing = (bill.gpus, "GPU") if bill.gpus else (bill.replicas or 0, "replica")
    return f"{count:,} {thing}{'s' if count > 1 else ''}"


def range_needed(bill: Bill) -> str | None:
    """4 to 6, or 4 or more, in what `hardware_needed` counts."""
    if not (bill.replicas_range and bill.replicas):
        return None
    each = (bill.gpus or bill.replicas) / bill.replicas
    fewest, most = bill.replicas_range
    return f"{fewest * each:,.0f} to {most * each:,.0f}" if most else f"{fewest * each:,.0f} or more"


def growth(headroom: float) -> str:
    """How much a demand can grow: by 25%, or 12-fold."""
    return f"by {units.share(headroom)}" if headroom < 2 else f"{units.number(1 + headroom)}-fold"


def of_same_cost(bills: Collection[Bill]) -> Iterator[str]:
    named: set[str] = set()
    for bill in bills:
        alike = [other for other in bills if other is bill or other.entrant in bill.same_as]
        if len(alike) < 2 or bill.entrant in named:
            continue
        named |= {other.entrant for other in alike}
        *first, last = (other.entrant for other in alike)
        opening = "By this estimate, at" if any(other.is_estimate for other in alike) else "At"
        unsure = " Their ranges allow other counts." if any(other.replicas_range for other in alike) else ""
        yield (
            f"{opening} {_rate(bill.requests_per_s)} {units.some(first)} and {last} cost the same: each needs "
            f"{hardware_needed(bill)}.{unsure}"
        )


def of_hosted(found: HostedBill, summary: Summary) -> str:
    if found.reason_code == "pictures":
        return f"{found.name} has no bill, as each API counts a picture's tokens in its own way. Race it to get one."
    if not found.tokens:
        return f"{found.name} has no bill, as no server counted the tokens of a successful request."
    said = []
    if found.monthly is not None and found.requests_per_s:
        bill = units.money(found.monthly, summary.currency)
        said.append(f"{found.name} would charge {bill} a month for a steady {_rate(found.requests_per_s)}.")
    said += [
        of_break_even(found, summary),
        _of_unmeasured_supply(found, summary),
        _of_idle_hours(found, summary),
        *cautions(found, summary),
    ]
    return " ".join(filter(None, said))


def of_break_even(found: HostedBill, summary: Summary) -> str:
    by_estimate = ", by an estimate of what a copy serves" if found.is_estimate else ""
    least, lasting = found.break_even_requests_per_s, found.stays_cheaper_from_requests_per_s
    if least and lasting:
        said = f"{found.break_even_entrant} costs less than {found.name} from a steady {_rate(least, measured=True)}"
        again = f" Just after a copy is added it costs more again, up to {units.number(lasting)} a second."
        return f"{said}{by_estimate}.{again if lasting > least else ''}"
    if found.reason_code == "always_cheaper":
        return f"{found.name} costs less than self-hosting at any demand{by_estimate}."
    if found.reason_code == "cheaper_so_far":
        unpriced = [entrant.id for entrant in summary.entrants if not (entrant.is_hosted or entrant.price_per_hour)]
        return (
            f"{found.name} costs less than self-hosting at every load that a copy is known to serve{by_estimate}. "
            "A copy may be able to serve more, so race again with higher loads or more rounds."
            + (f" Give {units.some(unpriced)} a price too." if unpriced else "")
        )
    return f"To find a break-even against {found.name}, an entrant needs an hourly price and a reliable capacity."


def cautions(found: HostedBill, summary: Summary) -> Iterator[str]:
    """What its bill takes on trust."""
    own = (s for s in summary.standings if (s.entrant, s.workload) == (found.name, found.workload) and s.is_hosted)
    if not (standing := next(own, None)):
        yield f"{found.name} was not raced, so its latency is not known."
    elif standing.bound == "none":
        yield f"But {found.name} passed at no load that was tried."
    if found.tokens and not found.tokens.counted_by_server:
        yield "The server did not count the prompts, so deadheat's own count is used."
    if found.tokens and found.tokens.cached_share is None and found.prices.cached_input is not None:
        yield "No server reported cached tokens, so none is priced as cached."


def _of_bill(bill: Bill, supply: Supply, workload: Workload, currency: str | None) -> str:
    peak = _rate(bill.requests_per_s)
    if supply.turns > 1.05:
        peak += f" (about {units.number(bill.requests_per_s / supply.turns)} conversations)"
    needs = ("at most " if bill.is_at_most else "") + ("an estimated " if bill.is_estimate else "")
    needs += hardware_needed(bill) + (f" (it could be {ends})" if (ends := range_needed(bill)) else "")
    price = f", for {units.money(bill.monthly, currency)} a month" if bill.monthly else ""
    serves = f"{'at least ' if supply.is_at_least else ''}{units.number(supply.requests_per_s)} a second"
    each = {
        "measured": f"One copy serves {serves} when they arrive at random",
        "timing_model": f"By its timing model, one copy serves {serves} when they arrive at random",
        "peak": f"One copy served {serves} to evenly spaced users",
    }[supply.basis or "measured"]
    said = f"For a peak of {peak}, {bill.entrant} needs {needs}{price}. "
    said += f"{each}, so the demand can grow {growth(bill.headroom or 0)}."
    if not supply.interval:
        said += " There were too few rounds to say how sure that is."
    if not workload.slo:
        said += " With no latency target, each copy runs at full load, so users may wait a long time."
    return said + (f" Do not rely on this bill: {doubt_of(supply)}." if supply.is_in_doubt else "")


def _of_unmeasured_supply(found: HostedBill, summary: Summary) -> str:
    """With no timing model to estimate it, what a copy serves is known only from random arrivals."""
    codes = {supply.reason_code for supply in summary.supplies if supply.workload == found.workload}
    if found.reason_code != "no_rival" or summary.workload(found.workload).yardstick.streams:
        return ""
    reason = Reason("no_random_arrivals")
    return f"For each entrant, {reason}. {reason.next_step}" if codes - {None} == {reason.code} else ""


def _of_idle_hours(found: HostedBill, summary: Summary) -> str:
    """Copies are sized for the peak, and an API charges only for the mean."""
    sound = {s.entrant for s in summary.supplies if s.workload == found.workload and s.basis and not s.is_in_doubt}
    own = (bill for bill in summary.bills if bill.workload == found.workload and bill.entrant in sound)
    priced = [(bill.monthly, bill.entrant) for bill in own if bill.monthly]
    if not (priced and found.monthly and found.break_even_requests_per_s):
        return ""
    monthly, entrant = min(priced, key=lambda pair: pair[0])
    if monthly >= found.monthly:
        return ""
    return (
        f"Idle hours are paid for, so at this peak {entrant} is the cheaper only if the month's mean demand is over "
        f"{units.share(monthly / found.monthly)} of it."
    )


def _rate(per_s: float, *, measured: bool = False) -> str:
    written = units.number(per_s) if measured else f"{per_s:,.10g}"
    return f"{written} request{'' if written == '1' else 's'} a second"
