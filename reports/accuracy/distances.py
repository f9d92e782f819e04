"""How far apart two entrants' vectors or scores are, on the same requests."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.store.scores import ScoreDistance, VectorDistance

Numbers = NDArray[np.float64]

_CLEAR_LEAD = 0.25  # in logits. Rounding can swap two documents that are closer.
_LOST_IN_BFLOAT16 = 0xFFFF  # The bits of a float32 that it lacks.


class _Logits(NamedTuple):
    """The least and the most that each score may stand for. A sigmoid near 0 or 1 is too coarse to be undone."""

    low: Numbers
    high: Numbers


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
    ours, theirs = (np.concatenate(side) for side in zip(*requests, strict=True))
    places = np.split(np.arange(len(ours)), np.cumsum([len(scores) for scores, _ in requests])[:-1])
    pairs = np.array([pair for own in places for pair in combinations(own, 2)], dtype=int).reshape(-1, 2).T
    orders = np.array([np.sign(scores[pairs[0]] - scores[pairs[1]]) for scores in (ours, theirs)])
    logits = _as_logits(ours), _as_logits(theirs)
    leads = np.array([_apart(_at(side, pairs[0]), _at(side, pairs[1])) for side in logits])
    is_tie = orders == 0
    # A saturated sigmoid ties documents that it cannot tell apart. That says nothing of their order.
    blurs = np.array([(side.high - side.low)[pairs[0]] for side in logits])
    are_near = (_apart(*logits)[pairs] <= _CLEAR_LEAD).all(axis=0)
    differs = orders[0] != orders[1]
    is_hidden = differs & are_near & (is_tie & (blurs > 0) & (blurs + _CLEAR_LEAD >= leads[::-1])).any(axis=0)
    is_clear = (is_tie | (leads > _CLEAR_LEAD)).all(axis=0)
    return ScoreDistance(
        largest_gap=_largest_gap(ours, theirs, *logits),
        same_order=None if is_hidden.all() else float(1 - differs[~is_hidden].mean()),
        clear_swaps=int((differs & is_clear & ~is_hidden).sum()),
    )


def _largest_gap(ours: Numbers, theirs: Numbers, first: _Logits, second: _Logits) -> float:
    """No API says whether its scores went through a sigmoid, so the reading that brings them closest is taken."""
    readings = [(first, second), (first, _Logits(theirs, theirs)), (_Logits(ours, ours), second)]
    return min(float(_apart(*reading).max()) for reading in readings)


def _apart(first: _Logits, second: _Logits) -> Numbers:
    """The least that they may be."""
    return np.maximum(first.low - second.high, second.low - first.high).clip(min=0)


def _at(logits: _Logits, places: NDArray[np.int_]) -> _Logits:
    return _Logits(logits.low[places], logits.high[places])


def _as_logits(scores: Numbers) -> _Logits:
    if not _may_be_sigmoid(scores):
        return _Logits(scores, scores)
    step = _rounding_step(scores)
    with np.errstate(divide="ignore"):
        return _Logits(*(np.log(end) - np.log1p(-end) for end in np.clip([scores - step, scores + step], 0, 1)))


def _rounding_step(scores: Numbers) -> Numbers:
    """From each to the next number, in the coarsest type that holds them all."""
    single = scores.astype(np.float32)
    held = single.astype(np.float16) if (single.astype(np.float16) == single).all() else single
    step: Numbers = np.spacing(np.nextafter(held, 0)).astype(np.float64)
    has_fractions = ((scores > 0) & (scores < 1)).any()  # Ones and zeros alone show nothing of their type.
    if has_fractions and not (single.view(np.uint32) & _LOST_IN_BFLOAT16).any():
        step = np.maximum(step, np.spacing(np.nextafter(single, 0)) * (_LOST_IN_BFLOAT16 + 1))
    return step


def _may_be_sigmoid(scores: Numbers) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())
