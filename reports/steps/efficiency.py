"""The arithmetic and the memory traffic that a step's tokens needed, as shares of the cards' peaks.

They count only the work that the model needed. Padding, recomputation, activations, LoRA adapters and passes that only
read prompts are left out. Experts are taken to be chosen evenly, so uneven routing moves less than is counted, as does
a kernel that reads a shared prefix once.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deadheat.engines.gpu.cards import Card
from deadheat.engines.model.shape import ModelShape
from deadheat.reports.steps.observations import RequestArray
from deadheat.reports.store.readings import Efficiency
from deadheat.reports.store.run import Entrant, Workload

Floats = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class _Work:
    """What was done inside a window. A pair is one token attending to another, in one layer."""

    prompts: int
    prompt_tokens: float
    prompt_pairs: float
    decoded_tokens: float
    decoded_pairs: float
    batch: float
    """The mean number of requests decoding, while any was."""


def efficiency(
    requests: RequestArray, window_ns: tuple[int, int], workload: Workload, entrant: Entrant
) -> Efficiency | None:
    shape, card, gpus = entrant.shape, entrant.card, entrant.gpu_count
    served = requests[requests["ok"] & ~np.isnan(requests["ttft_ms"])]
    if not shape or not card or not gpus or not (work := _work(served, window_ns, shape)):
        return None
    gpu_s = gpus * (window_ns[1] - window_ns[0]) / 1e9
    may_hit = workload.shares_prefixes and entrant.settings.get("prefix_caching") is not False
    prefill_known = not may_hit or not np.isnan(served["cached_tokens"]).all()
    prefill_known = prefill_known and not workload.pictures  # The shape leaves out the part that reads them.
    passes_known = shape.shards == gpus and not shape.speculative
    return Efficiency(
        flops_share=_share(_arithmetic_s(work, shape, card), gpu_s) if prefill_known else None,
        bandwidth_share=_share(_traffic_s(work, shape, card), gpu_s) if passes_known else None,
    )


def _share(needed_s: float | None, gpu_s: float) -> float | None:
    """More than the peak proves that the model or the card is not what we were told."""
    return None if needed_s is None or needed_s > gpu_s else needed_s / gpu_s


def _arithmetic_s(work: _Work, shape: ModelShape, card: Card) -> float | None:
    layer_peak, other_peak = card.peak_flops(shape.precision), card.peak_flops("16-bit")
    if not layer_peak or not other_peak:
        return None
    layers = 2 * shape.layer_parameters * (work.prompt_tokens + work.decoded_tokens)
    head = 2 * shape.head_parameters * (work.prompts + work.decoded_tokens)
    attention = shape.flops_per_pair * (work.prompt_pairs + work.decoded_pairs)
    return layers / layer_peak + (head + attention) / other_peak


def _traffic_s(work: _Work, shape: ModelShape, card: Card) -> float | None:
    """Prompts are taken to ride in the decoding passes, so only their writes to the cache are added."""
    if not card.bandwidth_gb_s or not work.batch:
        return None
    experts_touched = 1 - (1 - shape.routed_share) ** work.batch
    weights = work.decoded_tokens / work.batch * (shape.dense_bytes + shape.routed_bytes * experts_touched)
    read = shape.kv_bytes_per_layer * work.decoded_pairs
    written = shape.kv_bytes_per_token * (work.prompt_tokens + work.decoded_tokens)
    return float(weights + read + written) / (card.bandwidth_gb_s * 1e9)


def _work(served: RequestArray, window_ns: tuple[int, int], shape: ModelShape) -> _Work | None:
    opens, closes = window_ns
    served = served[served["tokens_in_window"] > 0]
    prompt = np.where(np.isnan(served["prompt_tokens"]), served["prompt_tokens_sent"], served["prompt_tokens"])
    if not len(served) or np.isnan(prompt).any():
        return None
    first, last = served["start_ns"] + served["ttft_ms"] * 1e6, served["end_ns"].astype(float)
    # A prompt belongs to the window in which its first token came, and that token costs no pass of its own.
    prefilled = first >= opens
    cached = np.minimum(np.nan_to_num(served["cached_tokens"]), prompt)
    decoded = np.maximum(served["tokens_in_window"] - prefilled, 0)
    elapsed = np.clip((opens - first) / np.maximum(last - first, 1), 0, 1)
    context = prompt + elapsed * (served["output_tokens"] - 1)
    decoding = decoded > 0
    return _Work(
        prompts=int(prefilled.sum()),
        prompt_tokens=float((prompt - cached)[prefilled].sum()),
        prompt_pairs=_pairs(shape, cached[prefilled], prompt[prefilled]),
        decoded_tokens=float(decoded.sum()),
        decoded_pairs=_pairs(shape, context, context + decoded),
        batch=_mean_overlap(np.maximum(first, opens)[decoding], np.minimum(last, closes)[decoding]),
    )


def _pairs(shape: ModelShape, before: Floats, after: Floats) -> float:
    """As contexts grow from `before` to `after` tokens, each new token attends to itself and all in reach."""

    def up_to(tokens: Floats, window: float) -> float:
        reach = np.minimum(tokens, window)
        return float((reach * (reach + 1) / 2 + (tokens - reach) * reach).sum())

    kinds = ((shape.layers - shape.sliding_layers, np.inf), (shape.sliding_layers, shape.window or np.inf))
    return sum(layers * (up_to(after, window) - up_to(before, window)) for layers, window in kinds)


def _mean_overlap(starts: Floats, ends: Floats) -> float:
    """How many spans were open, over the time when any was. 0 if none ever was."""
    starts, ends = np.sort(starts), np.sort(ends)
    covered = (np.minimum(ends, np.append(starts[1:], np.inf)) - starts).sum()
    return float((ends - starts).sum() / covered) if covered > 0 else 0.0
