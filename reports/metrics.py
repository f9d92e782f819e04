"""What a metric is. Steps, targets, tables, charts, CSV, What if and the gate all read the tables here.

A new latency needs a function that computes it from `Replies`, and a row in `LATENCIES`.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from deadheat.reports import units

Array = NDArray[Any]

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99}
"""Those that every step saves of every latency."""


class Replies(NamedTuple):
    """What a latency is computed from. Each array has one value for each request."""

    wait_for: Callable[[Array | int], Array]
    """The nanoseconds from a request's start to its chunk of this index, or NaN if it had no such chunk."""
    duration_ns: Array
    chunks: Array
    reasoning_chunks: Array
    paced_from: Array
    """The first chunk from which tokens came as they were written."""
    paced_tokens: Array
    """How many came after that chunk, or NaN if that is not known."""


@dataclass(frozen=True)
class Metric:
    """One number that is read from a step."""

    title: str
    unit: str
    read: Callable[[Any], float | None]
    write: Callable[[float | None], str]
    in_words: str = ""
    more_is_better: bool = False
    percentile: str | None = None
    latency: "LatencyMetric | None" = None


@dataclass(frozen=True)
class LatencyMetric:
    """A time of which a step has a distribution. Any percentile of it can be a target."""

    name: str
    """As users write it, in ttft_p95_ms or --fail-on ttft_p95."""
    label: str
    title: str
    in_words: str
    definition: str
    measure_ns: Callable[[Replies], Array] | None
    """None for the gaps between chunks, which are pooled over requests."""
    as_felt: str = ""
    """What it means to a user, as the title of its chart."""
    if_absent: Literal["skip", "whole_reply", "miss"] = "skip"
    """How a target judges a successful reply that has no such time."""
    per_token: bool = False
    """Whether it is the pace of a reply, and not a wait."""
    headline: bool = True
    """Whether it is in the main tables, and has a chart even with no target on it."""
    in_each_step: tuple[str, ...] = ("p50", "p95", "p99")
    """Its columns in the table of steps."""
    has_tail_chart: bool = True
    gated: tuple[str, ...] = ()
    """The percentiles on which the gate fails by default."""
    repeats: str | None = None
    """A latency that it often equals. It is then shown only where it differs, or has a target."""

    @property
    def field(self) -> str:
        """Its name in a saved step, and in the table of requests."""
        return f"{self.name}_ms"

    def at(self, percentile: str) -> Metric:
        read = attrgetter(f"{self.field}.{percentile}")
        in_words = f"{'median' if percentile == 'p50' else percentile} {self.in_words}"
        return Metric(f"{self.label} {percentile}", "ms", read, units.number, in_words, False, percentile, self)


def _time_per_token(replies: Replies) -> Array:
    span_ns: Array = replies.wait_for(replies.chunks - 1) - replies.wait_for(replies.paced_from)
    return span_ns / replies.paced_tokens


_ROWS = [
    LatencyMetric(
        name="ttft",
        label="TTFT",
        title="Time to first token",
        in_words="time to first token",
        as_felt="How long a user waits for a reply to start",
        definition="Time to first token: from a request's start to its first generated output. At a set rate, "
        "a request starts when it was due, so time spent waiting to be sent counts.",
        measure_ns=lambda replies: replies.wait_for(0),
        if_absent="whole_reply",  # A reply with no output kept its reader waiting to the end.
        gated=("p50", "p95"),
    ),
    LatencyMetric(
        name="first_answer",
        label="First answer",
        title="Time to the answer",
        in_words="time to the answer's first token",
        as_felt="How long a user waits for the reasoning to end",
        definition="From a request's start to its first output that is not reasoning. A reply that never came to its "
        "answer is in no percentile, and misses a target. It is shown where it differs from TTFT, or has a target.",
        measure_ns=lambda replies: replies.wait_for(replies.reasoning_chunks),
        if_absent="miss",
        repeats="ttft",
    ),
    LatencyMetric(
        name="itl",
        label="ITL",
        title="Inter-token latency",
        in_words="gap between tokens",
        as_felt="How long a reply pauses between tokens",
        definition="Inter-token latency: each gap between two chunks of output, pooled over requests. "
        "These are the stalls that a reader sees.",
        measure_ns=None,
        per_token=True,
    ),
    LatencyMetric(
        name="tpot",
        label="TPOT",
        title="Time per output token",
        in_words="time per output token",
        as_felt="How long each token of a reply takes, on average",
        definition="Time per output token: for each request, the time from its first output to its last, "
        "divided by the tokens after the first chunk.",
        measure_ns=_time_per_token,
        per_token=True,
        headline=False,
        in_each_step=("p50", "p95"),
        has_tail_chart=False,
        gated=("p50", "p95"),
    ),
    LatencyMetric(
        name="e2e",
        label="E2E",
        title="End-to-end latency",
        in_words="time for a whole reply",
        as_felt="How long a whole reply takes",
        definition="End to end: the time that a whole request took.",
        measure_ns=lambda replies: replies.duration_ns,
        headline=False,
        in_each_step=("p50",),
    ),
]
LATENCIES = {row.name: row for row in _ROWS}

THROUGHPUTS = {
    field: Metric("Tokens", unit, attrgetter(field), units.quantity, in_words, more_is_better=True)
    for field, unit, in_words in [
        ("output_tokens_per_s", "per s", "output tokens per second"),
        ("prompt_tokens_per_s", "per s", "prompt tokens per second"),
        ("tokens_per_hour", "per hour", "tokens per hour"),
        ("tokens_per_gpu_hour", "per GPU-hour", "tokens per GPU-hour"),
    ]
}


def metric_at(path: str) -> Metric:
    """The metric that a step saves at a path such as tokens_per_hour or ttft_ms.p95."""
    name, _, percentile = path.partition("_ms.")
    return LATENCIES[name].at(percentile) if percentile else THROUGHPUTS[path]


@dataclass(frozen=True)
class Target:
    key: str
    latency: LatencyMetric
    percentile: str
    """As the key has it, such as p95 or p99_9."""
    limit_ms: float

    @property
    def q(self) -> float:
        return float(self.percentile.removeprefix("p").replace("_", ".")) / 100

    @property
    def title(self) -> str:
        return f"{self.latency.label} p{100 * self.q:g}"

    def __str__(self) -> str:
        return f"{self.title} ≤ {self.limit_ms:,g} ms"


def parse_targets(slo: Mapping[str, float]) -> list[Target]:
    targets = []
    for key, limit_ms in slo.items():
        match = re.fullmatch(r"(\w+)_(p[1-9]\d?(?:[._]\d{1,2})?)_ms", key)
        if not match or match[1] not in LATENCIES:
            raise ValueError(
                f"{key!r} is not a target. Write a latency ({', '.join(LATENCIES)}), a percentile and ms, as in "
                "ttft_p95_ms or e2e_p99_9_ms."
            )
        if not 0 < limit_ms < math.inf:
            raise ValueError(f"{key} must be above 0.")
        targets.append(Target(key, LATENCIES[match[1]], match[2], limit_ms))
    return targets
