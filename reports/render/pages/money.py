"""The bill: what each entrant needs for the demand, and what a hosted API would charge."""

from collections.abc import Iterator

from deadheat.reports import units
from deadheat.reports.render.pages.blocks import Block, Paragraph, Section
from deadheat.reports.render.pages.featured import featured_ids
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, Tone, with_figures, words
from deadheat.reports.store.money import HOURS_A_MONTH, Bill, HostedBill, Supply
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.wording import money

_OF_BILLS = (
    f"A bill is for whole copies of an entrant, paid for all {HOURS_A_MONTH} hours of a month, busy or idle. Headroom "
    "is how much the demand can grow before it takes another copy. No spare copy is counted."
)
_OF_ESTIMATES = "An estimate was not measured with random arrivals. To measure it, race again with --demand."
_OF_HOSTED = (
    "A hosted API is paid for each token, so its bill is for a demand that holds all month, and falls with every "
    "quiet hour. The break-even is the least steady demand at which an entrant costs less."
)
_BASES = {"measured": "measured", "timing_model": "estimate", "peak": "estimate, from its peak"}
_NO_BREAK_EVEN = {"always_cheaper": "never", "cheaper_so_far": "none found"}


def chapter(summary: Summary) -> Section:
    is_one = len(summary.workloads) == 1
    sections = [Section("" if is_one else w.name, [*_blocks(summary, w)], css="prose") for w in summary.workloads]
    estimates = [*(bill.is_estimate for bill in summary.bills), *(found.is_estimate for found in summary.hosted)]
    method = [
        _OF_BILLS if any(bill.replicas for bill in summary.bills) else "",
        _OF_ESTIMATES if any(estimates) else "",
        _OF_HOSTED if summary.hosted else "",
    ]
    return Section("The bill", [Section("", sections, method=" ".join(filter(None, method)))], anchor="bill")


def _blocks(summary: Summary, workload: Workload) -> Iterator[Block]:
    named = (found.entrants for found in summary.answers if found.workload == workload.name)
    shown = featured_ids(summary).union(*named)
    supplies = {s.entrant: s for s in summary.supplies if s.workload == workload.name and s.entrant in shown}
    bills = [bill for bill in summary.bills if bill.workload == workload.name and bill.entrant in shown]
    yield _bills([bill for bill in bills if bill.replicas], supplies, summary.currency)
    by_entrant = {bill.entrant: bill for bill in bills}
    for name, supply in supplies.items():
        if said := money.of_supply(supply, by_entrant.get(name), workload, summary.currency):
            yield Paragraph(said, "warning") if supply.reason_code else Paragraph(said)
    yield from map(Paragraph, money.of_same_cost(bills))
    hosted = [found for found in summary.hosted if found.workload == workload.name]
    yield _hosted(hosted, summary.currency, workload.yardstick.streams)
    yield from (Paragraph(money.of_hosted(found, summary)) for found in hosted)


def _bills(bills: list[Bill], supplies: dict[str, Supply], currency: str | None) -> Table[Bill]:
    def marked(bill: Bill, text: str, *details: str | None) -> Cell:
        notes = [*(["estimate"] if bill.is_estimate else []), *filter(None, details)]
        tone: Tone | None = "doubt" if supplies[bill.entrant].is_in_doubt else None
        return Cell(("≤ " if bill.is_at_most else "") + text, [", ".join(notes)] if notes else [], tone)

    def serves(bill: Bill) -> Cell:
        supply = supplies[bill.entrant]
        ends = "–".join(map(units.number, supply.interval)) if supply.interval else money.NO_RANGE
        note = _BASES[supply.basis or "measured"] + ("" if supply.is_at_least else f", {ends}")
        return Cell(("≥ " if supply.is_at_least else "") + units.number(supply.requests_per_s), [note])

    def monthly(bill: Bill) -> Cell | str:
        return marked(bill, units.money(bill.monthly, currency)) if bill.monthly else units.MISSING

    figures: list[Column[Bill]] = [
        Column("Bill", monthly, "a month"),
        Column("Needs", lambda bill: marked(bill, money.hardware_needed(bill), money.range_needed(bill))),
        Column("Demand", lambda bill: units.level(bill.requests_per_s), "requests per s"),
        Column("One copy serves", serves, "requests per s"),
        Column("Headroom", lambda bill: money.growth(bill.headroom or 0).removeprefix("by ")),
    ]
    return Table([ENTRANT, *with_figures(figures, bills)], bills)


def _hosted(hosted: list[HostedBill], currency: str | None, streams: bool) -> Table[HostedBill]:
    def price(value: float | None) -> str:
        return units.MISSING if value is None else units.money(value, currency)

    def break_even(found: HostedBill) -> Cell:
        least = found.break_even_requests_per_s
        text = units.number(least) if least else _NO_BREAK_EVEN.get(found.reason_code or "", "not known")
        notes = [found.break_even_entrant, "estimate" if found.is_estimate else None]
        return Cell(text, [", ".join(filter(None, notes))] if any(notes) else [])

    def prompt(found: HostedBill) -> Cell | str:
        if not (tokens := found.tokens):
            return units.MISSING
        cached = [f"{units.share(tokens.cached_share)} cached"] if tokens.cached_share else []
        return Cell(units.number(tokens.prompt), cached)

    figures: list[Column[HostedBill]] = [
        Column("Bill", lambda found: price(found.monthly), "a month"),
        Column("Break-even", break_even, "requests per s"),
        Column("Input", lambda found: price(found.prices.input), "per 1M"),
        Column("Cached input", lambda found: price(found.prices.cached_input), "per 1M"),
        Column("Output", lambda found: price(found.prices.output if streams else None), "per 1M"),
        Column("Prompt", prompt, "tokens each"),
        Column(
            "Reply",
            lambda found: units.number(found.tokens.output if found.tokens and streams else None),
            "tokens each",
        ),
    ]
    return Table([words("Hosted API", lambda found: found.name), *with_figures(figures, hosted)], hosted)
