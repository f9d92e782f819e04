"""The recording of a step: one Parquet row a request, with times and counts and no metric.

Times are nanoseconds on a monotonic clock, from the step's origin.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deadheat.loadgen.common.tokenizer import Tokenizer
from deadheat.loadgen.workers.spool import Row

SCHEMA = pa.schema(
    {
        "index": pa.int64(),
        "turn": pa.int32(),
        "call": pa.int32(),
        "conversation_requests": pa.int32(),
        "part": pa.string(),
        "digest": pa.uint64(),
        "status": pa.string(),
        "error": pa.string(),
        "message": pa.string(),
        "finish_reason": pa.string(),
        "start_ns": pa.int64(),
        "sent_ns": pa.int64(),
        "end_ns": pa.int64(),
        "lag_ns": pa.int64(),
        "blind_ns": pa.int64(),
        "merged_reads": pa.int32(),
        "prompt_tokens_sent": pa.int32(),
        "max_tokens": pa.int32(),
        "prompt_tokens": pa.int32(),
        "cached_tokens": pa.int32(),
        "output_tokens": pa.int32(),
        "estimated": pa.bool_(),
        "drafted_tokens": pa.int32(),
        "accepted_tokens": pa.int32(),
        "reasoning_chunks": pa.int32(),
        "reasoning_tokens": pa.int32(),
        "opened_in_prompt": pa.bool_(),
        "held_back": pa.bool_(),
        "streamed_bytes": pa.int32(),
        "chunk_ns": pa.list_(pa.int64()),
        "chunk_totals": pa.list_(pa.int32()),
        "text": pa.string(),
    }
)
_LATER_COLUMNS = (  # Older files lack them.
    *("reasoning_tokens", "opened_in_prompt", "held_back", "streamed_bytes"),
    *("call", "conversation_requests", "drafted_tokens", "accepted_tokens"),
)
_GROUP_ROWS = 512
_MESSAGE_CHARACTERS = 600


class Clock(msgspec.Struct, kw_only=True):
    """The clock of a load worker on a cluster, against the one that placed the window."""

    node: str
    offset_ns: int
    """How far ahead it was, just before the step. This is taken off all its times, so latencies are its own."""
    error_ns: int
    """The most that the offset can be out: half the quickest round trip."""
    drift_ns: int | None = None
    """How much the offset had grown just after the step."""


class ClientReport(msgspec.Struct, kw_only=True):
    """What the load generator saw of itself during a step."""

    workers: int = 1
    cpu_share: float | None = None
    kernel_stamps: bool = True
    io_uring: bool = False
    clock_steps: int = 0
    clocks: list[Clock] = []


def write_recording(
    path: Path,
    rows: Iterable[Row],
    origin_ns: int,
    *,
    tokenizer: Tokenizer,
    redact: Callable[[str], str],
    redact_reply: Callable[[str], str] = str,
    keep_text: bool = False,
) -> None:
    """Write the rows in groups, so that memory does not grow with the step."""
    unfinished = path.with_suffix(".tmp")
    try:
        with pq.ParquetWriter(
            unfinished,
            SCHEMA,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            column_encoding={"chunk_ns.list.element": "DELTA_BINARY_PACKED"},
        ) as writer:
            remaining = iter(rows)
            while group := list(itertools.islice(remaining, _GROUP_ROWS)):
                for row in group:
                    if row.status == "ok" and row.output_tokens is None and row.chunk_ns:
                        row.output_tokens, row.estimated = tokenizer.count(row.text or ""), True
                    row.message = row.message and redact(row.message)[:_MESSAGE_CHARACTERS]
                    row.text = redact_reply(row.text) if keep_text and row.text is not None else None
                writer.write_table(_table(group, origin_ns))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def read_recording(path: Path, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(path).read(columns, use_threads=False)


def read_groups(path: Path, columns: list[str]) -> Iterator[pa.Table]:
    """The recording a few hundred requests at a time."""
    file = pq.ParquetFile(path)
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, columns, use_threads=False)
        for name in set(columns).intersection(_LATER_COLUMNS).difference(table.column_names):
            table = table.append_column(SCHEMA.field(name), pa.nulls(len(table), SCHEMA.field(name).type))
        yield table


def count_chunks(path: Path) -> int:
    """An upper bound, from the file's footer alone."""
    footer = pq.read_metadata(path)
    column = footer.schema.to_arrow_schema().names.index("chunk_ns")
    return sum(footer.row_group(group).column(column).num_values for group in range(footer.num_row_groups))


def _table(rows: list[Row], origin_ns: int) -> pa.Table:
    columns = dict(zip(Row.__struct_fields__, zip(*map(msgspec.structs.astuple, rows), strict=True), strict=True))
    for name in ("start_ns", "sent_ns", "end_ns"):
        columns[name] = tuple(None if at is None else at - origin_ns for at in columns[name])
    chunks = columns["chunk_ns"]
    offsets = np.cumsum([0, *map(len, chunks)], dtype=np.int32) // 8
    times = np.frombuffer(b"".join(chunks), np.int64) - origin_ns
    return pa.table(columns | {"chunk_ns": pa.ListArray.from_arrays(offsets, times)}, schema=SCHEMA)
