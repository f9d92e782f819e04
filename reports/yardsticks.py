"""What each kind of work is counted in, and which latencies it has. All that differs between them is read here."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

from deadheat.loadgen.common.request import Work
from deadheat.reports import units
from deadheat.reports.metrics import LATENCIES, THROUGHPUTS, LatencyMetric, Metric

CostName = Literal["cost_per_million_output_tokens", "cost_per_million_prompt_tokens"]
_INPUTS = attrgetter("inputs_per_s")


@dataclass(frozen=True, kw_only=True)
class Yardstick:
    streams: bool
    """Whether a reply is written token by token. If not, it comes whole, and nothing about generation applies."""
    token: str
    """What a throughput and a price count, in words."""
    count: str
    """The field of a step, and of a request, that has how many of those there were."""
    rate: str
    """The field of a step that has them by the second."""
    cost: CostName
    """The field of a capacity, and of a standing, that has the price of a million."""
    cost_unit: str
    """Under the heading of that price."""
    latencies: tuple[LatencyMetric, ...]
    wait: LatencyMetric
    """The latency in which a queue shows."""
    wait_title: str
    product: str
    """What more load brings more of, in a word."""
    verb: str
    """What an engine does with those tokens."""
    input: str | None = None
    """What a request holds a batch of, in words."""

    @property
    def per_second(self) -> Metric:
        return THROUGHPUTS[self.rate]

    @property
    def rates(self) -> list[Metric]:
        """All that it has by the second."""
        inputs = [Metric(f"{self.input}s".capitalize(), "per s", _INPUTS, units.quantity)] if self.input else []
        return [*inputs, self.per_second]

    def has(self, latency: str) -> bool:
        return any(own.name == latency for own in self.latencies)


TEXT = Yardstick(
    streams=True,
    token="output token",
    count="output_tokens",
    rate="output_tokens_per_s",
    cost="cost_per_million_output_tokens",
    cost_unit="per 1M output",
    latencies=tuple(LATENCIES.values()),
    wait=LATENCIES["ttft"],
    wait_title="First token",
    product="output",
    verb="writes",
)

_ONLY_LATENCY = replace(LATENCIES["e2e"], headline=True, in_each_step=("p50", "p95", "p99"), gated=("p50", "p95"))
_EMBEDDINGS = Yardstick(
    streams=False,
    token="prompt token",
    # Ours, and not the server's. Engines differ on special tokens, and equal requests must be equal work.
    count="prompt_tokens_sent",
    rate="prompt_tokens_per_s",
    cost="cost_per_million_prompt_tokens",
    cost_unit="per 1M prompt tokens",
    latencies=(_ONLY_LATENCY,),
    wait=_ONLY_LATENCY,
    wait_title="Whole reply",
    product="throughput",
    verb="reads",
    input="input",
)

YARDSTICKS: dict[Work, Yardstick] = {
    "generate": TEXT,
    "embed": _EMBEDDINGS,
    "rerank": replace(_EMBEDDINGS, input="document"),
}
