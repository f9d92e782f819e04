"""Which entrants another round could still tell something about. A race with a budget launches only those."""

from deadheat.reports.fairness.rivals import baseline, primary_metric, rivals
from deadheat.reports.intervals import geometric_mean
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Verdict
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side
from deadheat.reports.verdict.verdict import Rule, decide, lead_between

# A race looks after every round. Stopping at 95% would give equal engines a winner in one race of five.
_EARLY_CONFIDENCE = 0.99
_ROUNDS_MAY_CURE = {"no_rounds", "one_round", "within_noise", "within_margin"}


def still_in_question(summary: Summary, able: set[str]) -> set[str]:
    """Of those that are `able` to run again."""
    return {name for workload in summary.workloads for name in _on_workload(summary, workload, able)}


def _on_workload(summary: Summary, workload: Workload, able: set[str]) -> set[str]:
    launches, entrants = Launches(summary, workload), {entrant.id: entrant for entrant in summary.entrants}
    pairs = rivals(summary.entrants, dealt=bool(summary.controls))
    rule = Rule(
        metric=primary_metric(summary.entrants, workload),
        margin=summary.margin,
        pairs=len(pairs),
        confidence=_EARLY_CONFIDENCE,
    )
    met = [launches.paired(entrants[a], entrants[b]) for a, b in pairs if {a, b} <= able]
    verdicts = [decide(*sides, rule) for sides in met]
    if not pairs or any(verdict.reason_code == "needs_prices" for verdict in verdicts):
        return {name for name in able if _is_vague(launches.side(entrants[name]), summary.margin)}

    unsettled = [v for v, sides in zip(verdicts, met, strict=True) if _is_open(v, sides, summary.margin)]
    if not baseline(summary.entrants):  # In a sweep every entrant's place matters. Elsewhere, only the winner's does.
        clear = (verdict for verdict in verdicts if verdict.winner and verdict not in unsettled)
        beaten = {name for verdict in clear for name in verdict.entrants if name != verdict.winner}
        unsettled = [verdict for verdict in unsettled if beaten.isdisjoint(verdict.entrants)]
    return {name for verdict in unsettled for name in verdict.entrants}


def _is_open(verdict: Verdict, sides: tuple[Side, Side], margin: float) -> bool:
    if not verdict.interval:
        return verdict.reason_code in _ROUNDS_MAY_CURE
    least_lead, _ = lead_between(verdict.interval)
    if verdict.outcome == "dead_heat" or least_lead > 1 + margin:
        return False
    low, high = verdict.interval
    width_from_noise = high / low / (sides[0].headroom * sides[1].headroom)
    return width_from_noise > _as_narrow_as_it_gets(max(side.shared_error for side in sides))


def _is_vague(side: Side, margin: float) -> bool:
    """For an entrant with no rival: whether its own figure is not yet known to within the margin."""
    if not all(values := [found.tokens_per_hour or 0 for found in side.capacities]):
        return False
    interval = geometric_mean(values, confidence=_EARLY_CONFIDENCE).interval if values else None
    return not interval or interval[1] / interval[0] > (1 + margin) ** 2


def _as_narrow_as_it_gets(shared_error: float) -> float:
    """No number of rounds shrinks the error that they share, so the last tenth of an interval's width is not chased."""
    interval = geometric_mean([1, 1], 1.1 * shared_error).interval
    assert interval
    return interval[1] / interval[0]
