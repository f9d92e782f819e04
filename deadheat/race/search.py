"""The search for one launch's capacity. It only chooses loads; whoever calls it measures them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from reports.findings.bracket import Bracket, bracket, curve
from reports.summary import Step

_MOST_STEPS = 24


@dataclass(frozen=True, kw_only=True)
class Search:
    whole_numbers: bool
    floor: float
    ceiling: float
    most_open: int
    """A rate is not raised further once so many requests were open at once."""
    min_requests: int
    """A listed step that ends up in the bracket with fewer is run again for longer. 0 if steps cannot be."""
    earlier: tuple[float | None, float | None] = (None, None)
    """The first round's bracket."""

    def next_level(self, steps: Sequence[Step]) -> float | None:
        """Given the launch's steps so far, in order. None when the search is over."""
        searched = [step.load.level for step in steps if step.role == "search"]
        if len(searched) >= _MOST_STEPS or not any(step.requests.ok or step.requests.failed for step in steps):
            return None
        found = bracket(curve(steps))
        # With fewer requests than streams, a listed step never had its load on. A search step has enough.
        wanted = self._narrower(found) if any(found) else steps[0].load.level
        if wanted and wanted not in searched:
            return wanted
        short = (step for step in found if step and step.role == "listed" and step.requests.sent < self.min_requests)
        return next((step.load.level for step in short if step.load.level not in searched), None)

    def _narrower(self, found: Bracket) -> float | None:
        low = found.low.load.level if found.low else 0
        high = found.high.load.level if found.high else math.inf
        if low and high / low <= self._close_enough:
            return None
        if not low:
            guesses = [max(high / 2, self.floor)]
        elif high == math.inf:
            crowded = found.low and found.low.client and found.low.client.peak_open >= self.most_open
            guesses = [] if crowded else [min(2 * low, self.ceiling)]
        else:
            guesses = [math.sqrt(low * high)]
        rounded = (self._rounded(guess) for guess in [*self._hints(), *guesses])
        return next((guess for guess in rounded if low < guess < high and self.floor <= guess <= self.ceiling), None)

    def _hints(self) -> list[float]:
        """The earlier bracket, and then one bracket's width either side of it."""
        low, high = self.earlier
        if not (low and high):
            return [low] if low else []
        return [low, high, high * high / low, low * low / high]

    @property
    def _close_enough(self) -> float:
        """Three bisections of a doubling. Near saturation latency leaps with the rate, so that takes a fourth."""
        return 1.1 if self.whole_numbers else 1.05

    def _rounded(self, guess: float) -> float:
        return round(guess) if self.whole_numbers else float(f"{guess:.3g}")
