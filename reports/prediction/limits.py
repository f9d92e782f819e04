"""How an engine admits and batches its work: as it said when it started, or else as its busiest steps show."""

from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from deadheat.reports.prediction.fit import fit_costs
from deadheat.reports.prediction.samples import Sample, crowd
from deadheat.reports.store.run import Launch
from deadheat.reports.store.timing import Costs

_BUSIEST = 3
_CLEARLY_BETTER = 0.8
_LEAST_GAIN = 0.01
_USUAL_BATCH_TOKENS = (512, 2048, 8192)
_JUDGED = ("output_tokens_per_s", "tpot_ms.p50", "ttft_ms.p50", "ttft_ms.p95", "itl_ms.p99")


def find_limits(samples: Sequence[Sample], launch: Launch) -> Costs:
    """A limit that the engine did not state is taken only if the steps replay clearly better with it."""
    stated = _stated(launch)
    busiest = sorted(samples, key=lambda sample: crowd(sample.step))[-_BUSIEST:]

    @cache
    def error(costs: Costs) -> float:
        by_step = [sample.errors(costs) for sample in busiest]
        return fmean(min(abs(errors[path]), 1) for errors in by_step for path in _JUDGED if path in errors)

    def is_clearly_better(costs: Costs, than: Costs) -> bool:
        return error(costs) < min(error(than) * _CLEARLY_BETTER, error(than) - _LEAST_GAIN)

    plain = best = replace(fit_costs(samples, prefill_stalls=False), **stated)
    taken: list[str] = []
    for choices in _choices(samples, stated):
        choice = min(choices, key=lambda choice: error(replace(best, **choice)), default={})
        if is_clearly_better(replace(best, **choice), best):
            best, taken = replace(best, **choice), [*taken, *choice]
    for name in taken:  # An early choice may only have stood in for a later one.
        if not is_clearly_better(best, without := replace(best, **{name: getattr(plain, name)})):
            best = without
    return refit(best, samples)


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


def _choices(samples: Sequence[Sample], stated: dict[str, int]) -> Iterator[list[dict[str, Any]]]:
    """Each list holds rival explanations of one thing."""
    sequences = max(sample.most_sequences for sample in samples)
    context = max(_held_tokens(sample) for sample in samples)
    if any(sample.has_pauses for sample in samples) and "kv_cache_tokens" not in stated:
        yield [{"kv_cache_tokens": context}]
    elif any(sample.step.client and sequences <= 0.95 * sample.step.client.peak_open for sample in samples):
        yield [{"max_sequences": sequences}, *([] if "kv_cache_tokens" in stated else [{"kv_cache_tokens": context}])]
    yield [{"prefill_stalls": True}]
    if "batch_tokens" not in stated:
        yield [{"batch_tokens": tokens} for tokens in _USUAL_BATCH_TOKENS if tokens > sequences]


def _held_tokens(sample: Sample) -> int:
    """A full cache has no room for the next prompt, so it is about half of one larger than what it holds."""
    shared = fmean(conversation[0].cached for conversation in sample.conversations)
    return max(round(sample.most_context - sample.most_sequences * shared + (sample.mean_prompt - shared) / 2), 1)
