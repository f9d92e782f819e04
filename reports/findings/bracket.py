"""Between which two loads a launch stopped meeting its targets. The search and the findings both ask."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reports.counting import why_left_out
from reports.run import ON_THE_CURVE, Role
from reports.summary import Step

_MOST_ERRORS = 0.01


class Bracket(NamedTuple):
    low: Step | None
    """The highest that passed. A failure below it is noise, as steps at low load have few requests."""
    high: Step | None
    """The next one above."""


def few_errors(step: Step) -> bool:
    return step.requests.ok > 0 and step.requests.failed <= _MOST_ERRORS * step.requests.sent


def keeps_up(step: Step) -> bool:
    return few_errors(step) and not ("rate" in step.load and step.backlog_grew)


def fell_behind(step: Step) -> bool:
    """A ramp or a spike has no one rate to keep up with, so there it shows as one phase's waits being far longer."""
    waits = [part.ttft_ms.p50 for part in step.parts if part.kind == "phase" and part.ttft_ms.p50]
    return bool(step.backlog_grew or (waits and max(waits) > 3 * min(waits)))


def passes(step: Step) -> bool:
    return keeps_up(step) and bool(step.targets and step.targets.met)


def is_sure(step: Step) -> bool:
    """Whether its passing or failing rests on enough requests. Errors and a backlog speak for themselves."""
    return bool(step.targets and step.targets.sure) or (step.requests.sent > 0 and not keeps_up(step))


def curve(steps: Iterable[Step], roles: Sequence[Role] = ON_THE_CURVE) -> list[Step]:
    """One launch's steps that count, by load. Of two at one load, the later was run for longer."""
    counted = {step.load: step for step in steps if step.role in roles and not why_left_out(step)}
    return [counted[load] for load in sorted(counted)]


def bracket(steps: Iterable[Step], roles: Sequence[Role] = ON_THE_CURVE) -> Bracket:
    high = None
    for step in reversed(curve(steps, roles)):
        if passes(step):
            return Bracket(step, high)
        high = step
    return Bracket(None, high)
