"""Whether an entrant answers the same questions worse than it did."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from deadheat.reports.accuracy.assess import sheets_of
from deadheat.reports.accuracy.gaps import find_gap
from deadheat.reports.accuracy.scores import mark
from deadheat.reports.accuracy.sheets import Sheet
from deadheat.reports.compare.values import Shift, direction
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import AnswerSheet, Entrant, Task
from deadheat.reports.store.summary import Summary


class Examined(NamedTuple):
    """A run's summary, and a way to read its answers, which the summary does not hold."""

    summary: Summary
    read: Callable[[AnswerSheet], Sheet]


def judge_accuracy(old: Examined, new: Examined, pairs: Sequence[tuple[Entrant, Entrant]]) -> Iterator[Shift]:
    """For each task that an entrant was asked in the old run."""
    tasks = {task.name: task for task in new.summary.tasks}
    comparisons = len(pairs) * sum(task.kind == "graded" for task in old.summary.tasks)
    # Fidelity holds entrants against each other, and a sample of vectors or scores is judged with its workload.
    for before in (task for task in old.summary.tasks if task.kind in ("graded", "truncation")):
        was, now = (sheets_of(run.summary, before.name, run.read) for run in (old, new))
        for earlier, later in pairs:
            if not was[earlier.id]:
                continue
            metric = "accuracy" if before.kind == "graded" else "truncation"
            shift = Shift(workload=before.name, entrant=later.id, metric=metric, where="")
            after = tasks.get(before.name)
            if not (after and now[later.id]):
                yield shift.ends("unknown", Reason("task_lost"))
            elif (before.kind, before.digest) != (after.kind, after.digest):
                yield shift.ends("unknown", Reason("other_questions"))
            elif before.kind == "truncation":
                yield _judge_cuts(shift, _fate(old.summary, before, earlier), _fate(new.summary, after, later))
            else:
                shift.old, shift.new = _score(old.summary, before, earlier), _score(new.summary, after, later)
                yield _judge_marks(shift, after, was[earlier.id], now[later.id], comparisons)


def _judge_marks(shift: Shift, task: Task, old: dict[int, Sheet], new: dict[int, Sheet], comparisons: int) -> Shift:
    gap = find_gap(task, ("new", "old"), {"new": mark(new), "old": mark(old)}, comparisons)
    if gap.difference is None or gap.interval is None:
        return shift.ends("unknown", Reason("task_lost"))
    shift.difference, shift.interval = gap.difference, gap.interval
    if gap.worse == "new":
        shift.outcome = "regression"
    elif gap.difference < 0 and gap.may_be_worse("new"):
        questions = f"about {gap.questions_needed:,}" if gap.questions_needed else "many more"
        shift.ends("unknown", Reason("accuracy_loss_not_ruled_out", {"margin": task.margin, "questions": questions}))
    else:
        shift.outcome = direction(*gap.interval)
    return shift


def _judge_cuts(shift: Shift, old: str, new: str) -> Shift:
    if new == "cuts" and old in ("refuses", "takes_all"):
        return shift.ends("regression", Reason("now_cuts"))
    if new not in (old, "refuses", "takes_all"):
        return shift.ends("unknown", Reason("may_now_cut"))
    shift.outcome = "no_change"
    return shift


def _score(summary: Summary, task: Task, entrant: Entrant) -> float | None:
    return next(found.score for found in summary.accuracy if (found.task, found.entrant) == (task.name, entrant.id))


def _fate(summary: Summary, task: Task, entrant: Entrant) -> str:
    return next(found.outcome for found in summary.truncation if (found.task, found.entrant) == (task.name, entrant.id))
