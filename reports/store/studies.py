"""A sweep's findings, as `summary.json` holds them. This is a released format."""

from typing import Any, Literal

import msgspec

from deadheat.reports.intervals import Estimate
from deadheat.reports.store.reasons import Reason
from deadheat.reports.units import Load

Measure = Literal["throughput", "ttft", "tpot", "e2e", "energy", "accuracy"]
STUDIED_LATENCIES: tuple[Measure, ...] = ("ttft", "tpot", "e2e")
"""A study reads the median of each."""


class Interaction(msgspec.Struct, kw_only=True):
    """An effect that is not the same everywhere."""

    across: str
    """Another factor, `workload` or `task`."""
    share_of_variance: float | None
    changes: dict[str, Estimate]
    """The effect at each of its levels."""


class Effect(msgspec.Struct, kw_only=True):
    """What one factor does to one measure when it goes from its first level to another, all else being equal."""

    factor: str
    reference: str
    level: str
    measure: Measure
    change: Estimate
    """A ratio; for accuracy, a difference of scores."""
    outcome: Literal["effect", "none", "depends", "undecided"] | None
    """None until the last round has ended."""
    share_of_variance: float | None
    """The whole factor's, of the variance within workloads."""
    rounds: int
    pairs: int
    """Of figures that differ in this factor alone."""
    pairs_left_out: int = 0
    interactions: list[Interaction] = []


class Best(msgspec.Struct, kw_only=True):
    """The setup with the most throughput for one model on one workload, unless shown to be less accurate."""

    model: str | None
    """None unless models are swept along with something else."""
    workload: str
    entrant: str | None
    as_good: list[str] = []
    """In a dead heat with it."""
    not_told_apart: list[str] = []
    beaten: list[str] = []
    """Slower, or less accurate."""


class Position(msgspec.Struct, kw_only=True):
    """One entrant on one workload, over its rounds."""

    entrant: str
    workload: str
    figures: dict[Measure, float]
    cost_per_million_output_tokens: float | None = None
    cost_per_million_prompt_tokens: float | None = None
    at_least: bool = False
    """Its throughput is only a lower bound, and so its cost an upper one."""
    on_frontier: bool | None = None
    """None if its figures cannot be set beside the others'."""
    reason: str | None = None
    """Why it is not on the frontier. If it is, why its throughput is only a bound."""
    reason_code: str | None = None
    reason_figures: dict[str, Any] = {}

    @property
    def cost(self) -> float | None:
        return self.cost_per_million_output_tokens or self.cost_per_million_prompt_tokens

    def because(self, reason: Reason) -> None:
        self.reason, self.reason_code, self.reason_figures = str(reason), reason.code, reason.figures


class ChangedReplies(msgspec.Struct, kw_only=True):
    """How many of one setup's replies to a task are not word for word those of another."""

    entrant: str
    against: str
    """The first setup of its model or, for that one, the first of the sweep."""
    task: str
    share: float


class Study(msgspec.Struct, kw_only=True):
    """Of one engine table's sweep."""

    sweep: str
    factors: dict[str, list[str]]
    loads: dict[str, Load] = {}
    """For each workload, where latency and energy were read."""
    effects: list[Effect] = []
    bests: list[Best] = []
    best_everywhere: list[dict[str, str]] = []
    """Setups that lead, or are in a dead heat with the leader, for every model and workload."""
    sentence: str = ""
    positions: list[Position] = []
    changed_replies: list[ChangedReplies] = []
    details: list[str] = []
    """What a reader should know along with the sentence."""
    notes: list[str] = []
