"""Where a worker puts each finished request at once, so that it holds only the open ones."""

from collections.abc import Iterator
from typing import IO, Literal

import msgspec

_LENGTH_BYTES = 4


class Row(msgspec.Struct, array_like=True, gc=False, kw_only=True):
    """A row of the recording, with absolute times. docs/reference/run-folder.md explains the columns."""

    index: int
    turn: int = 0
    call: int = 0
    conversation_requests: int = 1
    part: str | None = None
    digest: int = 0
    status: Literal["ok", "failed", "cancelled"] = "ok"
    error: str | None = None
    message: str | None = None
    finish_reason: str | None = None
    start_ns: int
    sent_ns: int | None = None
    end_ns: int
    lag_ns: int = 0
    blind_ns: int = 0
    merged_reads: int = 0
    prompt_tokens_sent: int | None = None
    max_tokens: int = 0
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    estimated: bool = False
    drafted_tokens: int | None = None
    accepted_tokens: int | None = None
    reasoning_chunks: int = 0
    reasoning_tokens: int | None = None
    opened_in_prompt: bool = False
    held_back: bool = False
    streamed_bytes: int | None = None
    chunk_ns: bytes = b""
    """Packed 64-bit integers."""
    chunk_totals: list[int] | None = None
    text: str | None = None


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
