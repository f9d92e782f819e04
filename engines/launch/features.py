"""Whether an engine takes what requests carry: first by its adapter's word, and once it runs by trying."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from deadheat.engines.adapters.base import Adapter, Loras
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.spec import EngineError, EngineSpec, RequiredLimits
from deadheat.engines.launch.readiness import FIRST_REQUEST
from deadheat.engines.launch.running import RunningEngine
from deadheat.loadgen.common.request import APIS, Api, Request
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.transport.single import send_one

_SCHEMA = {"type": "object", "properties": {"answer": {"type": "boolean"}}, "required": ["answer"]}
_TOOL = {"type": "function", "function": {"name": "reply", "description": "Give the answer.", "parameters": _SCHEMA}}
_FORMAT = {"type": "json_schema", "json_schema": {"name": "reply", "schema": _SCHEMA}}
_REFUSED = ("http_400", "http_404", "http_422", "http_500", "http_501", "stream_error")
_SAMPLES: dict[str, Any] = {
    "top_p": 0.9,
    "top_k": 20,
    "min_p": 0.05,
    "typical_p": 0.9,
    "stop": ["THE END"],
    "seed": 1,
    "frequency_penalty": 0.1,
    "presence_penalty": 0.1,
    "repetition_penalty": 1.1,
    "min_tokens": 1,
    "chat_template_kwargs": {"enable_thinking": False},
    "reasoning_effort": "low",
}
"""A value to try each option with, which any server that knows the field takes."""

_FEATURES = frozenset({"tools", "tool_choice", "response_format"})  # Adapters have rules of their own for these.


def missing_apis(adapter: Adapter, apis: Iterable[Api]) -> Iterator[str]:
    for api in sorted(set(apis).difference(adapter.apis)):
        yield (
            f"The {adapter.name} adapter has no {api} API. Take it out of this race, or set `api` to "
            f"{' or '.join(adapter.apis)}."
        )


def inexpressible_options(adapter: Adapter, demand: RequiredLimits) -> Iterator[str]:
    """A dialect sends only what its engine heeds. So an option that leaves the body as it was would be lost."""
    for api in adapter.apis:
        if lost := [name for name in _options_on(api, demand) if _is_lost(adapter, api, options=_sample(name))]:
            yield (
                f"The prompt file's rows set {', '.join(lost)}, which {adapter.name} cannot be told on the {api} API. "
                "Take it out of this race, or remove that from the file."
            )
        if (api, "response_format") in demand.options and _is_lost(adapter, api, options={"response_format": _FORMAT}):
            yield (
                f"Requests carry a JSON schema, which {adapter.name} cannot be told on the {api} API. "
                "Take it out of this race, set another `api`, or take the schema out of the workload."
            )
        if any(_is_lost(adapter, api, thinking=on) for used, on in demand.thinking if used == api):
            yield (
                f"A workload sets `thinking`, which {adapter.name} cannot be told on the {api} API. "
                "Take it out of this race, or remove `thinking`."
            )


def held_loras(engine: RunningEngine, spec: EngineSpec) -> Loras:
    """A running server's adapters. Raises EngineError if it shows that it lacks one that is asked for."""
    if not spec.demand.loras:
        return {}
    route = engine.adapter.lora_route
    evidence = Evidence(model=engine.model, bodies={route: engine.client.try_get(route)})
    held = engine.adapter.held_loras(evidence, spec)
    if held is None:
        engine.warnings.append(
            f"It does not list its LoRA adapters. Make sure that it holds {', '.join(sorted(spec.demand.loras))}: "
            "a server may answer an unknown name from the base model."
        )
    elif missing := sorted(spec.demand.loras.difference(held)):
        raise EngineError(
            f"Requests ask for LoRA adapters that it lacks: {', '.join(missing)}. It lists "
            f"{', '.join(list(held)[:10]) or 'none'}. Load them on the server, or change the workload's names."
        )
    return held or {}


def try_features(engine: RunningEngine, spec: EngineSpec, apis: Sequence[Api]) -> None:
    """One short request for each, since the model's template, a flag or the build can still rule it out."""
    for name in sorted(spec.demand.loras):
        _try(engine, spec, apis[0], f"the LoRA adapter {name}", lora=name)
    for api in apis:
        for name in _options_on(api, spec.demand):
            if name in engine.terms[api].refused:
                raise EngineError(f"It refuses {name}, which the prompt file sets. Remove that from the file.")
            if name in _SAMPLES:
                _try(engine, spec, api, f"{name}, which the prompt file sets", options={name: _SAMPLES[name]})
        if (api, "response_format") in spec.demand.options:
            _try(engine, spec, api, "a JSON schema", options={"response_format": _FORMAT})
        if (api, "tools") in spec.demand.options:
            _try_tools(engine, spec, api)
    for api, on in sorted(spec.demand.thinking):
        if api in apis:
            _try(engine, spec, api, f"thinking = {str(on).lower()}", thinking=on)


def _try_tools(engine: RunningEngine, spec: EngineSpec, api: Api) -> None:
    prompt_tokens = _try(engine, spec, api, "tools", options={"tools": [_TOOL]})
    if prompt_tokens and prompt_tokens == _try(engine, spec, api, "plain text"):
        engine.warnings.append(
            "It accepts tools but leaves them out of the prompt, so it does less work than an engine that "
            "shows them to the model. Take a model whose chat template has a place for tools."
        )


def _try(engine: RunningEngine, spec: EngineSpec, api: Api, words: str, **fields: Any) -> int | None:
    """The prompt's length as the engine counts it. Raises EngineError if the request is refused."""
    request = msgspec.structs.replace(FIRST_REQUEST, **fields)
    try:
        return send_one(engine.destination(api), request, spec.startup_timeout_s).prompt_tokens
    except StreamError as error:
        engine.raise_if_dead()
        if error.kind not in _REFUSED:
            return None  # No verdict on the feature: a call cut off at the cap can leave no output.
        advice = engine.adapter.explain(error.kind, error.message, spec)
        raise EngineError(
            f"It refused a request with {words} ({error.kind}: {error.message}).\n"
            + (advice or "See the server's log for why, or race this engine on a workload without that.")
        ) from None


def _options_on(api: Api, demand: RequiredLimits) -> list[str]:
    if APIS[api].work != "generate":
        return []
    return sorted(name for used, name in demand.options if used == api and name not in _FEATURES)


def _sample(name: str) -> dict[str, Any]:
    return {name: _SAMPLES.get(name, 1)}


def _is_lost(adapter: Adapter, api: Api, **fields: Any) -> bool:
    """Whether a request with these fields is sent just as one without them is."""
    dialect, plain = adapter.dialect(api, {}), Request(prompt="Hi", max_tokens=8, temperature=0.5)
    return dialect.body(msgspec.structs.replace(plain, **fields), "model") == dialect.body(plain, "model")
