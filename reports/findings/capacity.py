"""What one launch can do, and what that costs."""

import math
from collections.abc import Callable, Sequence

from reports.findings.bracket import bracket, curve, fell_behind, few_errors, is_sure, passes
from reports.findings.values import Capacity
from reports.load import Load
from reports.run import Entrant, Launch, Workload
from reports.summary import Step

_CHEAPER_BY = 1.01  # Less than this is noise, and picking the luckiest step would flatter a flat curve.


def find_capacity(steps: Sequence[Step], workload: Workload, entrant: Entrant, launch: Launch) -> Capacity:
    found = Capacity(entrant=entrant.id, workload=workload.name, round=launch.round, bound="unknown")
    low, high = bracket(steps)
    found.bracket = (low.load.level if low else None, high.load.level if high else None)
    found.steps = [step.id for step in (low, high) if step]
    if any(step and not is_sure(step) for step in (low, high)) or not found.steps:
        found.reason = "the loads that decide had too few requests, or buffered tokens"
        return found
    if not low:
        found.bound, found.reason = "none", "no load met the targets"
        return found

    found.reason = closed_by_us(high, workload, launch) if high else "the highest load that was tried passed"
    found.bound = "at_least" if found.reason else "bracketed"
    upper = high if high and not found.reason else low
    share = _crossing(low, upper) if workload.searched else 0.0
    found.load = found.priced_at = Load.of(
        low.load.kind, round(low.load.level + share * (upper.load.level - low.load.level), 3)
    )
    _price(found, entrant, low, upper, share)

    cheapest = max((step for step in curve(steps) if passes(step) and is_sure(step)), key=_throughput)
    if _throughput(cheapest) > _CHEAPER_BY * (found.tokens_per_hour or 0):
        found.priced_at, found.steps = cheapest.load, list(dict.fromkeys([*found.steps, cheapest.id]))
        _price(found, entrant, cheapest, cheapest, 0.0)
    if found.bound == "at_least":
        found.headroom = None
    elif not workload.searched:  # Throughput may peak anywhere in the bracket, but cannot outgrow the load.
        most = _throughput(upper) if _throughput(upper) > _throughput(low) and few_errors(upper) else None
        found.headroom = max(
            1.0, (most or _throughput(low) * upper.load.level / low.load.level) / (found.tokens_per_hour or 1)
        )
    return found


def find_peak(steps: Sequence[Step], workload: Workload, entrant: Entrant, launch: Launch) -> Capacity:
    """With no targets: the best step that had few errors."""
    found = Capacity(entrant=entrant.id, workload=workload.name, round=launch.round, bound="unknown")
    usable = curve(steps)
    clean = [step for step in usable if few_errors(step) and _throughput(step)]
    if not clean:
        if usable and all(step.requests.failed for step in usable):
            found.bound, found.reason = "none", "over 1% of requests failed at every load"
        else:
            found.reason = "no step had a successful request in its window"
        return found
    best = max(clean, key=_throughput)
    found.steps = [
        step.id for step in usable if step.load.level >= best.load.level
    ]  # A higher one might have been better.
    if "short_window" in best.flags:
        found.reason = "too few requests began in its best step's window"
        return found
    found.bound, found.load, found.priced_at = "peak", best.load, best.load
    if "concurrency" not in best.load and all(few_errors(step) and not fell_behind(step) for step in usable):
        found.bound, found.headroom = "at_least", None
        found.reason = "it kept up with all that was sent, so its throughput is the traffic's and not its own"
    _price(found, entrant, best, best, 0.0)
    return found


def _throughput(step: Step) -> float:
    return step.tokens_per_hour or 0.0


def _crossing(low: Step, high: Step) -> float:
    """How far from `low` to `high` the tightest target is reached. Errors give no slope, so then: not at all."""
    below, above = (step.targets.strain if step.targets else None for step in (low, high))
    if not below or not above or above <= 1 or not few_errors(high):
        return 0.0
    return math.log(below) / math.log(below / above)


def closed_by_us(high: Step, workload: Workload, launch: Launch) -> str | None:
    """A failure at a limit that deadheat chose says nothing about the engine."""
    reached = high.load.get("concurrency") or (high.client.peak_open if high.client else 0)
    for outcome in launch.settings:
        ours = outcome.name == "max_sequences" and outcome.asked is None and outcome.sent
        if ours and isinstance(outcome.effective, int) and reached > outcome.effective:
            return f"it ran out of the {outcome.effective} slots that deadheat gave it; set max_sequences"
    admitted = launch.facts.get("admission_limit")
    if high.requests.failed and admitted and reached > admitted >= (workload.max_concurrency or math.inf):
        return f"it reached the admission limit of {admitted} that deadheat gave it; raise max_concurrency"
    return None


def _price(found: Capacity, entrant: Entrant, low: Step, high: Step, share: float) -> None:
    def between(read: Callable[[Step], float | None]) -> float | None:
        below, above = read(low), read(high)
        return below if below is None or above is None else below + share * (above - below)

    def cost(per_hour: float | None, of: float) -> float | None:
        return entrant.price_per_hour / per_hour * of if entrant.price_per_hour and per_hour else None

    found.requests_per_s = between(_requests_served_per_s)
    found.tokens_per_hour = between(lambda step: step.tokens_per_hour)
    found.tokens_per_gpu_hour = between(lambda step: step.tokens_per_gpu_hour)
    good_share = between(lambda step: step.targets.good_share if step.targets else None)
    found.goodput_per_s = found.requests_per_s * good_share if found.requests_per_s and good_share else None
    found.cost_per_million_output_tokens = cost(found.tokens_per_hour, 1e6)
    found.cost_per_million_total_tokens = cost(between(_all_tokens_per_hour), 1e6)
    found.cost_per_thousand_good_requests = cost(found.goodput_per_s and found.goodput_per_s * 3600, 1e3)


def _requests_served_per_s(step: Step) -> float | None:
    """From throughput, since the requests that began in a window include any backlog."""
    if not step.output_tokens or not step.output_tokens_per_s:
        return None
    return step.output_tokens_per_s * step.requests.ok / step.output_tokens


def _all_tokens_per_hour(step: Step) -> float | None:
    if not step.tokens_per_hour or not step.output_tokens or step.prompt_tokens is None:
        return None
    return step.tokens_per_hour * (1 + step.prompt_tokens / step.output_tokens)
