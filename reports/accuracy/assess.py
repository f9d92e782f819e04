"""From a run's saved answers to its summary's scores, gaps and other findings on accuracy."""

from collections.abc import Callable

from deadheat.reports.accuracy.agreement import find_result_gaps
from deadheat.reports.accuracy.agreement_checks import agreement_checks
from deadheat.reports.accuracy.fidelity import find_fidelity
from deadheat.reports.accuracy.gaps import find_gap
from deadheat.reports.accuracy.scores import mark, score
from deadheat.reports.accuracy.sheets import Sheet
from deadheat.reports.accuracy.truncation import find_truncation
from deadheat.reports.fairness.rivals import work_pairs
from deadheat.reports.store.run import AnswerSheet
from deadheat.reports.store.summary import Summary


def assess(summary: Summary, read: Callable[[AnswerSheet], Sheet]) -> None:
    pairs = work_pairs(summary.entrants)
    comparisons = len(pairs) * sum(task.kind == "graded" for task in summary.tasks)
    for task in summary.tasks:
        sheets = sheets_of(summary, task.name, read)
        if task.kind == "truncation":
            summary.truncation += [find_truncation(e, task.name, own.values()) for e, own in sheets.items() if own]
            continue
        if task.kind == "fidelity":
            summary.fidelity += find_fidelity(task, sheets)
            continue
        if task.kind == "agreement":
            workload = next(workload for workload in summary.workloads if workload.name == task.workload)
            gaps = list(find_result_gaps(summary, workload, sheets, pairs))
            summary.result_gaps += gaps
            summary.checks += agreement_checks(workload.name, gaps)
            continue
        marks = {entrant: mark(own) for entrant, own in sheets.items()}
        summary.accuracy += [score(entrant, task.name, own, marks[entrant]) for entrant, own in sheets.items() if own]
        asked = (pair for pair in pairs if all(sheets[entrant] for entrant in pair))
        summary.accuracy_gaps += [find_gap(task, pair, marks, comparisons) for pair in asked]


def sheets_of(summary: Summary, task: str, read: Callable[[AnswerSheet], Sheet]) -> dict[str, dict[int, Sheet]]:
    """By entrant and round."""
    sheets: dict[str, dict[int, Sheet]] = {entrant.id: {} for entrant in summary.entrants}
    for launch in summary.launches:
        if launch.status == "ok" and task in launch.answer_sheets:
            sheets[launch.entrant][launch.round] = read(launch.answer_sheets[task])
    return sheets
