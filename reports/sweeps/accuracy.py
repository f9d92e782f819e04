"""What a study takes from the accuracy pass, where the question is the sample and the rounds repeat it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deadheat.reports.intervals import Estimate, normal_reach
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.studies import ChangedReplies
from deadheat.reports.store.summary import Summary
from deadheat.reports.sweeps.effects import Design
from deadheat.reports.sweeps.samples import first_of_model


def design(summary: Summary, entrants: Sequence[Entrant], of_speed: Design) -> Design:
    firsts = first_of_model(entrants)
    alone = {(score.entrant, score.task): _error(score.interval, 1) for score in summary.accuracy}
    changes: dict[tuple[str, str, str], Estimate] = {}
    for gap in summary.accuracy_gaps:
        if gap.difference is not None and gap.interval:
            (first, second), (low, high) = gap.entrants, gap.interval
            changes[first, second, gap.task] = Estimate(-gap.difference, (-high, -low))
            changes[second, first, gap.task] = Estimate(gap.difference, (low, high))

    def question_error(first: str, second: str, task: str) -> float:
        """From their own gap; failing that, by way of their model's first; failing that, from each one's score."""
        for route in ([(first, second, task)], [(first, firsts[first], task), (firsts[first], second, task)]):
            if changes.keys() >= {*route}:
                return math.hypot(*(_error(changes[leg].interval, len(summary.accuracy_gaps)) for leg in route))
        return math.hypot(alone[first, task], alone[second, task])

    tasks = [task for task in summary.tasks if task.kind == "graded"]
    return replace(
        of_speed,
        places=[task.name for task in tasks],
        margin=min(task.margin for task in tasks),
        shared_error=question_error,
        known=lambda first, second, task: changes.get((first, second, task)),
    )


def changed_replies(summary: Summary, entrants: Sequence[Entrant]) -> Iterator[ChangedReplies]:
    """A score can hold while the replies change, which matters to whoever has tuned prompts on the old ones."""
    firsts = first_of_model(entrants)
    pairs = {(entrants[0].id if first == name else first, name) for name, first in firsts.items()}
    for gap in summary.accuracy_gaps:
        if gap.agreement and gap.entrants in pairs:
            against, entrant = gap.entrants
            yield ChangedReplies(entrant=entrant, against=against, task=gap.task, share=1 - gap.agreement.identical)


def less_accurate(summary: Summary, entrants: Sequence[Entrant]) -> set[str]:
    """Those shown to be worse, by over a task's margin, than another of these."""
    names = {entrant.id for entrant in entrants}
    within = (gap for gap in summary.accuracy_gaps if names.issuperset(gap.entrants))
    # Each has an interval for how far it trails the first. As all hold together, they also rank each other.
    trails: dict[tuple[str, str, float], dict[str, tuple[float, float]]] = {}
    for gap in within:
        first, other = gap.entrants
        if gap.interval:
            trails.setdefault((first, gap.task, gap.margin), {first: (0, 0)})[other] = gap.interval
    worse = set()
    for (_, _, margin), own in trails.items():
        best = min(at_most for _, at_most in own.values())
        worse |= {name for name, (at_least, _) in own.items() if at_least - best > margin}
    return worse


def _error(interval: tuple[float, float] | None, comparisons: int) -> float:
    low, high = interval or (-1, 1)
    return (high - low) / 2 / normal_reach(comparisons)
