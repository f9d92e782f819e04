"""How many copies of an entrant a demand needs, and what they cost a month."""

import itertools
import math
from collections.abc import Hashable

from deadheat.reports.money.hosted import compare_hosted, monthly_at_one_a_second
from deadheat.reports.money.supply import doubt_invalid
from deadheat.reports.store.money import HOURS_A_MONTH, Bill, Supply
from deadheat.reports.store.run import Entrant, Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Standing


def add_bills(summary: Summary, workload: Workload) -> None:
    """From the summary's supplies and verdicts. What it held for this workload is replaced."""
    doubt_invalid(summary)
    entrants = {entrant.id: entrant for entrant in summary.entrants}
    supplies = {supply.entrant: supply for supply in summary.supplies if supply.workload == workload.name}
    if demand := workload.peak_requests_per_s:
        standings = [standing for standing in summary.standings if standing.workload == workload.name]
        found = (_bill(demand, entrants[s.entrant], supplies[s.entrant], s) for s in standings)
        bills = [bill for bill in found if bill]
        for bill, other in itertools.permutations(bills, 2):
            ours, theirs = (_outlay(each, entrants[each.entrant], supplies[each.entrant]) for each in (bill, other))
            if ours and ours == theirs:
                bill.same_as.append(other.entrant)
        summary.bills = [*(bill for bill in summary.bills if bill.workload != workload.name), *bills]
    others = [found for found in summary.hosted if found.workload != workload.name]
    summary.hosted = [*others, *compare_hosted(summary.hosted_prices, workload, entrants, supplies)]


def copies_for(demand: float, each_serves: float) -> int:
    return max(math.ceil(demand / each_serves - 1e-9), 1)


def _bill(demand: float, entrant: Entrant, supply: Supply, standing: Standing) -> Bill | None:
    bill = Bill(entrant=entrant.id, workload=supply.workload, requests_per_s=demand)
    if entrant.token_prices and supply.tokens and standing.bound != "none":
        bill.monthly = standing.monthly_bill = demand * monthly_at_one_a_second(entrant.token_prices, supply.tokens)
        return bill
    if not supply.requests_per_s:
        return None
    copies = copies_for(demand, supply.requests_per_s)
    bill.replicas, bill.gpus = copies * entrant.replicas, entrant.gpu_count and copies * entrant.gpu_count
    bill.monthly = entrant.price_per_hour and copies * entrant.price_per_hour * HOURS_A_MONTH
    bill.headroom = max(copies * supply.requests_per_s / demand - 1, 0.0)
    bill.is_estimate, bill.is_at_most = supply.is_estimate, supply.is_at_least and copies > 1
    if supply.interval:
        least, most = supply.interval
        fewest = copies_for(demand, most) * entrant.replicas
        ends = (fewest, copies_for(demand, least) * entrant.replicas if least else None)
        bill.replicas_range = None if ends == (bill.replicas, bill.replicas) else ends

    standing.billed_requests_per_s = supply.requests_per_s
    standing.replicas_needed, standing.gpus_needed, standing.monthly_bill = bill.replicas, bill.gpus, bill.monthly
    standing.bill_is_at_most, standing.bill_is_estimate = supply.is_at_least, bill.is_estimate
    return bill


def _outlay(bill: Bill, entrant: Entrant, supply: Supply) -> Hashable:
    """What must be equal for two bills to be the same. None if it is not known."""
    if not bill.replicas or bill.is_at_most or supply.is_in_doubt:
        return None
    count = bill.gpus or bill.replicas
    if bill.monthly:
        return count, round(bill.monthly, 6)
    return (count, entrant.gpu) if bill.gpus else None
