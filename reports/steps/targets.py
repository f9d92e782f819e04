"""How a step did against its latency targets, and how it would do against any others."""

import math
from collections.abc import Mapping

import numpy as np

from deadheat.reports.metrics import PERCENTILES, Array, Target, parse_targets
from deadheat.reports.steps.observations import Observations
from deadheat.reports.steps.percentiles import rank, requests_needed
from deadheat.reports.store.readings import Threshold
from deadheat.reports.store.summary import Judgement
from deadheat.reports.yardsticks import Yardstick

QUICKER_THAN_ANY_ENGINE_MS = 0.2
_MOST_UNSURE = 1000  # A larger step is unsure only if its tokens were buffered, and then it stays so.


def requests_for(targets: list[Target]) -> int:
    return max((requests_needed(target.q) for target in targets), default=0)


class _Judged:
    """The requests that began in a window and were not cancelled. A failed one counts as infinitely slow."""

    def __init__(self, seen: Observations, gaps_ms: Array) -> None:
        began = seen.requests[seen.requests["in_window"]]
        self.ok, self.failures, self.gaps_ms = began[began["ok"]], int(began["failed"].sum()), gaps_ms
        self.requests = len(self.ok) + self.failures

    def times(self, target: Target) -> Array:
        """One for each successful request, or NaN where a request is not held to the target."""
        times = self.ok[target.latency.field]
        stand_ins: dict[str, Array | float] = {"skip": math.nan, "whole_reply": self.ok["e2e_ms"], "miss": math.inf}
        return np.where(np.isnan(times), stand_ins[target.latency.if_absent], times)

    def unmeasured(self, target: Target) -> int:
        """How many requests have no pace to hold against it, since their tokens were written out of sight."""
        return int(self.ok["pace_unknown"].sum()) if target.latency.per_token and target.latency.measure_ns else 0

    def percentile(self, target: Target) -> tuple[float, bool]:
        """Its value, which is NaN if there is none, and whether that can be trusted. It reorders the gaps."""
        if target.latency.measure_ns:
            times = self.times(target)
            samples, infinite = times[~np.isnan(times)], self.failures
        else:  # A failure weighs as much as the gaps of an average reply.
            samples, infinite = self.gaps_ms, self.failures * max(1, len(self.gaps_ms) // max(len(self.ok), 1))
        if not len(samples) + infinite:
            return math.nan, False
        # Tokens that a proxy hands over together would meet any target on their gaps.
        buffered = target.latency.per_token and (samples < QUICKER_THAN_ANY_ENGINE_MS).sum() > len(samples) / 2
        sure = not buffered and self.requests - self.unmeasured(target) >= requests_needed(target.q)
        if (at := rank(target.q, len(samples) + infinite)) >= len(samples):
            return math.inf, sure
        samples.partition(at)
        return float(samples[at]), sure

    def is_beyond_chance(self, missed: int, q: float) -> bool:
        """Whether a few requests are enough all the same, because so many of them missed."""
        if not 0 < missed <= _MOST_UNSURE:
            return False
        return math.log(math.comb(self.requests, missed)) + missed * math.log(1 - q) < math.log(0.05)


def judge(seen: Observations, targets: list[Target]) -> Judgement:
    """Call it while the gaps are still in their order."""
    has_pooled = not all(target.latency.measure_ns for target in targets)
    judged = _Judged(seen, seen.gaps_ms.copy() if has_pooled else seen.gaps_ms)
    met_all = np.ones(len(judged.ok), bool)
    measured: dict[str, float | None] = {}
    strain, enough, clearly_missed = 0.0, judged.requests > 0, False
    for target in targets:
        if target.latency.measure_ns:
            missed = judged.times(target) > target.limit_ms
        else:
            missed = _own_gaps_miss(seen, judged.ok["chunks"], target)
        met_all &= ~missed
        value, sure = judged.percentile(target)
        measured[target.key] = _saved(value)
        if not math.isnan(value):
            strain = max(strain, value / target.limit_ms)
        enough &= sure
        if value > target.limit_ms:
            clearly_missed |= judged.is_beyond_chance(int(missed.sum()) + judged.failures, target.q)
    all_are_judged = judged.requests and not misses_a_figure(seen, targets)
    return Judgement(
        measured_ms=measured,
        strain=strain if math.isfinite(strain) else None,
        met=judged.requests > 0 and strain <= 1,
        sure=enough or clearly_missed,
        good_requests=int(met_all.sum()),
        good_share=int(met_all.sum()) / judged.requests if all_are_judged else None,
    )


def misses_a_figure(seen: Observations, targets: list[Target]) -> bool:
    return any(map(_Judged(seen, seen.gaps_ms).unmeasured, targets))


def _own_gaps_miss(seen: Observations, chunks: Array, target: Target) -> Array:
    """For each successful request, whether that percentile of its own gaps is over the limit."""
    gaps = np.maximum(chunks - 1, 0)
    slow = np.diff(np.searchsorted(np.flatnonzero(seen.gaps_ms > target.limit_ms), np.cumsum([0, *gaps])))
    allowed = np.maximum(gaps - 1 - (target.q * (gaps - 1) + 0.5).astype(int), 0)
    return np.asarray(slow > allowed)


def thresholds(seen: Observations, slo: Mapping[str, float], yardstick: Yardstick) -> dict[str, Threshold]:
    """What `judge` would say at any limit, for a page that has no recording. It reorders the gaps."""
    judged, found = _Judged(seen, seen.gaps_ms), {}
    is_small = judged.requests <= _MOST_UNSURE
    ends = np.cumsum(np.maximum(judged.ok["chunks"] - 1, 0))
    own_gaps = [np.sort(gaps) for gaps in np.split(seen.gaps_ms, ends[:-1]) if len(gaps)] if is_small else []
    usual = {f"{latency.name}_{percentile}_ms": 1.0 for latency in yardstick.latencies for percentile in PERCENTILES}
    for target in parse_targets(usual | dict(slo)):
        value, sure = judged.percentile(target)
        if math.isnan(value):
            continue
        found[target.key] = Threshold(ms=_saved(value), sure=sure)
        if is_small and not sure:
            if target.latency.measure_ns:
                times = [ms for ms in judged.times(target) if not math.isnan(ms)]
            else:
                times = [gaps[rank(target.q, len(gaps))] for gaps in own_gaps]
            slowest_first = enumerate([math.inf] * judged.failures + sorted(times, reverse=True), 1)
            below = next((ms for missed, ms in slowest_first if judged.is_beyond_chance(missed, target.q)), 0.0)
            found[target.key].surely_missed_below_ms = _saved(min(value, below))
    return found


def _saved(ms: float) -> float | None:
    return round(float(ms), 4) if math.isfinite(ms) else None
