"""Recognises what a record of a prompt file holds, by its fields."""

from dataclasses import dataclass
from typing import Any

import msgspec

from loadgen.files import cells
from loadgen.files.formats import PLAIN_TEXT
from loadgen.files.messages import from_openai, from_sharegpt
from loadgen.files.record import Record, Unusable, key, keyed, listed, shown
from loadgen.request import Message

_LISTS = ("messages", "conversations", "conversation", "turns")
_TEXTS = ("prompt", "question", "instruction", "query", "input", "text")
_CAPS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
PROMPT_FIELDS = (*_TEXTS, *_LISTS)
ADVICE = "Name the prompt's field with `column` (--column). If it has no header, add one, or save it as .txt."


@dataclass(frozen=True)
class Dialogue:
    layout: str
    messages: list[Message]
    """A reply that the file leaves out has None as its content."""
    cap: int | None
    options: dict[str, Any]


def dialogue_of(record: Record, column: str | None) -> Dialogue:
    batched = isinstance(body := record.get("body"), dict)
    if batched and not (column and record.find([column])):
        record = record._replace(fields=body)
    layout, messages = _messages(record, _prompt_field(record, column), chosen=column is not None)
    system = record.get("system", "system_prompt")
    if isinstance(system, str) and system.strip() and not any(message["role"] == "system" for message in messages):
        messages.insert(0, {"role": "system", "content": system})
    return Dialogue("OpenAI batch requests" if batched else layout, messages, _cap(record), _options(record))


def _prompt_field(record: Record, column: str | None) -> str:
    names = [column] if column else [*_LISTS, *_TEXTS, PLAIN_TEXT]
    if (field := record.find(names)) is None:
        missing = f"`{column}`" if column else "prompt"
        raise record.error(f"there is no {missing} field. The fields are {listed(record.fields)}. {ADVICE}")
    if not column and key(field) in _LISTS and not record.fields[field]:
        return record.find(_TEXTS) or field  # A table has every column in every row, used or not.
    return field


def _messages(record: Record, field: str, chosen: bool) -> tuple[str, list[Message]]:
    value = _nested(record, field) if key(field) in _LISTS else record.fields[field]
    if value is None or value == []:
        raise Unusable("no messages" if key(field) in _LISTS else "an empty prompt")
    if isinstance(value, str):
        layout = "plain text, a prompt to a line" if field == PLAIN_TEXT else f"prompts in `{field}`"
        if not chosen and key(field) == "instruction" and (subject := record.get("input")):
            layout, value = "instructions with their input", f"{value}\n\n{subject}"
        return layout, [{"role": "user", "content": value}]
    if _list_of(str, value) and (chosen or key(field) in _LISTS):
        unanswered = {"role": "assistant", "content": None}
        return "lists of turns", [each for turn in value for each in ({"role": "user", "content": turn}, unanswered)]
    if _list_of(dict, value):
        if all("from" in entry and "value" in entry for entry in map(keyed, value)):
            return "ShareGPT conversations", from_sharegpt(value)
        if all(
            "role" in entry and entry.keys() & {"content", "toolcalls", "functioncall"} for entry in map(keyed, value)
        ):
            return "OpenAI messages", from_openai(value)
    raise record.error(
        f"`{field}` is {shown(value)}. It must be text, or a list of messages "
        "that each have `role` and `content`, or `from` and `value`."
    )


def _cap(record: Record) -> int | None:
    field = record.find(name for name in _CAPS if record.get(name) not in (None, ""))
    if field is None:
        return None
    try:
        return cells.count(record.fields[field])
    except ValueError as error:
        raise record.error(f"{shown(record.fields[field])} in `{field}` {error}") from None


def _options(record: Record) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if tools := _nested(record, "tools") or _nested(record, "functions"):
        if not _list_of(dict, tools):
            raise record.error(f"the tools are {shown(tools)}. They must be a list of JSON objects.")
        options["tools"] = [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]
        if choice := record.get("tool_choice"):
            options["tool_choice"] = _nested(record, "tool_choice") if str(choice).startswith("{") else choice
    if (wanted := _nested(record, "response_format")) and wanted != {"type": "text"}:
        options["response_format"] = wanted
    try:
        msgspec.msgpack.encode(options)  # It must fit the row store.
    except OverflowError:
        raise record.error("a whole number in its tools or response format is over 64 bits. Lower it.") from None
    return options


def _nested(record: Record, field: str) -> Any:
    """A list or an object, which a table can hold only as JSON text."""
    value = record.get(field)
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value) if value.strip() else None
    except msgspec.DecodeError as error:
        raise record.error(f"{shown(value)} in `{field}` is not valid JSON ({error}). Mend it there.") from None


def _list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
