"""Each entrant's timing model, and its error on steps that it was not fitted to."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist, median

import msgspec

from deadheat.reports.intervals import LAUNCH_SPREAD
from deadheat.reports.prediction.figures import THROUGHPUT
from deadheat.reports.prediction.limits import find_limits, refit
from deadheat.reports.prediction.samples import Sample, crowd
from deadheat.reports.steps.counting import why_left_out
from deadheat.reports.store.run import Entrant, Launch
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.timing import Costs, Doubt, DoubtCode, HeldOutError, TimingModel

RANGE_CONFIDENCE = 0.9
_MOST_STEPS, _FEWEST_KINDS = 12, 3
_FEWEST_REQUESTS, _MOST_SWEPT = 3, 5
_READERS = 2  # Each holds a step's tokens in memory.
_MOST_TOKENS_A_CHUNK = 1.15
_POOR_FIT = {THROUGHPUT: 0.15, "tpot_ms.p50": 0.15, "ttft_ms.p50": 0.4}


def add_timing_models(
    summary: Summary, timing_steps: Sequence[Step], sample_of: Callable[[Step], Sample]
) -> dict[str, list[Sample]]:
    """Returns the samples of each entrant whose model can be relied on."""
    sound = {}
    unplayable: dict[str, DoubtCode] = {w.name: w.unmodelled for w in summary.workloads if w.unmodelled}
    left_out = _not_worth_a_model(summary)
    summary.timing_doubts += [
        Doubt(entrant=name, code="large_sweep", figures={"most": _MOST_SWEPT}) for name in left_out
    ]
    for entrant in (entrant for entrant in summary.entrants if entrant.id not in left_out):
        steps = [step for step in (*timing_steps, *summary.steps) if step.entrant == entrant.id and has_streams(step)]
        playable = [step for step in steps if step.role == "timing" or step.workload not in unplayable]
        if not (chosen := _choose(playable, entrant)):
            code = unplayable[steps[0].workload] if steps and not playable else _why_none(entrant, playable)
            summary.timing_doubts.append(Doubt(entrant=entrant.id, code=code))
            continue
        with ThreadPoolExecutor(_READERS) as readers:
            taken = readers.map(sample_of, chosen if _can_check(chosen) else ())
            samples = [sample for sample in taken if len(sample.stretches)]
        if not _can_check(sample.step for sample in samples):
            needed: dict[str, float | str] = {"needed": _FEWEST_KINDS}
            summary.timing_doubts.append(Doubt(entrant=entrant.id, code="too_few_steps", figures=needed))
            continue
        launch = next(
            launch for launch in (*summary.launches, *summary.controls) if launch.id == samples[0].step.launch
        )
        model = _model(entrant.id, find_limits(samples, launch), samples)
        summary.timing_models.append(model)
        if doubt := _doubt(model, samples, summary, launch):
            summary.timing_doubts.append(doubt)
        else:
            sound[entrant.id] = samples
    return sound


def _not_worth_a_model(summary: Summary) -> list[str]:
    """A sweep may have hundreds of setups, so only its baseline and the few that served most get one."""
    served: dict[str, float] = defaultdict(float)
    for step in summary.steps:
        if step.workload == summary.workloads[0].name and (not step.targets or step.targets.met):
            served[step.entrant] = max(served[step.entrant], step.tokens_per_gpu_hour or step.tokens_per_hour or 0)
    swept = [entrant.id for entrant in summary.entrants[1:] if entrant.swept]
    return sorted(swept, key=lambda name: -served[name])[_MOST_SWEPT:]


def _why_none(entrant: Entrant, steps: Sequence[Step]) -> DoubtCode:
    if entrant.replicas > 1:
        return "replicas"
    return "bursts" if any(map(_came_in_bursts, steps)) else "no_steps"


def has_streams(step: Step) -> bool:
    is_clean = not why_left_out(step, if_disturbed=True) and step.requests.failed <= step.requests.ok / 100
    is_counted = bool(step.tpot_ms.p50 and step.output_tokens_per_s and (step.prompt_tokens or step.prompt_tokens_sent))
    return is_clean and is_counted and step.requests.ok >= _FEWEST_REQUESTS


def _came_in_bursts(step: Step) -> bool:
    """Then a chunk is not an iteration: the stream was buffered, or the engine speculates or hides tokens."""
    return bool({"buffered", "pace_unknown"} & {*step.flags}) or (step.tokens_per_chunk or 1) > _MOST_TOKENS_A_CHUNK


def _kind(step: Step) -> Hashable:
    """Steps of about the same lengths and load are one kind, since one would give the other away."""
    sizes = (step.prompt_tokens or step.prompt_tokens_sent or 1, step.output_tokens or 1)
    return *(round(math.log2(size / step.requests.ok)) for size in sizes), round(2 * math.log2(max(crowd(step), 1)))


def _can_check(steps: Iterable[Step]) -> bool:
    """A model whose error is unknown is of no use, and so is not worth the time that fitting takes."""
    return len(set(map(_kind, steps))) >= _FEWEST_KINDS


def _choose(steps: Sequence[Step], entrant: Entrant) -> list[Step]:
    """One of each kind first, and from as many launches as can be. The busiest and the lightest come first of all."""
    left = [step for step in steps if entrant.replicas == 1 and not _came_in_bursts(step)]
    left.sort(key=crowd, reverse=True)
    left[1:] = left[-1:] + left[1:-1] if left[1:] else []
    chosen: list[Step] = []
    while left and len(chosen) < _MOST_STEPS:
        kinds, launches = Counter(map(_kind, chosen)), Counter(step.launch for step in chosen)
        workloads = Counter(step.workload for step in chosen)
        chosen.append(min(left, key=lambda s: (kinds[_kind(s)], workloads[s.workload], launches[s.launch])))
        left = [step for step in left if step is not chosen[-1]]
    return chosen


def _model(entrant: str, costs: Costs, samples: Sequence[Sample]) -> TimingModel:
    prompts, outputs = ([round(getattr(each, mean)) for each in samples] for mean in ("mean_prompt", "mean_output"))
    turns = [turn for sample in samples for conversation in sample.conversations for turn in conversation]
    return TimingModel(
        **msgspec.structs.asdict(costs),
        entrant=entrant,
        prompt_tokens=(min(prompts), max(prompts)),
        output_tokens=(min(outputs), max(outputs)),
        longest_prompt=max(turn.prompt for turn in turns),
        longest_output=max(turn.output for turn in turns),
        seen_sequences=max(sample.most_sequences for sample in samples),
        seen_context_tokens=max(sample.most_context for sample in samples),
        errors=_held_out_errors(costs, samples),
    )


def _held_out_errors(costs: Costs, samples: Sequence[Sample]) -> dict[str, HeldOutError]:
    """Each kind of step in turn is left out of the costs, and predicted. The limits stay as all the steps gave them."""
    errors = defaultdict(list)
    for kind in dict.fromkeys(_kind(sample.step) for sample in samples):
        without = refit(costs, [sample for sample in samples if _kind(sample.step) != kind])
        left_out = [sample for sample in samples if _kind(sample.step) == kind]
        alike = {sample.traffic_key: sample for sample in left_out}
        replays = {key: sample.replay(without) for key, sample in alike.items()}
        for sample in left_out:
            for path, error in sample.errors(replays[sample.traffic_key]).items():
                errors[path].append(abs(error))
    # The errors hold how these launches differ from their own mean, but not how that and a new one stray from the true.
    launches = len({sample.step.launch for sample in samples})
    unseen = NormalDist().inv_cdf((1 + RANGE_CONFIDENCE) / 2) * LAUNCH_SPREAD * math.sqrt(2 / launches)
    return {path: _describe(sorted(sizes), unseen) for path, sizes in errors.items()}


def _describe(in_order: Sequence[float], unseen: float) -> HeldOutError:
    covering = in_order[math.ceil(RANGE_CONFIDENCE * len(in_order)) - 1]
    sizes = (median(in_order), in_order[-1], math.hypot(covering, unseen))
    typical, worst, reach = (round(math.expm1(size), 4) for size in sizes)
    return HeldOutError(steps=len(in_order), median=typical, worst=worst, reach=reach)


def _doubt(model: TimingModel, samples: Sequence[Sample], summary: Summary, launch: Launch) -> Doubt | None:
    for path, most in _POOR_FIT.items():
        if (error := model.errors.get(path)) and error.median > most:
            return Doubt(entrant=model.entrant, code="poor_fit", figures={"field": path, "error": error.median})
    sharing = {workload.name for workload in summary.workloads if workload.synthetic and workload.shares_prefixes}
    planned = [sample.step for sample in samples if sample.step.role != "timing"]
    is_off = any(o.name == "prefix_caching" and o.effective is False for o in launch.settings)
    if not is_off and any(step.workload in sharing and step.cached_share is None for step in planned):
        return Doubt(entrant=model.entrant, code="unreported_cache")
    return None
