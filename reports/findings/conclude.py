"""From a summary's steps and checks to its capacities, standings, verdicts and answers."""

from collections.abc import Sequence

from msgspec.structs import replace

from reports import units
from reports.findings import sentences
from reports.findings.accuracy import accuracy_doubts, accuracy_held, lost_accuracy
from reports.findings.landmarks import crossover
from reports.findings.launches import Launches
from reports.findings.values import Answer, Standing, Verdict
from reports.findings.verdict import Side, decide, primary_metric
from reports.run import Workload
from reports.summary import Step, Summary
from reports.sweeps.rivals import baseline, rivals


def conclude(summary: Summary) -> Summary:
    for workload in summary.workloads:
        launches = Launches(summary, workload)
        entrants, pairs = {entrant.id: entrant for entrant in summary.entrants}, rivals(summary.entrants)
        standings = {name: launches.standing(entrant) for name, entrant in entrants.items()}
        verdicts = [
            _verdict(summary, workload, *launches.paired(entrants[a], entrants[b]), len(pairs)) for a, b in pairs
        ]
        for verdict in verdicts:
            verdict.sentence = sentences.of_verdict(verdict, workload, standings, summary.margin)
        found = [capacity for entrant in summary.entrants for capacity in launches.capacities(entrant)]
        (summary.capacities if workload.slo else summary.peaks).extend(found)
        summary.standings += standings.values()
        summary.verdicts += verdicts
        summary.answers.append(find_answer(summary, workload, standings, verdicts))
    return summary


def _verdict(
    summary: Summary, workload: Workload, steps: Sequence[Step], pair: tuple[Side, Side], pairs: int
) -> Verdict:
    first, second = pair
    verdict = Verdict(
        workload=workload.name,
        metric=primary_metric(summary.entrants),
        at="capacity" if workload.slo else "peak",
        entrants=(first.entrant.id, second.entrant.id),
    )
    if summary.provisional and summary.status != "stopped":
        return verdict
    if reason := _invalid(summary, workload, steps, pair):
        verdict.outcome, verdict.reason, verdict.rounds = "invalid", reason, min(len(side.capacities) for side in pair)
        return verdict
    if summary.provisional:
        return verdict
    blank = replace(verdict)
    decide(verdict, first, second, margin=summary.margin, pairs=pairs, searched=workload.searched or not workload.slo)
    if reason := lost_accuracy(summary, verdict):
        return replace(blank, outcome="invalid", reason=reason, rounds=verdict.rounds)
    ours, theirs = ([step for step in steps if step.entrant == name] for name in verdict.entrants)
    if crossing := crossover(ours, theirs, summary.margin):
        early, late, verdict.crossover_load = crossing
        where = units.load(verdict.crossover_load)
        verdict.crossover = f"{early} answers sooner at low load and {late} at high load; they cross near {where}."
    return verdict


def _invalid(summary: Summary, workload: Workload, steps: Sequence[Step], pair: tuple[Side, Side]) -> str | None:
    names = {side.entrant.id for side in pair}
    for check in summary.checks:
        if (check.name, check.workload, set(check.entrants)) == ("same_work", workload.name, names):
            return "they did unequal work"
    deciding = {step_id for side in pair for capacity in side.capacities for step_id in capacity.steps}
    for step in steps:
        if step.id in deciding and "client_limited" in step.flags:
            return f"the load generator was at its limit for {step.entrant} at {units.load(step.load)}"
    return None


def find_answer(
    summary: Summary, workload: Workload, standings: dict[str, Standing], verdicts: list[Verdict]
) -> Answer:
    metric = primary_metric(summary.entrants)

    def rank(name: str) -> float:
        estimate = getattr(standings[name], metric)
        return (1 / estimate.value if metric.startswith("cost") else estimate.value) if estimate else 0.0

    best, *others = sorted(standings, key=rank, reverse=True)
    by_pair = {frozenset(verdict.entrants): verdict for verdict in verdicts}
    own = [by_pair[pair] for name in others if (pair := frozenset({best, name})) in by_pair]
    # The leader's closest call comes first, so that the headline never claims more than all its verdicts do.
    # An entrant that never ran is no close call.
    own.sort(key=lambda verdict: (not verdict.rounds, verdict.winner == best))
    if base := baseline(summary.entrants):  # The study speaks for the rest of a sweep.
        own = own[:1]
        standings = {name: standings[name] for name in (best, *own[0].entrants)} if own else standings
    details = [
        sentences.of_baseline(base.id, verdicts) if base else None,
        *(verdict.sentence for verdict in own[1:] if verdict.outcome),
        *accuracy_held(summary, own),
        *(verdict.crossover for verdict in own),
        *(sentences.of_break_even(verdict) for verdict in own),
        *(sentences.of_cheaper_load(standing, summary.capacities) for standing in standings.values()),
        *(sentences.of_bill(standing, workload) for standing in standings.values()),
    ]
    warnings = [check.message for check in summary.checks if check.workload == workload.name and not check.passed]
    warnings += accuracy_doubts(summary, own)
    if endpoints := [entrant.id for entrant in summary.entrants if entrant.runtime == "endpoint"]:
        warnings.append(
            f"A running server is not relaunched between rounds ({', '.join(endpoints)}), so the interval leaves "
            "out how much launches vary."
        )
    return Answer(
        workload=workload.name,
        sentence=own[0].sentence if own else sentences.of_standing(standings[best], workload),
        details=[detail for detail in details if detail],
        warnings=warnings,
    )
