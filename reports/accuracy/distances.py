"""How far apart two entrants' vectors or scores are, on the same requests."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.store.scores import ScoreDistance, VectorDistance

Numbers = NDArray[np.float64]

_SIGMOID_KEEPS = (-13.0, 4.0)  # Beyond these logits, a sigmoid in 16 bits is too coarse to be undone.
_CLEAR_LEAD = 0.25  # in logits. Rounding can swap two documents that are closer.


def between_vectors(pairs: Sequence[tuple[Numbers, Numbers]]) -> VectorDistance:
    """Each pair is the two entrants' vectors for one input."""
    if unlike := next(((len(ours), len(theirs)) for ours, theirs in pairs if len(ours) != len(theirs)), None):
        return VectorDistance(dimensions=unlike)
    with np.errstate(all="ignore"):
        norms = np.array([[np.linalg.norm(vector) for vector in pair] for pair in pairs])
        cosines = np.array([ours @ theirs for ours, theirs in pairs]) / norms.prod(axis=1)
        ratios = norms.max(axis=1) / norms.min(axis=1)
    # A vector of zeros, or of what are not numbers, is like no other.
    cosines = np.where(np.isfinite(cosines), cosines, 0).clip(-1, 1)
    return VectorDistance(
        dimensions=(len(pairs[0][0]), len(pairs[0][1])),
        least_cosine=float(cosines.min()),
        mean_cosine=float(cosines.mean()),
        norm_ratio=float(ratios.max()) if np.isfinite(ratios).all() else None,
    )


def between_scores(requests: Sequence[tuple[Numbers, Numbers]]) -> ScoreDistance:
    """Each pair is the two entrants' scores for the documents of one request."""
    ours, theirs = _as_logits(*(np.concatenate(side) for side in zip(*requests, strict=True)))
    starts = np.cumsum([len(scores) for scores, _ in requests])[:-1]
    by_request = np.split(np.column_stack([ours, theirs]), starts)
    leads = np.array([first - second for own in by_request for first, second in combinations(own, 2)]).reshape(-1, 2)
    swapped = leads.prod(axis=1) < 0
    return ScoreDistance(
        largest_gap=float(np.abs(ours - theirs).max()),
        same_order=float(1 - swapped.mean()) if len(leads) else None,
        clear_swaps=int((swapped & (np.abs(leads).min(axis=1) > _CLEAR_LEAD)).sum()),
    )


def _as_logits(ours: Numbers, theirs: Numbers) -> tuple[Numbers, Numbers]:
    """No API says whether its scores went through a sigmoid, so the reading that brings them closest is taken."""
    readings = [
        (first.clip(*_SIGMOID_KEEPS), second.clip(*_SIGMOID_KEEPS))
        for first, second in product(_readings(ours), _readings(theirs))
        if first is not ours or second is not theirs
    ]
    if not (_may_be_sigmoid(ours) and _may_be_sigmoid(theirs)):  # Sigmoids near 0 all look alike as they are.
        readings.append((ours, theirs))
    return min(readings, key=lambda pair: np.abs(pair[0] - pair[1]).max())


def _readings(scores: Numbers) -> list[Numbers]:
    if not _may_be_sigmoid(scores):
        return [scores]
    with np.errstate(divide="ignore"):
        return [scores, np.log(scores) - np.log1p(-scores)]


def _may_be_sigmoid(scores: Numbers) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())
