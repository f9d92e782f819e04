"""Each entrant's estimate for a question, or the reason why it has none."""

import math
from collections.abc import Callable

from deadheat.loadgen.common.errors import InputError
from deadheat.plan.table import suggest
from deadheat.predicting.command import measuring_race
from deadheat.predicting.question import Question
from deadheat.reports.metrics import parse_targets
from deadheat.reports.prediction.forecast import Forecast
from deadheat.reports.prediction.models import has_streams
from deadheat.reports.prediction.samples import Sample
from deadheat.reports.store.run import ON_THE_CURVE, Workload
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.timing import Doubt, Predictions
from deadheat.reports.wording.timing import of_doubt

_REQUESTS_IN_ALL, _FEWEST_REQUESTS, _MOST_REQUESTS = 20_000, 2_500, 10_000
"""Simulated at each load. They are shared among the entrants, so that the answer comes in seconds."""


def find_workload(summary: Summary, name: str | None) -> Workload:
    names = [workload.name for workload in summary.workloads]
    if name is not None and name not in names:
        raise InputError(f"The run has no workload {name!r}. {suggest(name, names)}")
    asked = [workload for workload in summary.workloads if name in (None, workload.name)]
    if not (of_text := [workload for workload in asked if workload.yardstick.streams]):
        raise InputError(
            f"A prediction is for generated text, and {asked[0].name} uses the {asked[0].api} API. "
            "To know about other traffic, race it with `deadheat run`."
        )
    return of_text[0]


def answer(summary: Summary, question: Question, sample_of: Callable[[Step], Sample]) -> Predictions:
    if summary.provisional:
        raise InputError("This race has not ended, so it has no timing models. Finish it with `deadheat run --resume`.")
    if unmodelled := question.workload.unmodelled:
        raise InputError(
            f"The workload {question.workload.name} has {unmodelled}, and a timing model plays only text, one call "
            "at a time. Measure the other traffic with `deadheat run`."
        )
    command, plan_table = measuring_race(summary, question)
    found = Predictions(
        traffic=str(question),
        slo=question.slo,
        predictions=[],
        doubts=list(summary.timing_doubts),
        timing_models=summary.timing_models,
        command=command,
        plan_table=plan_table,
    )
    doubted = {doubt.entrant for doubt in found.doubts}
    models = [model for model in summary.timing_models if model.entrant not in doubted]
    requests = min(max(_REQUESTS_IN_ALL // max(len(models), 1), _FEWEST_REQUESTS), _MOST_REQUESTS)
    for model in models:
        steps = [step for step in summary.steps if step.entrant == model.entrant]
        own = [step for step in steps if step.workload == question.workload.name and step.role in ON_THE_CURVE]
        if not (fullest := max(filter(has_streams, own), key=lambda step: step.requests.ok, default=None)):
            found.doubts.append(Doubt(entrant=model.entrant, code="no_such_step"))
            continue
        cache_tokens = (model.kv_cache_tokens or math.inf) if _caches(summary, model.entrant) else 0
        traffic = question.traffic(sample_of(fullest), cache_tokens, requests)
        entrant = next(entrant for entrant in summary.entrants if entrant.id == model.entrant)
        forecast = Forecast(model, entrant, question.workload.name, traffic, parse_targets(question.slo))
        if doubt := forecast.why_not():
            found.doubts.append(doubt)
            continue
        results = [forecast.at(level) for level in question.levels or _usual_levels(question, own)]
        if question.slo and (capacity := forecast.capacity()):
            results.append(capacity)
        elif question.slo:
            found.never_meets_targets.append(model.entrant)
        found.predictions += [each for each in results if not isinstance(each, Doubt)]
        found.doubts += [*(each for each in results if isinstance(each, Doubt)), *forecast.cautions()]
    for doubt in found.doubts:
        doubt.sentence = of_doubt(doubt)
    return found


def _usual_levels(question: Question, steps: list[Step]) -> list[float]:
    """With targets, the capacity is the answer. With none, the loads that were raced."""
    if question.slo:
        return []
    if question.kind == "concurrency":
        return sorted({step.load.level for step in steps if step.load.is_closed})
    return sorted({step.load.level if step.load.is_rate else float(f"{step.served_per_s or 1:.2g}") for step in steps})


def _caches(summary: Summary, entrant: str) -> bool:
    """Whether it was seen to reuse a prompt's beginning, or said that it would."""
    launches = [launch for launch in summary.launches if launch.entrant == entrant]
    said = any(o.name == "prefix_caching" and o.effective is True for launch in launches for o in launch.settings)
    return said or any((step.cached_share or 0) > 0.05 for step in summary.steps if step.entrant == entrant)
