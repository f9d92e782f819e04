"""How far each entrant's next-token probabilities are from the reference's.

The passage is the sample, as the places in one are alike. Rounds repeat the places, and add none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import NamedTuple

from deadheat.engines.dialects.next_token import TOP_TOKENS
from deadheat.reports.accuracy.divergence import TopTokens, least_divergence, top_tokens
from deadheat.reports.accuracy.sheets import Sheet, paired_rounds, results_of
from deadheat.reports.intervals import mean_of
from deadheat.reports.store.run import Task
from deadheat.reports.store.scores import Fidelity, NoFidelity

_ENOUGH = 0.8
"""The share of places that must be comparable. With fewer, those that are left may not be typical."""


class _Place(NamedTuple):
    top: TopTokens
    prompt_tokens: int | None


def find_fidelity(task: Task, sheets: Mapping[str, Mapping[int, Sheet]]) -> Iterator[Fidelity]:
    reference = task.reference or ""
    places = {entrant: {n: _places(sheet) for n, sheet in own.items()} for entrant, own in sheets.items()}
    faults = {entrant: _fault(sheets[entrant], own) for entrant, own in places.items()}
    for entrant, own in places.items():
        if not own:
            continue
        replies = [reply for sheet in sheets[entrant].values() for _, reply in sheet]
        errors = [reply.message or reply.error for reply in replies if reply.error]
        found = Fidelity(
            entrant=entrant,
            task=task.name,
            reference=reference,
            failed=len(errors),
            first_error=next(iter(errors), None),
        )
        if faults[entrant]:
            found.reason_code = faults[entrant]
        elif faults.get(reference) or not places.get(reference):
            found.reason_code = "no_reference"
        elif entrant == reference:  # Against itself, which shows how much is only noise.
            first, *later = (own[n] for n in sorted(own))
            _measure(found, [(first, again) for again in later])
        else:
            _measure(found, paired_rounds(places[reference], own))
        yield found


def _places(sheet: Sheet) -> dict[str, _Place]:
    """By question, those that have sound probabilities."""
    lists = [results_of(reply, tuple[str, float]) for _, reply in sheet]
    # In a table by text, one of two tokens that are spelled alike overwrites the other. Only its length shows that.
    whole = min(TOP_TOKENS, max(map(len, lists), default=0))
    return {
        question.id: _Place(top, reply.prompt_tokens)
        for (question, reply), listed in zip(sheet, lists, strict=True)
        if len(listed) >= whole and (top := top_tokens(listed))
    }


def _fault(sheets: Mapping[int, Sheet], places: Mapping[int, dict[str, _Place]]) -> NoFidelity | None:
    sound = [place for own in places.values() for place in own.values()]
    if len(sound) < _ENOUGH * sum(map(len, sheets.values())):
        return "no_probabilities"
    if not any(text.startswith(" ") for place in sound for text in place.top.named):
        return "spaces_dropped"
    return None if all(place.prompt_tokens for place in sound) else "not_counted"


def _measure(found: Fidelity, rounds: list[tuple[dict[str, _Place], dict[str, _Place]]]) -> None:
    both = [(id, ours[id], theirs[id]) for ours, theirs in rounds for id in ours if id in theirs]
    alike = [(id, ours.top, theirs.top) for id, ours, theirs in both if ours.prompt_tokens == theirs.prompt_tokens]
    if len(alike) < _ENOUGH * len(both):
        found.reason_code = "other_tokens"
        return
    passages = defaultdict(list)
    for id, ours, theirs in alike:
        passages[id.partition(":")[0]].append((ours, theirs))
    if not passages:
        return
    divergence = mean_of([fmean(least_divergence(*pair) for pair in own) for own in passages.values()], 1)
    found.kl_divergence = divergence.value
    if divergence.interval:
        found.kl_interval = max(0, divergence.interval[0]), divergence.interval[1]
    same = [ours.likeliest == theirs.likeliest for _, ours, theirs in alike if _can_tell_tops(ours, theirs)]
    found.same_top_token = fmean(same) if same else None
    found.covered = fmean(sum(ours.named.values()) for _, ours, _ in alike)
    found.positions = len({id for id, _, _ in alike})


def _can_tell_tops(ours: TopTokens, theirs: TopTokens) -> bool:
    """A likeliest token with no text may be the other's, unless that one is listed beside it."""
    return bool(ours.likeliest and theirs.likeliest) or ours.likeliest in theirs.named or theirs.likeliest in ours.named
