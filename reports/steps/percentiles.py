"""The one definition of a percentile, and of how many requests it takes to trust one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.metrics import PERCENTILES, Metric
from deadheat.reports.store.summary import Latency, Step


def rank(q: float, n: int) -> int:
    return int(q * (n - 1) + 0.5)


def requests_needed(q: float) -> int:
    """With fewer, there is over a 5% chance that no request at all lies beyond the percentile."""
    return math.ceil(math.log(0.05) / math.log(q))


def lacks_the_slowest(step: Step, metric: Metric) -> bool:
    """Whether the percentile would fall among the replies that never got so far, or conversations that never ended."""
    if metric.latency and metric.latency.of_conversations:
        return step.conversation_ms.n > 0 and metric.read(step) is None
    if not (metric.percentile and metric.latency and metric.latency.if_absent == "miss"):
        return False
    arrived: int = getattr(step, metric.latency.field).n
    return arrived <= rank(PERCENTILES[metric.percentile], step.requests.ok)


def is_unsure(step: Step, metric: Metric) -> bool:
    if metric.percentile and metric.latency and metric.latency.of_conversations:
        too_few = step.conversation_ms.n < requests_needed(PERCENTILES[metric.percentile])
        return too_few or lacks_the_slowest(step, metric)
    return metric.percentile in step.unsure_percentiles or lacks_the_slowest(step, metric)


def percentiles(samples: NDArray[np.floating[Any]], qs: Sequence[float]) -> list[float]:
    """Reorders `samples` in place, as a step can have tens of millions."""
    ranks = [rank(q, len(samples)) for q in qs]
    samples.partition(ranks)
    return [round(float(samples[at]), 4) for at in ranks]


def describe(samples: NDArray[np.floating[Any]]) -> Latency:
    if not len(samples):
        return Latency()
    figures = [*percentiles(samples, [*PERCENTILES.values(), 1.0]), round(float(samples.mean(dtype=np.float64)), 4)]
    p50, p90, p95, p99, largest, mean = (ms if math.isfinite(ms) else None for ms in figures)
    return Latency(n=len(samples), mean=mean, p50=p50, p90=p90, p95=p95, p99=p99, max=largest)
