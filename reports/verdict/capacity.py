"""What one launch can do, and what that costs."""

import math
from collections.abc import Sequence

from deadheat.reports.metrics import parse_targets
from deadheat.reports.steps.bracket import (
    Bracket,
    Crossing,
    Slope,
    bracket,
    cheapest,
    crossing,
    few_errors,
    is_sure,
    requests_served_per_s,
    throughput,
)
from deadheat.reports.steps.costs import cost_per_million
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Entrant, Launch, Workload
from deadheat.reports.store.summary import Step
from deadheat.reports.store.verdicts import Capacity
from deadheat.reports.units import Load
from deadheat.reports.verdict.saturation import is_saturated


def find_capacity(
    steps: Sequence[Step], workload: Workload, entrant: Entrant, launch: Launch, guide: Slope | None = None
) -> Capacity:
    """From the launch's curve, and the slope that one of the entrant's launches found, if any did."""
    found = Capacity(entrant=entrant.id, workload=workload.name, round=launch.round, bound="unknown")
    low, high = ends = bracket(steps)
    found.bracket = (low.load.level if low else None, high.load.level if high else None)
    found.steps = [step.id for step in ends if step]
    if any(step and "uncounted_tokens" in step.flags for step in ends):
        return found.because(Reason("uncounted_tokens"))
    unsure = [step for step in ends if step and not is_sure(step)]
    targets_tpot = any(target.latency.name == "tpot" for target in parse_targets(workload.slo))
    if targets_tpot and any("pace_unknown" in step.flags for step in unsure):
        return found.because(Reason("pace_unknown"))
    if unsure or not found.steps:
        return found.because(Reason("too_few_requests"))
    if not (reached := crossing(steps, guide if workload.searched else None)):
        found.bound = "none"
        return found.because(Reason("never_met"))

    if above := reached.slope.high if reached.slope else high:
        limit = closed_by_us(above, workload, launch)
    else:
        limit = Reason("top_load_passed" if workload.searched else "top_listed_passed")
    if limit or not workload.searched:
        reached = Crossing(reached.step)
    priced = cheapest(steps, reached)
    found.load, found.priced_at = (_load_at(point, workload) for point in (reached, priced))
    found.steps = list(dict.fromkeys([*found.steps, priced.step.id]))
    _price(found, workload, entrant, priced)
    if limit:
        found.bound, found.headroom = "at_least", None
        return found.because(limit)
    found.bound = "bracketed"
    if not reached.slope:
        found.headroom = max(1.0, _most_within(ends) / (found.tokens_per_hour or 1))
    return found


def find_peak(steps: Sequence[Step], workload: Workload, entrant: Entrant, launch: Launch) -> Capacity:
    """With no targets: the best step of the launch's curve that had few errors."""
    found = Capacity(entrant=entrant.id, workload=workload.name, round=launch.round, bound="unknown")
    if any("uncounted_tokens" in step.flags for step in steps):
        return found.because(Reason("uncounted_tokens"))
    clean = [step for step in steps if few_errors(step) and throughput(step)]
    if not clean:
        if steps and all(step.requests.failed for step in steps):
            found.bound = "none"
            return found.because(Reason("always_failed"))
        return found.because(Reason("nothing_succeeded"))
    best = max(clean, key=throughput)
    found.steps = [step.id for step in steps if not step.load < best.load]  # A higher one might have been better.
    if "short_window" in best.flags:
        return found.because(Reason("short_window"))
    found.bound, found.load, found.priced_at = "peak", best.load, best.load
    _price(found, workload, entrant, Crossing(best))
    found.still_rising = not is_saturated(steps)
    if found.still_rising and not best.load.is_closed:
        found.bound, found.headroom = "at_least", None
        return found.because(Reason("kept_up"))
    if not found.still_rising and (limit := closed_by_us(steps[-1], workload, launch)):
        found.bound, found.headroom = "at_least", None
        return found.because(limit)
    return found


def closed_by_us(high: Step, workload: Workload, launch: Launch) -> Reason | None:
    """A failure at a limit that deadheat chose says nothing about the engine."""
    peak_open = high.client.peak_open if high.client else 0
    reached = high.load.level * workload.fan_out if high.load.is_closed else peak_open
    reached *= workload.batch or 1  # An engine counts each input.
    for outcome in launch.settings:
        ours = outcome.name == "max_sequences" and outcome.asked is None and outcome.sent
        if ours and isinstance(outcome.effective, int) and reached > outcome.effective:
            return Reason("our_slots", {"slots": outcome.effective})
    admitted = launch.facts.get("admission_limit")
    if high.requests.failed and admitted and reached > admitted >= (workload.max_concurrency or math.inf):
        return Reason("our_admission_limit", {"limit": admitted})
    return None


def _load_at(point: Crossing, workload: Workload) -> Load:
    return Load.of(point.step.load.kind, round(point.level, 3)) if workload.searched else point.step.load


def _most_within(ends: Bracket) -> float:
    """Throughput may peak anywhere in a bracket, but cannot outgrow the load."""
    low, high = ends
    assert low and high
    if few_errors(high) and throughput(high) > throughput(low):
        return throughput(high)
    highest = high.load.level - 1 if high.load.is_closed else high.load.level
    return throughput(low) * highest / low.load.level


def _price(found: Capacity, workload: Workload, entrant: Entrant, point: Crossing) -> None:
    def cost(per_hour: float | None, of: float) -> float | None:
        return price_per_hour / per_hour * of if price_per_hour and per_hour else None

    found.requests_per_s = point.read(requests_served_per_s)
    found.tokens_per_hour = point.read(lambda step: step.tokens_per_hour)
    price_per_hour = entrant.price_per_hour
    if entrant.is_hosted:  # An hour costs what its tokens do.
        price_per_hour = (cost_per_million(entrant, point.step) or 0) * (found.tokens_per_hour or 0) / 1e6
    found.tokens_per_gpu_hour = point.read(lambda step: step.tokens_per_gpu_hour)
    good_share = _good_share(point, workload)
    found.goodput_per_s = found.requests_per_s * good_share if found.requests_per_s and good_share else None
    setattr(found, workload.yardstick.cost, cost(found.tokens_per_hour, 1e6))
    found.inputs_per_s = point.read(lambda step: step.inputs_per_s)
    found.cost_per_million_inputs = cost(found.inputs_per_s and found.inputs_per_s * 3600, 1e6)
    found.cost_per_million_total_tokens = cost(point.read(_all_tokens_per_hour), 1e6)
    found.cost_per_thousand_good_requests = cost(found.goodput_per_s and found.goodput_per_s * 3600, 1e3)


def _good_share(point: Crossing, workload: Workload) -> float | None:
    """It can fall from all to none within one user. Right at a target, it is that target's percentile."""
    passed = point.slope.low if point.slope else point.step
    share = passed.targets.good_share if passed.targets else None
    if not (share and point.slope):
        return share
    return min(share, *(target.q for target in parse_targets(workload.slo)))


def _all_tokens_per_hour(step: Step) -> float | None:
    if not step.tokens_per_hour or not step.output_tokens or step.prompt_tokens is None:
        return None
    return step.tokens_per_hour * (1 + step.prompt_tokens / step.output_tokens)
