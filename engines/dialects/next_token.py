"""Asks for the likeliest next tokens after raw text. A reply's `results` are each one's text and log probability."""

from collections.abc import Iterable
from typing import Any

import msgspec

from deadheat.engines.dialects.errors import stream_error
from deadheat.engines.dialects.ollama import OllamaGenerate
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.dialect import Count, Dialect, Framing, Reply, StreamError

TOP_TOKENS = 20
"""The most that vLLM and Ollama give."""


class _Candidate(msgspec.Struct):
    token: str
    logprob: float


class _Position(msgspec.Struct):
    top_logprobs: list[_Candidate] | None = None


class _Logprobs(msgspec.Struct):
    top_logprobs: list[dict[str, float] | None] | None = None
    content: list[_Position] | None = None  # llama.cpp answers raw text in the form of chat.


class _Choice(msgspec.Struct):
    logprobs: _Logprobs | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Count | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] = []
    usage: _Usage | None = None
    error: Any = None


class _Generation(msgspec.Struct):
    logprobs: list[_Position] | None = None
    prompt_eval_count: Count | None = None
    error: Any = None


class OpenAINextToken:
    framing: Framing = "json"

    def __init__(self, completions: Dialect) -> None:
        """`completions` knows how this engine is told which model and LoRA adapter to use."""
        self._completions, self.path = completions, completions.path

    def body(self, request: Request, model: str) -> dict[str, Any]:
        body = self._completions.body(request, model) | {"stream": False, "logprobs": TOP_TOKENS}
        body.pop("stream_options", None)
        return body

    def read(self, event: bytes, reply: Reply) -> str:
        found = msgspec.json.decode(event, type=_Completion)
        if found.error:
            raise stream_error(found.error)
        reply.prompt_tokens = found.usage.prompt_tokens if found.usage else None
        logprobs = found.choices[0].logprobs or _Logprobs()
        by_text = logprobs.top_logprobs[0] if logprobs.top_logprobs else None
        return _conclude(reply, by_text.items() if by_text else _first(logprobs.content))


class OllamaNextToken:
    path = OllamaGenerate.path
    framing: Framing = "json"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return OllamaGenerate().body(request, model) | {"stream": False, "logprobs": True, "top_logprobs": TOP_TOKENS}

    def read(self, event: bytes, reply: Reply) -> str:
        found = msgspec.json.decode(event, type=_Generation)
        if found.error:
            raise stream_error(found.error)
        reply.prompt_tokens = found.prompt_eval_count
        return _conclude(reply, _first(found.logprobs))


def _first(positions: list[_Position] | None) -> list[tuple[str, float]]:
    candidates = positions[0].top_logprobs if positions else None
    return [(candidate.token, candidate.logprob) for candidate in candidates or ()]


def _conclude(reply: Reply, candidates: Iterable[tuple[str, float]]) -> str:
    reply.results = list(candidates)
    if not reply.results:
        raise StreamError("empty", "the reply holds no log probabilities")
    reply.finish_reason, reply.done = "length", True
    return ""
