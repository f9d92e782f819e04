"""What a timing model expects of some traffic: at one load, or at its capacity.

A range comes from two more engines, one as much slower and one as much faster than the model as its held-out errors
reach. Near saturation a little speed is a lot of latency, and this carries that through.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from deadheat.reports.metrics import PERCENTILES, Target
from deadheat.reports.prediction.figures import PATHS, THROUGHPUT, Figures, closed_loop, open_loop, whole
from deadheat.reports.prediction.simulator import Conversation, simulate
from deadheat.reports.store.timing import Costs

_RUNG = 1.02
"""A search climbs a ladder of loads, each this many times the last, so that searches share their simulations."""
_CLOSE_ENOUGH = 4
_FEW_USERS, _MOST_USERS, _SPAN = 4, 8192, 4096
_LIVES, _MOST_REQUESTS = 10, 60_000


@dataclass(frozen=True)
class Traffic:
    conversations: Sequence[Conversation]
    kind: str = "concurrency"
    pattern_s: Sequence[float] = ()
    """When conversations begin, at a rate or a speed of one."""
    requests: int = 300
    """The fewest that a closed loop is played for."""
    is_rough: bool = False
    """Whether a search may stop a few rungs apart, and draw a line between them."""
    kept_tokens: int = 0
    """What a cache must keep for a trace's prompts to be found in it."""

    def shortened(self) -> "Traffic":
        """Enough for the figures at one load. A search needs more, since it magnifies their noise."""
        return replace(self, pattern_s=self.pattern_s[: len(self.pattern_s) // 2]) if self.kind == "rate" else self

    def mean(self, length: str) -> float:
        return fmean(self.each(length))

    def each(self, length: str) -> list[float]:
        return [getattr(turn, length) for conversation in self.conversations for turn in conversation]

    def histories_tokens(self, figures: Figures) -> float:
        """What a cache must keep for the conversations that are between one reply and the next."""
        wait_ms = figures.latency_ms("ttft", 0.5) or 0
        kept = (max(turn.cached - c[0].cached, 0) * (turn.think_ms + wait_ms) for c in self.conversations for turn in c)
        return figures.requests_per_s * fmean(kept) / 1000


class Pace(NamedTuple):
    """An engine that is so many times slower than its model, and whose latencies are further off by `beyond`."""

    slower: float = 1.0
    beyond: Mapping[str, float] = {}


class Outcome(NamedTuple):
    level: float
    figures: Figures
    pace: Pace
    keeps_up: bool
    toward: tuple[Figures, float] | None = None
    """Between two whole numbers of users: the figures of the higher, and how far along it is."""

    @property
    def output_tokens_per_s(self) -> float:
        return self.figures.output_tokens_per_s / self.pace.slower

    def latency_ms(self, name: str, q: float) -> float | None:
        if not self.keeps_up or (ms := self.figures.latency_ms(name, q)) is None:
            return None
        nearest = min(PERCENTILES, key=lambda percentile: abs(PERCENTILES[percentile] - q))
        if self.toward:
            higher, share = self.toward
            ms += share * ((higher.latency_ms(name, q) or ms) - ms)
        return ms * self.pace.slower * self.pace.beyond.get(f"{name}_ms.{nearest}", 1)

    def strain(self, targets: Sequence[Target]) -> float:
        """The most that any target's latency is of its limit."""
        shares = ((self.latency_ms(target.latency.name, target.q) or 0) / target.limit_ms for target in targets)
        return max(shares, default=0) if self.keeps_up else math.inf


class Capacity(NamedTuple):
    level: float
    output_tokens_per_s: float
    below: Outcome
    """The nearest load that passed."""


class Estimator:
    def __init__(self, costs: Costs, traffic: Traffic) -> None:
        self._costs, self._traffic = costs, traffic
        self._play = cache(self._simulate)

    def at(self, level: float, pace: Pace = Pace()) -> Outcome:  # noqa: B008 (a tuple)
        """An engine that is slower by some factor is the same engine, sent arrivals that are faster by it."""
        if self._traffic.kind == "concurrency":
            toward = (self._play(math.ceil(level)), level % 1) if level % 1 else None
            return Outcome(level, self._play(int(level)), pace, True, toward)
        figures = self._play(float(f"{level * pace.slower:.9g}"))
        if self._traffic.kind != "rate":
            return Outcome(level, figures, pace, True)
        # An engine with no limit never queues. Too much for it only makes its batch grow for ever.
        return Outcome(level, figures, pace, level * pace.slower * sum(self._work_s) < 1 and not figures.queue_grew)

    def capacity(self, targets: Sequence[Target], guess: float, pace: Pace = Pace()) -> Capacity | None:  # noqa: B008
        """The cheapest load that meets the targets, or None if none does."""

        def rung(number: int) -> Outcome:
            return self.at(round(_RUNG**number) if is_closed else _RUNG**number / pace.slower, pace)

        is_closed = self._traffic.kind == "concurrency"
        close = _CLOSE_ENOUGH if self._traffic.is_rough else 1
        start = _rung_of(min(max(guess, 1), _MOST_USERS) if is_closed else guess * pace.slower)
        floor, ceiling = (0, _rung_of(_MOST_USERS)) if is_closed else (start - _rung_of(64), start + _rung_of(_SPAN))
        passed, failed, number, stride = floor - 1, ceiling + 1, start, max(2, close)
        while failed - passed > 1 and not (floor <= passed < failed <= min(passed + close, ceiling)):
            if rung(number).strain(targets) > 1:
                failed = number
            elif passed >= floor and _only_queues(rung(passed), rung(number), _FEW_USERS * is_closed):
                full = 0.995 * rung(passed).output_tokens_per_s
                while passed - _CLOSE_ENOUGH >= floor and rung(passed - _CLOSE_ENOUGH).output_tokens_per_s >= full:
                    passed -= _CLOSE_ENOUGH
                failed = passed + 1
            else:
                passed = number
            if passed < floor or failed > ceiling:
                number = min(max(number + (stride if passed == number else -stride), floor), ceiling)
                stride *= 3
            else:
                number = (passed + failed) // 2
        if passed < floor:
            return None
        best, above = rung(passed), rung(min(failed, ceiling))
        # Once its cache overflows, an engine does less with more users.
        number = passed
        while is_closed and self._overflows(best) and (number := number - 2) >= 0:
            if (lower := rung(number)).output_tokens_per_s < 0.995 * best.output_tokens_per_s:
                break
            best = max(best, lower, key=lambda outcome: outcome.output_tokens_per_s)
        return _between(best, above if best.level == rung(passed).level else best, targets)

    def _overflows(self, outcome: Outcome) -> bool:
        return outcome.figures.per_iteration("context") > 0.9 * (self._costs.kv_cache_tokens or math.inf)

    @cached_property
    def _work_s(self) -> tuple[float, float]:
        """What the mean conversation adds to the engine's iterations: by its prompts, and by its replies."""
        costs, count = self._costs, len(self._traffic.conversations)
        prompt, cached, output = (np.array(self._traffic.each(length)) for length in ("prompt", "cached", "output"))
        prefill_ms = costs.prompt_ms + (prompt - cached) * costs.prompt_token_ms
        decoding_ms = (output - 1) * (costs.sequence_ms + (prompt + output / 2) * costs.context_token_ms)
        return float(prefill_ms.sum()) / count / 1000, float(decoding_ms.sum()) / count / 1000

    def _long_enough(self, rate: float) -> Sequence[float]:
        """The pattern, repeated until it outlasts a conversation many times. Only then has the engine filled."""
        traffic, (prefill_s, decoding_s) = self._traffic, self._work_s
        if (busy := rate * (prefill_s + decoding_s)) >= 1:
            return traffic.pattern_s
        turns, slack = sum(map(len, traffic.conversations)) / len(traffic.conversations), max(1 - busy, 0.1)
        life_ms = turns * (traffic.mean("think_ms") + traffic.mean("output") * self._costs.iteration_ms / slack)
        # A fuller batch is slower, which fills it further. Near saturation that takes many lives to settle.
        lives = _LIVES * max(rate * decoding_s / slack / 2, 1)
        wanted = min(lives * rate * life_ms / 1000, _MOST_REQUESTS / turns)
        gaps = np.diff(traffic.pattern_s)
        return np.cumsum(np.resize(gaps, int(wanted))).tolist() if wanted > len(gaps) else traffic.pattern_s

    def _simulate(self, level: float) -> Figures:
        costs, traffic = self._costs, self._traffic
        if traffic.kind == "concurrency":
            return closed_loop(costs, traffic.conversations, int(level), traffic.requests)
        if traffic.kind == "rate":
            return open_loop(costs, traffic.conversations, self._long_enough(level), level)
        arrivals_ms = [1000 * at_s / level for at_s in traffic.pattern_s]
        return whole(simulate(costs, traffic.conversations, len(arrivals_ms), arrivals_ms=arrivals_ms))


def corners(reaches: Mapping[str, float], doublings: float) -> tuple[Pace, Pace]:
    """The slow and the fast end of a range, from each field's reach.

    No held-out step has lengths beyond those that were measured, so each of the `doublings` from there widens it.
    """
    logs = {path: math.log1p(reach) for path, reach in reaches.items()}
    speed = max(logs.get(THROUGHPUT, 0), logs["tpot_ms.p50"])
    beyond = {path: math.sqrt(max(logs[path] ** 2 - speed**2, 0)) for path in PATHS if path in logs}
    slow, fast = (
        Pace(
            math.exp(sign * speed * math.sqrt(1 + doublings)),
            {path: math.exp(sign * by) for path, by in beyond.items()},
        )
        for sign in (1, -1)
    )
    return slow, fast


def _only_queues(lower: Outcome, higher: Outcome, least: int) -> bool:
    """A full engine keeps its pace however many wait, so a target on that alone would pass any load."""
    return higher.level > 1.4 * lower.level >= least and higher.output_tokens_per_s < 1.01 * lower.output_tokens_per_s


def _rung_of(level: float) -> int:
    return round(math.log(level, _RUNG))


def _between(below: Outcome, above: Outcome, targets: Sequence[Target]) -> Capacity:
    """Where the targets are just met, on a line between two loads, as a race finds it."""
    low, high = below.strain(targets), above.strain(targets)
    is_gain = above.output_tokens_per_s > below.output_tokens_per_s
    share = math.log(1 / low) / math.log(high / low) if is_gain and 0 < low <= 1 < high < math.inf else 0.0
    tokens_per_s = below.output_tokens_per_s * (above.output_tokens_per_s / below.output_tokens_per_s) ** share
    return Capacity(below.level * (above.level / below.level) ** share, tokens_per_s, below)
