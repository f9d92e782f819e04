"""The one interface through which every engine is spoken to. A dialect does no I/O."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Any, Literal, Protocol

import msgspec

from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.thought import leading_thought

Framing = Literal["sse", "ndjson", "json"]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
"""A token count as a server may state it. Any other number makes the event unreadable."""

FAILURE = re.compile(
    r"error|fail|abort|cancel|time[d_ -]*out|deadline|interrupt|terminat|disconnect|insufficient|overload|exhaust"
    r"|unavailable|exception|malformed|internal|crash|rate.?limit|out.of.memory|^oom$",
    re.IGNORECASE,
)
"""In a finish reason or an event's name. Servers make these up, for good ends as well, so no list could be whole."""

_COMPLETED = "completed"
"""The finish reason of a server that says the same of a reply that ended and of one that the cap cut off."""

_MARKUP_TOKENS = 2


class StreamError(Exception):
    """A request failed. Failures are counted by `kind`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message


class Reply:
    """What a stream has said so far. The transport keeps `pieces`; the dialect fills in the rest."""

    __slots__ = (
        "_tagged_length",
        "accepted_tokens",
        "cached_tokens",
        "done",
        "drafted_tokens",
        "finish_reason",
        "held_back",
        "opened_in_prompt",
        "output_tokens",
        "pieces",
        "prompt_tokens",
        "reasoning_pieces",
        "reasoning_tokens",
        "results",
    )

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.reasoning_pieces = 0
        self.prompt_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.output_tokens: int | None = None  # the server's latest total, never a sum of ours
        self.reasoning_tokens: int | None = None  # of the output, by the server's count
        self.drafted_tokens: int | None = None  # guessed ahead by speculation
        self.accepted_tokens: int | None = None  # of those
        self.held_back = False  # it opened with a tool call or a summary, which come some tokens late
        self.opened_in_prompt = False  # its reasoning had only a closing tag
        self._tagged_length = 0
        self.finish_reason: str | None = None
        self.done = False  # the stream said that nothing more will come
        self.results: Sequence[Any] = ()  # a vector or a score for each input, in the inputs' order

    def reasoning(self, text: str) -> str:
        """Mark the piece about to be returned as thought that comes before the answer."""
        if self.reasoning_pieces == len(self.pieces):
            self.reasoning_pieces += 1
        return text

    def finish(self, reason: str | None) -> None:
        """Note why the output ended. Raises StreamError if that is a failure."""
        self.finish_reason = reason
        if reason and FAILURE.search(reason):
            raise StreamError("stream_error", f"the server ended the request with {reason!r}")

    def reason_under(self, cap: int) -> str | None:
        """Why the output ended, given the cap that it was asked to keep."""
        is_cut_off = self.finish_reason == _COMPLETED and (self.output_tokens or len(self.pieces)) >= cap
        return "length" if is_cut_off else self.finish_reason

    def settle(self) -> None:
        """Work out what only the whole reply shows. It is done once, so that it costs a token nothing."""
        if not self.reasoning_pieces and (thought := leading_thought("".join(self.pieces))):
            self._tagged_length, self.opened_in_prompt = thought
            self.reasoning_pieces = bisect_right(list(accumulate(map(len, self.pieces))), thought.length)
        if self._counts_reasoning_apart():
            self.output_tokens = (self.output_tokens or 0) + (self.reasoning_tokens or 0)

    def _counts_reasoning_apart(self) -> bool:
        """Whether the count is too small to hold both the reasoning and the answer, whose every piece is a token."""
        output, reasoning = self.output_tokens or 0, self.reasoning_tokens or 0
        answer = len(self.pieces) - self.reasoning_pieces
        if not reasoning or answer > output or answer + reasoning <= output + _MARKUP_TOKENS:
            return False
        # If the count covers reasoning that was streamed, the gateway has only overstated its share.
        return self.reasoning_pieces < reasoning / 2 or len(self.pieces) > output

    @property
    def answer(self) -> str:
        if self._tagged_length:
            return "".join(self.pieces)[self._tagged_length :]
        return "".join(self.pieces[self.reasoning_pieces :])

    @property
    def kept(self) -> str:
        """What a recording keeps of it, if it keeps anything: its answer, or its results as JSON."""
        return msgspec.json.encode(self.results).decode() if self.results else self.answer


class Dialect(Protocol):
    """Request in, body out; event in, text out. It is pickled on its way to a load worker."""

    @property
    def path(self) -> str: ...

    @property
    def framing(self) -> Framing: ...

    def body(self, request: Request, model: str) -> dict[str, Any]:
        """The JSON body that asks for `request`, as a stream if it generates text."""

    def read(self, event: bytes, reply: Reply) -> str:
        """Note one event's counts in `reply`, and return its generated output: "" if it has none.

        Raises StreamError if the event reports a failure, and ValueError if it cannot be read.
        """
