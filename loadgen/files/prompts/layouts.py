"""Recognises what a record of a prompt file holds, by its fields."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from deadheat.loadgen.common.request import Message
from deadheat.loadgen.files.common.fields import Fields
from deadheat.loadgen.files.common.packed_cells import passages_in, unpacked
from deadheat.loadgen.files.common.record import PLAIN_TEXT, Record, Unusable, key, listed, shown
from deadheat.loadgen.files.prompts import picture_places
from deadheat.loadgen.files.prompts.messages import from_openai, from_sharegpt, is_openai, is_sharegpt
from deadheat.loadgen.files.prompts.rows import with_system
from deadheat.loadgen.files.prompts.sampling import Sampling, sampling_of

_LISTS = ("messages", "conversations", "conversation", "turns")
_TEXTS = ("prompt", "question", "instruction", "query", "input", "text")
_SYSTEMS = ("system", "system_prompt", "system_message", "instructions")
_CONTEXTS = ("context", "contexts", "retrievedcontexts", "document", "documents", "passage", "passages")
_HISTORIES = ("history", "chat_history")
_MEDIA = ("audio", "audios", "video", "videos")
_SETTINGS = ("extra_body", "sampling_params", "params", "parameters")
_ROUTES_THAT_GENERATE = ("/completions", "/responses", "/messages")
_REPLY_WORDS = re.compile(
    "answer|response|output|completion|reply|assistant|generat|chosen|rejected|target|label|expected|truth|gold"
    "|solution|explanation|rationale|reasoning|thinking"
)
_REPLY_NAMES = re.compile("references?|summary|highlights|tests?|testlist|patch|testpatch")
_INPUT_WORDS = re.compile("context|document|passage")
PROMPT_FIELDS = (*_TEXTS, *_LISTS)
ADVICE = "Name the prompt's field with `column` (--column). If it has no header, add one, or save it as .txt."


@dataclass(frozen=True)
class Dialogue:
    layout: str
    messages: list[Message]
    """A reply that the file leaves out has None as its content."""
    is_request: bool
    """Whether it was saved as a request, so that even a last message of the assistant's is to be sent."""
    sampling: Sampling
    fields: Fields
    prompt_fields: list[str]


def dialogue_of(record: Record, columns: Sequence[str]) -> Dialogue:
    request = _saved_request(record, columns)
    batched, record = request is not None, request or record
    fields = Fields(_with_settings_lifted(record))
    names = [record.require([column], ADVICE) for column in columns] or _prompt_fields(fields)
    names, pictures = _take_pictures(fields, names, chosen=bool(columns))
    layout, messages = _messages(fields, names, chosen=bool(columns))
    if not any(message["role"] == "user" for message in messages):
        raise Unusable("no user turn")
    if pictures:
        picture_places.place_pictures(messages, pictures)
    if not columns:
        if media := fields.find(*_MEDIA):
            raise Unusable(f"content other than text in `{media}`, which `column` would leave out")
        _refuse_a_second_question(fields, names[0], messages)
        layout, messages = _with_context_and_history(fields, layout, messages)
    for name in _SYSTEMS:
        if _holds_text(fields.peek(name)) and (system := _text(fields, name)) != messages[0]["content"]:
            messages = with_system(messages, system)
    sampling = sampling_of(fields, is_request=batched)
    return Dialogue(
        layout="batch requests" if batched else layout,
        messages=messages,
        is_request=batched or bool(sampling.options.get("continue_final_message")),
        sampling=sampling,
        fields=fields,
        prompt_fields=names,
    )


def replies_among(fields: Fields) -> set[str]:
    """The unread fields that hold a reply, alone or after its prompt."""
    unread, read = fields.unread(), fields.read()
    replies = {name: value for name, value in unread.items() if _is_reply(name, value)}
    return {name for name, value in unread.items() if name in replies or _is_transcript(value, read, replies.values())}


def _is_reply(name: str, value: object) -> bool:
    spelled = key(name)
    if spelled == "choices":  # A logged response has objects there, and a quiz has the text of its options.
        return isinstance(value, list) and isinstance(value[0], dict)
    return bool(_REPLY_NAMES.fullmatch(spelled) or (_REPLY_WORDS.search(spelled) and not _INPUT_WORDS.search(spelled)))


def _is_transcript(text: object, read: list[Any], replies: Iterable[Any]) -> bool:
    """Some training sets repeat the prompt and its reply in one more field."""
    if not isinstance(text, str):
        return False
    has_prompt = any(isinstance(prompt, str) and prompt.strip() in text for prompt in read)
    return has_prompt and any(isinstance(reply, str) and text.rstrip().endswith(reply.strip()) for reply in replies)


def _saved_request(record: Record, columns: Sequence[str]) -> Record | None:
    """The request that a line of a batch file holds."""
    body = record.get("body", "params")
    if not isinstance(body, dict) or record.find(columns):
        return None
    url = record.get("url") if record.find(["body"]) else None
    if url and not str(url).partition("?")[0].rstrip("/").endswith(_ROUTES_THAT_GENERATE):
        raise record.error(
            f"this request is for {shown(url)}, and the workload generates text. "
            "Give a batch file of chat or completions requests, or set `api` (--api) to suit this one."
        )
    request = record._replace(fields=body)
    return request if request.find(columns or PROMPT_FIELDS) else None


def _with_settings_lifted(record: Record) -> Record:
    """Clients keep an engine's own sampling fields in an object of their own."""
    nested = [name for name in _SETTINGS if isinstance(record.fields.get(name), dict)]
    fields = dict(record.fields)
    for name in nested:
        taken = {key(other) for other in (*fields, *PROMPT_FIELDS, *_SYSTEMS, *_CONTEXTS)}
        fields |= {inner: value for inner, value in record.fields[name].items() if key(inner) not in taken}
        fields[name] = {inner: value for inner, value in record.fields[name].items() if key(inner) in taken}
    return record._replace(fields=fields)


def _prompt_fields(fields: Fields) -> list[str]:
    field = fields.find(*_LISTS) or fields.record.require([*PROMPT_FIELDS, PLAIN_TEXT], ADVICE)
    subject = fields.find("input") if key(field) == "instruction" else None
    return [field, subject] if subject else [field]


def _take_pictures(fields: Fields, names: list[str], chosen: bool) -> tuple[list[str], list[object]]:
    """The fields that are left for the text, and the pictures. With `column`, those of the fields that it names."""
    named = [name for name in names if key(name) in map(key, picture_places.FIELDS)]
    if named == names:
        return names, []
    cells = [unpacked(fields.take(name)) for name in (named if chosen else picture_places.FIELDS)]
    pictures = [given for cell in cells if cell for given in picture_places.each_given(cell)]
    return [name for name in names if name not in named], pictures


def _messages(fields: Fields, names: list[str], chosen: bool) -> tuple[str, list[Message]]:
    if len(names) > 1:
        layout = f"prompts made of {listed(names)}" if chosen else "instructions with their input"
        return layout, _joined(fields, names)
    [field] = names
    is_list = key(field) in _LISTS
    value = fields.take_nested(field) if is_list else fields.take(field)
    if value is None or value == []:
        raise Unusable("no messages" if is_list else "an empty prompt")
    if isinstance(value, str):
        layout = "plain text, a prompt to a line" if field == PLAIN_TEXT else f"prompts in `{field}`"
        return layout, [{"role": "user", "content": value}]
    if _list_of(str, value) and (chosen or is_list):
        unanswered = {"role": "assistant", "content": None}
        return "lists of turns", [each for turn in value for each in ({"role": "user", "content": turn}, unanswered)]
    return _conversation(fields, field, value)


def _conversation(fields: Fields, field: str, value: Any) -> tuple[str, list[Message]]:
    if _list_of(dict, value) and all(map(is_sharegpt, value)):
        return "ShareGPT conversations", from_sharegpt(value)
    if _list_of(dict, value) and all(map(is_openai, value)):
        return "OpenAI messages", from_openai(value)
    raise fields.record.error(
        f"`{field}` is {shown(value)}. It must be text, or a list of messages "
        "that each have `role` and `content`, or `from` and `value`."
    )


def _joined(fields: Fields, names: list[str]) -> list[Message]:
    """Text that is named before a conversation leads its first user turn, and text after it is one more turn."""

    def text(some: list[str]) -> str:
        return "\n\n".join(filter(None, (_text(fields, name) for name in some)))

    at = next((at for at, name in enumerate(names) if key(name) in _LISTS), None)
    if at is None:
        return [{"role": "user", "content": text(names)}]
    messages = _messages(fields, [names[at]], chosen=True)[1]
    _lead_with(messages, text(names[:at]))
    return [*messages, {"role": "user", "content": last}] if (last := text(names[at + 1 :])) else messages


def _lead_with(messages: list[Message], text: str) -> None:
    first = next((message for message in messages if message["role"] == "user"), None)
    if text and first and first["content"].strip() and not _is_in(messages, text):
        first["content"] = f"{text}\n\n{first['content']}"


def _is_in(messages: list[Message], text: str) -> bool:
    return any(text.strip() in (message["content"] or "") for message in messages)


def _refuse_a_second_question(fields: Fields, conversation: str, messages: list[Message]) -> None:
    question = fields.find("question", "query")
    answered = key(conversation) in _LISTS and messages[-1]["role"] == "assistant"
    if answered and question and not _is_in(messages, str(fields.peek(question))):
        raise fields.record.error(
            f"`{question}` could be the next turn of `{conversation}`, or only describe it. Set `column` (--column) "
            f'to "{conversation}" to leave it out, or to ["{conversation}", "{question}"] to send it.'
        )


def _with_context_and_history(fields: Fields, layout: str, messages: list[Message]) -> tuple[str, list[Message]]:
    if (field := fields.find(*_CONTEXTS)) and _holds_text(unpacked(fields.peek(field))):
        _lead_with(messages, _text(fields, field))
        layout += f" with `{field}`"
    if len(messages) == 1 and (field := fields.find(*_HISTORIES)) and (history := _history(fields.peek(field))):
        fields.take(field)
        return f"{layout} after `{field}`", [*_conversation(fields, field, history)[1], *messages]
    return layout, messages


def _history(cell: object) -> list[dict[str, Any]]:
    """Messages, or questions and answers in turn. A history of any other shape is left unread."""
    history = unpacked(cell)
    if _list_of(list, history):
        history = [text for pair in history for text in pair]
    if _list_of(str, history) and len(history) % 2 == 0:
        return [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(history)]
    are_messages = _list_of(dict, history) and (all(map(is_openai, history)) or all(map(is_sharegpt, history)))
    return list(history) if are_messages else []


def _holds_text(value: object) -> bool:
    """Ollama's `context`, for one, is a list of token ids."""
    return any(map(_holds_text, value)) if isinstance(value, list) else isinstance(value, str | dict)


def _text(fields: Fields, field: str) -> str:
    value = fields.take(field)
    if key(field) in map(key, (*_CONTEXTS, *_SYSTEMS)) and isinstance(passages := unpacked(value), list):
        value = passages
    return _as_text(value)


def _as_text(value: object) -> str:
    """A passage is its title and its text. Any other object goes whole, as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and (not value or _holds_text(value)):
        return "\n\n".join(map(_as_text, value))
    if isinstance(value, dict) and (passages := passages_in(value, _texts)):
        return "\n\n".join(passages)
    return msgspec.json.encode(value).decode()


def _texts(value: Any) -> list[str]:
    """Of a text or a list of texts. A value of any other kind has none."""
    texts = value if isinstance(value, list) else [value]
    return list(filter(None, texts)) if _list_of(str, texts) else []


def _list_of(kind: type, value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)
