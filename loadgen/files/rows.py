"""Files as they are once read. Load workers import this, so it must not import the readers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from loadgen.files.reading import Reading
from loadgen.files.store import RowStore
from loadgen.request import Message
from loadgen.schedule import Arrivals

MARKER_TOKENS = 7  # Six words and a full stop.
BLOCK_TOKENS = 512  # What each of Mooncake's hash_ids stands for.


class Turn(msgspec.Struct, array_like=True):
    end: int
    """This request is the row's messages up to here."""
    tokens: int
    """Without the marker or made-up replies."""


class PromptRow(msgspec.Struct, array_like=True):
    messages: list[Message]
    """A reply to be made up has None as its content."""
    turns: list[Turn]
    cap: int | None
    options: dict[str, Any]

    @property
    def is_plain(self) -> bool:
        return len(self.messages) == 1 and not self.options

    @property
    def uses_tools(self) -> bool:
        return "tools" in self.options or any("tool_calls" in message for message in self.messages)


@dataclass(frozen=True)
class PromptFile:
    rows: RowStore[PromptRow]
    reading: Reading
    features: set[str]
    """What an engine must support to take these rows: "tools", "json_schema"."""


class TraceRow(msgspec.Struct, array_like=True):
    at_us: int
    prompt_tokens: int
    output_tokens: int
    blocks: list[int]


@dataclass(frozen=True)
class Trace:
    rows: RowStore[TraceRow]
    """In order of time, the first at 0."""
    reading: Reading
    duration_s: float
    busiest_second: int
    shares_prefixes: bool

    def arrivals(self, speed: float) -> Arrivals:
        return _Replay(self, speed)


@dataclass(frozen=True)
class _Replay:
    trace: Trace
    speed: float

    @property
    def peak_rate(self) -> float:
        # Slowing down does not part rows that have the same time.
        return min(self.trace.busiest_second * max(self.speed, 1), len(self.trace.rows))

    def __iter__(self) -> Iterator[float]:
        return (row.at_us / 1e6 / self.speed for row in self.trace.rows)
