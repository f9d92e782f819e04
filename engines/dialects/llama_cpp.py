"""OpenAI's requests, with llama.cpp's own words for a few fields."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from deadheat.engines.dialects.messages import SAMPLING, Messages
from deadheat.engines.dialects.openai import OpenAIChat, OpenAICompletions
from deadheat.engines.dialects.responses import Responses
from deadheat.engines.dialects.thinking import IN_TEMPLATE
from deadheat.loadgen.common.request import Api, Request
from deadheat.loadgen.transport.dialect import Dialect, Framing

_OPTIONS = (
    *("top_p", "top_k", "min_p", "typical_p", "seed", "stop", "logit_bias", "logprobs", "top_logprobs", "user"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
)
_CHAT_OPTIONS = (*_OPTIONS, "chat_template_kwargs", "thinking_token_budget", "parallel_tool_calls")
_OWN_NAMES = {"repetition_penalty": "repeat_penalty", "thinking_token_budget": "thinking_budget_tokens"}
_STANDARD: dict[Api, Dialect] = {
    "chat": OpenAIChat(options=_CHAT_OPTIONS, thinking=IN_TEMPLATE),
    "completions": OpenAICompletions(options=_OPTIONS),
    "responses": Responses(options=_CHAT_OPTIONS, thinking=IN_TEMPLATE),
    "messages": Messages(options=(*SAMPLING, "chat_template_kwargs"), thinking=IN_TEMPLATE),
}


class LlamaCppDialect:
    framing: Framing = "sse"

    def __init__(self, api: Api, loras: Iterable[str]) -> None:
        self._api, self._standard = api, _STANDARD[api]
        self._loras = tuple(loras)
        self.path, self.read = self._standard.path, self._standard.read

    def body(self, request: Request, model: str) -> dict[str, Any]:
        options = _as_it_reads_them(request.options)
        body: dict[str, Any] = self._standard.body(replace(request, options=options), model) | {"model": model}
        body = {_OWN_NAMES.get(name, name): value for name, value in body.items()}
        if self._api == "responses" and "response_format" in options:  # It reads only chat's field.
            body["response_format"] = options["response_format"]
        if self._loras:
            # Every adapter gets a scale: a request with no list, or an empty one, gets them all at once.
            chosen = request.lora or model
            body["lora"] = [{"id": index, "scale": float(name == chosen)} for index, name in enumerate(self._loras)]
        return body


def _as_it_reads_them(given: dict[str, Any]) -> dict[str, Any]:
    options = dict(given)
    if effort := options.pop("reasoning_effort", None):  # It reaches the template only among the template's own.
        told = {"enable_thinking": False} if effort == "none" else {"reasoning_effort": effort}
        options["chat_template_kwargs"] = told | options.get("chat_template_kwargs", {})
    match options.get("tool_choice"):
        case {"function": {"name": name}}:
            # It reads `tool_choice` only as a word, and takes a named function for "auto".
            tools = options.get("tools", ())
            options["tools"] = [tool for tool in tools if tool.get("function", {}).get("name") == name]
            options["tool_choice"] = "required"
    return options
