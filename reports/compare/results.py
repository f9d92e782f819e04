"""Whether entrants of two runs gave the same vectors or scores, for the gate and for merged reports."""

from deadheat.loadgen.common.request import APIS
from deadheat.reports.accuracy.agreement import Results, find_result_gap
from deadheat.reports.accuracy.agreement_checks import in_words
from deadheat.reports.accuracy.assess import sheets_of
from deadheat.reports.compare.accuracy import Examined
from deadheat.reports.compare.values import Comparison, Shift
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Entrant, Workload
from deadheat.reports.store.scores import ResultGap

RESULTS = "results"
"""The metric of the gate's shifts in vectors or scores."""


def results_in(run: Examined, workload: Workload, entrant: Entrant) -> Results | None:
    """None if it has no sample, as in a bare run."""
    for task in run.summary.tasks:
        if task.kind == "agreement" and task.workload == workload.name:
            sheets = sheets_of(run.summary, task.name, run.read)[entrant.id]
            return Results(run.summary, entrant, sheets) if sheets else None
    return None


def gap_across(workload: Workload, first: Results | None, second: Results | None) -> ResultGap | None:
    """None unless both were sent the same requests."""
    if first and second and _asked(first) == _asked(second):
        return find_result_gap(workload, first, second)
    return None


def judge_results(
    found: Comparison, old: Examined, new: Examined, workloads: tuple[Workload, Workload], pair: tuple[Entrant, Entrant]
) -> None:
    if APIS[workloads[0].api].work == "generate":
        return
    was, now = map(results_in, (old, new), workloads, pair)
    shift = Shift(workload=workloads[0].name, entrant=pair[1].id, metric=RESULTS, where="")
    if not was:
        found.not_gated.append(shift.ends("unknown", Reason("no_sample", {"run": "old"})))
    elif not now:
        found.accuracy.append(shift.ends("unknown", Reason("no_sample", {"run": "new"})))
    else:
        found.accuracy.append(_judge(shift, gap_across(workloads[0], was, now)))


def _judge(shift: Shift, gap: ResultGap | None) -> Shift:
    if not gap:
        return shift.ends("unknown", Reason("other_sample"))
    if gap.outcome == "unknown":
        return shift.ends("unknown", Reason("sample_failed"))
    if gap.outcome in ("other_models", "other_precision"):
        return shift.ends("unknown", Reason("results_of_other_weights", {"seen": in_words(gap)}))
    if gap.outcome != "agree":
        return shift.ends("regression", Reason("results_changed", {"seen": in_words(gap)}))
    shift.outcome = "no_change"
    return shift


def _asked(results: Results) -> list[str]:
    """A question's id is the digest of its request."""
    return [question.id for question, _ in next(iter(results.sheets.values()))]
