"""Which launches come next, and when to stop: on one machine and on a cluster alike."""

import math
import random
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from deadheat.prepare.estimate import FEWEST_ROUNDS
from deadheat.reports.fairness.rivals import baseline
from deadheat.reports.store.run import Round, Run, Stopped
from deadheat.reports.store.summary import WORK_CHECKS, Summary
from deadheat.reports.verdict.open_questions import still_in_question


class Scheduler:
    """It keeps nothing of its own: all that it decides goes into the run, so a resume goes on where it stopped."""

    def __init__(self, run: Run, summary: Callable[[], Summary], *, most_rounds: int | None, seed: int) -> None:
        self._run, self._summary, self._most_rounds, self._seed = run, summary, most_rounds, seed

    def waves(self, room: int = 1) -> Iterator[list[Round]]:
        """Rounds to run together, at most `room` at a time. Ask for the next once these have ended.

        Whoever runs them passes over the launches that are done already, and then calls `spend`.
        """
        run, handed_out, unstartable = self._run, 0, set[str]()
        run.stopped = None
        while run.status == "running":
            if handed_out == len(run.planned) and not self._plan_more(room, unstartable):
                run.status = "complete"
                return
            wave = run.planned[handed_out:]
            if run.budget_s or room == 1:  # With no budget to watch, a cluster queues all the rounds itself.
                wave = wave[:room]
            handed_out += len(wave)
            yield [replace(due, entrants=[name for name in due.entrants if name not in unstartable]) for due in wave]
            unstartable |= {name for due in wave for name in due.entrants} - have_started(run)

    def spend(self, wave: list[Round], seconds: float, timing_s: float = 0.0) -> None:
        """`timing_s` of them went on timing steps, which no later round will repeat."""
        self._run.spent_s += seconds
        for due in wave:
            self._run.planned[due.number - 1].took_s += max(seconds - timing_s, 0)

    def left_s(self) -> float:
        return (self._run.budget_s or math.inf) - self._run.spent_s

    def _plan_more(self, room: int, unstartable: set[str]) -> bool:
        run = self._run
        rounds = [due for due in run.planned if not due.for_curves]
        names = {entrant.id for entrant in run.entrants} - unstartable
        if run.budget_s and len(rounds) >= FEWEST_ROUNDS:
            names = still_in_question(self._summary(), {name for name in names if not self._keeps_failing(name)})
        run.stopped = self._why_stop(rounds, names)
        if run.stopped:
            return self._plan_curves()
        more = (self._most_rounds or math.inf) - len(rounds)
        for _ in range(int(min(more, room) if run.budget_s else more)):
            self._add(names)
        run.rounds = sum(not due.for_curves for due in run.planned)
        return True

    def _keeps_failing(self, name: str) -> bool:
        ended = [x.status for x in self._run.launches if x.entrant == name and x.status in ("ok", "failed")]
        return "ok" not in ended[-2:]

    def _why_stop(self, rounds: list[Round], names: set[str]) -> Stopped | None:
        if self._run.budget_s and not names:
            return "decided"
        if len(rounds) == self._most_rounds:
            return "rounds"
        if len(rounds) < FEWEST_ROUNDS:
            return None
        # The first round scouted, so it says little about how long the others take.
        launch_s = max(due.took_s / len(due.entrants) for due in rounds[1:][-2:])
        return "budget" if launch_s * len(names) > self.left_s() else None

    def _plan_curves(self) -> bool:
        """A budget skips the listed loads of a search, so they are run once the answer is in, if there is time."""
        run = self._run
        if not run.budget_s or not any(w.searched for w in run.workloads) or any(r.for_curves for r in run.planned):
            return False
        names = {entrant.id for entrant in run.entrants if not self._keeps_failing(entrant.id)}
        quickest_launch_s = min(due.took_s / len(due.entrants) for due in run.planned if due.entrants)
        if not names or quickest_launch_s * len(names) > self.left_s():
            return False
        self._add(names, for_curves=True)
        return True

    def _add(self, names: set[str], for_curves: bool = False) -> None:
        """Every other round runs backwards, so that no entrant always has the cooler GPU.

        A sweep is shuffled instead: in the plan's order, a slow drift would pass for its first factor's effect.
        """
        run, number = self._run, len(self._run.planned) + 1
        order = [entrant.id for entrant in run.entrants if entrant.id in names]
        if number % 2 == 0:
            order.reverse()
        if baseline(run.entrants):
            random.Random(f"{self._seed}/{number}").shuffle(order)
        run.planned.append(Round(number=number, entrants=order, for_curves=for_curves))


def did_unequal_work(summary: Summary) -> bool:
    """Between entrants of one model. Asked once round 1 has ended, since more rounds could not rank them."""
    models = {entrant.id: entrant.model for entrant in summary.entrants}
    unequal = (check for check in summary.checks if check.name in WORK_CHECKS and not check.passed)
    return any(len({models[entrant] for entrant in check.entrants}) == 1 for check in unequal)


def have_started(run: Run) -> set[str]:
    """The entrants that have been ready at least once, which is when a launch learns its engine's version."""
    return {launch.entrant for launch in run.launches if launch.version}


def too_few_can_start(run: Run) -> list[str]:
    """The entrants that failed without ever starting, if that leaves nobody a rival."""
    failed = {launch.entrant for launch in run.launches if launch.status == "failed"} - have_started(run)
    return sorted(failed) if len(run.entrants) > 1 and len(run.entrants) - len(failed) < 2 else []
