"""One entrant's predictions for some traffic, with their ranges and the reasons to doubt them."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from deadheat.reports import units
from deadheat.reports.metrics import PERCENTILES, Target
from deadheat.reports.prediction.estimates import Estimator, Outcome, Pace, Traffic, corners
from deadheat.reports.prediction.figures import PREDICTED, Figures
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.timing import Doubt, DoubtCode, Prediction, TimingModel
from deadheat.reports.units import Load

TRUSTED_FACTOR = 2
"""A model is trusted from half the shortest lengths that it was fitted to, up to twice the longest."""
_UNSEEN_CONTEXT = 1.25


class Forecast:
    def __init__(
        self, model: TimingModel, entrant: Entrant, workload: str, traffic: Traffic, targets: Sequence[Target]
    ) -> None:
        self._model, self._entrant, self._workload = model, entrant, workload
        self._traffic, self._targets = traffic, targets
        self._estimator = Estimator(model, traffic)
        self._quick = Estimator(model, traffic.shortened())
        self._lengths = {
            "prompts": (traffic.mean("prompt"), model.prompt_tokens),
            "replies": (traffic.mean("output"), model.output_tokens),
        }
        self._beyond = {what: max(asked / high, low / asked, 1) for what, (asked, (low, high)) in self._lengths.items()}
        doublings = math.log2(max(self._beyond.values()))
        self._slow, self._fast = corners({path: error.reach for path, error in model.errors.items()}, doublings)
        self._shown: list[Figures] = []

    def why_not(self) -> Doubt | None:
        for what, (asked, (low, high)) in self._lengths.items():
            if self._beyond[what] > 1.02 * TRUSTED_FACTOR:  # Dealt lengths miss their own mean a little.
                measured = f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"
                return self._doubt("other_lengths", what=what, asked=round(asked), measured=measured)
        tails = {"prompts": ("prompt", self._model.longest_prompt), "replies": ("output", self._model.longest_output)}
        for what, (length, longest) in tails.items():
            if (asked := float(np.quantile(self._traffic.each(length), 0.99))) > TRUSTED_FACTOR * longest:
                return self._doubt("longer_tail", what=what, asked=round(asked), measured=longest)
        if other := next((target for target in self._targets if target.latency.name not in PREDICTED), None):
            return self._doubt("other_target", target=other.key)
        return None

    def at(self, level: float) -> Prediction | Doubt:
        expected, slow, fast = (self._quick.at(level, pace) for pace in (Pace(), self._slow, self._fast))
        if doubt := self._loses_histories(expected):
            return doubt
        prediction = self._prediction(level, expected, slow, fast)
        prediction.meets_targets = expected.strain(self._targets) <= 1 if self._targets else None
        if expected.keeps_up:
            self._add_throughput(prediction, expected, *(each.output_tokens_per_s for each in (expected, slow, fast)))
        return prediction

    def capacity(self) -> Prediction | Doubt | None:
        """None if no load would meet the targets."""
        estimator, targets = self._estimator, self._targets
        if not (expected := estimator.capacity(targets, guess := self._first_guess())):
            return self._doubt("too_close") if estimator.capacity(targets, guess, self._fast) else None
        if doubt := self._loses_histories(expected.below):
            return doubt
        slow, fast = (estimator.capacity(targets, expected.level, pace) for pace in (self._slow, self._fast))
        fast = fast or expected
        level = expected.level if self._traffic.kind == "concurrency" else expected.below.level
        paces = [Pace()] * 3 if self._traffic.is_rough else [Pace(), self._slow, self._fast]  # It needs no latencies.
        outcomes = (estimator.at(level, pace) for pace in paces)
        prediction = self._prediction(_rounded(expected.level), *outcomes)
        prediction.is_capacity = prediction.meets_targets = True
        prediction.ranges["load"] = _spanning(slow.level if slow else 0, expected.level, fast.level)
        least = slow.output_tokens_per_s if slow else 0
        self._add_throughput(prediction, expected.below, expected.output_tokens_per_s, least, fast.output_tokens_per_s)
        return prediction

    def cautions(self) -> list[Doubt]:
        """Where what has been predicted takes the engine far beyond the loads that it was seen at."""
        model = self._model
        sequences = round(max((figures.per_iteration("sequences") for figures in self._shown), default=0))
        context = max(map(self._held_tokens, self._shown), default=0)
        if sequences > TRUSTED_FACTOR * model.seen_sequences:
            return [self._doubt("more_sequences", asked=sequences, seen=model.seen_sequences)]
        if not model.kv_cache_tokens and context > _UNSEEN_CONTEXT * model.seen_context_tokens:
            return [self._doubt("unknown_cache_size", asked=context, seen=model.seen_context_tokens)]
        return []

    def _held_tokens(self, figures: Figures) -> int:
        held = figures.per_iteration("context") + self._traffic.histories_tokens(figures)
        return round(max(held, self._traffic.kept_tokens))

    def _loses_histories(self, outcome: Outcome) -> Doubt | None:
        """A simulation keeps every history. Engines differ in which ones they drop, and in where they can put them."""
        size, figures = self._model.kv_cache_tokens, outcome.figures
        if not (size and outcome.keeps_up and self._traffic.histories_tokens(figures)):
            return None
        shared = fmean(conversation[0].cached for conversation in self._traffic.conversations)  # It is held once.
        held = self._held_tokens(figures) - round(shared * max(figures.per_iteration("sequences") - 1, 0))
        load = units.load(Load.of(self._traffic.kind, float(f"{outcome.level:.3g}")))
        return self._doubt("cache_too_small", load=load, asked=held, size=size) if held > size else None

    def _doubt(self, code: DoubtCode, **figures: float | str) -> Doubt:
        return Doubt(entrant=self._entrant.id, code=code, figures=figures)

    def _first_guess(self) -> float:
        """A closed loop is quick to search, and open ones meet their targets at nearly the same throughput."""
        traffic, users = self._traffic, self._model.seen_sequences
        if traffic.kind == "concurrency":
            return users
        closed = Estimator(self._model, Traffic(traffic.conversations, requests=100, is_rough=True))
        found = closed.capacity(self._targets, users)
        turns = sum(map(len, traffic.conversations)) / len(traffic.conversations)
        rate = 0.9 * (found.below if found else closed.at(1)).figures.requests_per_s / turns
        return rate * max(traffic.pattern_s[-1], 1) / len(traffic.pattern_s)

    def _prediction(self, level: float, expected: Outcome, slow: Outcome, fast: Outcome) -> Prediction:
        self._shown += [expected.figures] if expected.keeps_up else []
        prediction = Prediction(
            entrant=self._entrant.id,
            workload=self._workload,
            load=Load.of(self._traffic.kind, level),
            keeps_up=expected.keeps_up,
        )
        for name in PREDICTED:
            for percentile, q in PERCENTILES.items():
                if (ms := expected.latency_ms(name, q)) is not None:
                    getattr(prediction, f"{name}_ms")[percentile] = _rounded(ms)
                    most = slow.latency_ms(name, q)
                    low, high = _spanning(fast.latency_ms(name, q) or ms, ms, most or ms)
                    prediction.ranges[f"{name}_ms.{percentile}"] = (low, high if most else None)
        return prediction

    def _add_throughput(self, prediction: Prediction, like: Outcome, tokens_per_s: float, *ends: float) -> None:
        entrant, (low, high) = self._entrant, _spanning(tokens_per_s, *ends)
        factors = {
            "output_tokens_per_s": 1.0,
            "requests_per_s": like.figures.requests_per_s / like.figures.output_tokens_per_s,
            **({"tokens_per_gpu_hour": 3600 / entrant.gpu_count} if entrant.gpu_count else {}),
        }
        for field, factor in factors.items():
            setattr(prediction, field, _rounded(tokens_per_s * factor))
            prediction.ranges[field] = _spanning(low * factor, high * factor)
        if price := entrant.price_per_hour:
            per_million = price / 3600 * 1e6
            prediction.cost_per_million_output_tokens = _rounded(per_million / tokens_per_s)
            dearest = _rounded(per_million / low) if low else None
            prediction.ranges["cost_per_million_output_tokens"] = (_rounded(per_million / high), dearest)


def _spanning(*values: float) -> tuple[float, float]:
    return _rounded(min(values)), _rounded(max(values))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
