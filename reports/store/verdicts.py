"""The findings, as `summary.json` holds them. This is a released format."""

from typing import Any, Literal, Self, get_args

import msgspec

from deadheat.reports.intervals import Estimate
from deadheat.reports.store.reasons import Reason
from deadheat.reports.units import Load
from deadheat.reports.yardsticks import CostName

Bound = Literal["bracketed", "at_least", "none", "unknown", "peak"]
Outcome = Literal["invalid", "dead_heat", "winner", "undecided"]
MetricName = Literal["tokens_per_gpu_hour", "tokens_per_hour"] | CostName
At = Literal["capacity", "peak", "highest_load"]
"""With no targets: `peak` if throughput had stopped rising, and otherwise `highest_load`."""

COSTS: tuple[CostName, ...] = get_args(CostName)


class Capacity(msgspec.Struct, kw_only=True):
    """What one launch could do: at the targets or, with none, at its best listed step."""

    entrant: str
    workload: str
    round: int
    bound: Bound
    load: Load | None = None
    bracket: tuple[int | float | None, int | float | None] = (None, None)
    """The highest load that passed, and the next one above it."""
    priced_at: Load | None = None
    """Where the figures below were taken: `load`, unless a lower load that passed was cheaper."""
    requests_per_s: float | None = None
    goodput_per_s: float | None = None
    tokens_per_hour: float | None = None
    tokens_per_gpu_hour: float | None = None
    cost_per_million_output_tokens: float | None = None
    cost_per_million_total_tokens: float | None = None
    cost_per_thousand_good_requests: float | None = None
    inputs_per_s: float | None = None
    """For embeddings and rerank, as are the next two. Their tokens per hour are prompt tokens."""
    cost_per_million_prompt_tokens: float | None = None
    cost_per_million_inputs: float | None = None
    headroom: float | None = 1.0
    """At most how many times its throughput the true one is, if no slope led to the target. None: no limit is known."""
    steps: list[str] = []
    """Those that decided it."""
    still_rising: bool = False
    """With no targets: more load would have brought more throughput."""
    reason: str | None = None
    reason_code: str | None = None
    reason_figures: dict[str, Any] = {}

    def because(self, reason: Reason) -> Self:
        self.reason, self.reason_code, self.reason_figures = str(reason), reason.code, reason.figures
        return self


class Standing(msgspec.Struct, kw_only=True):
    """One entrant on one workload, over all its rounds."""

    entrant: str
    workload: str
    at: At
    bound: Bound
    rounds: int
    is_hosted: bool = False
    """Then its costs follow from token prices, and are no bounds even if its capacity is one."""
    load_kind: str | None = None
    load: Estimate | None = None
    requests_per_s: Estimate | None = None
    tokens_per_hour: Estimate | None = None
    tokens_per_gpu_hour: Estimate | None = None
    cost_per_million_output_tokens: Estimate | None = None
    cost_per_million_total_tokens: Estimate | None = None
    cost_per_thousand_good_requests: Estimate | None = None
    inputs_per_s: Estimate | None = None
    cost_per_million_prompt_tokens: Estimate | None = None
    cost_per_million_inputs: Estimate | None = None
    bracket: tuple[float | None, float | None] | None = None
    """If capacity was not searched for: the loads between which it lies in every round."""
    peaks_between: tuple[float, float] | None = None
    """With no targets, if the best listed load was not the same in every round: the lowest and the highest."""
    billed_requests_per_s: float | None = None
    """What one copy serves when requests arrive at random. The three figures below are sized from it."""
    bill_is_at_most: bool = False
    bill_is_estimate: bool = False
    replicas_needed: int | None = None
    gpus_needed: int | None = None
    monthly_bill: float | None = None
    knee: Load | None = None
    queues_from: Load | None = None
    sustained_requests_per_s: float | None = None
    precision: str | None = None
    cached_share: float | None = None
    notes: list[str] = []
    users: float | None = None
    """How many requests were open, on average, at the highest load that passed."""
    ttft_ms: float | None = None
    """The median at `load`, between the steps on either side of it. So are the next three."""
    tpot_ms: float | None = None
    e2e_ms: float | None = None
    memory_mib: float | None = None
    """Of the machine's own memory, not a GPU's."""

    @property
    def cost(self) -> Estimate | None:
        """Of a million of the tokens that its work is counted in."""
        return self.cost_per_million_output_tokens or self.cost_per_million_prompt_tokens

    @property
    def is_lower_bound(self) -> bool:
        """Whether it may do better at a load that was not tried."""
        return self.bound == "at_least" or self.at == "highest_load" or bool(self.bracket)


class Verdict(msgspec.Struct, kw_only=True):
    """Two entrants on one workload. A docstring also covers the bare fields just above it."""

    workload: str
    metric: MetricName
    at: At
    entrants: tuple[str, str]
    """What was compared. `at` is `capacity`, `peak` or, if throughput was still rising, `highest_load`."""
    outcome: Outcome | None = None
    """`winner`, `dead_heat`, `undecided` or `invalid`. None until the last round has ended."""
    winner: str | None = None
    """Its name, if there is one."""
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    """The first entrant's metric over the second's."""
    confidence: float = 0.95
    """That of the intervals, for all of a workload's verdicts together."""
    rounds: int = 0
    """How many it rests on."""
    reason: str | None = None
    reason_code: str | None = None
    reason_figures: dict[str, Any] = {}
    """Why there is no winner. Test the code, as the words may change."""
    rounds_needed: int | None = None
    """About how many would decide it."""
    lead_is_at_least: bool = False
    """The leader's capacity is only a lower bound, so its lead is too."""
    lead_is_at_most: bool = False
    """The other's capacity is only a lower bound, so the leader's lead may be smaller, or none."""
    break_even_share: float | None = None
    break_even_price_per_hour: float | None = None
    """The share of its price, and the price, at which the loser would cost the same."""
    crossover: str | None = None
    crossover_load: Load | None = None
    """Where the lead changes hands, if it does."""
    sentence: str = ""
    """All this in words."""

    @property
    def lead_bound(self) -> str:
        """≥ or ≤, if the lead is only a bound."""
        return "≥" if self.lead_is_at_least else "≤" if self.lead_is_at_most else ""

    @property
    def leader(self) -> str | None:
        """Who is ahead on the figures, whether or not that is a win."""
        if self.winner or not self.ratio:
            return self.winner
        first, second = self.entrants
        first_is_ahead = self.ratio < 1 if self.metric in COSTS else self.ratio > 1
        return first if first_is_ahead else second

    @property
    def favoured(self) -> tuple[str, ...]:
        """Those whom a reader would choose on the strength of it."""
        if self.outcome == "dead_heat":
            return self.entrants
        return (self.leader,) if self.leader else ()

    def ends(self, outcome: Outcome, reason: Reason) -> Self:
        self.outcome, self.reason = outcome, str(reason)
        self.reason_code, self.reason_figures = reason.code, reason.figures
        return self


class Answer(msgspec.Struct, kw_only=True):
    """A workload's result, in words."""

    workload: str
    sentence: str
    headline: str = ""
    """The same in a few words, with no statistics."""
    entrants: list[str] = []
    """Those that it is about: the leader, and then its closest rival."""
    cautions: list[str] = []
    """What the sentence says and the headline leaves out, but a reader must know."""
    details: list[str] = []
    warnings: list[str] = []
