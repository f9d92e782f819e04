"""A launch held against what its engine needs, before anything is downloaded."""

from collections.abc import Iterator, Sequence

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.adapters.needs import Needs
from deadheat.engines.common.spec import EngineSpec
from deadheat.engines.gpu.devices import Gpu
from deadheat.loadgen.common.request import SPECIAL_TOKENS, Work

_MODELS: dict[Work, str] = {"generate": "a model that generates text", "embed": "an embedder", "rerank": "a reranker"}
_API_FOR: dict[Work, str] = {"generate": "chat", "embed": "embeddings", "rerank": "rerank"}


def machine_obstacles(adapter: Adapter, spec: EngineSpec, gpus: Sequence[Gpu]) -> Iterator[str]:
    if not (needs := adapter.needs_of(spec)):
        return
    compatibility = _asks_for_compatibility(needs, spec)
    if lacks := dict.fromkeys(lack for gpu in gpus for lack in needs.lacks(gpu, compatibility=compatibility)):
        ways_out = " ".join(_ways_out(adapter, spec, needs, gpus))
        yield f"{_what_runs(adapter, spec)} {'. It also '.join(lacks)}. {ways_out}"
    if spec.settings.dtype == "bfloat16" and (old := next((gpu for gpu in gpus if gpu.lacks_bfloat16), None)):
        yield f'The {old.name} cannot compute in bfloat16. Set dtype = "float16" under [settings].'


def model_obstacles(adapter: Adapter, spec: EngineSpec) -> Iterator[str]:
    needs, family = adapter.needs_of(spec), spec.model_config.get("model_type")
    if not (needs and needs.model_types and isinstance(family, str)) or family in needs.model_types:
        return
    if "auto_map" not in spec.model_config:
        way_out = "Take another `model`."
    elif adapter.given("--trust-remote-code", spec) is None:
        way_out = "Take another `model`, or let it run the model's own code with --trust-remote-code in `args`."
    else:
        return
    yield f"{_what_runs(adapter, spec)} cannot serve models of type {family}. {way_out} {needs.advice}".strip()


def purpose_obstacles(spec: EngineSpec) -> Iterator[str]:
    purpose, work = spec.purpose, spec.demand.work
    if not purpose:
        return
    if work not in purpose.works:
        kinds, apis = (" or ".join(words[own] for own in purpose.works) for words in (_MODELS, _API_FOR))
        yield (
            f"By its files, the model is {kinds}, and the workloads need {_MODELS[work]}. "
            f"Take another `model`, or set `api` (--api) to {apis}."
        )
        return
    needed, longest = spec.demand.request_tokens + SPECIAL_TOKENS[work], purpose.longest_input
    # A `max_context` is the user's word on it, and has checks of its own.
    if work != "generate" and longest and needed > max(longest, spec.settings.max_context or 0):
        yield (
            f"The model takes an input of at most {longest:,} tokens, and the longest needs {needed:,} with its "
            f"special tokens. Lower `prompt_tokens`, or set `max_context` (--max-context) to {longest} to skip a "
            "file's longer rows."
        )


def open_questions(adapter: Adapter, spec: EngineSpec, gpus: Sequence[Gpu]) -> Iterator[str]:
    needs = adapter.needs_of(spec)
    if not needs:
        subjects = ["the driver", "the card"] if gpus else []
        if any(each.model_types for each in adapter.needs):
            subjects.append("the model's type")
        why = f"the {adapter.name} adapter does not say what its engine needs"
        if adapter.needs:
            why = f"it is not known what {_what_runs(adapter, spec)} needs"
        if subjects:
            yield f"whether it can run with {' and '.join(subjects)}, since {why}"
        return
    if needs.cuda and any(gpu.cuda is None for gpu in gpus):
        yield "the driver, since it does not say which CUDA it supports"
    if (needs.min_capability or needs.max_capability) and any(gpu.capability is None for gpu in gpus):
        yield "the card, since it does not give its compute capability"
    if needs.model_types and "model_type" not in spec.model_config:
        yield "the model's type, since no config.json that gives it was found"


def _asks_for_compatibility(needs: Needs, spec: EngineSpec) -> bool:
    return spec.env.get(needs.compatibility_variable or "", "").strip().lower() in ("1", "true")


def _what_runs(adapter: Adapter, spec: EngineSpec) -> str:
    pins = adapter.pip_packages if spec.pip == () else spec.pip or ()
    named = (spec.image or adapter.image) if spec.in_container else " ".join(pins)
    return named or f"the installed {adapter.name}"


def _ways_out(adapter: Adapter, spec: EngineSpec, needs: Needs, gpus: Sequence[Gpu]) -> Iterator[str]:
    driver_is_old = any(needs.cuda and gpu.cuda and gpu.cuda < needs.cuda for gpu in gpus)
    yield "Update the driver, or take another machine." if driver_is_old else "Take another machine."
    key = "image" if spec.in_container else "pip"
    usable = (getattr(each, key) for each in adapter.needs if each.runs_on(gpus))
    if other := next(filter(None, usable), None):
        yield f'An older release runs here: `{key} = "{other}"`.'
    # Only an image brings the libraries that the variable turns on.
    if needs.compatibility_variable and key == "image" and needs.runs_on(gpus, compatibility=True):
        yield f'On this card, this release runs with `env = {{ {needs.compatibility_variable} = "1" }}`.'
    if needs.advice:
        yield needs.advice
