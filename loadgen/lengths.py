"""How many tokens a prompt or an answer has."""

import math
from dataclasses import dataclass
from hashlib import blake2b
from statistics import NormalDist
from typing import Literal

_normal_quantile = NormalDist().inv_cdf
_SPREAD = 4  # With no `max`, draws stop this many standard deviations out, so that a context can be sized.


def uniform(key: str) -> float:
    """A number in (0, 1) that depends on the key alone."""
    return (int.from_bytes(blake2b(key.encode(), digest_size=6).digest()) + 0.5) / 2**48


@dataclass(frozen=True)
class Lengths:
    shape: Literal["fixed", "range", "normal", "lognormal"]
    low: int
    high: int
    mean: float
    stdev: float = 0.0

    @classmethod
    def between(cls, low: int, high: int) -> "Lengths":
        return cls("fixed" if low == high else "range", low, high, (low + high) / 2)

    @classmethod
    def around(
        cls,
        shape: Literal["normal", "lognormal"],
        mean: float,
        stdev: float,
        low: int | None,
        high: int | None,
    ) -> "Lengths":
        furthest = round(cls(shape, 1, 1, mean, stdev)._at(_SPREAD))
        return cls(shape, low or 1, high or max(furthest, low or 1), mean, stdev)

    def draw(self, key: str) -> int:
        if self.shape == "fixed":
            return self.low
        if self.shape == "range":
            return self.low + int(uniform(key) * (self.high - self.low + 1))
        return min(max(round(self._at(_normal_quantile(uniform(key)))), self.low), self.high)

    def _at(self, deviations: float) -> float:
        if self.shape == "normal":
            return self.mean + self.stdev * deviations
        variance = math.log1p((self.stdev / self.mean) ** 2)
        return self.mean * math.exp(math.sqrt(variance) * deviations - variance / 2)

    def __str__(self) -> str:
        if self.shape == "fixed":
            return f"{self.low:,}"
        if self.shape == "range":
            return f"{self.low:,} to {self.high:,}"
        return f"{self.mean:,g} ± {self.stdev:,g} ({self.shape}, {self.low:,} to {self.high:,})"
