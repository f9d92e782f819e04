"""What one recorded step can teach a timing model.

Between two tokens of a stream, the engine ran that stream's iterations, wrote every other stream's tokens, read their
context and prefilled each prompt whose first token came meanwhile. Those amounts can be counted from the client's
side, so each such stretch is one linear equation in the engine's costs.
"""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from deadheat.reports.metrics import Array, metric_at
from deadheat.reports.prediction.figures import PATHS, THROUGHPUT, Figures, closed_loop, whole
from deadheat.reports.prediction.simulator import Conversation, Turn, simulate
from deadheat.reports.steps.observations import TURNS_PER_KEY, RequestArray, known
from deadheat.reports.store.run import StepRecord
from deadheat.reports.store.summary import Step
from deadheat.reports.store.timing import Costs

COLUMNS = ["index", "turn", "start_ns", "chunk_ns"]
FIELDS = [
    *("key", "ok", "failed", "in_window", "start_ns", "end_ns", "chunks", "ttft_ms", "tpot_ms", "e2e_ms"),
    *("prompt_tokens", "prompt_tokens_sent", "cached_tokens", "output_tokens", "max_tokens"),
]
"""A sample is taken from those columns of a recording, and these fields of its requests."""
WORK = ("iteration_ms", "sequence_ms", "context_token_ms", "prompt_token_ms", "prompt_ms", "request_ms")
"""The cost that each amount of an equation is multiplied by."""
_LIVES, _TOKENS = 1.6, (60_000, 2_000_000)
"""A step is read until its batch has been replaced so many times, within these bounds. The rest would say no more."""
_MOST_STREAMS, _STRETCHES_A_STREAM, _SHORTEST_STRETCH = 100, 12, 4
_MOST_REPLAYED, _REPLAYED_IN_A_LOOP = 1500, 200
_MOST_GAPS = 20_000
_PAUSE_ITERATIONS = 2.5
_NS_PER_MS = 1e6


@dataclass(frozen=True, kw_only=True)
class Sample:
    step: Step
    is_timed: bool
    window_ms: tuple[float, float]
    conversations: list[Conversation]
    arrivals_ms: list[float]
    measured: dict[str, float | None]
    """The figures of the step, or of the part of it that those conversations are."""
    stretches: Array
    """A row for each equation: the amounts of WORK, and then the milliseconds that they took."""
    lone_prefills: Array
    """The same, for first tokens that no other request stood in the way of."""
    most_sequences: int
    most_context: int
    has_pauses: bool
    """Whether streams stood still while others ran. The engine then redid work that no client can count."""

    @cached_property
    def mean_prompt(self) -> float:
        return float(np.mean([turn.prompt for conversation in self.conversations for turn in conversation]))

    @property
    def mean_output(self) -> float:
        return float(np.mean([turn.output for conversation in self.conversations for turn in conversation]))

    @property
    def traffic_key(self) -> Hashable:
        """Steps with the same key replay alike: one load of one workload's closed loop, in several rounds."""
        step = self.step
        return (step.workload, step.load) if step.load.is_closed and step.role != "timing" else step.id

    def errors(self, figures: Figures) -> dict[str, float]:
        """For each field, the logarithm of what a replay expects of the step over what was measured."""
        expected = {path: figures.latency_ms(*latency) for path, latency in PATHS.items()}
        if self.step.load.is_closed:  # Otherwise the throughput is the traffic's.
            expected[THROUGHPUT] = figures.output_tokens_per_s
        pairs = {path: (value, self.measured.get(path)) for path, value in expected.items()}
        return {path: math.log(value / measured) for path, (value, measured) in pairs.items() if value and measured}

    def replay(self, costs: Costs) -> Figures:
        """The same step, against a model. It takes the recording's lengths and arrivals, and none of its latencies."""
        conversations, users = self.conversations, int(self.step.load.users)
        if users and self.is_timed:
            return closed_loop(costs, conversations, users, _REPLAYED_IN_A_LOOP)
        if users:
            return whole(simulate(costs, conversations, len(conversations), users=users, in_waves=True))
        played = simulate(costs, conversations, len(conversations), arrivals_ms=self.arrivals_ms)
        return Figures(played, self.window_ms) if self.is_timed else whole(played)


def crowd(step: Step) -> float:
    """The users of a closed loop, or else the mean number of requests that were open."""
    return step.load.users or (step.requests_per_s or 0) * (step.e2e_ms.mean or 0) / 1000


def take_sample(step: Step, record: StepRecord, requests: RequestArray, groups: Iterable[pa.Table]) -> Sample:
    assert record.window_ns
    requests = _with_lengths(requests[~requests["failed"]])
    conversations, arrivals_ms = conversations_of(requests)
    cut_ms = arrivals_ms[_MOST_REPLAYED] if len(arrivals_ms) > _MOST_REPLAYED else np.inf
    opens_ms, closes_ms = (edge / _NS_PER_MS for edge in record.window_ns)
    sequences = _most_sequences(requests)
    streams = _Streams(requests, groups, record.window_ns[1], sequences)
    stretches = streams.stretches()
    per_iteration = stretches[:, 2] / stretches[:, 0]
    kept = slice(_MOST_REPLAYED if step.load.is_closed or opens_ms < cut_ms / 2 else None)
    measured = {path: metric_at(path).read(step) for path in (*PATHS, THROUGHPUT)}
    if not (record.timed or step.load.is_closed) and cut_ms < np.inf:  # A ramp or a trace is not alike all through.
        measured = _latencies(requests[requests["ok"] & (requests["start_ns"] < cut_ms * _NS_PER_MS)])
    return Sample(
        measured=measured,
        step=step,
        is_timed=record.timed,
        window_ms=(opens_ms, min(closes_ms, cut_ms) if kept.stop else closes_ms),
        conversations=conversations[kept],
        arrivals_ms=arrivals_ms[kept],
        stretches=stretches,
        lone_prefills=_lone_prefills(requests),
        most_sequences=sequences,
        most_context=int(np.percentile(per_iteration, 90)) if len(stretches) else 0,
        has_pauses=streams.has_pauses(sequences),
    )


def _latencies(requests: RequestArray) -> dict[str, float | None]:
    samples = {path: (known(requests[f"{name}_ms"]), q) for path, (name, q) in PATHS.items() if name != "itl"}
    return {path: float(np.quantile(times, q)) for path, (times, q) in samples.items() if len(times)}


def conversations_of(requests: RequestArray) -> tuple[list[Conversation], list[float]]:
    """In the order that they began, and when that was."""
    ordered = requests[np.argsort(requests["key"])]
    think_ms = np.append(0, ordered["start_ns"][1:] - ordered["end_ns"][:-1]).clip(min=0) / _NS_PER_MS
    numbers = ordered["key"] // TURNS_PER_KEY
    is_first = np.diff(numbers, prepend=-1) > 0
    lengths = (ordered[name].astype(int).tolist() for name in ("prompt_tokens", "cached_tokens", "output_tokens"))
    turns = list(map(Turn, *lengths, np.where(is_first, 0, think_ms).tolist()))
    conversations = [turns[a:b] for a, b in itertools.pairwise([*np.flatnonzero(is_first), len(turns)])]
    began_ms = ordered["start_ns"][is_first] / _NS_PER_MS
    order = np.argsort(began_ms, kind="stable")
    return [conversations[at] for at in order], began_ms[order].tolist()


def _with_lengths(requests: RequestArray) -> RequestArray:
    """The server never counted a request that the step's end cut off. It was like the others."""
    filled, ok = requests.copy(), requests[requests["ok"]]
    prompts, sent = np.nan_to_num(ok["prompt_tokens"]), np.nan_to_num(ok["prompt_tokens_sent"])
    template = np.median((prompts - sent)[(prompts > 0) & (sent > 0)]) if (prompts * sent).any() else 0
    usual_prompt, share_of_cap = np.median(np.maximum(prompts, sent)), np.mean(ok["output_tokens"] / ok["max_tokens"])
    guesses = {
        "prompt_tokens": np.nan_to_num(filled["prompt_tokens_sent"] + template, nan=usual_prompt),
        "cached_tokens": np.where(filled["ok"], 0, np.median(np.nan_to_num(ok["cached_tokens"]))),
        "output_tokens": np.fmax(filled["chunks"], filled["max_tokens"] * share_of_cap),
    }
    for name, guess in guesses.items():
        filled[name] = np.where(np.isnan(filled[name]) | ~filled["ok"], guess, filled[name])
    filled["output_tokens"] = filled["output_tokens"].clip(min=1)
    filled["cached_tokens"] = np.minimum(filled["cached_tokens"], filled["prompt_tokens"] - 1).clip(min=0)
    return filled


def _most_sequences(requests: RequestArray) -> int:
    streamed = requests[requests["chunks"] > 0]
    firsts_ns = np.sort(streamed["start_ns"] + streamed["ttft_ms"] * _NS_PER_MS)
    ended = np.searchsorted(np.sort(streamed["end_ns"]), firsts_ns)
    return int((np.arange(1, len(ended) + 1) - ended).max(initial=1))


def _lone_prefills(requests: RequestArray) -> Array:
    ordered = requests[np.argsort(requests["start_ns"])]
    first_ns = ordered["start_ns"] + ordered["ttft_ms"] * _NS_PER_MS
    is_after_all = ordered["start_ns"] >= np.append(0, np.maximum.accumulate(ordered["end_ns"])[:-1])
    is_before_next = first_ns < np.append(ordered["start_ns"][1:], np.inf)
    lone = ordered[is_after_all & is_before_next & ordered["ok"] & ordered["in_window"]]
    one, none = np.ones(len(lone)), np.zeros(len(lone))
    return np.column_stack([one, none, none, lone["prompt_tokens"] - lone["cached_tokens"], one, one, lone["ttft_ms"]])


class _Streams:
    """Every token of a step's first part."""

    def __init__(self, requests: RequestArray, groups: Iterable[pa.Table], closes_ns: int, sequences: int) -> None:
        by_start = requests[np.argsort(requests["start_ns"])]
        enough = np.clip(_LIVES * sequences * requests["chunks"].mean(), *_TOKENS)
        beyond = by_start["start_ns"][np.cumsum(by_start["chunks"]) > enough]
        self._until_ns = min(beyond[0], closes_ns) if len(beyond) else closes_ns
        self._starts_ns = by_start["start_ns"]
        wanted = by_start[(by_start["start_ns"] < self._until_ns) & (by_start["chunks"] > 0)]
        wanted = wanted[np.argsort(wanted["key"])]
        keys, times = [np.empty(0, int)], [np.empty(0, int)]
        for group in groups:
            own = group["index"].to_numpy() * TURNS_PER_KEY + group["turn"].to_numpy()
            if (chosen := np.isin(own, wanted["key"])).any():
                keys.append(own[chosen])
                times.append(group["chunk_ns"].filter(chosen).combine_chunks().flatten().to_numpy())
            if sum(map(len, keys)) == len(wanted):
                break
        self._requests = streams = wanted[np.searchsorted(wanted["key"], np.concatenate(keys))]
        self._at_ns = np.concatenate(times)

        chunks = streams["chunks"]
        self._offsets = np.cumsum(chunks) - chunks
        self._stream = np.repeat(np.arange(len(streams)), chunks)
        # A token that is half of a character comes in the next one's chunk.
        self._per_chunk = np.where(streams["ok"], (streams["output_tokens"] - 1) / np.maximum(chunks - 1, 1), 1)
        self._place = np.arange(len(self._at_ns)) - np.repeat(self._offsets, chunks)
        tokens = np.repeat(self._per_chunk, chunks)
        tokens[self._offsets] = 0  # A first token is the work of its prompt.
        context = tokens * (np.repeat(streams["prompt_tokens"], chunks) + self._place * tokens)
        order = np.argsort(self._at_ns, kind="stable")
        self._in_order_ns = self._at_ns[order]
        self._tokens, self._context = (np.append(0, np.cumsum(amounts[order])) for amounts in (tokens, context))

        order = np.argsort(firsts_ns := self._at_ns[self._offsets])
        self._firsts_ns = firsts_ns[order]
        self._prefilled = np.append(0, np.cumsum((streams["prompt_tokens"] - streams["cached_tokens"])[order]))
        self._gaps_ns = np.where(self._place > 0, np.diff(self._at_ns, prepend=0), 0)
        # One iteration's tokens reach us a little apart.
        some = slice(None, None, len(self._place) // _MOST_GAPS + 1)
        gaps_ns = self._gaps_ns[some][self._place[some] > 0]
        self._together_ns = np.percentile(gaps_ns, 20) / 4 if len(gaps_ns) else 0

    def stretches(self) -> Array:
        """A stretch ends only where no prompt is half read, since its work is counted at its first token."""
        every = -(-len(self._requests) // _MOST_STREAMS) or 1
        cuts = np.flatnonzero(
            np.repeat(np.arange(len(self._requests)) % every == 0, self._requests["chunks"])
            & (self._at_ns < self._until_ns)
        )
        at_ns = self._at_ns[cuts] + self._together_ns
        firsts = np.searchsorted(self._firsts_ns, at_ns)
        none_waits = np.searchsorted(self._starts_ns, at_ns - self._gaps_ns[cuts]) <= firsts
        one_just_began = firsts > np.searchsorted(self._firsts_ns, at_ns - self._gaps_ns[cuts])
        cuts = cuts[none_waits | one_just_began | (self._place[cuts] == 0)]

        length = np.maximum(self._requests["chunks"] // _STRETCHES_A_STREAM, _SHORTEST_STRETCH)[self._stream[cuts]]
        stretch_began = cuts - self._place[cuts] % length
        cuts = cuts[np.diff(stretch_began, prepend=-1) > 0]
        at_ns, stream = self._at_ns[cuts] + self._together_ns, self._stream[cuts]
        heard, firsts = np.searchsorted(self._in_order_ns, at_ns), np.searchsorted(self._firsts_ns, at_ns)
        iterations = self._place[cuts] * self._per_chunk[stream]
        totals = [iterations, self._tokens[heard], self._context[heard], self._prefilled[firsts], firsts]
        rows = np.diff(np.column_stack([*totals, np.zeros(len(cuts)), at_ns / _NS_PER_MS]), axis=0)
        return np.asarray(rows[(np.diff(stream) == 0) & (rows[:, 0] > 0) & (rows[:, -1] > 0)])

    def has_pauses(self, sequences: int) -> bool:
        if not len(self._offsets):
            return False
        longest_ns = np.maximum.reduceat(self._gaps_ns, self._offsets)
        ends = np.flatnonzero((self._gaps_ns == longest_ns[self._stream]) & (self._place > 0))
        before, after = np.searchsorted(self._in_order_ns, [self._at_ns[ends - 1], self._at_ns[ends]])
        return bool((after - before > _PAUSE_ITERATIONS * sequences).sum() > len(self._offsets) / 100)
