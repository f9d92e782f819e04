"""One entrant's figures over all its rounds."""

import math
from collections.abc import Callable, Sequence
from statistics import median

import numpy as np

from deadheat.reports import units
from deadheat.reports.intervals import Estimate, geometric_mean
from deadheat.reports.store.summary import Step
from deadheat.reports.store.verdicts import Bound, Capacity, Standing
from deadheat.reports.units import Load
from deadheat.reports.verdict import landmarks
from deadheat.reports.verdict.differences import precision
from deadheat.reports.verdict.side import Side, measured_at

_FIGURES = (
    "requests_per_s",
    "tokens_per_hour",
    "tokens_per_gpu_hour",
    "cost_per_million_output_tokens",
    "cost_per_million_total_tokens",
    "cost_per_thousand_good_requests",
    "inputs_per_s",
    "cost_per_million_prompt_tokens",
    "cost_per_million_inputs",
)


def find_standing(side: Side, curves: Sequence[Sequence[Step]]) -> Standing:
    workload, capacities = side.workload, side.capacities
    standing = Standing(
        entrant=side.name,
        workload=workload.name,
        at=measured_at(side),
        bound=_bound(capacities),
        rounds=len(capacities),
        is_hosted=side.entrant.is_hosted,
        precision=precision(side),
        notes=list(dict.fromkeys(capacity.reason for capacity in capacities if capacity.reason)),
    )
    if not (steps := [step for curve in curves for step in curve]):
        return standing
    standing.load_kind = kind = steps[0].load.kind
    _add_landmarks(standing, kind, curves)
    if counted := [(step.cached_share, step.prompt_tokens or 0) for step in steps if step.cached_share is not None]:
        standing.cached_share = sum(share * tokens for share, tokens in counted) / sum(tokens for _, tokens in counted)
    if standing.bound in ("none", "unknown"):
        return standing

    # Past its cheapest load an engine's cache is overflowing, and latency there worsens for minutes after a step ends.
    levels = [capacity.priced_at.level for capacity in capacities if capacity.priced_at]
    standing.load = _over_rounds(levels, 0.0)
    _add_experience(standing, curves, _over_rounds([found.load.level for found in capacities if found.load], 0.0))
    if not workload.slo and len(set(levels)) > 1:
        standing.peaks_between = (min(levels), max(levels))
    for figure in _FIGURES:
        values = [getattr(capacity, figure) for capacity in capacities]
        is_by_token = standing.is_hosted and figure.startswith("cost_per_million")
        setattr(standing, figure, _over_rounds(values, 0.0 if is_by_token else side.shared_error))
    if workload.slo and not workload.searched:
        lows, highs = zip(*(capacity.bracket for capacity in capacities), strict=True)
        standing.bracket = (min(lows), max(highs) if standing.bound == "bracketed" else None)
    if cheaper := [found.priced_at for found in capacities if found.priced_at and found.priced_at != found.load]:
        standing.notes.append(
            f"in {len(cheaper)} of {len(capacities)} rounds a lower load that passed was cheaper than the highest "
            f"({units.load(*sorted(cheaper))}), and the figures are from there"
        )
    return standing


def _add_landmarks(standing: Standing, kind: str, curves: Sequence[Sequence[Step]]) -> None:
    knee, queues, sustained = (
        landmarks.in_most_rounds([find(curve) for curve in curves])
        for find in (landmarks.knee, landmarks.queues_from, landmarks.sustained)
    )
    standing.knee = Load.of(kind, knee) if knee else None
    standing.queues_from = Load.of(kind, queues) if queues else None
    standing.sustained_requests_per_s = sustained


def _add_experience(standing: Standing, curves: Sequence[Sequence[Step]], highest: Estimate | None) -> None:
    """What a user meets at the standing's load: each launch's curve is read there, and the median taken."""
    if not (standing.load and highest):
        return

    def there(read: Callable[[Step], float | None], level: float = standing.load.value) -> float | None:
        known = [sorted((step.load.level, value) for step in curve if (value := read(step))) for curve in curves]
        logs = [np.interp(math.log(level), *np.log(points).T) for points in known if points]
        return math.exp(median(logs)) if logs else None

    standing.ttft_ms, standing.tpot_ms = there(lambda step: step.ttft_ms.p50), there(lambda step: step.tpot_ms.p50)
    standing.e2e_ms = there(lambda step: step.e2e_ms.p50)
    standing.memory_mib = there(lambda step: step.host.memory_mib if step.host else None)
    standing.users = highest.value
    if standing.load_kind != "concurrency":
        standing.users = there(lambda step: (step.requests_per_s or 0) * (step.e2e_ms.mean or 0) / 1000, highest.value)


def _bound(capacities: Sequence[Capacity]) -> Bound:
    bounds: set[Bound] = {"at_least" if capacity.still_rising else capacity.bound for capacity in capacities}
    if len(bounds) == 1:
        return bounds.pop()
    return "unknown" if not bounds or bounds & {"none", "unknown"} else "at_least"


def _over_rounds(values: Sequence[float | None], shared_error: float) -> Estimate | None:
    known = [value for value in values if value]
    return geometric_mean(known, shared_error) if len(known) == len(values) else None
