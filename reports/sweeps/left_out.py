"""Why a setup's throughput is no figure for a study, or only a bound: one reason, the first that holds."""

from collections.abc import Sequence

from deadheat.reports.steps.counting import DISTURBANCES
from deadheat.reports.store.reasons import Reason
from deadheat.reports.verdict.faults import faults_of
from deadheat.reports.verdict.side import Side


def why_unsound(sides: Sequence[Side], unequal: set[tuple[str, str]]) -> dict[str, Reason]:
    """For each of one workload's setups whose throughput cannot be set beside the others'."""
    flattering = why_flattered(sides)
    return {side.name: reason for side in sides if (reason := _why_unsound(side, unequal, flattering.get(side.name)))}


def why_flattered(sides: Sequence[Side]) -> dict[str, Reason]:
    """For each setup that had an advantage which is not the engine's, and which the others did not all have."""
    faults = {side.name: faults_of(side) for side in sides if side.capacities}
    shared = set.intersection(*({fault.kind for fault in own} for own in faults.values())) if faults else set()
    unshared = ((name, f) for name, own in faults.items() for f in reversed(own) if not (f.kind and f.kind in shared))
    return {name: fault.reason for name, fault in unshared if fault.may_flatter}


def _why_unsound(side: Side, unequal: set[tuple[str, str]], flattering: Reason | None) -> Reason | None:
    if side.failures:
        return Reason("failed_launches", {"failures": side.failures, "launches": len(side.launches)})
    if not side.capacities:
        return Reason("no_finished_round")
    if (side.name, side.workload.name) in unequal:
        return Reason("other_work")
    if reason := flattering or next((f.reason for f in faults_of(side) if f.reason.code in DISTURBANCES), None):
        return reason
    if side.has("none") and any(capacity.tokens_per_hour for capacity in side.capacities):
        return Reason("met_in_some_rounds")
    return _of_capacity(side, "unknown") or _of_capacity(side, "none")


def why_bounded(side: Side) -> Reason | None:
    if side.workload.slo and not side.workload.searched:
        return _of_capacity(side, "at_least") or Reason("not_searched")
    return _of_capacity(side, "at_least")


def _of_capacity(side: Side, bound: str) -> Reason | None:
    """Without the entrant's name, since it is shown beside it."""
    found = next((capacity for capacity in side.capacities if capacity.bound == bound), None)
    return Reason(found.reason_code, found.reason_figures) if found and found.reason_code else None
