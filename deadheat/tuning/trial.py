"""What one launch of a search came to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from deadheat.reports import units
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.tuning import TrialOutcome


@dataclass(frozen=True, kw_only=True)
class Trial:
    changes: dict[str, Any]
    """To the plan's own settings."""
    tokens_per_hour: float = 0.0
    """At capacity or, with no targets, at its peak: the geometric mean over workloads. 0 if it has a fault."""
    at_least: bool = False
    accuracy: dict[str, float] = field(default_factory=dict)
    outcome: TrialOutcome = "measured"
    fault: str | None = None
    """Why it has no score. It may quote the engine, so it is shown and never saved."""

    def __str__(self) -> str:
        bound = "at least " if self.at_least else ""
        return self.fault or f"{bound}{units.quantity(self.tokens_per_hour)} tokens per hour"


def judge(changes: dict[str, Any], summary: Summary, least_accuracy: Mapping[str, float]) -> Trial:
    accuracy = {found.task: found.score for found in summary.accuracy if found.score is not None}
    faults: dict[TrialOutcome, str | None] = {
        "failed": _failure(summary),
        "no_figure": _lack(summary),
        "less_accurate": _loss(accuracy, least_accuracy),
    }
    for outcome, fault in faults.items():
        if fault:
            return Trial(changes=changes, accuracy=accuracy, outcome=outcome, fault=fault)
    found = [*summary.capacities, *summary.peaks]
    return Trial(
        changes=changes,
        tokens_per_hour=geometric_mean(capacity.tokens_per_hour or 0 for capacity in found),
        at_least=any(capacity.bound == "at_least" for capacity in found),
        accuracy=accuracy,
    )


def _failure(summary: Summary) -> str | None:
    launch = summary.launches[-1]
    return None if launch.status == "ok" else (launch.error or "it did not finish").splitlines()[0]


def _lack(summary: Summary) -> str | None:
    lacking = (capacity for capacity in (*summary.capacities, *summary.peaks) if not capacity.tokens_per_hour)
    return next((f"on {capacity.workload}, {capacity.reason}" for capacity in lacking), None)


def _loss(accuracy: Mapping[str, float], least: Mapping[str, float]) -> str | None:
    for task, floor in least.items():
        if task not in accuracy:
            return f"it has no accuracy on {task}"
        if accuracy[task] < floor - 1e-9:
            return f"its accuracy on {task} fell to {accuracy[task]:.1%}, and must be at least {floor:.1%}"
    return None
