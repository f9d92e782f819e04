"""One summary of several runs. Each run's own findings are kept as they are."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from deadheat.reports.compare.merge.across import results_across, verdicts_across
from deadheat.reports.compare.merge.differences import check_runs
from deadheat.reports.compare.merge.members import Member
from deadheat.reports.money.bills import add_bills
from deadheat.reports.store.run import Workload
from deadheat.reports.store.summary import Source, Summary
from deadheat.reports.wording.conclude import find_answer

_NOT_JOINED = ("workloads", "answers", "studies", "runs")


def combine(members: Sequence[Member]) -> Summary:
    summaries = [member.summary for member in members]
    first = summaries[0]
    joined: dict[str, Any] = {
        name: [item for summary in summaries for item in getattr(summary, name)] if name not in _NOT_JOINED else []
        for name in first.__struct_fields__
        if isinstance(getattr(first, name), list)
    }
    merged = replace(
        first,
        **joined,
        started_at=min(summary.started_at for summary in summaries),
        status=next((summary.status for summary in summaries if summary.provisional), "complete"),
        provisional=any(summary.provisional for summary in summaries),
        rounds=max(summary.rounds for summary in summaries),
        budget_s=None,
        spent_s=None,
        stopped=None,
        margin=min(summary.margin for summary in summaries),
        title=first.title if all(summary.title == first.title for summary in summaries) else None,
        hosted_prices={name: prices for summary in summaries for name, prices in summary.hosted_prices.items()},
        plan={member.label: member.run.plan for member in members},
        skipped={f"{name}@{m.label}": why for m in members for name, why in m.summary.skipped.items()},
    )
    merged.runs = [_source(member) for member in members]
    for name in dict.fromkeys(workload.name for summary in summaries for workload in summary.workloads):
        own = {member.label: w for member in members for w in member.run.workloads if w.name == name}
        workload = replace(next(iter(own.values())), searched=all(w.searched for w in own.values()))
        if len({w.peak_requests_per_s for w in own.values()}) > 1:
            workload.peak_requests_per_s = None
        present = [member for member in members if member.label in own]
        absent = [member for member in members if member.label not in own]
        _add_workload(merged, workload, present, absent)
    return merged


def _source(member: Member) -> Source:
    run = member.run
    return Source(
        label=member.label,
        deadheat=run.deadheat,
        started_at=run.started_at,
        rounds=run.rounds,
        host=run.host,
        entrants=[entrant.id for entrant in run.entrants],
    )


def _add_workload(merged: Summary, workload: Workload, members: Sequence[Member], absent: Sequence[Member]) -> None:
    standings = {standing.entrant: standing for standing in merged.standings if standing.workload == workload.name}
    gaps, of_results = results_across(workload, members)
    across = verdicts_across(workload, members, standings, merged.margin, gaps)
    differences = [*of_results, *check_runs(workload, members, absent)]
    merged.result_gaps += gaps
    merged.workloads.append(workload)
    merged.verdicts += across
    merged.checks += differences
    add_bills(merged, workload)

    own = [answer for member in members for answer in member.summary.answers if answer.workload == workload.name]
    if across:
        # No one baseline stands for several runs, and each bill is for the peak that its own run named.
        entrants = [replace(entrant, swept={}) for entrant in merged.entrants if entrant.id in standings]
        verdicts = [verdict for verdict in merged.verdicts if verdict.workload == workload.name]
        answer = find_answer(replace(merged, entrants=entrants), workload, standings, verdicts)
    else:
        answer = replace(own[0], sentence=" ".join(found.sentence for found in own))
    said = " ".join([answer.sentence, *answer.details])
    answer.details = answer.details + [
        f"Within {member.label}: {found.sentence}"
        for member, found in zip(members, own, strict=True)
        if found.sentence not in said
    ]
    warnings = [check.message for check in differences if not check.passed]
    warnings += [line for found in own for line in found.warnings]
    warnings += [f"The study of {m.label}'s sweep is in its own report." for m in members if m.summary.studies]
    answer.warnings = list(dict.fromkeys(warnings))
    merged.answers.append(answer)
