"""Anthropic's Messages API."""

from collections.abc import Collection
from typing import Annotated, Any, ClassVar

import msgspec

from deadheat.engines.dialects.delta import words_in
from deadheat.engines.dialects.errors import stream_error
from deadheat.engines.dialects.thinking import MESSAGES_THINKING, Switch, switched
from deadheat.engines.dialects.typed_events import ALWAYS_SENT, decoded, schema_format
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.dialect import Count, Framing, Reply, StreamError

SAMPLING = ("top_p", "top_k", "stop")
MESSAGES_OPTIONS = (*SAMPLING, "response_format")
"""Those of chat's that the API itself has a place for."""

_TELLING = (b"message_start", b"content_block_start", b"content_block_delta", b"message_delta")
_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_CHAT_REASONS = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
}


class _Usage(msgspec.Struct, gc=False):
    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None

    def note_prompt_in(self, reply: Reply) -> None:
        """`input_tokens` leaves out what was read from a cache or written to one."""
        cached = self.cache_read_input_tokens
        if self.input_tokens is None or (cached is None and reply.cached_tokens):  # It says less than the start did.
            return
        if prompt := self.input_tokens + (cached or 0) + (self.cache_creation_input_tokens or 0):
            reply.prompt_tokens, reply.cached_tokens = prompt, cached


class _Opening(msgspec.Struct, gc=False):
    usage: _Usage | None = None


class _Block(msgspec.Struct, gc=False):
    """A block as it begins, a piece of one, or the end of the message."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    name: str | None = None
    partial_json: str | None = None
    stop_reason: Annotated[str, msgspec.Meta(max_length=200)] | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: _Block | None = None
    content_block: _Block | None = None
    message: _Opening | str | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class Messages:
    path = "/v1/messages"
    framing: Framing = "sse"
    counts_at_the_start: ClassVar[bool] = True
    """Whether the prompt's length in `message_start` is a count, and no guess."""

    def __init__(self, *, options: Collection[str] = MESSAGES_OPTIONS, thinking: Switch = MESSAGES_THINKING) -> None:
        """`options` are those that the engine heeds, under chat's names. A plan with any other is refused."""
        self._heeded, self._thinking = frozenset({*options, *ALWAYS_SENT}), thinking

    def body(self, request: Request, model: str) -> dict[str, Any]:
        history = request.messages
        body: dict[str, Any] = {
            "model": request.lora or model,
            "messages": _turns([message for message in history if message["role"] != "system"]),
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "stream": True,
        }
        if system := [words_in(message["content"]) for message in history if message["role"] == "system"]:
            body["system"] = "\n\n".join(system)
        if request.ignore_eos:
            body["ignore_eos"] = True
        body.update(_field(name, value) for name, value in request.options.items() if name in self._heeded)
        return switched(body, request, self._thinking)

    def read(self, event: bytes, reply: Reply) -> str:
        found = decoded(_decode, event, _TELLING)
        kind = found.type
        if kind in ("content_block_delta", "content_block_start") and (block := found.delta or found.content_block):
            return block.text or _other_output(block, reply)
        if kind == "error" or found.error:
            raise stream_error(found.error or event)
        if kind == "message_start" and self.counts_at_the_start:
            if isinstance(found.message, _Opening) and found.message.usage:
                found.message.usage.note_prompt_in(reply)
        elif kind == "message_delta":
            if found.usage:
                found.usage.note_prompt_in(reply)
                reply.output_tokens = found.usage.output_tokens or reply.output_tokens
            if reason := found.delta and found.delta.stop_reason:
                reply.finish(_CHAT_REASONS.get(reason, reason))
        elif kind == "message_stop":
            if not reply.finish_reason:  # This is how vLLM ends a request that was aborted.
                raise StreamError("stream_error", "the server ended the message with no stop reason")
            reply.done = True
        return ""


def _other_output(block: _Block, reply: Reply) -> str:
    if block.thinking:
        return reply.reasoning(block.thinking)
    if block.type in ("tool_use", "redacted_thinking"):  # Tokens were written before anything shows.
        reply.held_back |= not reply.pieces
    return block.partial_json or block.name or ""


def _field(name: str, value: Any) -> tuple[str, Any]:
    match name, value:
        case "stop", stop:
            return "stop_sequences", [stop] if isinstance(stop, str) else stop
        case "response_format", dict(wanted):
            described = schema_format(wanted)
            return "output_config", {"format": {key: described.get(key) for key in ("type", "schema")}}
        case "tools", list(tools):
            return name, list(map(_tool, tools))
        case "tool_choice", {"function": {"name": chosen}}:
            return name, {"type": "tool", "name": chosen}
        case "tool_choice", str(word):
            return name, {"type": _CHOICES.get(word, word)}
    return name, value


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(function := tool.get("function"), dict):
        return tool
    described = {key: value for key, value in function.items() if key != "parameters"}
    return described | {"input_schema": function.get("parameters") or {"type": "object", "properties": {}}}


def _turns(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The results of one turn's calls go back together, as the user's turn."""
    turns: list[dict[str, Any]] = []
    after_result = False
    for message in history:
        is_result = message["role"] == "tool"
        if not is_result:
            turns.append({"role": message["role"], "content": _content(message)})
        else:
            if not after_result:
                turns.append({"role": "user", "content": []})
            result = {"tool_use_id": message["tool_call_id"], "content": words_in(message["content"])}
            turns[-1]["content"].append({"type": "tool_result"} | result)
        after_result = is_result
    return turns


def _content(message: dict[str, Any]) -> str | list[dict[str, Any]]:
    content, calls = message.get("content") or "", message.get("tool_calls", ())
    if not isinstance(content, str):
        return [*map(_block, content), *map(_call, calls)]
    if not calls:
        return content
    return [*([{"type": "text", "text": content}] if content else []), *map(_call, calls)]


def _block(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:"):
            head, _, data = url.partition(",")
            media_type = head.removeprefix("data:").partition(";")[0]
            return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
        case {"type": "image_url", "image_url": {"url": url}}:
            return {"type": "image", "source": {"type": "url", "url": url}}
    return part


def _call(call: dict[str, Any]) -> dict[str, Any]:
    written = call["function"]["arguments"]
    try:
        arguments = msgspec.json.decode(written, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):  # A model once wrote them, and the API takes only an object.
        arguments = {"arguments": written}
    return {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments}
