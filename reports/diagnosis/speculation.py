"""Rules about speculative decoding. Only a race against the same engine without it shows what it costs."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from deadheat.reports import units
from deadheat.reports.diagnosis.case import Case
from deadheat.reports.store.readings import Finding, Speculation
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.verdicts import Verdict

_FEW_OF_THE_DRAFTED, _FEW_FOR_A_DRAFT = 0.2, 0.3
_ENOUGH_DRAFTED = 100
_ITS_OPTION = re.compile(r"--?[\w-]*\b(spec|speculat\w+|draft)\b")
_SYNTHETIC = " The text was made up, and real text may be easier or harder to guess."


def costs_more(case: Case) -> Finding | None:
    verdict = case.without_speculation
    if not (verdict and verdict.winner and verdict.winner != case.entrant.id):
        return None
    seen = f"the same engine without it, {verdict.winner}, won their race"
    if verdict.ratio:
        seen += f" by {'at least ' * verdict.lead_is_at_least}{max(verdict.ratio, 1 / verdict.ratio) - 1:.0%}"
    finding = case.found(
        "speculation_costs",
        None,
        evidence=seen,
        cause="Speculation costs more than it saves here.",
        advice="Race both on a file of your own prompts before you turn it off."
        if case.workload.synthetic
        else "Turn it off for this traffic, or try fewer tokens in each draft.",
    )
    if (step := _heaviest(case.steps)) and step.speculation:
        finding.evidence += f" At {units.load(step.load)}, {_accepted(step.speculation)}."
        finding.steps = [step.id]
    finding.evidence += _SYNTHETIC * case.workload.synthetic
    return finding


def drafts_rejected(case: Case) -> Finding | None:
    is_settled = case.without_speculation and case.without_speculation.outcome in ("winner", "dead_heat")
    if is_settled or not ((step := _heaviest(case.steps)) and step.speculation and _are_few(step.speculation)):
        return None
    finding = case.found(
        "drafts_rejected",
        step,
        evidence=_accepted(step.speculation),
        cause="It kept few of the tokens that it guessed ahead.",
        advice="This run does not show whether speculation pays. To find out, race the same engine without it"
        + (", on a file of your own prompts." if case.workload.synthetic else "."),
    )
    finding.evidence += _SYNTHETIC * case.workload.synthetic
    return finding


def verdict_without_speculation(entrant: Entrant, workload: str, summary: Summary) -> Verdict | None:
    """Of an entrant that speculates, against one that does not and is otherwise set up the same."""
    if not _speculates(entrant, summary) or not (setup := _all_but_speculation(entrant, summary)):
        return None
    others = (other for other in summary.entrants if _all_but_speculation(other, summary) == setup)
    pairs = [{entrant.id, other.id} for other in others if not _may_speculate(other, summary)]
    return next((v for v in summary.verdicts if v.workload == workload and set(v.entrants) in pairs), None)


def _heaviest(steps: Sequence[Step]) -> Step | None:
    return next((step for step in reversed(steps) if step.speculation), None)


def _are_few(seen: Speculation) -> bool:
    if seen.accepted_share is not None:
        return seen.accepted_share < _FEW_OF_THE_DRAFTED and (seen.drafted_tokens or 0) >= _ENOUGH_DRAFTED
    return seen.accepted_per_draft is not None and seen.accepted_per_draft < _FEW_FOR_A_DRAFT


def _accepted(seen: Speculation) -> str:
    if seen.accepted_share is None:
        return f"it accepted {units.number(seen.accepted_per_draft)} tokens for each draft"
    said = f"it accepted {units.share(seen.accepted_share)} of {seen.drafted_tokens:,} drafted tokens"
    return said if seen.accepted_per_draft is None else f"{said}, or {units.number(seen.accepted_per_draft)} a draft"


def _speculates(entrant: Entrant, summary: Summary) -> bool:
    was_set = any(launch.was_set_to_speculate for launch in summary.launches if launch.entrant == entrant.id)
    return was_set or any(step.speculation for step in summary.steps if step.entrant == entrant.id)


def _may_speculate(entrant: Entrant, summary: Summary) -> bool:
    """One that was given such options may have drafted nothing, and still have paid for looking."""
    return _speculates(entrant, summary) or any(map(_ITS_OPTION.match, _args(entrant, summary)))


def _table(entrant: Entrant, summary: Summary) -> dict[str, Any] | None:
    table: dict[str, Any] | None = summary.plan.get("engines", {}).get(entrant.sweep or entrant.id)
    return table


def _args(entrant: Entrant, summary: Summary) -> list[str]:
    swept = entrant.swept.get("args", "none")
    return [*(_table(entrant, summary) or {}).get("args", ()), *([] if swept == "none" else swept.split())]


def _all_but_speculation(entrant: Entrant, summary: Summary) -> str | None:
    """None for a running server, and in a merged report, as nothing there shows all of a setup."""
    if not entrant.relaunched or (table := _table(entrant, summary)) is None:
        return None
    chosen = {name: value for name, value in (entrant.settings | entrant.swept).items() if name != "speculation"}
    rest = {key: value for key, value in table.items() if key not in ("settings", "sweep", "args")}
    machine = entrant.adapter, entrant.model, entrant.version, entrant.gpu, entrant.gpu_count, entrant.price_per_hour
    return json.dumps([machine, rest, chosen | {"args": _other_options(_args(entrant, summary))}], sort_keys=True)


def _other_options(words: Iterable[str]) -> list[str]:
    """A command's words, less the options of speculation and their values."""
    kept, is_its_own = [], False
    for word in words:
        if word.startswith("-"):
            is_its_own = bool(_ITS_OPTION.match(word))
        if not is_its_own:
            kept.append(word)
    return kept
