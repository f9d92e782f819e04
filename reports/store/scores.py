"""The findings on accuracy, as `summary.json` holds them. This is a released format. Shares run from 0 to 1."""

from typing import Literal

import msgspec

Depth = Literal["start", "middle", "end"]


class Grounding(msgspec.Struct, kw_only=True):
    """How replies stood to their passages. A share of nothing is None."""

    supported: float | None
    """Of the answers given, those that the passages bear out."""
    invented: float | None
    """Of the answers given, those with no evidence to go on, or with words from outside it."""
    refused_without_evidence: float | None
    refused_with_evidence: float | None


class AccuracyScore(msgspec.Struct, kw_only=True):
    """One entrant on one task. Each question weighs the same, however many rounds answered it."""

    entrant: str
    task: str
    score: float | None
    interval: tuple[float, float] | None = None
    by_round: dict[int, float] = {}
    questions: int = 0
    """Those that it was asked. A request that failed is a wrong answer."""
    requests: int = 0
    failed: int = 0
    first_error: str | None = None
    capped: int = 0
    """Replies that `output_tokens` cut short."""
    repeatable: float | None = None
    """The share of questions that got the same reply in every round."""
    grounding: Grounding | None = None


class Divergence(msgspec.Struct, kw_only=True):
    question: str
    shared: str
    """The last few words that both replies have."""
    continuations: tuple[str, str]


class Agreement(msgspec.Struct, kw_only=True):
    identical: float
    first_differs_at_word: int | None = None
    """The median over the replies that differ, counted from 1."""
    example: Divergence | None = None


class AccuracyGap(msgspec.Struct, kw_only=True):
    """Two entrants on the questions that both were asked."""

    task: str
    entrants: tuple[str, str]
    questions: int
    margin: float
    outcome: Literal["worse", "held", "too_few"] = "too_few"
    worse: str | None = None
    difference: float | None = None
    """The first entrant's score less the second's."""
    interval: tuple[float, float] | None = None
    """At 95% for all of a run's gaps together."""
    questions_needed: int | None = None
    """If there were too few: about how many in all would settle it. None if the gap is at the margin itself."""
    agreement: Agreement | None = None
    sentence: str = ""

    def may_be_worse(self, entrant: str) -> bool:
        low, high = self.interval or (-1, 1)
        return (-low if entrant == self.entrants[0] else high) > self.margin


class Rung(msgspec.Struct, kw_only=True):
    """What became of the prompts of one length."""

    sent_tokens: int
    counted_tokens: int | None
    """By the server, with its template."""
    fate: Literal["whole", "cut", "answered", "refused", "failed"]
    """`answered`: nothing shows whether it was read whole."""
    recalled: dict[Depth, float] = {}
    error: str | None = None


class Truncation(msgspec.Struct, kw_only=True):
    entrant: str
    task: str
    outcome: Literal["refuses", "cuts", "may_cut", "takes_all", "unknown"]
    whole_up_to: int | None = None
    from_tokens: int | None = None
    """The shortest prompt that was refused or cut."""
    kept_tokens: int | None = None
    """The most that the server counted of a prompt that it cut."""
    rungs: list[Rung] = []
    sentence: str = ""


NoFidelity = Literal["no_probabilities", "spaces_dropped", "not_counted", "other_tokens", "no_reference"]


class Fidelity(msgspec.Struct, kw_only=True):
    """One entrant's next-token probabilities against the reference's. The reference's are against its first round's."""

    entrant: str
    task: str
    reference: str
    kl_divergence: float | None = None
    """A lower bound on the mean of KL(reference ‖ entrant), in nats, from the likeliest tokens of each."""
    kl_interval: tuple[float, float] | None = None
    """Of that bound, at 95%."""
    same_top_token: float | None = None
    covered: float | None = None
    """How much of the reference's probability its listed tokens hold."""
    positions: int = 0
    """Those that were compared."""
    reason_code: NoFidelity | None = None
    """Why it has no figure."""
    failed: int = 0
    first_error: str | None = None


class VectorDistance(msgspec.Struct, kw_only=True):
    dimensions: tuple[int, int]
    least_cosine: float | None = None
    mean_cosine: float | None = None
    norm_ratio: float | None = None
    """The most times that one's vector is as long as the other's."""


class ScoreDistance(msgspec.Struct, kw_only=True):
    largest_gap: float
    """In logits, with any sigmoid undone."""
    same_order: float | None
    """Of the pairs of documents in a request."""
    clear_swaps: int
    """The pairs in opposite orders that neither entrant took for a near tie."""


class ResultGap(msgspec.Struct, kw_only=True):
    """Two entrants' vectors or scores, on the same sample of a workload's requests."""

    workload: str
    entrants: tuple[str, str]
    outcome: Literal["agree", "disagree", "other_models", "other_precision", "other_scale", "unknown"] = "unknown"
    results: int = 0
    """The vectors or scores that were compared, over all rounds."""
    unreadable: int = 0
    """The requests that one of them answered with numbers, and the other with something else."""
    vectors: VectorDistance | None = None
    scores: ScoreDistance | None = None
