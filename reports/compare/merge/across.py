"""Verdicts between entrants of different runs."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadheat.reports.compare.merge.members import Member
from deadheat.reports.fairness.rivals import primary_metric
from deadheat.reports.store.run import Workload
from deadheat.reports.store.verdicts import Standing, Verdict
from deadheat.reports.verdict.faults import unrankable
from deadheat.reports.verdict.launches import Launches
from deadheat.reports.verdict.side import Side
from deadheat.reports.verdict.verdict import Rule, blank_verdict, decide
from deadheat.reports.wording import sentences


class _Rival(NamedTuple):
    member: Member
    side: Side


def verdicts_across(
    workload: Workload, members: Sequence[Member], standings: Mapping[str, Standing], margin: float
) -> list[Verdict]:
    rivals = []
    for member in members:
        (own,) = (found for found in member.summary.workloads if found.name == workload.name)
        launches = Launches(member.summary, own)
        rivals += [_Rival(member, launches.side(entrant)) for entrant in member.run.entrants]
    pairs = [pair for pair in itertools.combinations(rivals, 2) if _meet(*pair)]
    verdicts = []
    for pair in pairs:
        sides = pair[0].side, pair[1].side
        rule = Rule(metric=primary_metric([side.entrant for side in sides], workload), margin=margin, pairs=len(pairs))
        reason = unrankable({rival.member.label: rival.side for rival in pair})
        verdict = blank_verdict(*sides, rule).ends("undecided", reason) if reason else decide(*sides, rule)
        verdict.sentence = sentences.of_verdict(verdict, sides, standings, margin)
        verdicts.append(verdict)
    return verdicts


def _meet(first: _Rival, second: _Rival) -> bool:
    """A swept entrant meets only its namesakes, or two sweeps would make thousands of pairs."""
    namesakes = len({rival.member.old_names[rival.side.name] for rival in (first, second)}) == 1
    return first.member is not second.member and (
        namesakes or not (first.side.entrant.swept or second.side.entrant.swept)
    )
