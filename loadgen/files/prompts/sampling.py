"""What a prompt record says of its reply: how long it is, how it is sampled, and which tools it may call."""

import contextlib
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from deadheat.loadgen.files.common import cells
from deadheat.loadgen.files.common.fields import Fields
from deadheat.loadgen.files.common.packed_cells import unpacked
from deadheat.loadgen.files.common.record import Unusable, shown

_CAPS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "max_new_tokens")
_LENGTHS = (
    *("output_length", "output_tokens", "output_len", "expected_output_len", "output_tokens_count"),
    *("completion_tokens", "generated_tokens", "response_tokens", "num_decode_tokens"),
)
_OBJECT = dict[str, Any]
_SHARE = Annotated[float, msgspec.Meta(ge=0, le=1)]
_SAMPLING: dict[str, Any] = {
    "temperature": Annotated[float, msgspec.Meta(ge=0, le=2)],
    **dict.fromkeys(["top_p", "min_p"], _SHARE),
    **dict.fromkeys(["presence_penalty", "frequency_penalty", "repetition_penalty"], float),
    **dict.fromkeys(["top_k", "seed", "min_tokens", "top_logprobs"], int),
    **dict.fromkeys(["ignore_eos", "parallel_tool_calls", "add_generation_prompt", "continue_final_message"], bool),
    **dict.fromkeys(["reasoning_effort", "verbosity"], Literal["none", "minimal", "low", "medium", "high", "xhigh"]),
    **dict.fromkeys(["guided_regex", "guided_grammar"], str),
    **dict.fromkeys(["chat_template_kwargs", "logit_bias", "guided_json", "structured_outputs"], _OBJECT),
    "guided_choice": list[str],
    "stop_token_ids": list[int],
}
_NOT_FOR_THE_SERVER = (
    *("model", "stream", "stream_options", "user", "metadata", "store", "service_tier", "safety_identifier"),
    *("include", "truncation", "background", "text", "reasoning", "extra_body", *_CAPS),
)


@dataclass(frozen=True)
class Sampling:
    cap: int | None
    is_length: bool
    """Whether the cap is the length that the reply had or should have, and not only a limit on it."""
    temperature: float | None
    options: dict[str, Any]
    """Further fields of the request, as OpenAI's chat API and vLLM spell them."""


def sampling_of(fields: Fields, *, is_request: bool) -> Sampling:
    """A data set's own columns are not for the server, but every field of a saved request is."""
    cap = _count(fields, _CAPS)
    length = _count(fields, _LENGTHS) if fields.find(*_LENGTHS) else _recorded_usage(fields)
    options = _typed(fields) | _stop(fields) | _tools(fields) | _response_format(fields) | _responses_settings(fields)
    if "top_logprobs" in options and fields.take("logprobs"):
        options["logprobs"] = True
    if fields.find("previous_response_id"):
        raise Unusable("a history that only its host holds")
    if is_request or fields.record.get("messages"):
        _refuse_several_replies(fields)
    if is_request:
        options |= {name: fields.take(name) for name in fields.unread() if name not in _NOT_FOR_THE_SERVER}
    try:
        msgspec.msgpack.encode(options)  # It must fit the row store.
    except OverflowError:
        raise fields.record.error("a whole number in its request is over 64 bits. Lower it.") from None
    if cap == 0 or length == 0:
        raise Unusable("a cap or an output length of 0 tokens")
    runs_to_its_cap = options.pop("ignore_eos", False)
    return Sampling(
        cap=min(filter(None, [cap, length]), default=None),
        is_length=bool(length or runs_to_its_cap),
        temperature=options.pop("temperature", None),
        options=options,
    )


def _count(fields: Fields, names: tuple[str, ...]) -> int | None:
    if (field := fields.find(*names)) is None:
        return None
    cell = fields.take(field)
    try:
        return cells.count(cell)
    except ValueError as error:
        raise fields.record.error(f"{shown(cell)} in `{field}` {error}") from None


def _recorded_usage(fields: Fields) -> int | None:
    if not isinstance(fields.peek("usage"), dict):
        return None
    return _count(Fields(fields.record._replace(fields=fields.take("usage"))), _LENGTHS)


def _typed(fields: Fields) -> dict[str, Any]:
    """A value that no request could have means something else, as a data set's `temperature` of 21.5 does."""
    options = {}
    for name, kind in _SAMPLING.items():
        if (value := fields.peek(name) if kind is str else unpacked(fields.peek(name))) is None:
            continue
        if isinstance(value, str) and kind is not str:
            value = value.strip().replace(",", ".")  # None of these reaches the thousands, so a comma is a decimal one.
        if isinstance(value, dict):  # Parquet gives every row the keys that any row has.
            value = {inner: given for inner, given in value.items() if given is not None}
        with contextlib.suppress(msgspec.ValidationError):
            options[name] = msgspec.convert(value, kind, strict=False)
            fields.take(name)
    return options


def _stop(fields: Fields) -> dict[str, Any]:
    stop = unpacked(fields.peek("stop", "stop_sequences") or fields.record.get("stop"))  # It may be a line break.
    stops = [stop] if isinstance(stop, str) and stop.strip(" ") else stop
    if not (stops and isinstance(stops, list) and all(isinstance(text, str) for text in stops)):
        return {}
    fields.take("stop", "stop_sequences")
    return {"stop": stops}


def _tools(fields: Fields) -> dict[str, Any]:
    if not (tools := fields.take_nested("tools", "functions")):
        return {}
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise fields.record.error(f"the tools are {shown(tools)}. They must be a list of JSON objects.")
    options: dict[str, Any] = {"tools": [_function(tool) for tool in tools]}
    if str(fields.peek("tool_choice")).startswith("{"):
        options["tool_choice"] = _choice(fields.take_nested("tool_choice"))
    elif choice := fields.take("tool_choice"):
        options["tool_choice"] = choice
    return options


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" in tool:
        return tool
    if tool.get("type") not in (None, "function", "custom"):
        raise Unusable("a tool that a hosted API runs by itself")
    function = {"parameters" if name == "input_schema" else name: value for name, value in tool.items()}
    return {"type": "function", "function": _without(function, "type", "cache_control")}


def _choice(choice: dict[str, Any]) -> Any:
    if "name" in choice:
        return {"type": "function", "function": {"name": choice["name"]}}
    return {"auto": "auto", "any": "required", "none": "none"}.get(str(choice.get("type")), choice)


def _response_format(fields: Fields) -> dict[str, Any]:
    wanted = fields.take_nested("response_format")
    return {"response_format": wanted} if wanted and wanted != {"type": "text"} else {}


def _responses_settings(fields: Fields) -> dict[str, Any]:
    """What the Responses API keeps under `text` and `reasoning`."""
    options = {}
    if isinstance(text := fields.peek("text"), dict) and text.keys() <= {"format", "verbosity"}:
        wanted = fields.take("text").get("format")
        if isinstance(wanted, dict) and "schema" in wanted:
            wanted = {"type": "json_schema", "json_schema": _without(wanted, "type")}
        options = {
            "response_format": None if wanted == {"type": "text"} else wanted,
            "verbosity": text.get("verbosity"),
        }
    if isinstance(reasoning := fields.peek("reasoning"), dict) and reasoning.get("effort"):
        options["reasoning_effort"] = fields.take("reasoning")["effort"]
    return {name: value for name, value in options.items() if value}


def _refuse_several_replies(fields: Fields) -> None:
    if any((_count(fields, (name,)) or 1) > 1 for name in ("n", "best_of")):
        raise Unusable("a request for several replies at once")


def _without(table: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in table.items() if name not in names}
