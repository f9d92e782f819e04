"""A step's figures, from a simulated one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deadheat.reports.metrics import PERCENTILES, Array
from deadheat.reports.prediction.simulator import Conversation, Played, simulate
from deadheat.reports.store.timing import Costs

PREDICTED = ("ttft", "itl", "tpot", "e2e")
"""The latencies that a simulation has. It knows nothing of reasoning, for one."""
PATHS = {f"{name}_ms.{percentile}": (name, q) for name in PREDICTED for percentile, q in PERCENTILES.items()}
THROUGHPUT = "output_tokens_per_s"
_KEEPS_UP = 0.985
_LARGE_CROWD = 64


@dataclass(frozen=True)
class Figures:
    """Of the requests that began in the window, and of the work that was done in it."""

    played: Played
    window_ms: tuple[float, float]

    @cached_property
    def _requests(self) -> Array:
        began_ms = self.played.requests[:, 1]
        return self.played.requests[(began_ms >= self.window_ms[0]) & (began_ms < self.window_ms[1])]

    @cached_property
    def work(self) -> dict[str, float]:
        """The iterations, sequences, context, prefill_ms and first_tokens in each second."""
        at_ms, *totals = self.played.timeline.T
        seconds = (self.window_ms[1] - self.window_ms[0]) / 1000
        names = ("iterations", "sequences", "context", "prefill_ms", "first_tokens")
        done = (np.diff(np.interp(self.window_ms, at_ms, total))[0] for total in totals)
        return {name: float(amount) / seconds for name, amount in zip(names, done, strict=True)}

    @property
    def output_tokens_per_s(self) -> float:
        return self.work["sequences"] + self.work["first_tokens"]

    @property
    def requests_per_s(self) -> float:
        return self.output_tokens_per_s / float(self._requests[:, 4].mean())

    @property
    def queue_grew(self) -> bool:
        first_ms = self.played.requests[:, 2]
        answered = np.count_nonzero((first_ms >= self.window_ms[0]) & (first_ms < self.window_ms[1]))
        return bool(answered < _KEEPS_UP * len(self._requests))

    def per_iteration(self, work: str) -> float:
        return self.work[work] / self.work["iterations"] if self.work["iterations"] else 0.0

    def latency_ms(self, name: str, q: float) -> float | None:
        """None if no request has it, as when every reply is one token long."""
        ordered, shares = self._distributions[name]
        return float(ordered[np.searchsorted(shares, q * shares[-1])]) if len(ordered) else None

    @cached_property
    def _distributions(self) -> dict[str, tuple[Array, Array]]:
        """Each latency's samples in order, and the running total of their weights."""
        _, began, first, ended, output = self._requests.T
        paced = output > 1
        samples = {"ttft": first - began, "tpot": (ended - first)[paced] / (output[paced] - 1), "e2e": ended - began}
        found = {name: (np.sort(times), np.arange(1, len(times) + 1)) for name, times in samples.items()}

        at_ms = self.played.timeline[1:, 0]
        took_ms, iterations, tokens = np.diff(self.played.timeline[:, :3], axis=0).T
        counted = (tokens > 0) & (at_ms >= self.window_ms[0]) & (at_ms <= self.window_ms[1])
        order = np.argsort(gaps_ms := took_ms[counted] / iterations[counted])
        return found | {"itl": (gaps_ms[order], np.cumsum(tokens[counted][order]))}


def closed_loop(costs: Costs, conversations: Sequence[Conversation], users: int, requests: int) -> Figures:
    """Staggered users, measured once they have settled, over at least so many requests."""
    turns = sum(map(len, conversations)) / len(conversations)
    # A large crowd is a large sample within one life, and settles as soon as its first requests have been replaced.
    ramp = users + min(users, max(users // 3, _LARGE_CROWD))
    measured = users * max(1 if users > _LARGE_CROWD else 2, round(requests / turns / users))
    return _between(simulate(costs, conversations, ramp + measured + 1, users=users), ramp, ramp + measured)


def open_loop(costs: Costs, conversations: Sequence[Conversation], pattern: Sequence[float], rate: float) -> Figures:
    """Arrivals in this pattern, of which the first fifth fill the engine and the last tenth keep it full.

    The pattern is stretched to the very rate, which a few thousand random gaps would miss by a percent or two.
    """
    ramp, last = len(pattern) // 5, len(pattern) * 9 // 10
    stretch = 1000 * (last - ramp) / rate / (pattern[last] - pattern[ramp])
    arrivals_ms = [at * stretch for at in pattern]
    return _between(simulate(costs, conversations, last + 1, arrivals_ms=arrivals_ms), ramp, last)


def whole(played: Played) -> Figures:
    """From the first request's start to the last one's end."""
    return Figures(played, (float(played.requests[:, 1].min()), float(played.requests[:, 3].max())))


def _between(played: Played, first: int, last: int) -> Figures:
    """From the start of one conversation to that of another."""
    numbers, began_ms = played.requests[:, :2].T
    return Figures(played, (float(began_ms[numbers == first].min()), float(began_ms[numbers == last].min())))
