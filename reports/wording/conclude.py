"""From a summary's steps and checks to its capacities, standings, verdicts and answers."""

from collections.abc import Mapping, Sequence

from deadheat.reports import units
from deadheat.reports.fairness.rivals import primary_metric, rivals, sole_rival
from deadheat.reports.money.bills import add_bills
from deadheat.reports.money.supply import find_supply
from deadheat.reports.prediction.samples import Sample
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import COSTS, Answer, Standing, Verdict
from deadheat.reports.verdict.accuracy import accuracy_doubts, accuracy_held
from deadheat.reports.verdict.faults import unequal_terms
from deadheat.reports.verdict.landmarks import crossover
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side
from deadheat.reports.verdict.standing import find_standing
from deadheat.reports.verdict.verdict import Rule, blank_verdict, decide
from deadheat.reports.wording import headline, sentences
from deadheat.reports.wording.money import of_lower_bill, of_money


def conclude(summary: Summary, modelled: Mapping[str, Sequence[Sample]] | None = None) -> Summary:
    """`modelled` has the samples of each entrant whose timing model may estimate a bill."""
    summary.supplies, summary.bills, summary.hosted = [], [], []
    entrants = {entrant.id: entrant for entrant in summary.entrants}
    pairs = rivals(summary.entrants, dealt=bool(summary.controls))
    for workload in summary.workloads:
        launches, standings, verdicts = Launches(summary, workload), {}, []
        for name, entrant in entrants.items():
            side = launches.side(entrant)
            standings[name] = find_standing(side, launches.curves(entrant))
            summary.supplies.append(find_supply(side, launches, (modelled or {}).get(name, ())))
            (summary.capacities if workload.slo else summary.peaks).extend([*side.capacities, *side.lost])
        for a, b in pairs:
            sides = launches.paired(entrants[a], entrants[b])
            metric = primary_metric([e for e in summary.entrants if not e.is_hosted or e.id in (a, b)], workload)
            rule = Rule(metric=metric, margin=summary.margin, pairs=len(pairs))
            verdicts.append(verdict := _verdict(launches, *sides, rule))
            verdict.sentence = sentences.of_verdict(verdict, sides, standings, summary.margin)
        summary.standings += standings.values()
        summary.verdicts += verdicts
        add_bills(summary, workload)
        summary.answers.append(find_answer(summary, workload, standings, verdicts))
    return summary


def _verdict(launches: Launches, first: Side, second: Side, rule: Rule) -> Verdict:
    summary = first.summary
    if summary.provisional:
        blank = blank_verdict(first, second, rule)
        reason = unequal_terms(first, second) if summary.status == "stopped" else None
        return blank.ends("invalid", reason) if reason else blank
    verdict = decide(first, second, rule)
    ours, theirs = ([step for curve in launches.curves(side.entrant) for step in curve] for side in (first, second))
    if verdict.outcome != "invalid" and (crossing := crossover(ours, theirs, summary.margin)):
        early, late, verdict.crossover_load = crossing
        where = units.load(verdict.crossover_load)
        verdict.crossover = f"{early} answers sooner at low load and {late} at high load; they cross near {where}."
    return verdict


def _sides(summary: Summary, workload: Workload, verdict: Verdict) -> tuple[Side, Side]:
    launches = Launches(summary, workload)
    first, second = (
        launches.side(entrant) for name in verdict.entrants for entrant in summary.entrants if entrant.id == name
    )
    return first, second


def find_answer(
    summary: Summary, workload: Workload, standings: dict[str, Standing], verdicts: list[Verdict]
) -> Answer:
    metric = primary_metric(summary.entrants, workload)

    def rank(name: str) -> float:
        if not (estimate := getattr(standings[name], metric)):
            return 0.0
        return float(1 / estimate.value if metric in COSTS else estimate.value)

    best, *others = sorted(standings, key=rank, reverse=True)
    by_pair = {frozenset(verdict.entrants): verdict for verdict in verdicts}
    own = [by_pair[pair] for name in others if (pair := frozenset({best, name})) in by_pair]
    # The leader's closest call comes first, so that the headline never claims more than all its verdicts do.
    # An entrant that never ran is no close call.
    own.sort(key=lambda verdict: (not verdict.rounds, verdict.winner == best))
    if base := sole_rival(summary.entrants, dealt=bool(summary.controls)):  # The study speaks for the rest.
        own = own[:1]
        standings = {name: standings[name] for name in (best, *own[0].entrants)} if own else standings
    details = [
        sentences.of_baseline(base.id, verdicts) if base else None,
        *(verdict.sentence for verdict in own[1:] if verdict.outcome),
        *accuracy_held(summary, own),
        *(verdict.crossover for verdict in own),
        *(sentences.of_break_even(verdict, standings, summary.currency) for verdict in own),
        *(sentences.of_cheaper_load(standing, summary.capacities) for standing in standings.values()),
        *of_money(summary, workload, standings),
    ]
    warnings = [check.message for check in summary.checks if check.workload == workload.name and not check.passed]
    figure = "capacity" if workload.slo else "peak"
    warnings += [
        f"{found.entrant}'s {figure} in round {found.round} is left out: {found.reason}."
        for found in (*summary.capacities, *summary.peaks)
        if found.workload == workload.name and found.reason_code == "damaged"
    ]
    warnings += accuracy_doubts(summary, own)
    if endpoints := [entrant.id for entrant in summary.entrants if not entrant.relaunched]:
        warnings.append(
            f"A running server is not relaunched between rounds ({', '.join(endpoints)}), so this measures the server "
            "as it is now. Another launch of the same engine may differ by a few percent."
        )
    if own:
        roles = {base.id: "the baseline"} if base else {others[0]: "the next best"} if len(others) > 1 else {}
        short = headline.of_verdict(own[0], standings, summary.margin, roles)
    else:
        short = headline.of_standing(standings[best], is_final=not summary.provisional)
    named = sorted(own[0].entrants, key=lambda name: name != (own[0].leader or best)) if own else [best]
    cautions = [*headline.cautions(own[0], _sides(summary, workload, own[0]))] if own else []
    if not own or own[0].outcome != "invalid":  # That gives its own reason, and shows no figure.
        launches = Launches(summary, workload)
        disturbances = headline.of_disturbances(launches.side(e) for e in summary.entrants if e.id in named)
        beyond_the_sentence = [*disturbances, *of_lower_bill(summary, workload, named[0])]
        cautions += beyond_the_sentence
        warnings += beyond_the_sentence
    return Answer(
        workload=workload.name,
        sentence=own[0].sentence if own else sentences.of_standing(standings[best], workload, summary),
        headline=short,
        entrants=named,
        cautions=cautions,
        details=[detail for detail in details if detail],
        warnings=warnings,
    )
