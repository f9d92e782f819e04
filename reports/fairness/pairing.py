"""Whether entrants got the same traffic and did the same work, request by request."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.intervals import normal_reach
from deadheat.reports.steps.inputs import tolerated_gap
from deadheat.reports.steps.observations import RequestArray
from deadheat.reports.steps.tokens import EMPTY_THOUGHT_TOKENS
from deadheat.reports.store.run import StepRecord

WORK_COLUMNS = ["key", "digest", "ok", "prompt_tokens", "output_tokens", "reasoning_tokens", "max_tokens"]
TOLERATED_DIFFERENCE = 0.05
_TOLERATED_REASONING_RATIO = 1.5  # Its length is the model's choice, and on most engines is known only from chunks.

Sent = tuple[StepRecord, RequestArray]
"""A step, with the WORK_COLUMNS of its requests."""


@dataclasses.dataclass(frozen=True)
class MeanLengths:
    """Mean tokens a request, for two entrants, on the requests that both answered."""

    what: str
    first: float
    second: float
    cap: float
    requests: int
    unequal: bool


def same_steps(steps: Iterable[Sent]) -> list[list[Sent]]:
    """Groups of steps, one from each entrant that ran it, that were meant to get requests of the same lengths."""
    groups = defaultdict(list)
    for record, requests in steps:
        if record.status == "complete":
            groups[record.workload, record.round, record.text_key or (record.role, record.load)].append(
                (record, requests)
            )
    return list(groups.values())


def traffic_hashes(group: Sequence[Sent]) -> dict[str, str]:
    """By step id. A quicker engine gets more requests in a timed step, so only the common ones count."""
    if not (group := [(record, requests) for record, requests in group if not record.fresh_text]):
        return {}
    common = functools.reduce(np.intersect1d, (requests["key"] for _, requests in group))
    return {
        record.id: sha256(_on(requests, common)["digest"].astype("<u8").tobytes()).hexdigest()[:16]
        for record, requests in group
    }


def by_entrant(groups: Iterable[Sequence[Sent]]) -> dict[str, dict[int, RequestArray]]:
    """Each entrant's requests, by the number of their group."""
    sent: dict[str, dict[int, RequestArray]] = defaultdict(dict)
    for number, group in enumerate(groups):
        for record, requests in group:
            sent[record.entrant][number] = requests
    return dict(sent)


def compare_work(
    first: Mapping[int, RequestArray],
    second: Mapping[int, RequestArray],
    batch: int | None,
    *,
    about_reasoning: bool = False,
) -> list[MeanLengths]:
    pairs = ((requests, second[group]) for group, requests in first.items() if group in second)
    return compare_requests(pairs, batch, about_reasoning=about_reasoning)


def compare_requests(
    pairs: Iterable[tuple[RequestArray, RequestArray]], batch: int | None, *, about_reasoning: bool = False
) -> list[MeanLengths]:
    """`batch` is the inputs in each request, if they are for embeddings or rerank.

    In a race `about_reasoning`, an entrant that shows none is taken to have done none.
    """
    ours, theirs = [], []
    for first, second in pairs:
        common = np.intersect1d(first["key"][first["ok"]], second["key"][second["ok"]])
        ours.append(_on(first, common))
        theirs.append(_on(second, common))
    if not ours:
        return []
    a, b = np.concatenate(ours), np.concatenate(theirs)
    if batch:
        return [inputs] if (inputs := _compare_inputs(a, b, batch)) else []
    found = [_compare_lengths("prompt", a, b), _compare_lengths("output", a, b)]
    if np.nansum(a["reasoning_tokens"] + b["reasoning_tokens"]):
        telling = about_reasoning | ~(_may_be_unmarked(a, b) | _may_be_unmarked(b, a))
        found.append(_compare_lengths("reasoning", a[telling], b[telling]))
    return [lengths for lengths in found if lengths]


def _may_be_unmarked(plain: RequestArray, marked: RequestArray) -> NDArray[np.bool_]:
    """From an engine with no parser, a reply that reasons from the template's tag up to the cap is only text."""
    shows_none = (plain["reasoning_tokens"] == 0) & (plain["output_tokens"] >= plain["max_tokens"])
    return np.asarray(shows_none & (marked["reasoning_tokens"] >= marked["max_tokens"] - EMPTY_THOUGHT_TOKENS))


def _compare_inputs(first: RequestArray, second: RequestArray, batch: int) -> MeanLengths | None:
    """The same text has no sampling error. The lengths that it returns are of one input."""
    if not (found := _compare_lengths("prompt", first, second)):
        return None
    unequal = abs(found.first - found.second) > tolerated_gap(max(found.first, found.second), batch)
    return MeanLengths("input", found.first / batch, found.second / batch, 0, found.requests, bool(unequal))


def _compare_lengths(what: str, first: RequestArray, second: RequestArray) -> MeanLengths | None:
    a, b = first[f"{what}_tokens"], second[f"{what}_tokens"]
    known = ~np.isnan(a - b)
    if not (n := int(known.sum())):
        return None
    a, b = a[known], b[known]
    sampling_error = normal_reach(1) * np.std(a - b, ddof=1) / np.sqrt(n) if n > 1 else np.inf
    tolerated = TOLERATED_DIFFERENCE * max(a.mean(), b.mean())
    if what == "reasoning":
        tolerated = tolerated_reasoning(a.mean(), b.mean(), first["output_tokens"][known].mean())
    unequal = abs(a.mean() - b.mean()) - sampling_error > tolerated
    return MeanLengths(what, a.mean(), b.mean(), first["max_tokens"][known].mean(), n, bool(unequal))


def tolerated_reasoning(first: float, second: float, output: float) -> float:
    """How far apart two mean lengths of reasoning may be, in replies of so many tokens."""
    of_the_shorter = (_TOLERATED_REASONING_RATIO - 1) * min(first, second)
    return max(of_the_shorter, TOLERATED_DIFFERENCE * output, EMPTY_THOUGHT_TOKENS)


def _on(requests: RequestArray, keys: NDArray[Any]) -> RequestArray:
    chosen = requests[np.isin(requests["key"], keys)]
    return chosen[np.argsort(chosen["key"])]
