"""How an engine admits and batches its work: as it said when it started, or else as its busiest steps show."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from deadheat.reports.prediction.fit import fit_costs
from deadheat.reports.prediction.samples import Sample, crowd
from deadheat.reports.store.run import Launch
from deadheat.reports.store.timing import Costs

_Choices = list[dict[str, Any]]
"""Rival explanations of one thing."""
_STEPS, _MIDDLING = 2, 200
_CLEARLY_BETTER = 0.8
_LEAST_GAIN = 0.01
_USUAL_BATCH_TOKENS = (512, 2048, 8192)
_JUDGED = ("output_tokens_per_s", "tpot_ms.p50", "ttft_ms.p50", "ttft_ms.p95", "itl_ms.p99")


def find_limits(samples: Sequence[Sample], launch: Launch) -> Costs:
    """A limit that the engine did not state is taken only if the steps replay clearly better with it."""
    stated = _stated(launch)
    by_crowd = sorted({sample.traffic_key: sample for sample in samples}.values(), key=lambda each: crowd(each.step))
    # How prompts are batched shows as well in a middling crowd, which is much quicker to replay.
    middling = [sample for sample in by_crowd if crowd(sample.step) <= _MIDDLING][-_STEPS:] or by_crowd[:1]
    costs = replace(fit_costs(samples, prefill_stalls=False), **stated)
    limited = _best(costs, [_admission_limits(samples, stated)], by_crowd[-_STEPS:])
    batched = _best(limited, _batchings(samples, stated), middling)
    if limited != costs and batched != limited:  # The limit may only have stood in for the batching.
        unlimited = replace(batched, max_sequences=costs.max_sequences, kv_cache_tokens=costs.kv_cache_tokens)
        batched = _best(unlimited, [_admission_limits(samples, stated)], by_crowd[-_STEPS:])
    return refit(batched, samples)


def _best(costs: Costs, questions: Iterable[_Choices], judges: Sequence[Sample]) -> Costs:
    @cache
    def error(tried: Costs) -> float:
        by_step = [sample.errors(sample.replay(tried)) for sample in judges]
        return fmean(min(abs(errors[path]), 1) for errors in by_step for path in _JUDGED if path in errors)

    for choices in filter(None, questions):
        best = min([replace(costs, **choice) for choice in choices], key=error)
        if error(best) < min(error(costs) * _CLEARLY_BETTER, error(costs) - _LEAST_GAIN):
            costs = best
    return costs


def refit(costs: Costs, samples: Sequence[Sample]) -> Costs:
    """The costs that these steps give, within the same limits."""
    limits = {name: getattr(costs, name) for name in ("max_sequences", "kv_cache_tokens", "batch_tokens")}
    return replace(fit_costs(samples, prefill_stalls=costs.prefill_stalls), **limits)


def _stated(launch: Launch) -> dict[str, int]:
    settings = {outcome.name: outcome.effective for outcome in launch.settings}
    said = {name: settings.get(name) for name in ("max_sequences", "batch_tokens")}
    if settings.get("chunked_prefill") is False:
        del said["batch_tokens"]
    said["kv_cache_tokens"] = launch.facts.get("kv_cache_tokens")
    return {name: value for name, value in said.items() if type(value) is int and value > 0}


def _admission_limits(samples: Sequence[Sample], stated: dict[str, int]) -> _Choices:
    """There are none to try unless streams were paused, or more requests were open than ever ran."""
    sequences = max(sample.most_sequences for sample in samples)
    caches = [] if "kv_cache_tokens" in stated else [{"kv_cache_tokens": max(map(_held_tokens, samples))}]
    if caches and any(sample.has_pauses for sample in samples):
        return caches
    queued = any(sample.step.client and sequences <= 0.95 * sample.step.client.peak_open for sample in samples)
    return [{"max_sequences": sequences}, *caches] if queued else []


def _batchings(samples: Sequence[Sample], stated: dict[str, int]) -> Iterator[_Choices]:
    yield [{"prefill_stalls": True}]
    if "batch_tokens" not in stated:
        sequences = max(sample.most_sequences for sample in samples)
        yield [{"batch_tokens": tokens} for tokens in _USUAL_BATCH_TOKENS if tokens > sequences]


def _held_tokens(sample: Sample) -> int:
    """A full cache has no room for the next prompt, so it is about half of one larger than what it holds."""
    shared = fmean(conversation[0].cached for conversation in sample.conversations)
    return max(round(sample.most_context - sample.most_sequences * shared + (sample.mean_prompt - shared) / 2), 1)
