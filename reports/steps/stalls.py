"""Finds the times when every stream stood still, and the engine's own rhythm does not explain it.

An engine falls silent of its own accord whenever it reads prompts. So a silence is held against the step's other
silences, with allowance for how much there was to read in each. Times are in milliseconds.

These stalls go unseen:

- one shorter than three times the reading of the longest prompt that was waiting;
- those of a buffered step, or of one replica while the others go on;
- like ones that come more than three times in a step, or twice where each user sends under four requests;
- one that begins while a prompt is waiting, if prefixes are shared, since a cache miss looks the same.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.steps.observations import Observations, RequestArray
from deadheat.reports.store.run import StepRecord
from deadheat.reports.yardsticks import Yardstick

_SHORTEST_STALL_MS = 500
_TIMES_THE_USUAL = 3
_SILENCES_COMPARED = 64
_MOST_STALLS = 3  # What comes more often in one step is a rhythm.
_EDGE = 0.05  # What happens within this share of a silence from either of its ends belongs to that end.
_PROMPT_TOKENS_PER_OUTPUT_TOKEN = 100  # Roughly, in the time that they take.


class _Silence(NamedTuple):
    start: float
    end: float
    work: float
    """The prompt tokens that the engine may have been reading. 0 if it had none to read."""
    finished: float
    """Of those, the prompts whose first tokens ended it. These it surely read."""

    @property
    def length(self) -> float:
        return self.end - self.start


class _Requests:
    """Those that were sent and did not fail. One that hangs until its timeout is an error, and no stall."""

    def __init__(self, requests: RequestArray, yardstick: Yardstick) -> None:
        own = requests[~requests["failed"] & ~np.isnan(requests["sent_ns"])]
        self.sent, self.ended = own["sent_ns"] // 1e6, own["end_ns"] // 1e6
        self.answered = own["chunks"] > 0 if yardstick.streams else own["ok"]
        first_token_ns = np.round(own["start_ns"] + own[yardstick.wait.field] * 1e6)
        self.first_token = np.where(self.answered, first_token_ns // 1e6, self.ended)
        self.last_measured_end = float(self.ended[own["in_window"]].max(initial=0))
        prompt = np.nan_to_num(np.fmax(own["prompt_tokens"], own["prompt_tokens_sent"]))
        # Reasoning that the server hides, or a tool call that it sends whole, is written in silence too.
        unseen = np.nan_to_num(own["output_tokens"] - own["chunks"]).clip(min=0)
        self.work = np.maximum(prompt + unseen * _PROMPT_TOKENS_PER_OUTPUT_TOKEN, 1)

    def open_after(self, times: NDArray[Any]) -> NDArray[Any]:
        began, ended = (np.searchsorted(np.sort(edge), times, side="right") for edge in (self.sent, self.ended))
        return np.asarray(began - ended)

    def silence(self, start: float, end: float) -> _Silence:
        edge = _EDGE * (end - start)
        waiting = (self.sent <= start + edge) & (self.first_token >= end)
        # The rest of a long queue was not being read, though any one of its prompts may have been, in chunks.
        finished = float(self.work[waiting & (self.first_token <= end + edge)].sum())
        if (self.ended == start).any():  # With memory freed, an engine reads again a prompt that it had put aside.
            waiting = (self.sent <= start + edge) & (self.ended >= end)
        return _Silence(start, end, max(finished, float(self.work[waiting].max(initial=0))), finished)


def stalled_share(seen: Observations, record: StepRecord, shares_prefixes: bool, yardstick: Yardstick) -> float:
    """The time lost to stalls, as a share of the window.

    A stall just after the window counts while it holds up requests that began inside, as it is in their latencies.
    """
    if not len(seen.heard_ms) or record.window_ns is None:
        return 0.0
    requests = _Requests(seen.requests, yardstick)
    silences = _longest_silences(requests, seen.heard_ms)
    opens, closes = (edge / 1e6 for edge in record.window_ns)
    until = max(closes, requests.last_measured_end)
    lost_ms = sum(
        max(0, min(silence.end, until) - max(silence.start, opens))
        for silence in silences
        if silence.length >= _SHORTEST_STALL_MS and not _is_explained(silence, silences, requests, shares_prefixes)
    )
    return min(1.0, lost_ms / (closes - opens)) if lost_ms else 0.0


def _longest_silences(requests: _Requests, heard_ms: NDArray[Any]) -> list[_Silence]:
    """Spans with a request open and no output. There are none to weigh unless one is long enough to be a stall."""
    others_open = requests.open_after(requests.sent - 1) > 0
    marks = np.unique(np.concatenate([heard_ms, requests.ended, requests.sent[~others_open]]))
    lengths = np.where(requests.open_after(marks[:-1]) > 0, np.diff(marks), 0)
    if lengths.max(initial=0) < _SHORTEST_STALL_MS:
        return []
    longest = np.argsort(lengths)[::-1][:_SILENCES_COMPARED]
    return [requests.silence(float(marks[at]), float(marks[at + 1])) for at in longest if lengths[at]]


def _is_explained(silence: _Silence, silences: list[_Silence], requests: _Requests, shares_prefixes: bool) -> bool:
    if silence.work and shares_prefixes:  # One miss among cache hits is slow, and not every server says which it was.
        return True
    alike = sorted((_as_if(other, silence) for other in silences if other is not silence), reverse=True)
    # Where each user sent only a request or two, a silence that came twice may be all the rhythm there is to see.
    requests_per_user = len(requests.sent) / requests.open_after(requests.sent).max(initial=1)
    recurrences = int(np.clip(requests_per_user // 2, 1, _MOST_STALLS))
    usual = min(alike[:recurrences], default=silence.length)
    if not ((requests.first_token <= silence.start) & (requests.ended >= silence.end)).any():
        usual = max(usual, _usual_wait(silence, requests))
    return silence.length < _TIMES_THE_USUAL * usual


def _as_if(other: _Silence, silence: _Silence) -> float:
    """How long `other` would have been, with as much to read as in `silence`."""
    if not other.work:
        return other.length
    if not silence.work:  # It may have had something to read that we cannot see, so prefill still counts in part.
        return other.length / 2
    return other.length * max(1, silence.work / (other.finished or other.work))


def _usual_wait(silence: _Silence, requests: _Requests) -> float:
    """With no reply under way, a prompt that is read in chunks makes one silence, as long as its whole TTFT."""
    apart = requests.answered & ((requests.first_token <= silence.start) | (requests.sent >= silence.end))
    waits = (requests.first_token - requests.sent) * np.maximum(1, silence.work / requests.work)
    return float(np.median(waits[apart])) if apart.any() else silence.length
