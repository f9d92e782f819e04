"""What `assets/judge.js` needs to judge a workload at other targets and prices, as `reports.findings` would."""

from typing import Any

from reports.findings.bracket import curve, few_errors, keeps_up
from reports.findings.capacity import closed_by_us, find_capacity, find_peak
from reports.findings.intervals import student_reach
from reports.findings.values import Capacity, Verdict
from reports.pages.featured import featured
from reports.pages.text import printable
from reports.percentiles import SHOWN
from reports.run import Entrant, Launch, Workload
from reports.summary import Step, Summary
from reports.targets import parse_targets
from reports.thresholds import METRICS

METHOD = (
    "At the run's own targets these are its own figures, with their 95% intervals. Other targets were not searched "
    "for, so each figure is a range that covers every round, and an entrant leads only if the ranges do not overlap. "
    "An empty target is not applied; with none, entrants are compared at their peak."
)


def workloads(summary: Summary) -> list[Workload]:
    """Those that have a figure to change."""
    if summary.runs or summary.controls:  # The page pairs launches by their round, and by nothing else.
        return []
    judged = {step.workload for step in summary.steps if step.thresholds and step.requests.ok}
    return [workload for workload in summary.workloads if workload.name in judged]


def fields(workload: Workload) -> list[tuple[str, list[str], str, float | None]]:
    """A metric, its percentiles, the chosen one and its limit: for each target, and each metric that has none."""
    own: list[tuple[str, str, float | None]] = [
        (t.metric, t.key.removeprefix(f"{t.metric}_")[:-3], t.limit_ms) for t in parse_targets(workload.slo)
    ]
    return [
        (metric, list(dict.fromkeys([*SHOWN, chosen])), chosen, limit)
        for metric in METRICS
        for chosen, limit in [(p, ms) for name, p, ms in own if name == metric] or [("p95", None)]
    ]


def priced_by_gpu(summary: Summary) -> bool:
    return all(entrant.gpu_count and not entrant.gpu_count_assumed for entrant in featured(summary))


def data(summary: Summary, workload: Workload) -> dict[str, Any]:
    steps = [step for step in summary.steps if step.workload == workload.name and step.status == "complete"]
    entrants = [_entrant(summary, workload, entrant, steps) for entrant in featured(summary)]
    places = {entrant.id: place for place, entrant in enumerate(featured(summary))}
    verdicts = [verdict for verdict in summary.verdicts if verdict.workload == workload.name]
    counts = range(2, max(len(entrant["launches"]) for entrant in entrants) + 1)
    return {
        "slo": workload.slo,
        "searched": workload.searched,
        "loadKind": next((kind for step in steps for kind in step.load), "load"),
        "margin": summary.margin,
        "provisional": summary.provisional,
        "byGpu": priced_by_gpu(summary),
        "entrants": entrants,
        "pairs": [_pair(summary, verdict, places) for verdict in verdicts if set(verdict.entrants) <= set(places)],
        "reach": {n: student_reach(n - 1, 1) for n in counts},
        "pairReach": {n: student_reach(n - 1, max(len(verdicts), 1)) for n in counts},
    }


def _entrant(summary: Summary, workload: Workload, entrant: Entrant, steps: list[Step]) -> dict[str, Any]:
    own = [step for step in steps if step.entrant == entrant.id]
    return {
        "id": entrant.id,
        "name": printable(entrant.id),
        "gpus": entrant.gpu_count,
        "price": entrant.price_per_hour,
        "launches": [
            _launch(workload, entrant, launch, [step for step in own if step.round == launch.round])
            for launch in sorted(summary.launches, key=lambda launch: launch.round)
            if launch.entrant == entrant.id and launch.status == "ok"
        ],
    }


def _launch(workload: Workload, entrant: Entrant, launch: Launch, steps: list[Step]) -> dict[str, Any]:
    return {
        "round": launch.round,
        "own": _capacity(find_capacity(steps, workload, entrant, launch), steps),
        "peak": _capacity(find_peak(steps, workload, entrant, launch), steps),
        "steps": [
            {
                "level": step.load.level,
                "sent": step.requests.sent,
                "fewErrors": few_errors(step),
                "keepsUp": keeps_up(step),
                "perHour": step.tokens_per_hour or 0,
                "closed": closed_by_us(step, workload, launch),
                "limited": "client_limited" in step.flags,
                "thresholds": {key: [t.ms, t.sure, t.surely_missed_below_ms] for key, t in step.thresholds.items()},
            }
            for step in curve(steps)
        ],
    }


def _capacity(found: Capacity, steps: list[Step]) -> dict[str, Any]:
    return {
        "bound": found.bound,
        "load": next(iter((found.load or {}).values()), None),
        "pricedAt": next(iter((found.priced_at or {}).values()), None),
        "bracket": found.bracket,
        "perHour": found.tokens_per_hour,
        "headroom": found.headroom,
        "reason": found.reason,
        "limited": any(step.id in found.steps and "client_limited" in step.flags for step in steps),
    }


def _pair(summary: Summary, verdict: Verdict, places: dict[str, int]) -> dict[str, Any]:
    gaps = (gap for gap in summary.accuracy_gaps if set(gap.entrants) == set(verdict.entrants))
    # The client's limit and lost accuracy depend on the target, so the page judges them again. The rest stand.
    reason = (verdict.reason or "") if verdict.outcome == "invalid" else ""
    stands = not reason.startswith("the load generator was at its limit") and " but answers worse, " not in reason
    return {
        "entrants": [places[name] for name in verdict.entrants],
        "invalid": printable(reason) if stands else "",
        "worse": [places[gap.worse] for gap in gaps if gap.worse],
    }
