"""Verdicts between entrants of different runs.

Rounds of separate runs cannot be paired, so the interval is Welch's, with Bonferroni's correction for the number of
such pairs. It leaves out how much a machine drifts between days.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadheat.loadgen.common.request import APIS
from deadheat.reports import units
from deadheat.reports.accuracy.agreement_checks import agreement_checks
from deadheat.reports.compare.merge.members import Member
from deadheat.reports.compare.results import gap_across, results_in
from deadheat.reports.fairness.rivals import primary_metric
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Workload
from deadheat.reports.store.scores import ResultGap
from deadheat.reports.store.summary import Check
from deadheat.reports.store.verdicts import Standing, Verdict
from deadheat.reports.verdict.faults import unrankable
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side
from deadheat.reports.verdict.verdict import Rule, blank_verdict, decide
from deadheat.reports.wording import sentences


class _Rival(NamedTuple):
    member: Member
    side: Side


def results_across(workload: Workload, members: Sequence[Member]) -> tuple[list[ResultGap], list[Check]]:
    """Entrants of different models are not ranked across runs, so theirs are left alone."""
    if APIS[workload.api].work == "generate":
        return [], []
    gaps, unseen = [], []
    for first, second in _pairs(workload, members):
        if first.side.entrant.model == second.side.entrant.model:
            results = (results_in(rival.member.examined, workload, rival.side.entrant) for rival in (first, second))
            if gap := gap_across(workload, *results):
                gaps.append(gap)
            else:
                unseen.append(f"{first.side.name} against {second.side.name}")
    checks = list(agreement_checks(workload.name, gaps))
    if unseen:
        message = (
            f"Vectors or scores were not compared for {units.some(unseen)}, as their runs have no sample in common. "
            "So nothing shows that they do the same work. Race both on the same inputs, without --bare."
        )
        checks.append(Check(name="compared_results", workload=workload.name, passed=False, message=message))
    return gaps, checks


def verdicts_across(
    workload: Workload,
    members: Sequence[Member],
    standings: Mapping[str, Standing],
    margin: float,
    gaps: Sequence[ResultGap],
) -> list[Verdict]:
    pairs = _pairs(workload, members)
    disagreeing = {gap.entrants for gap in gaps if gap.outcome == "disagree"}
    verdicts = []
    for pair in pairs:
        sides = pair[0].side, pair[1].side
        rule = Rule(metric=primary_metric([side.entrant for side in sides], workload), margin=margin, pairs=len(pairs))
        verdict = blank_verdict(*sides, rule)
        if verdict.entrants in disagreeing:
            verdict = verdict.ends("invalid", Reason("other_results"))
        elif reason := unrankable({rival.member.label: rival.side for rival in pair}):
            verdict = verdict.ends("undecided", reason)
        else:
            verdict = decide(*sides, rule)
        verdict.sentence = sentences.of_verdict(verdict, sides, standings, margin)
        verdicts.append(verdict)
    return verdicts


def _pairs(workload: Workload, members: Sequence[Member]) -> list[tuple[_Rival, _Rival]]:
    rivals = []
    for member in members:
        (own,) = (found for found in member.summary.workloads if found.name == workload.name)
        launches = Launches(member.summary, own)
        rivals += [_Rival(member, launches.side(entrant)) for entrant in member.run.entrants]
    return [pair for pair in itertools.combinations(rivals, 2) if _meet(*pair)]


def _meet(first: _Rival, second: _Rival) -> bool:
    """A swept entrant meets only its namesakes, or two sweeps would make thousands of pairs."""
    namesakes = len({rival.member.old_names[rival.side.name] for rival in (first, second)}) == 1
    return first.member is not second.member and (
        namesakes or not (first.side.entrant.swept or second.side.entrant.swept)
    )
