"""Fits the timing steps into the time that is left for them. It sends nothing itself."""

from collections.abc import Callable, Iterator, Sequence

from deadheat.loadgen.schedule.steps import Schedule
from deadheat.prepare.timing import LONGEST_WINDOW_S, Timing, TimingStep
from deadheat.race.crowds import Crowds
from deadheat.reports.store.run import Run
from deadheat.reports.store.summary import Step

_SHORTEST_WINDOW_S = 1.0
_OVERHEAD_S = 2.0  # for the engine to be idle, and the step's workers to start
_LIVES_OUTSIDE = 2  # The ramp and the tail each take about as long as a request.


def allowance_s(timing: Timing, run: Run) -> float:
    """For each entrant. The round that is under way comes first, and is taken to need as long as round 1 did."""
    spare_s = (run.budget_s or 0) - run.spent_s - run.planned[0].took_s
    return min(timing.most_s, spare_s) / len(timing.entrants)


def timing_schedules(
    timing: Timing, measured: Sequence[Step], left_s: Callable[[], float]
) -> Iterator[tuple[TimingStep, Schedule]]:
    """`measured` has the entrant's steps on the first workload. Ask for the next step once the last has ended."""
    has_been_alone = any(step.load.is_closed and step.load.level == 1 for step in measured)
    due = [*timing.steps, *([] if has_been_alone else [timing.alone])]
    for done, step in enumerate(due):
        share_s, users = left_s() / (len(due) - done), step.users
        # At the worst, a request grows by as much as the part of it that grows most.
        growth = max(step.prompt_tokens / timing.alone.prompt_tokens, step.output_tokens / timing.alone.output_tokens)
        while users > 2 and _least_s(growth * _lifetime_s(measured, users)) > share_s:
            users = max(users // 2, 2)
        lifetime_s = growth * _lifetime_s(measured, users)
        if _least_s(lifetime_s) <= left_s():
            affordable_s = min(share_s - _OVERHEAD_S - _LIVES_OUTSIDE * lifetime_s, 4 * lifetime_s, LONGEST_WINDOW_S)
            seconds = max(affordable_s, lifetime_s, _SHORTEST_WINDOW_S)
            yield step, Schedule(concurrency=users, seconds=seconds, mean_output=step.output_tokens)


def _least_s(lifetime_s: float) -> float:
    return _OVERHEAD_S + _LIVES_OUTSIDE * lifetime_s + max(lifetime_s, _SHORTEST_WINDOW_S)


def _lifetime_s(measured: Sequence[Step], users: int) -> float:
    """Of the workload's own requests. A trace has no closed loop, so its lightest step stands in."""
    if (crowds := Crowds({}, measured)).measured:
        return crowds.lifetime_s(users)
    return min((step.e2e_ms.p50 / 1e3 for step in measured if step.e2e_ms.p50), default=float("inf"))
