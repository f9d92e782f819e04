"""Where a worker puts each finished request at once, so that it holds only the open ones."""

from collections.abc import Iterator
from typing import IO, Literal

import msgspec

_LENGTH_BYTES = 4


class Row(msgspec.Struct, array_like=True, gc=False, kw_only=True):
    """A row of the recording, with absolute times. A docstring also covers the bare fields just above it."""

    index: int
    turn: int = 0
    call: int = 0
    """Which conversation of the step, turn and parallel call."""
    conversation_requests: int = 1
    """Requests in its whole conversation."""
    part: str | None = None
    """Which part of a mix."""
    digest: int = 0
    """The request's hash, equal for every entrant."""
    status: Literal["ok", "failed", "cancelled"] = "ok"
    """`ok`, `failed` or `cancelled`."""
    error: str | None = None
    message: str | None = None
    """The kind of failure, and its words."""
    finish_reason: str | None = None
    """The server's reason for stopping."""
    start_ns: int
    sent_ns: int | None = None
    end_ns: int
    """When latency starts, when the request was written, and when it ended."""
    lag_ns: int = 0
    """How late it was written."""
    blind_ns: int = 0
    merged_reads: int = 0
    """The most that a time can be off, and the reads that held several chunks."""
    prompt_tokens_sent: int | None = None
    max_tokens: int = 0
    """Our count of the prompt, and the reply's cap."""
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    """The server's counts."""
    estimated: bool = False
    """Whether `output_tokens` is the tokenizer's count instead."""
    drafted_tokens: int | None = None
    accepted_tokens: int | None = None
    """What speculation guessed and kept."""
    reasoning_chunks: int = 0
    reasoning_tokens: int | None = None
    """How much of the output was reasoning."""
    opened_in_prompt: bool = False
    """Whether reasoning had only a closing tag."""
    held_back: bool = False
    """Whether the reply opened with a tool call or hidden reasoning."""
    streamed_bytes: int | None = None
    """The streamed output's size."""
    chunk_ns: bytes = b""
    """When each chunk arrived.

    Until the recording is written, these are packed 64-bit integers.
    """
    chunk_totals: list[int] | None = None
    """The server's running token count at each."""
    text: str | None = None
    """The reply, for accuracy tasks."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Row).decode


def append_row(spool: IO[bytes], row: Row) -> None:
    packed = _encode(row)
    spool.write(len(packed).to_bytes(_LENGTH_BYTES) + packed)


def read_rows(spool: IO[bytes]) -> Iterator[Row]:
    """Every whole row. A worker that was killed may have left half of its last."""
    spool.seek(0)
    while len(header := spool.read(_LENGTH_BYTES)) == _LENGTH_BYTES:
        length = int.from_bytes(header)
        if len(packed := spool.read(length)) == length:
            yield _decode(packed)
