"""A run's row in the index: the answer to its first workload, as its own page opens with it."""

from collections.abc import Callable

import msgspec

from deadheat.reports import units
from deadheat.reports.intervals import Estimate
from deadheat.reports.metrics import parse_targets
from deadheat.reports.render.pages.answer import is_bound, telling_interval
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.store.summary import Summary
from deadheat.reports.wording.headline import of_range


class Figure(msgspec.Struct, kw_only=True):
    value: float
    text: str
    interval: str | None


class Listing(msgspec.Struct, kw_only=True):
    headline: str
    outcome: str
    tone: str | None
    cautions: int
    terms: str
    """The workload and its targets."""
    leader: str | None = None
    """Whose the figures are."""
    currency: str | None = None
    price: Figure | None = None
    """Of a million output tokens, unless `priced` names others."""
    priced: str | None = None
    requests_per_s: Figure | None = None


def find_listing(summary: Summary) -> Listing | None:
    if not (every := workload_curves(summary)):
        return None
    workload, seen = every[0].workload, glance(summary, every[0])
    targets = ", ".join(map(str, parse_targets(workload.slo))) or "no latency target"
    listing = Listing(
        headline=seen.sentence,
        outcome=seen.outcome,
        tone=seen.tone,
        cautions=len(seen.cautions),
        terms=f"{workload.name}: {targets}",
    )
    standings = {standing.entrant: standing for standing in summary.standings if standing.workload == workload.name}
    named = [name for answer in summary.answers if answer.workload == workload.name for name in answer.entrants]
    if named and seen.tone != "bad":  # The figures of an invalid race must not be sorted among the sound ones.
        leader = standings[named[0]]
        at_most, at_least = (sign if is_bound(leader, sign) else "" for sign in "≤≥")
        price = leader.cost
        listing.leader, listing.currency = leader.entrant, summary.currency
        listing.priced = None if workload.yardstick.streams else f"{workload.yardstick.token}s"
        listing.price = _figure(price, lambda value: units.money(value, summary.currency), at_most)
        listing.requests_per_s = _figure(leader.requests_per_s, units.number, at_least)
    return listing


def _figure(estimate: Estimate | None, write: Callable[[float], str], bound: str) -> Figure | None:
    if not estimate:
        return None
    ends = telling_interval(estimate)
    interval = of_range(ends, write, bound) if ends else None
    return Figure(value=estimate.value, text=f"{bound} {write(estimate.value)}".strip(), interval=interval)
