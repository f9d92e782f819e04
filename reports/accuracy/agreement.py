"""Whether two entrants give the same vectors or scores. If they should and do not, they did different work."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from deadheat.engines.dialects.pooling import vector_of
from deadheat.loadgen.common.request import APIS
from deadheat.reports.accuracy.distances import Numbers, between_scores, between_vectors
from deadheat.reports.accuracy.sheets import Reply, Sheet, paired_rounds, results_of
from deadheat.reports.fairness.rivals import count_alike
from deadheat.reports.store.run import Entrant, Workload
from deadheat.reports.store.scores import ResultGap
from deadheat.reports.store.summary import Summary


class _Tolerance(NamedTuple):
    cosine: float
    logits: float


_ROUNDING = _Tolerance(cosine=0.99, logits=0.5)  # It leaves room for 16-bit numbers.
_QUANTIZING = _Tolerance(cosine=0.9, logits=1.5)
_NORM_RATIO = 1.05
_QUANTIZED_GGUF = re.compile(r"(?<![a-z0-9])[it]?q\d_[a-z0-9_]+", re.IGNORECASE)


def find_result_gaps(
    summary: Summary, workload: Workload, sheets: Mapping[str, Mapping[int, Sheet]], pairs: Sequence[tuple[str, str]]
) -> Iterator[ResultGap]:
    entrants, embeds = {entrant.id: entrant for entrant in summary.entrants}, APIS[workload.api].work == "embed"
    results = {
        name: {n: [_numbers(reply, embeds) for _, reply in sheet] for n, sheet in own.items()}
        for name, own in sheets.items()
    }
    for first, second in pairs:
        if not (results[first] and results[second]):
            continue
        rounds = paired_rounds(results[first], results[second])
        answered = [(ours, theirs) for both in rounds for ours, theirs in zip(*both, strict=True) if ours and theirs]
        gap = ResultGap(workload=workload.name, entrants=(first, second))
        if answered:
            _measure(gap, answered, embeds)
            _judge(gap, summary, entrants[first], entrants[second])
        yield gap


def _numbers(reply: Reply, embeds: bool) -> list[Numbers]:
    """A vector for each input, or else each document's score alone. Empty if the reply cannot be read."""
    if not embeds:
        return [np.array([score]) for score in results_of(reply, float)]
    try:
        return [vector_of(result).astype(np.float64) for result in results_of(reply, msgspec.Raw)]
    except ValueError:
        return []


def _measure(gap: ResultGap, requests: list[tuple[list[Numbers], list[Numbers]]], embeds: bool) -> None:
    gap.results = sum(len(ours) for ours, _ in requests)
    if embeds:
        gap.vectors = between_vectors([pair for both in requests for pair in zip(*both, strict=True)])
    else:
        gap.scores = between_scores([(np.concatenate(ours), np.concatenate(theirs)) for ours, theirs in requests])


def _judge(gap: ResultGap, summary: Summary, first: Entrant, second: Entrant) -> None:
    other_dimensions = gap.vectors and len(set(gap.vectors.dimensions)) > 1
    if _is_within(gap, _ROUNDING):
        is_scaled = gap.vectors and (gap.vectors.norm_ratio or 1) > _NORM_RATIO
        gap.outcome = "other_scale" if is_scaled else "agree"
    elif _are_other_models(first, second) or (other_dimensions and first.model != second.model):
        gap.outcome = "other_models"
    elif _quantization(summary, first) != _quantization(summary, second) and _is_within(gap, _QUANTIZING):
        gap.outcome = "other_precision"
    else:
        gap.outcome = "disagree"


def _is_within(gap: ResultGap, tolerance: _Tolerance) -> bool:
    if gap.scores:
        keeps_order = tolerance is _QUANTIZING or not gap.scores.clear_swaps
        return gap.scores.largest_gap <= tolerance.logits and keeps_order
    return bool(gap.vectors and (gap.vectors.least_cosine or 0) >= tolerance.cosine)


def _are_other_models(first: Entrant, second: Entrant) -> bool:
    """One model has another name as a checkpoint, as a GGUF and on a server. Only names of one form tell two apart."""
    if not count_alike(first, second):
        return True
    return first.model != second.model and _form(first) is not None and _form(first) == _form(second)


def _form(entrant: Entrant) -> str | None:
    name = (entrant.model or "").lower()
    if "gguf" in name:
        return "gguf"
    return "checkpoint" if "/" in name and ":" not in name else None


def _quantization(summary: Summary, entrant: Entrant) -> str | None:
    """As the engine reported it, as it was asked for, or as the model's name states it."""
    launches = (launch for launch in summary.launches if launch.entrant == entrant.id and launch.status == "ok")
    for outcome in (outcome for launch in launches for outcome in launch.settings if outcome.name == "quantization"):
        stated = outcome.effective or (outcome.sent and outcome.asked)
        if stated and str(stated).lower() not in ("none", "auto"):
            return str(stated).lower()
    named = _QUANTIZED_GGUF.search(entrant.model or "")
    return named[0].lower() if named else None
