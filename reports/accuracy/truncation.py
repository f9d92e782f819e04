"""What an engine does with a prompt that is too long.

The server's own count decides. A forgotten fact alone convicts nobody: a small model forgets what it has read.

- `refuses`: the longer prompts got an error that refuses them, and the shorter were answered.
- `cuts`: they were answered, but the server's count stopped growing with ours.
- `may_cut`: there is no count, and a fact that was always found in short prompts was always lost in long ones.
- `takes_all`: the count kept pace or, with no count, every fact was found at the greatest length.
- `unknown`: requests failed for another reason, or there is no count and recall is uneven.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean, median_low
from typing import get_args

from deadheat.reports.accuracy.graders import is_right, without_thought
from deadheat.reports.accuracy.sheets import Reply, Sheet
from deadheat.reports.store.scores import Depth, Rung, Truncation

_LEAST_GROWTH = 0.75
"""Of the server's count for each further token of ours. Tokenizers differ by less than this on plain prose."""
_ABOUT_LENGTH = re.compile(r"context|too (long|large)|length|\btokens\b", re.IGNORECASE)


def find_truncation(entrant: str, task: str, sheets: Iterable[Sheet]) -> Truncation:
    by_length: dict[int, Sheet] = defaultdict(list)
    for sheet in sheets:
        for question, reply in sheet:
            by_length[question.prompt_tokens].append((question, reply))
    rungs = [_rung(length, by_length[length]) for length in sorted(by_length)]
    _judge_by_counts([rung for rung in rungs if rung.counted_tokens])
    found = Truncation(entrant=entrant, task=task, outcome="unknown", rungs=rungs)
    _conclude(found)
    return found


def _rung(length: int, sheet: Sheet) -> Rung:
    answered = [(question, reply) for question, reply in sheet if not reply.error]
    if not answered:
        refused = all(_is_refusal(reply) for _, reply in sheet)
        error = sheet[0][1].message
        return Rung(sent_tokens=length, counted_tokens=None, fate="refused" if refused else "failed", error=error)
    recalled: dict[Depth, float] = {}
    for place in get_args(Depth):
        if own := [is_right(q, without_thought(reply.text or "")) for q, reply in answered if q.id.startswith(place)]:
            recalled[place] = fmean(own)
    counts = [reply.prompt_tokens for _, reply in answered if reply.prompt_tokens]
    return Rung(
        sent_tokens=length,
        counted_tokens=median_low(counts) if counts else None,
        fate="whole" if [*recalled.values()] == [1, 1, 1] else "answered",
        recalled=recalled,
    )


def _is_refusal(reply: Reply) -> bool:
    """TGI refuses inside a stream, and some servers with a 500. A rate limit speaks of tokens too."""
    worded = reply.error in ("stream_error", "http_500") and _ABOUT_LENGTH.search(reply.message or "")
    return bool(worded) or reply.error in ("http_400", "http_413", "http_422")


def _judge_by_counts(rungs: list[Rung]) -> None:
    """By growth since the last whole prompt, so that neither a chat template nor another tokenizer hides a cut."""
    counts = [rung.counted_tokens or 0 for rung in rungs]
    if len(set(counts)) == 1 and rungs[-1].fate == "whole":
        return  # One figure for every prompt, from a server that shows it read them all, is no count.
    sent = counted = 0
    for rung, count in zip(rungs, counts, strict=True):
        rung.fate = "cut" if count - counted < _LEAST_GROWTH * (rung.sent_tokens - sent) else "whole"
        if rung.fate == "whole":
            sent, counted = rung.sent_tokens, count
    ceilings = {rung.counted_tokens for rung in rungs if rung.fate == "cut"}
    for rung in rungs:
        if rung.counted_tokens in ceilings:  # It lost too little to show, but stopped at the same count.
            rung.fate = "cut"


def _conclude(found: Truncation) -> None:
    rungs, name = found.rungs, found.entrant
    cut = [rung for rung in rungs if rung.fate == "cut"]
    unclear = [rung for rung in rungs if rung.fate == "answered"]
    stopped = next((rung for rung in rungs if rung.fate in ("cut", "refused", "failed")), None)
    whole = [r.sent_tokens for r in rungs if r.fate == "whole" and (not stopped or r.sent_tokens < stopped.sent_tokens)]
    found.whole_up_to = max(whole, default=None)
    took = f" It read {found.whole_up_to:,} tokens whole." if whole else ""
    if cut:
        found.outcome, found.from_tokens = "cuts", cut[0].sent_tokens
        found.kept_tokens = max(rung.counted_tokens or 0 for rung in cut)
        found.sentence = (
            f"{name} silently cuts prompts: from {found.from_tokens:,} tokens it answered with no error, and "
            f"counted at most {found.kept_tokens:,}.{took}"
        )
    elif lost := _lost_place(rungs, unclear):
        found.outcome, found.from_tokens = "may_cut", unclear[0].sent_tokens
        found.sentence = (
            f"{name} may silently cut prompts: from {found.from_tokens:,} tokens it always lost the fact at the "
            f"{lost}, which it found in shorter ones. It sends no prompt count, so the model may be at fault."
        )
    elif stopped and stopped.fate == "refused" and stopped is not rungs[0] and rungs[-1].fate == "refused":
        found.outcome, found.from_tokens = "refuses", stopped.sent_tokens
        found.sentence = f"{name} refuses prompts that are too long, with an error, from {found.from_tokens:,} tokens."
        found.sentence += took
    elif stopped:
        found.sentence = (
            f"What {name} does with long prompts is not known: those of {stopped.sent_tokens:,} tokens failed.{took}"
        )
    elif rungs[-1].fate == "whole":
        found.outcome = "takes_all"
        found.sentence = f"{name} took every prompt whole, up to {rungs[-1].sent_tokens:,} tokens."
    else:
        found.sentence = (
            f"Whether {name} cuts long prompts is not known: it sends no prompt count, and the model's recall is "
            "too uneven to tell."
        )


def _lost_place(rungs: list[Rung], unclear: list[Rung]) -> Depth | None:
    """The place that every longer prompt lost, after perfect recall in the shorter ones."""
    if len(unclear) < 2 or len(rungs) - len(unclear) < 2 or rungs[-len(unclear) :] != unclear:
        return None
    if not all(any(rung.recalled.values()) for rung in unclear):
        return None
    return next((place for place in get_args(Depth) if all(rung.recalled.get(place) == 0 for rung in unclear)), None)
