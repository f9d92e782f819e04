"""OpenAI's chat and completions streams, in all the variations that engines send."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec

from deadheat.engines.dialects.delta import Delta
from deadheat.engines.dialects.errors import stream_error
from deadheat.engines.dialects.thinking import Switch, switched
from deadheat.engines.dialects.usage import Usage
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.dialect import Count, Framing, Reply

_Reason = Annotated[str, msgspec.Meta(max_length=200)]
_ALWAYS_SENT = ("tools", "tool_choice", "response_format")


class _Choice(msgspec.Struct, gc=False):
    delta: Delta | None = None
    finish_reason: _Reason | None = None
    text: str | None = None
    native_finish_reason: _Reason | None = None  # A gateway's own may be a mere "stop".
    usage: Usage | None = None
    error: Any = None


class _Timings(msgspec.Struct, gc=False):
    cache_n: Count | None = None
    draft_n: Count | None = None
    draft_n_accepted: Count | None = None

    def note_in(self, reply: Reply) -> None:
        if reply.cached_tokens is None:  # Older llama.cpp has its cache hits only here.
            reply.cached_tokens = self.cache_n
        if self.draft_n:
            reply.drafted_tokens, reply.accepted_tokens = self.draft_n, self.draft_n_accepted


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    timings: _Timings | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class _OpenAI:
    framing: Framing = "sse"
    _heeded: Collection[str] | None = None
    _running_totals = False
    _thinking: Switch | None = None

    def __init__(
        self, *, options: Collection[str] | None = None, running_totals: bool = False, thinking: Switch | None = None
    ) -> None:
        """`options` are the sampling fields that the engine heeds, if not all. A plan with any other is refused.

        `running_totals` asks for a count in every chunk, which is vLLM's extension. `thinking` holds the fields
        that turn reasoning on and off on chat, if the engine has any.
        """
        self._heeded = None if options is None else frozenset({*options, *_ALWAYS_SENT})
        self._running_totals, self._thinking = running_totals, thinking

    def read(self, event: bytes, reply: Reply) -> str:
        try:
            chunk = _decode(event)
        except msgspec.DecodeError:
            if event.strip() != b"[DONE]":
                raise
            reply.done = True
            return ""
        if chunk.error:
            raise stream_error(chunk.error)
        if chunk.usage:
            chunk.usage.note_in(reply)
        if chunk.timings:
            chunk.timings.note_in(reply)
        if not chunk.choices:
            if not chunk.usage:
                _raise_if_error(msgspec.json.decode(event))
            return ""
        choice = chunk.choices[0]
        if choice.error:
            raise stream_error(choice.error)
        if choice.finish_reason:
            reply.finish(choice.native_finish_reason)
            reply.finish(choice.finish_reason)
            if choice.usage:
                choice.usage.note_in(reply)
        if not (delta := choice.delta):
            return choice.text or ""
        content = delta.content
        return content if content and type(content) is str else delta.other_output(reply)

    def _options(self, request: Request, model: str) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": request.lora or model,
            "max_tokens": request.max_tokens,  # Not max_completion_tokens, which Ollama ignores.
            "temperature": request.temperature,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self._running_totals:
            body["stream_options"]["continuous_usage_stats"] = True
        if request.ignore_eos:
            body["ignore_eos"] = True
        heeded = self._heeded
        return body | {name: value for name, value in request.options.items() if heeded is None or name in heeded}


class OpenAIChat(_OpenAI):
    path = "/v1/chat/completions"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return switched(self._options(request, model) | {"messages": request.messages}, request, self._thinking)


class OpenAICompletions(_OpenAI):
    path = "/v1/completions"

    def body(self, request: Request, model: str) -> dict[str, Any]:
        return self._options(request, model) | {"prompt": request.prompt}


def _raise_if_error(event: dict[str, Any]) -> None:
    """An error that has no `error` field puts its own at the top, as older vLLM and SGLang, and web frameworks, do."""
    marks = [event.get(name) for name in ("object", "type", "status", "code", "status_code")]
    if any(
        "error" in mark.lower() if isinstance(mark, str) else isinstance(mark, int) and mark >= 400 for mark in marks
    ):
        raise stream_error(event)
    if said := event.get("detail") or event.get("errors") or event.get("error_message") or event.get("error_msg"):
        raise stream_error(said)
