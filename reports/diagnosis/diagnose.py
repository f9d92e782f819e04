"""Tries every rule on every launch, and keeps what holds in most of an entrant's rounds."""

from collections import defaultdict
from collections.abc import Iterator

from deadheat.reports.diagnosis import hardware, limits, measurement
from deadheat.reports.diagnosis.case import Case
from deadheat.reports.diagnosis.tried import tried_beside
from deadheat.reports.steps.bracket import curve
from deadheat.reports.store.readings import Finding
from deadheat.reports.store.summary import Summary

_RULES = (
    measurement.disturbed,
    measurement.short_of_cores,
    limits.admission_limit,
    limits.kv_cache_full,
    limits.sequence_cap,
    limits.prefix_caching_off,
    limits.queueing,
    hardware.interconnect,
    hardware.front_end_bound,
    hardware.memory_bound,
    hardware.prefill_bound,
    measurement.unsaturated,
)
_OF_GENERATION = (
    limits.kv_cache_full,
    limits.prefix_caching_off,
    limits.queueing,
    hardware.memory_bound,
    hardware.prefill_bound,
)
_DOUBTS = {"disturbed", "short_of_cores"}
_EXPLAIN_A_QUEUE = {"memory_share", "kv_cache_full", "max_sequences"}


def diagnose(summary: Summary) -> list[Finding]:
    findings: list[Finding] = []
    for cases in _cases(summary):
        by_rule = defaultdict(list)
        streams = all(case.workload.yardstick.streams for case in cases)
        rules = [rule for rule in _RULES if streams or rule not in _OF_GENERATION]
        for finding in filter(None, (rule(case) for rule in rules for case in cases)):
            by_rule[finding.rule].append(finding)
        # One disturbed round is enough to doubt the rest.
        kept = {rule: each[0] for rule, each in by_rule.items() if 2 * len(each) > len(cases) or rule in _DOUBTS}
        if _EXPLAIN_A_QUEUE & kept.keys():
            kept.pop("queueing", None)
        findings += kept.values()
    return [finding for finding in findings if not _was_searched(finding, summary)]


def _was_searched(finding: Finding, summary: Summary) -> bool:
    """`deadheat tune` measured what a rule can only guess."""
    tunings = (e.tuning for e in summary.entrants if e.tuning and finding.entrant in (e.id, e.tuning.untuned))
    return any((finding.plan_line or "").startswith(f"settings.{key} =") for own in tunings for key in own.searched)


def _cases(summary: Summary) -> Iterator[list[Case]]:
    """For each entrant on each workload, a case for each round."""
    steps = defaultdict(list)
    for step in summary.steps:
        steps[step.entrant, step.workload, step.round].append(step)
    capacities = {(capacity.entrant, capacity.workload, capacity.round): capacity for capacity in summary.capacities}
    launches = defaultdict(list)
    for launch in summary.launches:
        if launch.status == "ok" and not launch.for_curves:
            launches[launch.entrant].append(launch)
    for workload in summary.workloads:
        for entrant in summary.entrants:
            cases, tried = [], list(tried_beside(entrant, workload.name, summary))
            for launch in launches[entrant.id]:
                key = entrant.id, workload.name, launch.round
                capacity = capacities.get(key)
                end = capacity.bracket[1] if capacity else None
                if own := [step for step in curve(steps[key]) if not end or step.load.level <= end]:
                    cases.append(
                        Case(
                            entrant=entrant, workload=workload, launch=launch, capacity=capacity, steps=own, tried=tried
                        )
                    )
            yield cases
