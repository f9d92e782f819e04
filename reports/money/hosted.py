"""A hosted API's bill for the same traffic, and the demand from which an entrant costs less.

An API is paid for each token. A copy is paid for every hour, busy or idle, and only whole copies can be had.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from deadheat.reports.store.money import HOURS_A_MONTH, HostedBill, RequestTokens, Supply, TokenPrices
from deadheat.reports.store.run import Entrant, Workload


class _Rented(NamedTuple):
    supply: Supply
    monthly: float
    """For one copy."""


def monthly_at_one_a_second(prices: TokenPrices, tokens: RequestTokens) -> float:
    return prices.of_request(tokens) * 3600 * HOURS_A_MONTH


def tokens_of_traffic(supplies: Sequence[Supply]) -> RequestTokens | None:
    """For an API that was not raced: the counts of the soundest entrant, and the most that any served from a cache."""
    soundest_first = sorted(supplies, key=lambda supply: (supply.is_in_doubt, not supply.requests_per_s))
    if not (counts := [supply.tokens for supply in soundest_first if supply.tokens]):
        return None
    shares = (tokens.cached_share for tokens in counts if tokens.cached_share is not None)
    chosen = next((tokens for tokens in counts if tokens.counted_by_server), counts[0])
    return replace(chosen, cached_share=max(shares, default=None))


def compare_hosted(
    unraced: Mapping[str, TokenPrices],
    workload: Workload,
    entrants: Mapping[str, Entrant],
    supplies: Mapping[str, Supply],
) -> Iterator[HostedBill]:
    raced = {name: prices for name in supplies if (prices := entrants[name].token_prices)}
    rented = [
        _Rented(supply, price * HOURS_A_MONTH)
        for name, supply in supplies.items()
        if (price := entrants[name].price_per_hour) and not supply.is_in_doubt
    ]
    unsettled = {name for name in supplies if name not in raced} - {each.supply.entrant for each in rented}
    for name, prices in {**unraced, **raced}.items():
        tokens = supplies[name].tokens if name in raced else tokens_of_traffic([*supplies.values()])
        demand = workload.peak_requests_per_s
        found = HostedBill(name=name, workload=workload.name, prices=prices, tokens=tokens, requests_per_s=demand)
        if workload.pictures and name not in raced:  # Each API has its own count of a picture's tokens.
            found.tokens, found.reason_code = None, "pictures"
        elif tokens:
            rate = monthly_at_one_a_second(prices, tokens)
            found.monthly = demand and demand * rate
            _add_break_even(found, rate, rented)
            if unsettled and found.reason_code == "always_cheaper":  # One with no price or sound figure might pay.
                found.reason_code = "cheaper_so_far"
        else:
            found.reason_code = "no_token_counts"
        yield found


def _add_break_even(found: HostedBill, rate: float, rented: Sequence[_Rented]) -> None:
    """A full copy costs the same for each request however many there are. So if the first never pays, none does."""
    paying = [each for each in rented if each.monthly < rate * (each.supply.requests_per_s or 0)]
    if paying:
        supply, monthly = min(paying, key=lambda each: (each.monthly, -(each.supply.requests_per_s or 0)))
        saved_when_full = rate * (supply.requests_per_s or 0) - monthly
        found.break_even_entrant, found.break_even_requests_per_s = supply.entrant, monthly / rate
        # Once the full copies save as much as an idle one costs, the next cannot put the API ahead.
        found.stays_cheaper_from_requests_per_s = math.ceil(monthly / saved_when_full) * monthly / rate
        found.is_estimate = supply.is_estimate
    elif any(each.supply.requests_per_s for each in rented):
        may_pay = any(_may_pay(each, rate) for each in rented)
        found.reason_code = "cheaper_so_far" if may_pay else "always_cheaper"
        found.is_estimate = any(each.supply.is_estimate for each in rented)
    else:
        found.reason_code = "no_rival"


def _may_pay(rented: _Rented, rate: float) -> bool:
    supply = rented.supply
    if not supply.requests_per_s:
        return supply.reason_code != "never_met"
    return supply.is_at_least or not supply.interval or rented.monthly < rate * supply.interval[1]
