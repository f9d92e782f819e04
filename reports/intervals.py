"""How sure a ratio is. The launch is the sample, and launches differ by a factor, so all is done on logarithms."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist, fmean, stdev

import msgspec

CONFIDENCE = 0.95
LAUNCH_SPREAD = 0.02
"""How much a launch's speed is taken to vary: one standard deviation."""
_POWER = 0.8
_MOST_ROUNDS = 200
_TOO_WIDE = 3


class Estimate(msgspec.Struct):
    """A geometric mean over rounds and its 95% interval, which one round does not give."""

    value: float
    interval: tuple[float, float] | None = None


def is_too_wide(interval: tuple[float, float]) -> bool:
    """Whether its ends are so many times apart that it says only that there were too few rounds."""
    low, high = interval
    return high > _TOO_WIDE * low


@lru_cache(4096)
def _t(probability: float, freedom: float) -> float:
    from scipy.special import stdtrit  # Slow to import, and a single round never needs it.

    return float(stdtrit(freedom, probability))


def student_reach(freedom: float, comparisons: int, confidence: float = CONFIDENCE) -> float:
    """How many standard errors an interval reaches each way, widened by Bonferroni's rule so that so many all hold."""
    return _t(1 - (1 - confidence) / comparisons / 2, freedom)


def normal_reach(comparisons: int) -> float:
    """How many standard errors an interval reaches each way, when the error is known and not estimated."""
    return NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / comparisons / 2)


def geometric_mean(values: Sequence[float], shared_error: float = 0.0, confidence: float = CONFIDENCE) -> Estimate:
    """With Student's interval, which also allows for a standard error that all the values share."""
    ratio = Ratio(values, [1.0] * len(values), paired=True, shared_error=shared_error)
    return Estimate(values[0] if len(values) == 1 else ratio.value, ratio.interval(1, confidence))


def mean_of(values: Sequence[float], comparisons: int, shared_error: float = 0.0) -> Estimate:
    """The plain mean, with the same kind of interval."""
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean)
    own = student_reach(len(values) - 1, comparisons) * stdev(values) / math.sqrt(len(values))
    half_width = math.hypot(own, normal_reach(comparisons) * shared_error)
    return Estimate(mean, (mean - half_width, mean + half_width))


class Ratio:
    """The ratio of two geometric means, from paired rounds or, by Welch's method, from launches that stand alone."""

    def __init__(
        self, above: Sequence[float], below: Sequence[float], *, paired: bool, shared_error: float = 0.0
    ) -> None:
        ours, theirs = ([math.log(value) for value in values] for values in (above, below))
        self._samples = [[a - b for a, b in zip(ours, theirs, strict=True)]] if paired else [ours, theirs]
        self._log, self._shared_error = fmean(ours) - fmean(theirs), shared_error
        self._rounds = min(len(above), len(below))
        self.value = math.exp(self._log)

    def interval(self, comparisons: int = 1, confidence: float = CONFIDENCE) -> tuple[float, float] | None:
        """Returns None if there was only one round."""
        if self._rounds < 2:
            return None
        error, freedom = self._standard_error()
        own = student_reach(freedom, comparisons, confidence) * error
        half_width = min(math.hypot(own, normal_reach(1) * self._shared_error), 100)  # Two wild rounds would overflow.
        return math.exp(self._log - half_width), math.exp(self._log + half_width)

    def rounds_needed(self, margin: float, comparisons: int) -> int | None:
        """The rounds that give a fresh run an 80% chance of a winner or a dead heat, if these rounds are typical."""
        room = max(abs(self._log), math.log1p(margin) - abs(self._log))
        spread = math.sqrt(sum(map(_variance, self._samples)))
        for rounds in range(self._rounds + 1, _MOST_ROUNDS + 1):
            freedom = len(self._samples) * (rounds - 1)
            if findable_lead(spread / math.sqrt(rounds), freedom, comparisons, self._shared_error) < room:
                return rounds
        return None

    def _standard_error(self) -> tuple[float, float]:
        """Returns the error, and its degrees of freedom by Welch's formula."""
        errors = [_variance(logs) / len(logs) for logs in self._samples]
        if not any(errors):
            return 0.0, 1.0
        weights = (error**2 / (len(logs) - 1) for error, logs in zip(errors, self._samples, strict=True))
        return math.sqrt(sum(errors)), sum(errors) ** 2 / sum(weights)


def findable_lead(standard_error: float, freedom: float, comparisons: int, shared_error: float) -> float:
    """The logarithm of the smallest lead that a race would find four times in five."""
    own = student_reach(freedom, comparisons) * standard_error
    return math.hypot(own, normal_reach(1) * shared_error) + _t(_POWER, freedom) * standard_error


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
