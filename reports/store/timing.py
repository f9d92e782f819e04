"""Each engine's timing model, and what is estimated from it, as `summary.json` and `predict` save them.

This is a released format. Nothing here was measured directly, and no verdict rests on it.
"""

from typing import Literal

import msgspec

from deadheat.reports.units import Load

Span = tuple[float, float]
Cause = Literal["decoding", "prefill", "scheduling", "price"]
DoubtCode = Literal[
    "no_steps", "no_such_step", "unfitted", "bursts", "replicas", "too_few_steps", "poor_fit", "unreported_cache",
    "other_lengths", "other_target", "more_sequences", "unknown_cache_size", "fan_out", "pictures",
    "longer_tail", "cache_too_small", "too_close", "large_sweep",
]  # fmt: skip


class Costs(msgspec.Struct, frozen=True, kw_only=True):
    """An engine as arithmetic. It works in iterations, each of which writes one token for every running sequence."""

    iteration_ms: float
    sequence_ms: float
    """Added to an iteration by each sequence in it."""
    context_token_ms: float = 0.0
    """Added by each token that those sequences hold."""
    prompt_token_ms: float
    """For each token of a new prompt that no cache held."""
    prompt_ms: float = 0.0
    """For each prompt, however short."""
    request_ms: float = 0.0
    """The wait outside the batch, which delays no other request."""
    max_sequences: int | None = None
    kv_cache_tokens: int | None = None
    batch_tokens: int | None = None
    """The most tokens in an iteration. A longer prompt is read over several."""
    prefill_stalls: bool = False
    """Whether prompts get iterations of their own, during which no sequence gets a token."""


class HeldOutError(msgspec.Struct, kw_only=True):
    """How far off the model was on steps that it was not fitted to. 0.05 is 5%."""

    steps: int
    median: float
    worst: float
    reach: float
    """What nine errors in ten should stay within, on another launch of the engine too."""


class TimingModel(Costs, frozen=True, kw_only=True):
    entrant: str
    prompt_tokens: Span
    """The lowest and the highest mean length among the steps that it was fitted to."""
    output_tokens: Span
    longest_prompt: int
    longest_output: int
    seen_sequences: int
    """The most that ran at once in those steps."""
    seen_context_tokens: int
    errors: dict[str, HeldOutError] = {}
    """By a step's own field, such as output_tokens_per_s or ttft_ms.p50."""


class Doubt(msgspec.Struct, kw_only=True):
    """Why an entrant has no estimate, or why one needs care."""

    entrant: str
    code: DoubtCode
    figures: dict[str, float | str] = {}
    sentence: str = ""


class TimeSpent(msgspec.Struct, kw_only=True):
    """Where the engine's time for one request goes, with as many users as it had at its capacity."""

    entrant: str
    workload: str
    users: int
    iterations_ms: float
    """The request's share of their fixed cost."""
    sequences_ms: float
    context_ms: float
    prefill_ms: float


class Lead(msgspec.Struct, kw_only=True):
    """Why one entrant is ahead of another. Each pair of figures has the leader's first."""

    workload: str
    entrants: tuple[str, str]
    causes: list[Cause]
    """The largest first. Empty if the two models do not account for the lead that was measured."""
    gains: dict[Cause, float]
    """What the other would gain from the leader's costs of that kind alone. 0.05 is 5%."""
    sequences: int
    iteration_ms: Span
    """With so many sequences."""
    prompt_tokens: int
    prefill_ms: Span
    """For a prompt of so many tokens."""
    holds_for_prompt_tokens: Span | None = None
    changes_hands_at_prompt_tokens: list[int] = []
    sentence: str = ""


class Prediction(msgspec.Struct, kw_only=True):
    """One entrant at one load, under a step's own field names. Each has its 90% range in `ranges`."""

    entrant: str
    workload: str
    load: Load
    is_capacity: bool = False
    """Whether this is the load at which it is cheapest within the targets."""
    keeps_up: bool = True
    """If not, its queue grows without end, and it has no figures."""
    meets_targets: bool | None = None
    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None
    tokens_per_gpu_hour: float | None = None
    cost_per_million_output_tokens: float | None = None
    ttft_ms: dict[str, float] = {}
    itl_ms: dict[str, float] = {}
    tpot_ms: dict[str, float] = {}
    e2e_ms: dict[str, float] = {}
    ranges: dict[str, tuple[float, float | None]] = {}
    """By field, such as output_tokens_per_s, ttft_ms.p95 or a capacity's load. None is no upper end."""


class Predictions(msgspec.Struct, kw_only=True):
    """The answer of `predict`. It is an estimate, and never a verdict."""

    traffic: str
    """What was assumed, in words."""
    slo: dict[str, float]
    predictions: list[Prediction]
    never_meets_targets: list[str] = []
    """The entrants that would miss the targets at every load."""
    doubts: list[Doubt] = []
    timing_models: list[TimingModel] = []
    command: str
    """The race that would measure it."""
    plan_table: str | None = None
    """What to add to the plan first, if the command's flags cannot say it."""
