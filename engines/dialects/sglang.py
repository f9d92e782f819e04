"""OpenAI's requests, with SGLang's own words for a few fields."""

from collections.abc import Collection
from typing import Any

from deadheat.engines.dialects.messages import SAMPLING, Messages
from deadheat.engines.dialects.openai import OpenAIChat, OpenAICompletions
from deadheat.engines.dialects.responses import RESPONSES_OPTIONS, Responses
from deadheat.engines.dialects.thinking import IN_TEMPLATE
from deadheat.loadgen.common.request import Api, Request
from deadheat.loadgen.transport.dialect import Dialect, Framing

_OPTIONS = (
    *("top_p", "top_k", "min_p", "seed", "stop", "stop_token_ids", "min_tokens", "logit_bias", "logprobs"),
    *("top_logprobs", "frequency_penalty", "presence_penalty", "repetition_penalty", "skip_special_tokens", "user"),
)
_CHAT_OPTIONS = (*_OPTIONS, "chat_template_kwargs", "reasoning_effort", "parallel_tool_calls")
_ON_RESPONSES = (
    *RESPONSES_OPTIONS,
    *("top_k", "min_p", "stop", "frequency_penalty", "presence_penalty", "repetition_penalty", "chat_template_kwargs"),
)
_STANDARD: dict[Api, Dialect] = {
    "chat": OpenAIChat(options=_CHAT_OPTIONS, running_totals=True, thinking=IN_TEMPLATE),
    "completions": OpenAICompletions(options=_OPTIONS),
    "responses": Responses(options=_ON_RESPONSES, thinking=IN_TEMPLATE),
    "messages": Messages(options=SAMPLING),
}


class SglangDialect:
    framing: Framing = "sse"

    def __init__(self, api: Api, loras: Collection[str]) -> None:
        self._standard = _STANDARD[api]
        self._loras = frozenset(loras)
        self.path, self.read = self._standard.path, self._standard.read

    def body(self, request: Request, model: str) -> dict[str, Any]:
        body: dict[str, Any] = self._standard.body(request, model) | {"model": model}
        if body.get("top_k") == 0:  # Its word for no limit is -1.
            body["top_k"] = -1
        # An adapter's name as `model` would be answered by the base model.
        lora = request.lora or (model if model in self._loras else None)
        return body | {"lora_path": lora} if lora else body
