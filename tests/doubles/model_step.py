"""Plays a timed step against a simulated engine, fast enough for thousands of races. model_step.c does the work."""

import ctypes
import itertools
import shutil
import subprocess
import tempfile
import zlib
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deadheat.loadgen.common.lengths import Lengths
from deadheat.loadgen.schedule.arrivals import Steady
from deadheat.loadgen.schedule.steps import Schedule
from deadheat.reports.steps.observations import REQUEST, Observations
from tests.doubles.containers import unavailable

_LENGTHS, _DECKS = 4096, 64  # Dealing lengths is the slow part, so so many sets of them serve all races.


class Engine(NamedTuple):
    """About a 7B model on an H100. It admits every request, so TPOT decides its capacity."""

    iteration_s: float = 6.5e-3
    sequence_s: float = 4.5e-5
    prompt_token_s: float = 2.8e-5
    chunk: int = 2048
    max_sequences: int = 1024
    kv_tokens: int = 1_400_000

    def faster(self, by: float) -> Self:
        return self._replace(
            iteration_s=self.iteration_s / by, sequence_s=self.sequence_s / by, prompt_token_s=self.prompt_token_s / by
        )


ADMITS = Engine()
QUEUES = Engine(chunk=0, max_sequences=128)
"""Prompts stall its decoding, and it queues: a cliff in TTFT decides."""
PREEMPTS = Engine(kv_tokens=120_000)
"""Its cache overflows, so throughput peaks and then falls."""


@dataclass(frozen=True)
class Traffic:
    prompt: Lengths
    output: Lengths
    pilot: int | None = None


SHORT_REPLIES = Traffic(Lengths.between(256, 768), Lengths.between(64, 192))


@dataclass(frozen=True)
class Played:
    requests: NDArray[np.float64]
    """A row for each: when it began, had its first token and ended (0 if it did not), and its two lengths."""
    window_s: tuple[float, float]
    seconds: float
    tokens: float
    """Those that came in the window."""

    @property
    def tokens_per_s(self) -> float:
        return self.tokens / (self.window_s[1] - self.window_s[0])

    def p95_ms(self) -> tuple[float, float]:
        """TTFT and TPOT, without any of the product's analysis."""
        began = self.requests[:, 0]
        began, first, ended, _, output = self.requests[(began >= self.window_s[0]) & (began < self.window_s[1])].T
        ttft_s, tpot_s = np.percentile([first - began, (ended - first) / (output - 1)], 95, axis=1)
        return ttft_s * 1e3, tpot_s * 1e3

    def observations(self) -> Observations:
        """With no chunk times, so there is no ITL."""
        began, first, ended, prompt, output = self.requests[self.requests[:, 0] < self.window_s[1]].T
        found = np.zeros(len(began), REQUEST)
        found["ok"], found["in_window"], found["part"] = True, began >= self.window_s[0], None
        found["start_ns"], found["sent_ns"], found["end_ns"] = began * 1e9, began * 1e9, ended * 1e9
        found["prompt_tokens"] = found["prompt_tokens_sent"] = prompt
        found["output_tokens"] = found["max_tokens"] = output
        found["tokens_in_window"][0] = self.tokens
        found["ttft_ms"] = found["first_answer_ms"] = (first - began) * 1e3
        found["e2e_ms"], found["tpot_ms"] = (ended - began) * 1e3, (ended - first) * 1e3 / (output - 1)
        return Observations(found, np.empty(0, np.float32), [])


def play(engine: Engine, traffic: Traffic, schedule: Schedule, seed: str, settle_s: float = 0) -> Played | None:
    """None if the engine was swamped, so that the window's requests had not ended long after it."""
    assert schedule.seconds
    warm, steady = schedule.warm_start, schedule.arrivals
    longest_s = settle_s + max(schedule.seconds, schedule.max_seconds) + 600
    arrivals = np.empty(0)
    if isinstance(steady, Steady):
        count = 2 ** int(np.ceil(np.log2(steady.peak_rate * longest_s + 2)))
        arrivals = _arrivals(replace(steady, peak_rate=1), count) / steady.peak_rate
    users = schedule.concurrency or (warm.users if warm else 0)
    most = len(arrivals) + 4 * users + (8192 if steady else int(100 * longest_s))
    load = [users, warm.seconds if warm else 0, 1 / steady.peak_rate if steady else 0, traffic.pilot or 0]
    load += [traffic.output.mean, settle_s, schedule.seconds]
    load += [schedule.min_requests, schedule.max_seconds, _LENGTHS, len(arrivals), most]
    deck = zlib.crc32(seed.encode()) % _DECKS
    prompts, outputs = _dealt(traffic.prompt, f"prompt/{deck}"), _dealt(traffic.output, f"output/{deck}")
    requests, result = np.empty((most, 5)), np.empty(5)
    tables = (np.array(engine, float), np.array(load, float), prompts, outputs, arrivals, requests, result)
    _library().step(*(ctypes.c_void_p(table.ctypes.data) for table in tables))
    opens, closes, seconds, tokens, sent = result.tolist()
    return Played(requests[: int(sent)], (opens, closes), seconds, tokens) if sent > 0 else None


@cache
def _library() -> ctypes.CDLL:
    if not shutil.which("cc"):
        unavailable("needs a C compiler")
    with tempfile.TemporaryDirectory() as folder:
        built, source = Path(folder, "model_step.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", built, source, "-lm"], check=True)
        return ctypes.CDLL(str(built))


@cache
def _dealt(lengths: Lengths, seed: str) -> NDArray[np.int32]:
    return np.array([lengths.deal(seed, index) for index in range(_LENGTHS)], np.int32)


@lru_cache(64)
def _arrivals(pattern: Steady, count: int) -> NDArray[np.float64]:
    """The product's own would take longer to draw than the step takes to play."""
    if pattern.process == "constant":
        return np.fromiter(itertools.islice(pattern, count), float)
    gaps = np.random.default_rng(zlib.crc32(pattern.seed.encode())).exponential(size=count)
    return np.cumsum(gaps) - gaps[0]
