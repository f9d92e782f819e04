"""Why a setup's throughput is no figure for a study, or only a bound: one reason, the first that holds."""

from collections.abc import Sequence

from deadheat.reports.steps.counting import DISTURBANCES
from deadheat.reports.store.reasons import Reason
from deadheat.reports.verdict.faults import faults_of
from deadheat.reports.verdict.side import Side


def why_unsound(sides: Sequence[Side], unequal: set[tuple[str, str]]) -> dict[str, Reason]:
    """For each of one workload's setups whose throughput cannot be set beside the others'."""
    kinds = [{fault.kind for fault in faults_of(side) if fault.kind} for side in sides if side.capacities]
    shared = set.intersection(*kinds) if kinds else set()
    return {side.name: reason for side in sides if (reason := _why_unsound(side, unequal, shared))}


def _why_unsound(side: Side, unequal: set[tuple[str, str]], shared_faults: set[str]) -> Reason | None:
    if side.failures:
        return Reason("failed_launches", {"failures": side.failures, "launches": len(side.launches)})
    if not side.capacities:
        return Reason("no_finished_round")
    if (side.name, side.workload.name) in unequal:
        return Reason("other_work")
    for fault in faults_of(side):
        if fault.reason.code in DISTURBANCES or (fault.may_flatter and fault.kind not in shared_faults):
            return fault.reason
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
