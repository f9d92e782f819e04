"""The gate fails closed: it passes only when a loss has been ruled out for all that the old run measured."""

from collections.abc import Mapping
from itertools import product

from deadheat.reports.compare.accuracy import Examined, judge_accuracy
from deadheat.reports.compare.changes import find_changes
from deadheat.reports.compare.latency import describe_loads, judge_latencies
from deadheat.reports.compare.limits import TOLERANCE, LatencyLimit, Share, read_fail_on, read_tolerance
from deadheat.reports.compare.pairs import pair_entrants, pair_workloads, side_of
from deadheat.reports.compare.primary import judge_primary
from deadheat.reports.compare.results import judge_results
from deadheat.reports.compare.samples import Samples, find_samples
from deadheat.reports.compare.values import Comparison, Shift
from deadheat.reports.fairness.rivals import primary_metric
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import INTACT_FILES, Summary
from deadheat.reports.verdict.what_if import refuse_absent_latency


def compare(
    old: Examined, new: Examined, *, tolerance: Share = TOLERANCE, fail_on: Mapping[str, Share] | None = None
) -> Comparison:
    tolerance = read_tolerance(tolerance)
    limits = {workload.name: _limits_for(workload, fail_on or {}) for workload in old.summary.workloads}
    for latency, _, percentile in (key.rpartition("_") for key in fail_on or {}):
        refuse_absent_latency(latency, old.summary.workloads, percentile)
    workloads, entrants = pair_workloads(old.summary, new.summary), pair_entrants(old.summary, new.summary)
    kept = [(before, after) for before, after in entrants if after]
    found = Comparison(
        margin=new.summary.margin,
        tolerance=tolerance,
        fail_on={limit.key: limit.rise for own in limits.values() for limit in own},
        changes=find_changes(old.summary, new.summary, kept),
        primary=[],
        accuracy=list(judge_accuracy(old, new, kept)),
        described=[],
    )
    sampled: list[tuple[Shift, list[Samples]]] = []
    for (was, now), (before, after) in product(workloads, entrants):
        pair = [before, after or before]
        # A hosted API's price list would hide any loss of speed.
        metric = "tokens_per_hour" if any(entrant.is_hosted for entrant in pair) else primary_metric(pair, was)
        shift = Shift(
            workload=was.name, entrant=(after or before).id, metric=metric, where="capacity" if was.slo else "peak"
        )
        if not (after and now):
            found.primary.append(shift.ends("unknown", Reason("workload_missing" if after else "entrant_missing")))
            continue
        sides = side_of(old.summary, was, before, "old"), side_of(new.summary, now, after, "new")
        found.primary.append(shift := judge_primary(shift, *sides, metric, tolerance))
        damage = _damage(old.summary, was.name, before.id, "old") or _damage(new.summary, now.name, after.id, "new")
        if damage and shift.outcome != "regression":
            shift.ends("unknown", damage)
        judge_results(found, old, new, (was, now), (before, after))
        sampled.append((shift, find_samples(*sides, (before.id, after.id))))

    repeated = [subject.workload for subject, every in sampled for samples in every if samples.is_repeated]
    comparisons = max(1, sum(len(limits[workload]) for workload in repeated))
    for subject, every in sampled:
        judge_latencies(found, subject, every, limits[subject.workload], comparisons)
        found.described += describe_loads(subject, every, limits[subject.workload], comparisons, found.margin)
    outcomes = {shift.outcome for shift in found.gated}
    if "regression" in outcomes:
        found.outcome = "regression"
    elif "unknown" not in outcomes:
        found.outcome = "pass"
    return found


def _limits_for(workload: Workload, fail_on: Mapping[str, float | str]) -> list[LatencyLimit]:
    return [limit for limit in read_fail_on(fail_on, workload.yardstick) if workload.has_latency(limit.latency)]


def _damage(summary: Summary, workload: str, entrant: str, run: str) -> Reason | None:
    """What was lost might have shown a regression."""
    checks = (check for check in summary.checks if check.name == INTACT_FILES and entrant in check.entrants)
    said = " ".join(check.message for check in checks if check.workload == workload)
    return Reason("run_damaged", {"run": run, "damage": said.removesuffix(".")}) if said else None
