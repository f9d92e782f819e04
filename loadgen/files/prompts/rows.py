"""A prompt file once it is read. Load workers import this, so it must not import the readers."""

from dataclasses import dataclass
from typing import Any, TypedDict

import msgspec

from deadheat.loadgen.common.pictures import Pictures
from deadheat.loadgen.common.request import Message
from deadheat.loadgen.files.common.reading import Reading
from deadheat.loadgen.files.common.store import RowStore

MARKER_TOKENS = 7  # Six words and a full stop.
PICTURES = "pictures"
"""The key under which a message lists its pictures, until a request is made of it."""


class Picture(TypedDict):
    before_end: int
    """How many characters of the message's text follow it."""
    name: str
    width: int
    height: int
    head: str
    tail: str
    """Its data URL is the head, a stamp and the tail. One that is sent untouched is all head."""


class Turn(msgspec.Struct, array_like=True):
    end: int
    """This request is the row's messages up to here."""
    tokens: int
    """The count leaves out the marker and made-up replies."""


class PromptRow(msgspec.Struct, array_like=True):
    messages: list[Message]
    """A reply to be made up has None as its content."""
    turns: list[Turn]
    cap: int | None
    is_length: bool
    """Whether the reply should run to its cap, as it should to a stated or recorded length."""
    temperature: float | None
    options: dict[str, Any]

    @property
    def is_one_text(self) -> bool:
        return len(self.messages) == 1 and self.messages[0].keys() == {"role", "content"}

    @property
    def length_depends_on_template(self) -> bool:
        """Each chat template writes out tools and earlier reasoning in its own way, or leaves them out."""
        return "tools" in self.options or any(
            "tool_calls" in message or "reasoning_content" in message for message in self.messages
        )


class InputRow(msgspec.Struct, array_like=True):
    query: str
    """Empty for a text to embed."""
    texts: list[str]
    tokens: int
    """The query counts once for each text. The marker is left out."""


@dataclass(frozen=True, kw_only=True)
class PromptFile:
    rows: RowStore[PromptRow]
    reading: Reading
    system: str | None
    """The user's own system prompt, which goes ahead of every row."""
    features: set[str]
    """What an engine must support to take these rows: "tools", "json_schema"."""
    options: set[str]
    """The further fields that their requests have."""
    rows_with_caps: int
    rows_with_lengths: int
    highest_temperature: float | None
    notes: list[str]
    pictures: dict[Pictures, int]
    """Those of the rows with the most pictures and with the largest, each with the row's other tokens."""


def with_system(messages: list[Message], system: str | None) -> list[Message]:
    """Many chat templates take only one system message, so a second is joined to the first."""
    if not system:
        return messages
    first, *rest = messages
    if first["role"] != "system":
        return [{"role": "system", "content": system}, *messages]
    return [first | {"content": f"{system}\n\n{first['content']}"}, *rest]
