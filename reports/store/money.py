"""Token prices and bills, as `run.json` and `summary.json` hold them. This is a released format."""

from typing import Any, Literal

import msgspec

from deadheat.reports.store.timing import Doubt

HOURS_A_MONTH = 730

Basis = Literal["measured", "timing_model", "peak"]
"""Steps with random arrivals; the timing model's estimate of such steps; or, with no targets, the best throughput."""


class RequestTokens(msgspec.Struct, frozen=True, kw_only=True):
    """The tokens of the mean request."""

    prompt: float
    output: float
    cached_share: float | None = None
    """Of the prompt. None if the server did not say, and then none is priced as cached."""
    counted_by_server: bool = True
    prompt_sent: float | None = None
    """For embeddings and rerank: our own count, which throughputs are in. A hosted API bills by its own."""

    @property
    def counted(self) -> float:
        """Those that its work is counted in."""
        return self.prompt_sent or self.output


class TokenPrices(msgspec.Struct, frozen=True, kw_only=True):
    """What a hosted API charges for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    """None if cached input costs what any other does."""

    def of_request(self, tokens: RequestTokens) -> float:
        cached = tokens.prompt * (tokens.cached_share or 0)
        cached_price = self.input if self.cached_input is None else self.cached_input
        return ((tokens.prompt - cached) * self.input + cached * cached_price + tokens.output * self.output) / 1e6


class Supply(msgspec.Struct, kw_only=True):
    """What one copy of an entrant, with all its replicas, serves within the targets when requests arrive at random."""

    entrant: str
    workload: str
    requests_per_s: float | None = None
    """Each turn of a conversation is a request."""
    interval: tuple[float, float] | None = None
    """The 95% interval over rounds, or an estimate's 90% range, which may begin at 0. None after too few rounds."""
    basis: Basis | None = None
    is_at_least: bool = False
    tokens: RequestTokens | None = None
    turns: float = 1.0
    """Requests in the mean conversation."""
    reason_code: str | None = None
    """Why there is no figure or, if there is one, why it may not hold."""
    reason_figures: dict[str, Any] = {}
    model_doubt: Doubt | None = None
    """Why the timing model gave no estimate."""

    @property
    def is_estimate(self) -> bool:
        return self.basis not in (None, "measured")

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.requests_per_s and self.reason_code)


class Bill(msgspec.Struct, kw_only=True):
    """What an entrant needs for a demand. One that is a hosted API has only `monthly`."""

    entrant: str
    workload: str
    requests_per_s: float
    """The demand."""
    replicas: int | None = None
    gpus: int | None = None
    monthly: float | None = None
    headroom: float | None = None
    """How much the demand can grow before it takes another copy. 0.25 is 25%."""
    is_estimate: bool = False
    is_at_most: bool = False
    """A copy may serve more than it was seen to, so fewer may do."""
    replicas_range: tuple[int, int | None] | None = None
    """If the ends of its supply's interval need other counts. None is no upper end."""
    same_as: list[str] = []
    """The entrants that need the same hardware, and so cost the same."""


class HostedBill(msgspec.Struct, kw_only=True):
    """A hosted API, raced or not, against the entrants that are paid for by the hour."""

    name: str
    workload: str
    prices: TokenPrices
    tokens: RequestTokens | None = None
    requests_per_s: float | None = None
    """The demand."""
    monthly: float | None = None
    """If that demand holds all month."""
    break_even_requests_per_s: float | None = None
    """The least steady demand at which an entrant costs less."""
    break_even_entrant: str | None = None
    stays_cheaper_from_requests_per_s: float | None = None
    """Each further copy is paid for whole, which can put the API ahead again. From this demand on, it cannot."""
    reason_code: Literal["no_token_counts", "no_rival", "always_cheaper", "cheaper_so_far", "pictures"] | None = None
    """Why there is no break-even. It is `cheaper_so_far` if a copy may serve enough more to make one."""
    is_estimate: bool = False
    """Whether the comparison rests on an estimate of what a copy serves."""
