"""Which of a reply's tokens had been written by each of its chunks. Not every token is streamed as it is written.

Reasoning that is counted but hidden is taken to arrive with the first chunk, so TPOT is that of the answer. A reply has
no TPOT if a tool call was held back with no running totals, if reasoning was summarised and not counted, or if the
count is far more than the text explains. A smaller share that is hidden with no word cannot be seen.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

EMPTY_THOUGHT_TOKENS = 5  # Two tags, and the line breaks around them.
_MARKUP_TOKENS = 2  # A pair of tags, or an end token: counted, but in no chunk.
_SUMMARY_THINNER_BY = 1.25
_BYTES_PER_TOKEN = 4
_DENSEST_TEXT = 1.5  # times the usual tokens to a byte


class TokenCounter:
    """For each request of a group: the server's running totals or, without them, its count spread over the chunks."""

    def __init__(self, group: pa.Table, found: NDArray[np.void], totals: tuple[NDArray[Any], NDArray[Any]]) -> None:
        self._found, self._output, self._chunks = found, found["output_tokens"], found["chunks"]
        self._bytes = group["streamed_bytes"].to_numpy()
        self._thoughts = group["reasoning_chunks"].to_numpy()
        self._held_back = group["held_back"].fill_null(False).to_numpy()
        self._reasoning = np.fmin(np.nan_to_num(group["reasoning_tokens"].to_numpy()), self._output)

        unstreamed = np.nan_to_num(self._output - self._chunks).clip(min=0)
        hidden = np.where(self._thoughts == 0, np.minimum(self._reasoning, unstreamed), 0)
        summarised = self._is_summarised()
        self._totals, offsets = totals
        self._first_total, last_total = offsets[:-1], np.zeros(len(found))
        self._has_totals = np.diff(offsets) > 0
        last_total[self._has_totals] = self._totals[offsets[1:][self._has_totals] - 1]
        # Totals that begin below the reasoning which came before them do not count it.
        stated = np.flatnonzero(self._has_totals)
        self._has_totals[stated] = self._totals[self._first_total[stated]] >= hidden[stated]
        summarised &= ~self._has_totals

        self.paced_from = np.where(summarised, self._thoughts, 0)
        """The first chunk from which tokens came as they were written."""
        self._before = np.where(summarised, self._reasoning, hidden)
        self.unseen = (self._before - self.paced_from).clip(min=0)
        """Reasoning that the server counted and did not stream."""
        paced = np.where(self._has_totals, last_total, self._output) - self.until(self.paced_from + 1)
        self.paced = np.where((paced > 0) & (self._chunks > self.paced_from + 1), paced, np.nan)
        """The tokens after that chunk, up to the last one."""

    @property
    def reasoning(self) -> NDArray[np.float64]:
        """The tokens of reasoning: the server's count or, as most give none, their chunks' share of the output."""
        by_chunks = self._output * self._thoughts / np.maximum(self._chunks, 1)
        return np.asarray(np.where(self._reasoning > 0, self._reasoning, by_chunks))

    def until(self, count: NDArray[Any]) -> NDArray[np.float64]:
        """The tokens written by the time of the `count`th chunk."""
        count, skipped = np.minimum(count, self._chunks), self.paced_from
        spread = (self._output - self._before) * (count - skipped) / np.maximum(self._chunks - skipped, 1)
        tokens = np.where(count > skipped, self._before + spread, self._before * count / np.maximum(skipped, 1))
        stated = self._has_totals & (count > 0) & (count < self._chunks)
        tokens[stated] = self._totals[(self._first_total + count - 1)[stated]]
        return np.asarray(tokens)

    def pace_unknown(self, first_ns: NDArray[Any], last_ns: NDArray[Any]) -> NDArray[np.bool_]:
        """Where tokens were written out of sight, and the reply does not say when or how many."""
        visible = self._output - self._before
        chunks = self._chunks - self.paced_from
        late = self._held_back & (self.paced_from == 0)
        # An estimate is of the text alone, so it cannot show that none were held back.
        came_late = late & ((visible > chunks + _MARKUP_TOKENS) | (self._found["estimated"] & (self._thoughts > 0)))

        # With no word of reasoning: far more tokens than the text holds, after a wait long enough to write them.
        shown = np.maximum(self._chunks, self._bytes / _BYTES_PER_TOKEN).clip(min=1)
        waited = first_ns > (visible - shown) * (last_ns - first_ns) / shown / 2
        unexplained = (visible > _DENSEST_TEXT * shown + 2 * _MARKUP_TOKENS) & waited & (chunks > 1)

        nothing_to_time = (chunks < 2) & ((self.unseen > 0) | (self._chunks == 0) & (self._output != 0))
        return np.asarray(self._found["ok"] & ~self._has_totals & (came_late | unexplained | nothing_to_time))

    def _is_summarised(self) -> NDArray[np.bool_]:
        """Reasoning in far fewer chunks than the answer's own tokens to a chunk would make."""
        answer_chunks = self._chunks - self._thoughts
        per_chunk = np.where(answer_chunks > 0, (self._output - self._reasoning) / np.maximum(answer_chunks, 1), 1)
        thin = self._reasoning > _SUMMARY_THINNER_BY * self._thoughts * per_chunk + _MARKUP_TOKENS
        summarised: NDArray[np.bool_] = (self._thoughts > 0) & (self._reasoning > 0) & (thin | self._held_back)
        return summarised
