"""What a search may try for one engine: only values that could make a difference to these workloads."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from deadheat.plan.engine import EnginePlan
from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.prepare.skipping import obstacle

# What an engine is taken to allow if neither it nor the plan says.
_ASSUMED_LIMITS = {"max_sequences": 128, "batch_tokens": 2048}
_FEWEST_BATCH_TOKENS, _MOST_BATCH_TOKENS = 64, 16384
_LONG_PROMPT_TOKENS = 512


class Choice(NamedTuple):
    own: Any
    """The value under the plan's own settings. None if the engine chooses it, and does not say."""
    others: list[Any]


Space = dict[str, Choice]
"""The settings that are likeliest to matter come first."""


def search_space(
    engine: EnginePlan, entrant: PreparedEntrant, race: PreparedRace, reported: Mapping[str, Any]
) -> Space:
    """`reported` is what the engine said of its settings, if it has been launched."""
    spec = entrant.spec
    own = {**reported} | entrant.adapter.defaults(spec) | spec.settings.model_dump(exclude_none=True)
    own |= {"image": spec.image, "args": []}
    choices = engine.tune or {
        key: [value for value in values if _takes(entrant, key, value)]
        for key, values in _fitted_choices(entrant, race, own).items()
    }
    others = {key: [value for value in values if value != own.get(key)] for key, values in choices.items()}
    return {key: Choice(own.get(key), values) for key, values in others.items() if values}


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _fitted_choices(entrant: PreparedEntrant, race: PreparedRace, own: Mapping[str, Any]) -> dict[str, list[Any]]:
    demands = [workload.demand for workload in race.workloads]  # An accuracy task's load is not what is scored.
    top, most = max(each.top_sequences for each in demands), max(each.max_concurrency * each.batch for each in demands)
    prompt = max(each.prompt_tokens for each in demands)
    limits = _ASSUMED_LIMITS | {key: own[key] for key in _ASSUMED_LIMITS if own.get(key)}

    sequences = (max(2, count) for count in (top // 2, top, 2 * top, 4 * top))
    fewest_tokens = max(_FEWEST_BATCH_TOKENS, limits["max_sequences"])  # A batch holds a token of each sequence.
    sizes = (_power_of_two(prompts * prompt) for prompts in (0.25, 1, 4, 16))
    tokens = (min(max(size, fewest_tokens), _MOST_BATCH_TOKENS) for size in sizes)
    is_shared = any(workload.record.shares_prefixes for workload in race.workloads)

    choices: dict[str, list[Any]] = {"prefix_caching": [True]} if is_shared else {}
    choices["max_sequences"] = _telling_limits(sequences, limits["max_sequences"], needed=most)
    choices["batch_tokens"] = _telling_limits(tokens, limits["batch_tokens"], needed=_power_of_two(most * prompt))
    if any(task.record.kind == "graded" for task in race.tasks):
        choices["kv_dtype"] = ["fp8", "q8_0"]  # It changes answers, so it is only tried where that would be seen.
    if entrant.spec.gpus:
        choices["memory_share"] = [0.95] if (own.get("memory_share") or 0) < 0.95 else []
    if entrant.adapter.serves_gguf:
        choices["attention"] = ["eager", "flash_attn"]
    elif entrant.spec.gpus:
        choices["attention"] = ["flashinfer", "flash_attn"]
    if prompt > _LONG_PROMPT_TOKENS:
        choices["chunked_prefill"] = [False, True]
    choices.setdefault("prefix_caching", [False])  # With nothing to hit, a cache can only cost.
    return choices


def _telling_limits(limits: Iterable[int], own: int, needed: int) -> list[int]:
    """All limits that the traffic never reaches are alike, so one of them is enough, and the plan's may be that one."""
    telling = {min(limit, needed) for limit in limits}
    return sorted(telling - {needed} if own >= needed else telling)


def _power_of_two(at_least: float) -> int:
    return 1 << (max(1, round(at_least)) - 1).bit_length()


def _takes(entrant: PreparedEntrant, key: str, value: Any) -> bool:
    settings = entrant.spec.settings.model_copy(update={key: value})
    return not obstacle(replace(entrant, spec=replace(entrant.spec, settings=settings)), [key])
