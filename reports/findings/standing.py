"""One entrant's figures over all its rounds, and the bill that follows from them."""

import math
from collections.abc import Sequence

from reports.findings import landmarks
from reports.findings.bracket import curve
from reports.findings.intervals import geometric_mean
from reports.findings.values import Bound, Capacity, Estimate, Standing
from reports.load import Load
from reports.run import Entrant, Launch, Workload
from reports.summary import Step

HOURS_A_MONTH = 730
_FIGURES = (
    "requests_per_s",
    "tokens_per_hour",
    "tokens_per_gpu_hour",
    "cost_per_million_output_tokens",
    "cost_per_million_total_tokens",
    "cost_per_thousand_good_requests",
)


def find_standing(
    workload: Workload,
    entrant: Entrant,
    launches: Sequence[Launch],
    capacities: Sequence[Capacity],
    steps_by_round: Sequence[Sequence[Step]],
) -> Standing:
    standing = Standing(
        entrant=entrant.id,
        workload=workload.name,
        at="capacity" if workload.slo else "peak",
        bound=_bound(capacities),
        rounds=len(capacities),
        precision=_precision(launches),
        notes=list(dict.fromkeys(capacity.reason for capacity in capacities if capacity.reason)),
    )
    if not (steps := [step for of_round in steps_by_round for step in of_round]):
        return standing
    (kind,) = steps[0].load
    rounds = [curve(of_round) for of_round in steps_by_round]
    knee, queues = (
        landmarks.in_most_rounds([find(c) for c in rounds]) for find in (landmarks.knee, landmarks.queues_from)
    )
    standing.load_kind = kind
    standing.knee, standing.queues_from = (
        Load.of(kind, knee) if knee else None,
        Load.of(kind, queues) if queues else None,
    )
    standing.sustained_requests_per_s = landmarks.in_most_rounds([landmarks.sustained(c) for c in rounds])
    if counted := [(step.cached_share, step.prompt_tokens or 0) for step in steps if step.cached_share is not None]:
        standing.cached_share = sum(share * tokens for share, tokens in counted) / sum(tokens for _, tokens in counted)
    if standing.bound in ("none", "unknown"):
        return standing

    standing.load = _over_rounds([capacity.load[kind] if capacity.load else None for capacity in capacities])
    peaks = {capacity.load[kind] for capacity in capacities if capacity.load and not workload.slo}
    standing.peaks_between = (min(peaks), max(peaks)) if len(peaks) > 1 else None
    for figure in _FIGURES:
        setattr(standing, figure, _over_rounds([getattr(capacity, figure) for capacity in capacities]))
    if workload.slo and not workload.searched:
        lows, highs = zip(*(capacity.bracket for capacity in capacities), strict=True)
        standing.bracket = (min(lows), max(highs) if standing.bound == "bracketed" else None)
    if cheaper := [
        capacity.priced_at[kind]
        for capacity in capacities
        if capacity.priced_at and capacity.priced_at != capacity.load
    ]:
        standing.notes.append(
            f"in {len(cheaper)} of {len(capacities)} rounds a lower load that passed was cheaper than the highest "
            f"({kind} {', '.join(f'{value:g}' for value in sorted(set(cheaper)))}), and the figures are from there"
        )
    if workload.peak_requests_per_s and standing.requests_per_s:
        copies = math.ceil(workload.peak_requests_per_s / standing.requests_per_s.value - 1e-9)  # of the whole entrant
        standing.replicas_needed = copies * entrant.replicas
        standing.gpus_needed = entrant.gpu_count and copies * entrant.gpu_count
        standing.monthly_bill = entrant.price_per_hour and copies * entrant.price_per_hour * HOURS_A_MONTH
    return standing


def _bound(capacities: Sequence[Capacity]) -> Bound:
    bounds = {capacity.bound for capacity in capacities}
    if len(bounds) == 1:
        return bounds.pop()
    return "unknown" if not bounds or bounds & {"none", "unknown"} else "at_least"


def _over_rounds(values: Sequence[float | None]) -> Estimate | None:
    known = [value for value in values if value]
    return geometric_mean(known) if len(known) == len(values) else None


def _precision(launches: Sequence[Launch]) -> str | None:
    """Of the weights: what the engine reported, or else what it was told."""
    outcomes = {outcome.name: outcome for launch in launches for outcome in launch.settings}
    for name in ("quantization", "dtype"):
        outcome = outcomes.get(name)
        if outcome and outcome.effective not in (None, "none", "None", "auto"):
            return str(outcome.effective)
        if outcome and outcome.sent and outcome.asked:
            return f"{outcome.asked} (unconfirmed)"
    return None
