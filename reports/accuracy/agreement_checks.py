"""The gaps between entrants' vectors or scores, as checks of a fair race."""

import math
from collections.abc import Iterator, Sequence

from deadheat.reports import units
from deadheat.reports.store.scores import ResultGap
from deadheat.reports.store.summary import Check

_CHECKS = {
    "disagree": (
        "same_results",
        "So they did different work. Check that both have the same weights, pooling and input limit, and that each "
        "engine supports this model. To race different models on purpose, list them in a sweep.",
    ),
    "other_models": ("like_results", "They have different models, so the faster may not be the better."),
    "other_precision": (
        "like_results",
        "Their weights are quantized differently, so the faster may not be the better.",
    ),
    "other_scale": ("like_results", "That changes a dot product but no cosine. Have both normalize, or neither."),
    "unknown": ("compared_results", "So nothing shows that they do the same work. Mend the errors, and race again."),
}


def agreement_checks(workload: str, gaps: Sequence[ResultGap]) -> Iterator[Check]:
    for gap in gaps:
        if gap.outcome != "agree":
            name, upshot = _CHECKS[gap.outcome]
            message = f"On the same requests, {' and '.join(gap.entrants)} {in_words(gap)}. {upshot}"
            yield Check(name=name, workload=workload, passed=False, message=message, entrants=[*gap.entrants])
    if gaps and all(gap.outcome == "agree" for gap in gaps):
        widest = max(gaps, key=_distance)
        message = f"On the same requests, {' and '.join(widest.entrants)} {in_words(widest)}."
        if len(gaps) > 1:
            message += " No two differ more."
        yield Check(name="same_results", workload=workload, passed=True, message=message)


def in_words(gap: ResultGap) -> str:
    """What the two did, as the rest of a sentence that names them."""
    if gap.unreadable:
        return f"did not both give numbers in {gap.unreadable:,} of their replies, though neither reported an error"
    if gap.outcome == "unknown" and gap.results:
        return "had results to compare for under half of them"
    if scores := gap.scores:
        order = f", and put {units.share(scores.same_order)} of the pairs of documents in the same order"
        size = f"gave scores up to {scores.largest_gap:.2f} apart as logits, over {gap.results:,} documents"
        return size if scores.same_order is None else size + order
    if not (vectors := gap.vectors):
        return "never both answered"
    if vectors.least_cosine is None:
        return "gave vectors of {:,} and {:,} dimensions".format(*vectors.dimensions)
    if gap.outcome == "other_scale":
        return f"gave vectors of one direction whose lengths differ up to {units.number(vectors.norm_ratio)} times"
    cosine = math.floor(vectors.least_cosine * 1e6) / 1e6  # Down, so that only the same direction reads as 1.
    return f"gave vectors whose least cosine is {cosine:g}, over {gap.results:,} inputs"


def _distance(gap: ResultGap) -> float:
    if gap.vectors:
        return 1 - (gap.vectors.least_cosine or 0)
    return gap.scores.largest_gap if gap.scores else 0
