"""One request, in terms that no engine owns."""

from hashlib import blake2b
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

Api = Literal["chat", "completions", "responses", "messages", "embeddings", "rerank"]
Work = Literal["generate", "embed", "rerank"]
Message = dict[str, Any]


class ApiTraits(NamedTuple):
    work: Work
    """What the engine does for a request. Generation is counted in output tokens, and timed token by token. The others
    are counted in inputs and prompt tokens, and timed from end to end."""
    carries_messages: bool
    """Whether a request may hold a history, tools and a response format, which the engine puts in a template."""


APIS: dict[Api, ApiTraits] = {
    "chat": ApiTraits(work="generate", carries_messages=True),
    "completions": ApiTraits(work="generate", carries_messages=False),
    "responses": ApiTraits(work="generate", carries_messages=True),
    "messages": ApiTraits(work="generate", carries_messages=True),
    "embeddings": ApiTraits(work="embed", carries_messages=False),
    "rerank": ApiTraits(work="rerank", carries_messages=False),
}
"""What each API is. How it is spelled on the wire is a matter for each engine's dialect."""

SPECIAL_TOKENS: dict[Work, int] = {"generate": 2, "embed": 2, "rerank": 4}
"""The most that a tokenizer usually puts around a raw text, or around a query and a document."""


class Request(msgspec.Struct, frozen=True, kw_only=True):
    prompt: str | list[Message]
    """Raw text or, on an API that carries messages, a history in the layout of OpenAI's chat."""
    max_tokens: int
    temperature: float = 0.0
    ignore_eos: bool = False
    prompt_tokens: int | None = None
    """Our own count, without the server's template."""
    lora: str | None = None
    options: dict[str, Any] = {}
    """Further chat fields: tools, tool_choice, response_format."""
    think_s: float = 0.0
    """In a conversation, the pause between the previous reply and this request."""
    part: str | None = None
    """In a mix, the workload that this came from."""
    # A field that is UNSET is left out of the digest, which so stays the same from one release to the next.
    inputs: tuple[str, ...] | UnsetType = UNSET
    """The texts to embed, or the documents to rank against the query in `prompt`."""
    pictures: tuple[str, ...] | UnsetType = UNSET
    """A name for each picture in `prompt`, which is equal exactly when the pictures are."""
    thinking: bool | UnsetType = UNSET
    """Whether the model should reason before it answers, if that is not left to the engine."""
    call: int | UnsetType = UNSET
    """From 1, if it is a further call of the same turn as the request before it, and is sent together with that."""

    @property
    def call_number(self) -> int:
        return 0 if self.call is UNSET else self.call

    @property
    def batch(self) -> int:
        """How many results its reply must hold. None at all, if it generates text."""
        return len(self.inputs or ())

    @property
    def messages(self) -> list[Message]:
        return [{"role": "user", "content": self.prompt}] if isinstance(self.prompt, str) else self.prompt

    def digest(self) -> int:
        """Equal for two engines exactly when they were asked the same thing."""
        return int.from_bytes(blake2b(msgspec.msgpack.encode(self.text_only()), digest_size=8).digest())

    def text_only(self) -> "Request":
        """With the pictures' names and places, and not their megabytes, which would hold up the next send."""
        return msgspec.structs.replace(self, prompt=list(map(_text_only, self.messages))) if self.pictures else self


def _text_only(message: Message) -> Message:
    parts = message["content"]
    return message | {"content": [part.get("text") for part in parts]} if isinstance(parts, list) else message
