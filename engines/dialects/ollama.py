"""What Ollama heeds on each API. Raw text goes to its native stream, since its other routes add a chat template."""

from typing import Any

import msgspec

from deadheat.engines.dialects.errors import stream_error
from deadheat.engines.dialects.messages import SAMPLING, Messages
from deadheat.engines.dialects.openai import OpenAIChat
from deadheat.engines.dialects.pooling import OllamaEmbed
from deadheat.engines.dialects.responses import Responses
from deadheat.engines.dialects.thinking import CHAT_EFFORT, MESSAGES_THINKING
from deadheat.loadgen.common.request import Api, Request
from deadheat.loadgen.transport.dialect import Count, Dialect, Framing, Reply

_CHAT_OPTIONS = ("top_p", "seed", "stop", "frequency_penalty", "presence_penalty", "reasoning_effort", "user")
"""What its OpenAI route passes on to the model."""
_OPTIONS = ("top_p", "top_k", "min_p", "typical_p", "seed", "stop", "frequency_penalty", "presence_penalty")


class _Line(msgspec.Struct, gc=False):
    response: str = ""
    thinking: str = ""
    done: bool = False
    done_reason: str = "unknown"
    prompt_eval_count: Count | None = None
    eval_count: Count | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Line).decode


class OllamaGenerate:
    path = "/api/generate"
    framing: Framing = "ndjson"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        # Ollama's default penalty changes even greedy output.
        options: dict[str, Any] = {
            "num_predict": request.max_tokens,
            "temperature": request.temperature,
            "repeat_penalty": request.options.get("repetition_penalty", 1.0),
        }
        options |= {name: value for name, value in request.options.items() if name in _OPTIONS}
        if isinstance(options.get("stop"), str):
            options["stop"] = [options["stop"]]
        return {"model": model, "prompt": request.prompt, "raw": True, "stream": True, "options": options}

    def read(self, event: bytes, reply: Reply) -> str:
        line = _decode(event)
        if line.error:
            raise stream_error(line.error)
        if line.done:
            reply.done, reply.finish_reason = True, line.done_reason
            reply.prompt_tokens, reply.output_tokens = line.prompt_eval_count, line.eval_count
        return line.response or (line.thinking and reply.reasoning(line.thinking))


class _OllamaResponses(Responses):
    summarises = False


class _OllamaMessages(Messages):
    counts_at_the_start = False


OLLAMA_DIALECTS: dict[Api, Dialect] = {
    "chat": OpenAIChat(options=_CHAT_OPTIONS, thinking=CHAT_EFFORT),
    "completions": OllamaGenerate(),  # Its OpenAI route for raw text wraps the prompt in the chat template.
    "embeddings": OllamaEmbed(),
    "responses": _OllamaResponses(options=("top_p", "reasoning_effort", "response_format")),
    "messages": _OllamaMessages(
        options=SAMPLING, thinking={**MESSAGES_THINKING, True: {"thinking": {"type": "enabled"}}}
    ),
}
