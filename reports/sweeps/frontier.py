"""The entrants that no other is seen to better in cost, latency, energy and accuracy at once."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, geometric_mean

from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.studies import Measure, Position
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Standing
from deadheat.reports.sweeps.left_out import why_bounded, why_unsound
from deadheat.reports.sweeps.samples import Samples
from deadheat.reports.verdict.side import Side
from deadheat.reports.yardsticks import Yardstick

_BURDEN_SIGNS: dict[Measure, int] = {"throughput": -1, "e2e": 1, "energy": 1, "accuracy": -1}
"""With these signs, less is always better. One table's entrants all have one price, so throughput ranks their cost."""


def find_positions(summary: Summary, sides: Sequence[Side], samples: Samples) -> list[Position]:
    """Of one workload's setups, the most throughput first."""
    standings = {(standing.entrant, standing.workload): standing for standing in summary.standings}
    unsound, positions = why_unsound(sides, samples.unequal), []
    for side in sides:
        position = Position(entrant=side.name, workload=side.workload.name, figures=_figures(side, samples))
        if side.name not in unsound:
            _add_throughput(position, standings[side.name, side.workload.name], side.workload.yardstick)
        if reason := unsound.get(side.name) or why_bounded(side):
            position.because(reason)
        positions.append(position)
    sound = [position for position in positions if position.entrant not in unsound]
    _mark(sound, {side.name: _headroom(side) for side in sides if side.name not in unsound})
    return sorted(positions, key=lambda position: -position.figures.get("throughput", 0))


def _figures(side: Side, samples: Samples) -> dict[Measure, float]:
    """Over whichever rounds it ran, since a budget stops launching a setup once its place is clear."""
    figures: dict[Measure, float] = {
        measure: geometric_mean(by_round.values())
        for measure, own in samples.measured.items()
        if measure not in ("throughput", "accuracy") and (by_round := own.get((side.name, side.workload.name)))
    }
    scores = [found.score for found in side.summary.accuracy if found.entrant == side.name and found.score is not None]
    if scores and len(scores) == len({found.task for found in side.summary.accuracy}):
        figures["accuracy"] = fmean(scores)
    return figures


def _add_throughput(position: Position, standing: Standing, yardstick: Yardstick) -> None:
    if tokens := standing.tokens_per_gpu_hour or standing.tokens_per_hour:
        position.figures["throughput"] = tokens.value
        position.at_least = standing.bound == "at_least" or bool(standing.bracket)
    if standing.cost:
        setattr(position, yardstick.cost, standing.cost.value)


def _headroom(side: Side) -> float:
    return math.inf if side.has("at_least") else side.headroom


def _mark(positions: Sequence[Position], headroom: Mapping[str, float]) -> None:
    """A setup betters others at the least that it may serve, and is bettered only at the most."""
    axes = [name for name in _BURDEN_SIGNS if name == "throughput" or any(name in p.figures for p in positions)]
    placed = []
    for position in positions:
        if missing := [name for name in axes if name not in position.figures]:
            position.because(Reason("measure_missing", {"measure": missing[0]}))
        else:
            placed.append(([_BURDEN_SIGNS[name] * position.figures[name] for name in axes], position))

    frontier: dict[str, list[float]] = {}
    for burden, position in sorted(placed, key=lambda pair: pair[0]):  # So only an earlier one can better it.
        least = [burden[0] * headroom[position.entrant], *burden[1:]]
        better = next((name for name, other in frontier.items() if _betters(other, least)), None)
        position.on_frontier = not better
        if better:
            position.because(Reason("bettered", {"by": better}))
        else:
            frontier[position.entrant] = burden


def _betters(ours: list[float], theirs: list[float]) -> bool:
    return ours != theirs and all(a <= b for a, b in zip(ours, theirs, strict=True))
