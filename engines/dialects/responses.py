"""OpenAI's Responses API."""

from collections.abc import Collection, Iterator
from typing import Annotated, Any, ClassVar

import msgspec

from deadheat.engines.dialects.delta import words_in
from deadheat.engines.dialects.errors import stream_error
from deadheat.engines.dialects.thinking import RESPONSES_EFFORT, Switch, switched
from deadheat.engines.dialects.typed_events import ALWAYS_SENT, decoded, schema_format
from deadheat.engines.dialects.usage import Usage
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.dialect import Count, Framing, Reply

RESPONSES_OPTIONS = ("top_p", "parallel_tool_calls", "reasoning_effort", "response_format")
"""Those of chat's that the API itself has a place for."""

_TEXT = "response.output_text.delta"
_THOUGHTS = ("response.reasoning_text.delta", "response.reasoning.delta")
_SUMMARY = "response.reasoning_summary_text.delta"
_OTHER_OUTPUT = ("response.function_call_arguments.delta", "response.refusal.delta")
_ENDS = {"response.completed": "completed", "response.incomplete": "incomplete", "response.failed": "failed"}
_TELLING = tuple(name.encode() for name in (_TEXT, *_THOUGHTS, _SUMMARY, *_OTHER_OUTPUT, *_ENDS))

_Reason = Annotated[str, msgspec.Meta(max_length=200)]


class _Usage(Usage, gc=False):
    input_tokens: Count | None = None
    output_tokens: Count | None = None

    def __post_init__(self) -> None:
        self.prompt_tokens = self.input_tokens or self.prompt_tokens
        self.completion_tokens = self.output_tokens or self.completion_tokens


class _Incomplete(msgspec.Struct, gc=False):
    reason: _Reason | None = None


class _Response(msgspec.Struct, gc=False):
    status: _Reason | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None
    error: Any = None


class _Item(msgspec.Struct, gc=False):
    type: str = ""
    name: str | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    delta: str = ""
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    message: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class Responses:
    path = "/v1/responses"
    framing: Framing = "sse"
    summarises: ClassVar[bool] = True
    """Whether what it calls a summary of its reasoning is one, and so comes later than the tokens that it tells of."""

    def __init__(self, *, options: Collection[str] = RESPONSES_OPTIONS, thinking: Switch = RESPONSES_EFFORT) -> None:
        """`options` are those that the engine heeds, under chat's names. A plan with any other is refused."""
        self._heeded, self._thinking = frozenset({*options, *ALWAYS_SENT}), thinking

    def body(self, request: Request, model: str) -> dict[str, Any]:
        prompt = request.prompt
        body: dict[str, Any] = {
            "model": request.lora or model,
            "input": prompt if isinstance(prompt, str) else [item for message in prompt for item in _items(message)],
            "max_output_tokens": request.max_tokens,
            "temperature": request.temperature,
            "stream": True,
            "store": False,  # Or a host would keep every prompt, which chat does not ask of it.
        }
        if request.ignore_eos:
            body["ignore_eos"] = True
        body.update(_field(name, value) for name, value in request.options.items() if name in self._heeded)
        return switched(body, request, self._thinking)

    def read(self, event: bytes, reply: Reply) -> str:
        found = decoded(_decode, event, _TELLING)
        kind = found.type
        if kind == _TEXT or kind in _OTHER_OUTPUT:
            return found.delta
        if kind in _THOUGHTS or kind == _SUMMARY:
            reply.held_back |= kind == _SUMMARY and self.summarises and not reply.pieces
            return found.delta and reply.reasoning(found.delta)
        if kind == "error" or found.error:
            raise stream_error(found.error or found.message or event)
        if kind == "response.output_item.added" and found.item and found.item.type == "function_call":
            reply.held_back |= not reply.pieces  # A parser says nothing until it has read the call's name.
            return found.item.name or ""
        if kind in _ENDS:
            _end(found.response or _Response(), _ENDS[kind], reply)
        return ""


def _end(response: _Response, named_status: str, reply: Reply) -> None:
    if response.error:
        raise stream_error(response.error)
    if response.usage:
        response.usage.note_in(reply)
    # vLLM ends with response.completed whatever the status.
    status = response.status if named_status == "completed" and response.status else named_status
    reason = response.incomplete_details and response.incomplete_details.reason
    reply.finish("length" if reason in ("max_output_tokens", "max_tokens") else reason or status)
    reply.done = True


def _field(name: str, value: Any) -> tuple[str, Any]:
    match name, value:
        case "reasoning_effort", effort:
            return "reasoning", {"effort": effort}
        case "response_format", dict(wanted):
            return "text", {"format": schema_format(wanted)}
        case "tools", list(tools):
            return name, list(map(_tool, tools))
        case "tool_choice", {"function": {"name": chosen}}:
            return name, {"type": "function", "name": chosen}
    return name, value


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(function := tool.get("function"), dict):
        return tool
    return {"type": "function", "strict": False} | function  # Unless it says so, a tool is strict here and not on chat.


def _items(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Calls and their results are items of their own."""
    role, content, calls = message["role"], message.get("content") or "", message.get("tool_calls", ())
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": words_in(content)}
        return
    if content or not calls:
        said = words_in(content) if isinstance(content, str) or role == "assistant" else list(map(_part, content))
        yield {"type": "message", "role": role, "content": said}
    for call in calls:
        yield {"type": "function_call", "call_id": call["id"]} | call["function"]


def _part(part: dict[str, Any]) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
    return part
