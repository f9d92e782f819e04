"""Whether two entrants give the same vectors or scores. If they should and do not, they did different work."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from deadheat.engines.dialects.pooling import vector_of
from deadheat.loadgen.common.request import APIS
from deadheat.reports.accuracy.distances import Numbers, between_scores, between_vectors
from deadheat.reports.accuracy.model_names import name_one_model, named_quantization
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
_ENOUGH = 0.5
"""The share of the sample that both must answer, for what they agree on to be typical."""


class Results(NamedTuple):
    """What one entrant gave for the sample of a workload."""

    summary: Summary
    entrant: Entrant
    sheets: Mapping[int, Sheet]
    """By round."""


def find_result_gaps(
    summary: Summary, workload: Workload, sheets: Mapping[str, Mapping[int, Sheet]], pairs: Sequence[tuple[str, str]]
) -> Iterator[ResultGap]:
    results = {entrant.id: Results(summary, entrant, sheets[entrant.id]) for entrant in summary.entrants}
    for first, second in pairs:
        if sheets[first] and sheets[second]:
            yield find_result_gap(workload, results[first], results[second])


def find_result_gap(workload: Workload, first: Results, second: Results) -> ResultGap:
    """Both were sent the same requests, in one run or in two."""
    embeds = APIS[workload.api].work == "embed"
    rounds = paired_rounds(first.sheets, second.sheets)
    replies = [(ours, theirs) for both in rounds for (_, ours), (_, theirs) in zip(*both, strict=True)]
    accepted = ((ours, theirs) for ours, theirs in replies if not (ours.error or theirs.error))
    numbers = [(_numbers(ours, embeds), _numbers(theirs, embeds)) for ours, theirs in accepted]
    gap = ResultGap(workload=workload.name, entrants=(first.entrant.id, second.entrant.id))
    gap.unreadable = sum(any(both) and not all(both) for both in numbers)
    if answered := [both for both in numbers if all(both)]:
        _measure(gap, answered, embeds)
        _judge(gap, first, second)
    if gap.unreadable:  # As when a server writes NaN as null. Such a reply is timed and priced like any other.
        gap.outcome = "disagree"
    elif gap.outcome == "agree" and len(answered) < _ENOUGH * len(replies):
        gap.outcome = "unknown"
    return gap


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


def _judge(gap: ResultGap, ours: Results, theirs: Results) -> None:
    first, second = ours.entrant, theirs.entrant
    other_dimensions = gap.vectors and len(set(gap.vectors.dimensions)) > 1
    if _is_within(gap, _ROUNDING):
        is_scaled = gap.vectors and (gap.vectors.norm_ratio or 1) > _NORM_RATIO
        gap.outcome = "other_scale" if is_scaled else "agree"
    elif _are_other_models(first, second) or (other_dimensions and not name_one_model(first.model, second.model)):
        gap.outcome = "other_models"
    elif _quantization(ours) != _quantization(theirs) and _is_within(gap, _QUANTIZING):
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
    if name_one_model(first.model, second.model):
        return False
    return not count_alike(first, second) or (_form(first) is not None and _form(first) == _form(second))


def _form(entrant: Entrant) -> tuple[str, bool] | None:
    """Its kind of file, and whether that is on a disk."""
    name = (entrant.model or "").lower()
    is_local = name.startswith(("/", "~", "."))
    if "gguf" in name:
        return "gguf", is_local
    return ("checkpoint", is_local) if "/" in name and ":" not in name else None


def _quantization(results: Results) -> str | None:
    """As the engine reported it, as it was asked for, or as the model's name states it."""
    summary, entrant, _ = results
    launches = (launch for launch in summary.launches if launch.entrant == entrant.id and launch.status == "ok")
    for outcome in (outcome for launch in launches for outcome in launch.settings if outcome.name == "quantization"):
        stated = outcome.effective or (outcome.sent and outcome.asked)
        if stated and str(stated).lower() not in ("none", "auto"):
            return str(stated).lower()
    return named_quantization(entrant.model)
