"""A recording as arrays: each request's latencies and counts, and when its tokens arrived."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deadheat.loadgen.workers.recording import SCHEMA
from deadheat.reports.metrics import LATENCIES, Replies
from deadheat.reports.steps.conversations import begun_in_window, conversation_ms
from deadheat.reports.steps.tokens import TokenCounter

COLUMNS = [name for name in SCHEMA.names if name != "text"]
_NS_PER_MS = 1e6
TURNS_PER_KEY = 1 << 16
_TURNS_PER_CALL = 1 << 10  # A turn's further calls take keys above those of any turn.

REQUEST = np.dtype(
    [
        ("key", "i8"),
        ("turn", "i4"),
        ("digest", "u8"),
        ("part", "O"),
        ("error", "O"),
        ("ok", "?"),
        ("failed", "?"),
        ("estimated", "?"),
        ("in_window", "?"),
        ("pace_unknown", "?"),
        ("start_ns", "i8"),
        ("end_ns", "i8"),
        ("chunks", "i4"),
        ("merged_reads", "i4"),
        # NaN where there is none:
        ("call", "f8"),
        ("conversation_requests", "f8"),
        ("sent_ns", "f8"),
        ("prompt_tokens_sent", "f8"),
        ("prompt_tokens", "f8"),
        ("cached_tokens", "f8"),
        ("max_tokens", "f8"),
        ("output_tokens", "f8"),
        ("unseen_tokens", "f8"),
        ("reasoning_tokens", "f8"),
        ("drafted_tokens", "f8"),
        ("accepted_tokens", "f8"),
        ("tokens_in_window", "f8"),
        *((latency.field, "f8") for latency in LATENCIES.values() if not latency.is_pooled),
        ("lag_ms", "f8"),
        ("blind_ms", "f8"),
    ]
)
RequestArray = NDArray[np.void]


@dataclasses.dataclass(frozen=True)
class Observations:
    requests: RequestArray
    """Every request of the step, in the window or not."""
    gaps_ms: NDArray[np.float32]
    """Of the successful requests that began in the window, request by request."""
    messages: list[str]
    heard_ms: NDArray[np.int64] = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    """Each millisecond of the step in which any request got output, in order. Empty if that is not known."""

    @property
    def gap_counts(self) -> NDArray[np.int32]:
        requests = self.requests
        return np.where(requests["ok"] & requests["in_window"], np.maximum(requests["chunks"] - 1, 0), 0)

    def latencies(self) -> dict[str, NDArray[Any]]:
        """By field, the samples of each latency from the successful requests that began in the window."""
        counted = self.requests["ok"] & self.requests["in_window"]
        return {
            latency.field: known(self.requests[latency.field][counted]) if latency.measure_ns else self.gaps_ms
            for latency in LATENCIES.values()
        } | {"conversation_ms": begun_in_window(self.requests)}

    def only(self, chosen: NDArray[np.bool_]) -> "Observations":
        return Observations(self.requests[chosen], self.gaps_ms[np.repeat(chosen, self.gap_counts)], self.messages)


def known(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values[~np.isnan(values)])


def observe(groups: Iterable[pa.Table], window_ns: tuple[int, int], timed: bool, chunks: int) -> Observations:
    """Works group by group and keeps four bytes a chunk, of which there are at most `chunks`."""
    requests, heard_ms = [np.empty(0, REQUEST)], [np.empty(0, np.int64)]
    messages: dict[str, dict[str, None]] = {}
    gaps_ms, filled = np.empty(chunks, np.float32), 0
    undivided, template_opens_thought = [np.empty(0, bool)], False
    for group in groups:
        found, gaps = _observe_group(group, window_ns, timed)
        requests.append(found)
        template_opens_thought |= any(group["opened_in_prompt"].to_pylist())
        undivided.append((group["finish_reason"].to_numpy() == "length") & (group["reasoning_chunks"].to_numpy() == 0))
        heard_ms.append(_distinct(_flatten(group["chunk_ns"])[0] // int(_NS_PER_MS)))
        gaps_ms[filled : filled + len(gaps)] = gaps
        filled += len(gaps)
        for at in np.flatnonzero(found["failed"] & found["in_window"]):
            if len(of_kind := messages.setdefault(found["error"][at], {})) < 3:
                of_kind[group["message"][at].as_py()] = None
    examples = [text for kind in messages.values() for text in kind]
    every = np.concatenate(requests)
    every["conversation_ms"] = conversation_ms(every, every["key"] // TURNS_PER_KEY)
    if template_opens_thought:  # Then a reply that met its cap before any closing tag never came to its answer.
        for unknown in ("first_answer_ms", "reasoning_tokens"):
            every[unknown][np.concatenate(undivided)] = np.nan
    return Observations(every, gaps_ms[:filled], examples, _distinct(np.concatenate(heard_ms)))


def _distinct(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """As np.unique, which is several times slower on millions of chunks. It sorts `values`."""
    values.sort()
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def _observe_group(group: pa.Table, window_ns: tuple[int, int], timed: bool) -> tuple[RequestArray, NDArray[Any]]:
    def column(name: str) -> NDArray[Any]:
        return np.asarray(group[name].to_numpy())

    found = np.zeros(len(group), REQUEST)
    for name in set(COLUMNS) & set(REQUEST.names or ()):
        found[name] = column(name)
    start, status = found["start_ns"], column("status")
    opens, closes = window_ns
    found["key"] = column("index") * TURNS_PER_KEY + found["turn"]
    found["key"] += np.nan_to_num(found["call"]).astype(np.int64) * _TURNS_PER_CALL
    found["ok"], found["failed"] = status == "ok", status == "failed"
    # A failure counts even if it began in the ramp: a stream may hang from then until after the window.
    hung = found["failed"] & (found["end_ns"] > opens)
    found["in_window"] = ((start >= opens) | hung) & (start < closes) if timed else True
    found["lag_ms"], found["blind_ms"] = column("lag_ns") / _NS_PER_MS, column("blind_ns") / _NS_PER_MS

    times, offsets = _flatten(group["chunk_ns"])
    first, chunks = offsets[:-1], np.diff(offsets)
    found["chunks"] = chunks

    def wait_for(chunk: NDArray[Any] | int) -> NDArray[np.float64]:
        exists = (chunk >= 0) & (chunk < chunks)
        at = np.full(len(found), np.nan)
        at[exists] = times[(first + chunk)[exists]]
        return np.asarray(at - start)

    tokens = TokenCounter(group, found, _flatten(group["chunk_totals"]))
    found["unseen_tokens"], found["reasoning_tokens"] = tokens.unseen, tokens.reasoning
    found["pace_unknown"] = tokens.pace_unknown(wait_for(0), wait_for(chunks - 1))
    paced = np.where(found["pace_unknown"], np.nan, tokens.paced)
    replies = Replies(wait_for, found["end_ns"] - start, chunks, column("reasoning_chunks"), tokens.paced_from, paced)
    for latency in LATENCIES.values():
        if latency.measure_ns:
            found[latency.field] = latency.measure_ns(replies) / _NS_PER_MS

    def chunks_where(mask: NDArray[np.bool_]) -> NDArray[Any]:
        return np.diff(np.searchsorted(np.flatnonzero(mask), offsets))

    arrived = found["output_tokens"]
    if timed:
        streamed = tokens.until(chunks_where(times < closes)) - tokens.until(chunks_where(times < opens))
        # A reply that showed nothing is known to have been written only when it ends.
        arrived = np.where(chunks > 0, streamed, arrived * ((found["end_ns"] >= opens) & (found["end_ns"] < closes)))
    found["tokens_in_window"] = np.where(found["failed"], 0, np.nan_to_num(arrived))

    counted = np.repeat(found["ok"] & found["in_window"], chunks)
    counted[first[chunks > 0]] = False
    return found, np.diff(times)[counted[1:]] / _NS_PER_MS


def _flatten(lists: pa.ChunkedArray) -> tuple[NDArray[Any], NDArray[Any]]:
    whole = lists.chunk(0) if lists.num_chunks == 1 else lists.combine_chunks()
    return whole.values.to_numpy(), whole.offsets.to_numpy()
