"""The steps that an entrant's figures rest on, and whether those of two runs may be compared."""

from collections.abc import Sequence

from reports.findings.values import Capacity
from reports.pairing import TOLERATED_DIFFERENCE
from reports.summary import Step, Summary

_WORK = {
    "replies reached {:.0%} and {:.0%} of their cap": ("output_tokens", "output_tokens_asked"),
    "the servers counted {:.0%} and {:.0%} of the prompt tokens sent": ("prompt_tokens", "prompt_tokens_sent"),
}


def capacities_of(summary: Summary, workload: str, entrant: str) -> list[Capacity]:
    """One for each round. With no targets, its peaks."""
    found = (*summary.capacities, *summary.peaks)
    return [capacity for capacity in found if (capacity.workload, capacity.entrant) == (workload, entrant)]


def deciding_steps(summary: Summary, capacities: Sequence[Capacity]) -> list[Step]:
    ids = {step_id for capacity in capacities for step_id in capacity.steps}
    return [step for step in summary.steps if step.id in ids]


def client_limited(steps: Sequence[Step]) -> bool:
    return any("client_limited" in step.flags for step in steps)


def unequal_work(first: Sequence[Step], second: Sequence[Step]) -> str | None:
    """Two runs drew different requests, so each is held against what it was asked for."""
    for words, fields in _WORK.items():
        ours, theirs = _share(first, *fields), _share(second, *fields)
        if ours and theirs and max(ours, theirs) > (1 + TOLERATED_DIFFERENCE) * min(ours, theirs):
            return words.format(ours, theirs)
    return None


def _share(steps: Sequence[Step], done: str, asked: str) -> float | None:
    counted = [step for step in steps if getattr(step, done) and getattr(step, asked)]
    total: int = sum(getattr(step, asked) for step in counted)
    return sum(getattr(step, done) for step in counted) / total if total else None
