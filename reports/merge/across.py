"""Verdicts between entrants of different runs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from reports.findings.deciding import capacities_of, client_limited, deciding_steps, unequal_work
from reports.findings.values import Verdict
from reports.findings.verdict import Side, decide, primary_metric
from reports.merge.members import Member
from reports.run import Entrant, Workload
from reports.setups import hardware_of
from reports.summary import Step


@dataclass(frozen=True)
class _Rival:
    member: Member
    side: Side
    deciding: list[Step]


def verdicts_across(workload: Workload, members: Sequence[Member], margin: float) -> list[Verdict]:
    rivals = [_rival(workload, member, entrant) for member in members for entrant in member.run.entrants]
    pairs = [pair for pair in itertools.combinations(rivals, 2) if _meet(*pair)]
    return [_verdict(workload, pair, margin, len(pairs)) for pair in pairs]


def _rival(workload: Workload, member: Member, entrant: Entrant) -> _Rival:
    own = capacities_of(member.summary, workload.name, entrant.id)
    return _Rival(member, Side(entrant, own), deciding_steps(member.summary, own))


def _meet(first: _Rival, second: _Rival) -> bool:
    """A swept entrant meets only its namesakes, or two sweeps would make thousands of pairs."""
    namesakes = len({rival.member.old_names[rival.side.entrant.id] for rival in (first, second)}) == 1
    return first.member is not second.member and (
        namesakes or not (first.side.entrant.swept or second.side.entrant.swept)
    )


def _verdict(workload: Workload, pair: tuple[_Rival, _Rival], margin: float, pairs: int) -> Verdict:
    first, second = (rival.side for rival in pair)
    blank = Verdict(
        workload=workload.name,
        metric=primary_metric([first.entrant, second.entrant]),
        at="capacity" if workload.slo else "peak",
        entrants=(first.entrant.id, second.entrant.id),
        rounds=min(len(first.capacities), len(second.capacities)),
    )
    if reason := _unrankable(pair):
        return replace(blank, outcome="undecided", reason=reason)
    if reason := _invalid(pair):
        return replace(blank, outcome="invalid", reason=reason)
    verdict, searched = replace(blank), workload.searched or not workload.slo
    decide(verdict, first, second, margin=margin, pairs=pairs, searched=searched, paired=False)
    favoured = verdict.entrants if verdict.outcome == "dead_heat" else [verdict.winner]
    for gap in (gap for rival in pair for gap in rival.member.summary.accuracy_gaps):
        if gap.worse and gap.worse in favoured:
            return replace(blank, outcome="invalid", reason=f"{gap.worse} lost accuracy in its own run")
    return verdict


def _unrankable(pair: tuple[_Rival, _Rival]) -> str | None:
    entrants = [rival.side.entrant for rival in pair]
    hardware = {hardware_of(rival.side.entrant, rival.member.run.host) for rival in pair}
    if unfinished := [rival.member.label for rival in pair if rival.member.summary.provisional]:
        return f"the run {unfinished[0]} is unfinished"
    if entrants[0].model != entrants[1].model:
        return "they served different models, in separate runs"
    # Tokens per GPU-hour already allows for how many there are of one card.
    same_card = entrants[0].gpu and entrants[0].gpu == entrants[1].gpu
    if len(hardware) > 1 and not same_card and not all(entrant.price_per_hour for entrant in entrants):
        return "they ran on different hardware, which only cost can rank; give each a price"
    return None


def _invalid(pair: tuple[_Rival, _Rival]) -> str | None:
    for rival in pair:
        if client_limited(rival.deciding):
            return f"the load generator was at its limit for {rival.side.entrant.id}"
    unequal = unequal_work(pair[0].deciding, pair[1].deciding)
    return unequal and f"they did unequal work: {unequal}"
