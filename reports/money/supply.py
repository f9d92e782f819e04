"""What one copy of an entrant serves: as it was measured, or else as its timing model estimates.

Real users arrive at random, and their bursts set the latency. Evenly spaced ones get more through the same target,
so a closed loop or a constant rate is never taken at its word.
"""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean

from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.reports.intervals import geometric_mean, is_too_wide
from deadheat.reports.metrics import parse_targets
from deadheat.reports.prediction.estimates import Traffic
from deadheat.reports.prediction.forecast import Forecast
from deadheat.reports.prediction.samples import Sample
from deadheat.reports.steps.bracket import keeps_up, requests_served_per_s
from deadheat.reports.steps.costs import request_tokens
from deadheat.reports.store.money import Basis, Supply
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.timing import Doubt, Prediction
from deadheat.reports.store.verdicts import Capacity
from deadheat.reports.verdict.faults import faults_of
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side

_SIMULATED_REQUESTS = 1300
"""At each rate that is tried. Every report waits for them, and fewer would miss the bursts that set a percentile."""
_FEWEST_CONVERSATIONS = 300
_SIMULATION_NOISE = 0.05
"""How far off so few can leave a capacity. It widens the model's own range."""


def find_supply(side: Side, launches: Launches, samples: Sequence[Sample]) -> Supply:
    """`samples` are those of its timing model, if that can be relied on."""
    steps = [step for curve in launches.curves(side.entrant) for step in curve]
    supply = Supply(entrant=side.name, workload=side.workload.name, tokens=request_tokens(steps), turns=_turns(steps))
    if side.entrant.is_hosted:  # It has no copies.
        return supply
    if reason := _fill(supply, side, launches.at_random_arrivals(side.entrant), steps, samples) or _flattery(side):
        supply.reason_code, supply.reason_figures = reason
    return supply


def doubt_invalid(summary: Summary) -> None:
    """What spoils the verdict between two entrants spoils their bills."""
    supplies = {(supply.entrant, supply.workload): supply for supply in summary.supplies}
    for verdict in (verdict for verdict in summary.verdicts if verdict.outcome == "invalid"):
        for name in verdict.entrants:
            supply = supplies[name, verdict.workload]
            is_at_fault = verdict.reason_figures.get("entrant", name) == name
            if is_at_fault and supply.requests_per_s and not supply.reason_code:
                supply.reason_code, supply.reason_figures = verdict.reason_code, verdict.reason_figures


def has_random_arrivals(side: Side) -> bool:
    """Whether the workload's own steps will do."""
    settled = all(not step.load.is_closed and "still_filling" not in step.flags for step in side.deciding)
    return settled and not side.workload.has_even_arrivals


def _fill(
    supply: Supply, side: Side, of_bill_steps: Sequence[Capacity], steps: Sequence[Step], samples: Sequence[Sample]
) -> Reason | None:
    """From the best source that there is. Returns why there is none."""
    is_only_bracketed = bool(side.workload.slo and not side.workload.searched)
    if _all_served(of_bill_steps):
        _take(supply, "measured", of_bill_steps, side)
    elif _all_served(side.capacities) and has_random_arrivals(side):
        _take(supply, "measured", side.capacities, side)
        supply.is_at_least |= is_only_bracketed
    elif not side.capacities:
        return Reason("finished_no_round", {"entrant": side.name})
    elif side.has("none"):
        return _why(side.capacities, "none")
    elif side.workload.searched and any(found.bound == "none" for found in of_bill_steps):
        return Reason("no_rate_met")
    elif side.workload.slo:
        return _estimate(supply, side, steps, samples)
    elif _all_served(side.capacities):  # Bursts only add latency, and there is no target on that.
        _take(supply, "peak", side.capacities, side)
    else:
        return _why(side.capacities, "unknown")
    return None


def _all_served(capacities: Sequence[Capacity]) -> bool:
    return bool(capacities) and all(found.requests_per_s for found in capacities)


def _take(supply: Supply, basis: Basis, capacities: Sequence[Capacity], side: Side) -> None:
    mean = geometric_mean([found.requests_per_s or 0 for found in capacities], side.shared_error)
    supply.basis, supply.requests_per_s = basis, mean.value
    supply.interval = mean.interval if mean.interval and not is_too_wide(mean.interval) else None
    supply.is_at_least = any(found.bound == "at_least" or found.still_rising for found in capacities)


def _why(capacities: Sequence[Capacity], bound: str) -> Reason:
    reasons = (Reason(c.reason_code, c.reason_figures) for c in capacities if c.bound == bound and c.reason_code)
    return next(reasons, Reason("uncounted_tokens"))


def _estimate(supply: Supply, side: Side, steps: Sequence[Step], samples: Sequence[Sample]) -> Reason | None:
    if side.summary.provisional:
        return Reason("race_not_ended")
    if not side.workload.yardstick.streams:  # A timing model is of generation.
        return Reason("no_random_arrivals")
    found, most_seen = _predict(side, samples), _most_seen(side, steps)
    if isinstance(found, Doubt) or not most_seen:
        supply.model_doubt = found if isinstance(found, Doubt) else None
        return Reason("no_random_arrivals")
    if not (found and found.requests_per_s):
        return Reason("no_rate_would_meet")
    # The model knows no limit that the run did not reach, so a copy is never counted on for more than it has served.
    slow, fast = found.ranges["requests_per_s"]
    low, high = _widened(slow, found.requests_per_s, -1), _widened(fast or most_seen, found.requests_per_s, 1)
    supply.basis, supply.requests_per_s = "timing_model", min(found.requests_per_s, most_seen)
    supply.is_at_least = found.requests_per_s > most_seen and side.has("at_least")
    if found.requests_per_s > most_seen and not supply.is_at_least:  # Then the model reads high, and so does its range.
        low *= most_seen / found.requests_per_s
    supply.interval = (min(low, most_seen), min(high, most_seen))
    return None


def _widened(end: float, expected: float, way: int) -> float:
    return expected * math.exp(way * math.hypot(math.log(end / expected), _SIMULATION_NOISE)) if end else 0.0


def _predict(side: Side, samples: Sequence[Sample]) -> Prediction | Doubt | None:
    """Its capacity with the lengths that were recorded, and Poisson arrivals. None if no rate meets the targets."""
    summary, workload = side.summary, side.workload
    if workload.unmodelled:
        return Doubt(entrant=side.name, code=workload.unmodelled)
    own = [sample for sample in samples if sample.step.workload == workload.name and sample.step.role != "timing"]
    if not own:
        doubts = (doubt for doubt in summary.timing_doubts if doubt.entrant == side.name)
        return next(doubts, Doubt(entrant=side.name, code="no_such_step"))
    conversations = max((sample.conversations for sample in own), key=len)
    count = max(round(_SIMULATED_REQUESTS / fmean(map(len, conversations))), _FEWEST_CONVERSATIONS)
    pattern_s = list(itertools.islice(Steady(1, "poisson", Steady.burstiness, "bill"), count))
    model = next(model for model in summary.timing_models if model.entrant == side.name)
    traffic = Traffic(conversations, "rate", pattern_s, is_rough=True)
    forecast = Forecast(model, side.entrant, workload.name, traffic, parse_targets(workload.slo))
    return forecast.why_not() or forecast.capacity()


def _most_seen(side: Side, steps: Sequence[Step]) -> float:
    """Within the targets if it is known where those are reached, and otherwise at any latency."""
    if side.workload.searched and _all_served(side.capacities):
        return geometric_mean([found.requests_per_s or 0 for found in side.capacities]).value
    return max((requests_served_per_s(step) or 0 for step in steps if keeps_up(step)), default=0)


def _flattery(side: Side) -> Reason | None:
    return next((fault.reason for fault in faults_of(side) if fault.may_flatter and not fault.may_hurt), None)


def _turns(steps: Sequence[Step]) -> float:
    conversations = sum(step.served_per_s or 0 for step in steps)
    requests = sum(requests_served_per_s(step) or 0 for step in steps if step.served_per_s)
    return round(requests / conversations, 2) if conversations else 1.0
