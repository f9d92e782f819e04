"""Turns a file's messages into ones that OpenAI's chat API, and the templates behind it, accept."""

from collections import defaultdict
from itertools import groupby
from typing import Any

import msgspec

from deadheat.loadgen.common.request import Message
from deadheat.loadgen.files.common.record import Unusable, key, keyed
from deadheat.loadgen.files.prompts.picture_places import Place, each_given, given_in, is_picture
from deadheat.loadgen.files.prompts.rows import PICTURES

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "functioncall"], "assistant"),
    **dict.fromkeys(["tool", "function", "observation"], "tool"),
}


def is_sharegpt(entry: dict[str, Any]) -> bool:
    return {"from", "value"} <= keyed(entry).keys()


def is_openai(entry: dict[str, Any]) -> bool:
    names = keyed(entry).keys()
    is_message = "role" in names and not names.isdisjoint({"content", "toolcalls", "functioncall"})
    return is_message or entry.get("type") in ("function_call", "function_call_output", "reasoning")


def from_openai(entries: list[dict[str, Any]]) -> list[Message]:
    """In the order written, since these may be the very requests of an application."""
    messages: list[Message] = []
    for entry in map(keyed, entries):
        match entry.get("type"):  # The Responses API gives calls and their results entries of their own.
            case "function_call":
                _add_calls(messages, _calls(entry | {"id": entry.get("callid")}))
            case "function_call_output":
                messages.append(_result(entry.get("output"), entry.get("callid")))
            case "reasoning":
                pass  # Only its host can read it.
            case _:
                messages += _chat_messages(entry)
    return _with_call_ids(messages)


def _chat_messages(entry: dict[str, Any]) -> list[Message]:
    """Anthropic's layout keeps calls, results and reasoning among the blocks of a message's content."""
    content = entry.get("content")
    blocks = defaultdict(list)
    for block in content if isinstance(content, list) else ():
        kind = block.get("type") if isinstance(block, dict) else None
        blocks[kind if kind in ("tool_use", "tool_result", "thinking") else "text"].append(block)
    text, pictures = _text_and_pictures(blocks["text"]) if isinstance(content, list) else (text_of(content), [])
    pictures[:0] = [Place(len(text), given) for given in each_given(entry.get("images") or [])]  # Ollama's layout
    results = [_result(block.get("content"), block.get("tool_use_id")) for block in blocks["tool_result"]]
    if results and not (text or pictures):
        return results

    message: Message = {"role": _role(entry.get("role")), "content": text}
    if pictures and message["role"] != "user":
        raise Unusable("a picture in a message that is not the user's")
    calls = entry.get("toolcalls") or entry.get("functioncall") or blocks["tool_use"]
    thoughts = "\n".join(text_of(block.get("thinking")) for block in blocks["thinking"])
    given = {
        "tool_calls": calls and _calls(calls),
        "tool_call_id": str(entry.get("toolcallid") or ""),
        "name": entry.get("name"),
        "reasoning_content": text_of(entry.get("reasoningcontent") or entry.get("reasoning") or thoughts),
        PICTURES: pictures,
    }
    return [*results, message | {name: value for name, value in given.items() if value}]


def _text_and_pictures(blocks: list[Any]) -> tuple[str, list[Place]]:
    text, found = "", []
    for are_pictures, run in groupby(blocks, is_picture):
        if are_pictures:
            found += [(len(text), given_in(block)) for block in run]
        else:
            text += text_of(list(run))
    return text, [Place(len(text) - at, given) for at, given in found]


def _result(content: object, call_id: object) -> Message:
    return {"role": "tool", "content": text_of(content)} | ({"tool_call_id": str(call_id)} if call_id else {})


def _add_calls(messages: list[Message], calls: list[dict[str, Any]]) -> None:
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": ""})
    messages[-1].setdefault("tool_calls", []).extend(calls)


def from_sharegpt(entries: list[dict[str, Any]]) -> list[Message]:
    """Many were cut from the middle of a chat, but many templates insist that the user begins and turns alternate."""
    messages: list[Message] = []
    begun = False
    for entry in map(keyed, entries):
        role, text = _role(entry.get("from")), text_of(entry.get("value"))
        begun = begun or role == "user"
        if not begun and role != "system":
            continue
        last = messages[-1] if messages else {}
        if key(entry["from"]) == "functioncall":
            _add_calls(messages, _calls(text))
        elif role == last.get("role") != "tool":
            last["content"] += f"\n\n{text}"
        else:
            messages.append({"role": role, "content": text})
    return _with_call_ids(messages)


def _role(speaker: object) -> str:
    if role := _ROLES.get(key(str(speaker))):
        return role
    raise Unusable("a speaker other than system, user, assistant or tool")


def text_of(content: object) -> str:
    """Text, or a list of blocks of text."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("text") is not None for part in content):
        return "\n".join(text_of(part["text"]) for part in content)
    raise Unusable("content other than text")


def _calls(written: Any) -> list[dict[str, Any]]:
    try:
        written = msgspec.json.decode(written) if isinstance(written, str) else written
        return [_call(call) for call in (written if isinstance(written, list) else [written])]
    except (msgspec.DecodeError, AttributeError, KeyError, TypeError):
        raise Unusable("a tool call that is not JSON with a name") from None


def _call(written: dict[str, Any]) -> dict[str, Any]:
    function = written.get("function") or written
    arguments = function.get("arguments") or function.get("input") or {}
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    return {
        "id": str(written.get("id") or ""),
        "type": "function",
        "function": {"name": function["name"], "arguments": arguments},
    }


def _with_call_ids(messages: list[Message]) -> list[Message]:
    """Where the file gives no ids, results answer calls in order."""
    waiting: list[str] = []
    made = 0
    for message in messages:
        if "tool_calls" in message:
            for call in message["tool_calls"]:
                made += 1
                call["id"] = call["id"] or f"call{made:05}"  # Mistral's templates take only nine letters and digits.
            waiting = [call["id"] for call in message["tool_calls"]]
        elif message["role"] == "tool":
            if not waiting or message.setdefault("tool_call_id", waiting[0]) not in waiting:
                raise Unusable("a tool's result with no call before it")
            waiting.remove(message["tool_call_id"])
    return messages
