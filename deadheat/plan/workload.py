"""A `[workloads.NAME]` table: what is sent, and at what loads."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from deadheat.loadgen.common import limits
from deadheat.loadgen.common.request import APIS, Api, Work
from deadheat.loadgen.schedule.arrivals import Process
from deadheat.plan.content import SYNTHETIC_KEYS, ContentPlan, MixPart
from deadheat.plan.inputs import USUAL_BATCH, check_inputs
from deadheat.plan.table import Requests, Seconds, known_keys, listed
from deadheat.reports.metrics import parse_targets
from deadheat.reports.money.terms import checked_demand

Streams = Annotated[int, Field(ge=1, le=limits.STREAMS)]
Rate = Annotated[float, Field(gt=0, le=limits.RATE)]


def _checked(slo: dict[str, float]) -> dict[str, float]:
    slo = {key.strip().lower(): limit_ms for key, limit_ms in slo.items()}
    parse_targets(slo)
    return slo


Slo = Annotated[dict[str, float], AfterValidator(_checked)]

DEFAULT_SECONDS = 15.0
_TRACE_KEYS = (
    "speed",
    "columns",
    "time_unit",
    "day_first",
    "timezone",
    "time_format",
    "block_tokens",
    "from_s",
    "to_s",
)
_SPIKE_KEYS = ("spike_factor", "spike_after_s", "spike_seconds")


class WorkloadPlan(ContentPlan):
    """Prompts are made up, unless a `file` or a `trace` is given. With no `concurrency`, `rate`, `shape` or `trace`,
    the steps are 1, 4 and 16 users. Without targets, they then double until throughput stops rising."""

    api: Api = "chat"
    """`chat`, `completions`, `responses`, `messages`, `embeddings` or `rerank`.

    Embeddings and rerank each need a plan of their own, take targets only on `e2e`, and refuse traces, accuracy tasks
    and the keys that shape generated text. They have no efficiency, `predict` or `conform`.
    """
    batch: Annotated[int, Field(ge=1, le=limits.BATCH)] | None = None
    """Inputs in each request. Default: 1 for embeddings, 16 for rerank."""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    """The sampling temperature."""
    ignore_eos: bool | None = None
    """Make replies reach their full length. Default: `true` if every entrant honours it."""
    thinking: bool | None = None
    """Turns a model's reasoning on or off. Default: each engine's own.

    If every workload turns it off, so do the accuracy questions. TGI and transformers are refused.
    """
    mix: Annotated[dict[str, MixPart], Field(min_length=1)] | None = None
    """Named kinds of request, sent together and also reported apart."""

    concurrency: Annotated[list[Streams], listed, Field(min_length=1)] | None = None
    """Numbers of users, a step for each. A user sends again once answered."""
    rate: Annotated[list[Rate], listed, Field(min_length=1)] | None = None
    """Arrivals a second, a step for each. Latency runs from when a request was due.

    A slow server never slows the sender.
    """
    arrival: Process | None = None
    """The gaps at a rate: `poisson` (the default), `constant` or `gamma`."""
    burstiness: Annotated[float, Field(ge=0.01, le=10)] | None = None
    """Gamma gaps' standard deviation over their mean. Poisson's is 1. Default: 2."""
    max_open: Streams | None = None
    """Caps open requests, as a gateway might. Waiting counts as latency."""
    shape: Literal["sequential", "at_once", "auto", "ramp", "spike"] | None = None
    """`sequential` is one user, `at_once` sends all `requests` together, and `auto` doubles users until throughput
    stops rising. `ramp` rises to `rate`, and `spike` surges above it.

    Ramps, spikes and traces are measured whole. A ramp is also reported in five slices, and a spike in three.
    """
    ramp_from: Annotated[float, Field(ge=0, le=limits.RATE)] | None = None
    """A ramp's first rate. Default: 0."""
    spike_factor: Annotated[float, Field(gt=1, le=1000)] | None = None
    """The surge, as a multiple of `rate`. Default: 4."""
    spike_after_s: Seconds | None = None
    """When it begins. Default: a quarter of `seconds`."""
    spike_seconds: Seconds | None = None
    """How long it lasts. Default: a quarter of `seconds`."""

    trace: str | None = None
    """A file of arrival times and lengths to replay."""
    speed: Annotated[list[Annotated[PositiveFloat, Field(le=1e6)]], listed, Field(min_length=1)] | None = None
    """Multiples of the trace's speed, a step for each. Default: 1."""
    columns: dict[Literal["time", "prompt", "output"], str] | None = None
    """The trace's `time`, `prompt` and `output` columns. Default: detected, as for the next three."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """`s`, `ms`, `us` or `ns`."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February."""
    timezone: str | None = None
    """The zone of dates that have none, such as `"Europe/Paris"`."""
    time_format: str | None = None
    """The dates' format, as for Python's `strptime`."""
    block_tokens: Annotated[int, Field(ge=1, le=limits.PROMPT_TOKENS)] | None = None
    """Tokens for each of a trace's `hash_ids`. Default: detected."""
    from_s: NonNegativeFloat | None = None
    """Replay from this second of the trace."""
    to_s: PositiveFloat | None = None
    """Stop before this second."""

    seconds: Seconds | None = None
    """How long each listed step is measured. Default: 15, or less in a small budget.

    If it is set, no step of a search is shorter.
    """
    requests: Requests | None = None
    """Requests or conversations in each step, instead of `seconds`. Capacity is then not searched for."""
    timeout_s: Seconds = 300.0
    """The limit for a whole request."""
    silence_timeout_s: Seconds | None = None
    """The longest wait for a reply's next output."""
    max_concurrency: Streams | None = None
    """Bounds the search and sizes the engines. Default: the top `concurrency` (four times that with targets), or else
    1,024."""

    slo: Slo | None = None
    """Latency targets, such as `{ ttft_p95_ms = 500 }`. With them, capacity is searched for."""
    min_requests: Requests | None = None
    """Requests that a step of the search needs. Default: 200, or 1,300 at a rate."""
    max_seconds: Seconds | None = None
    """The longest that such a step runs. Default: 120."""
    peak_requests_per_s: Annotated[PositiveFloat, AfterValidator(checked_demand)] | None = None
    """Your peak demand, for the GPUs needed and the monthly bill."""

    @property
    def work(self) -> Work:
        return APIS[self.api].work

    @property
    def lists_loads(self) -> bool:
        return bool(self.concurrency or self.rate or self.trace or self.shape)

    @property
    def spike_times(self) -> tuple[float, float]:
        """When the spike begins, and how long it lasts."""
        seconds = self.seconds or DEFAULT_SECONDS
        return self.spike_after_s or seconds / 4, self.spike_seconds or seconds / 4

    @model_validator(mode="before")
    @classmethod
    def _fill_in_the_batch(cls, given: Any) -> Any:
        given = known_keys(given, cls.model_fields)
        if isinstance(given, dict) and given.get("batch") is None and str(given.get("api")) in USUAL_BATCH:
            return given | {"batch": USUAL_BATCH[given["api"]]}
        return given

    @model_validator(mode="after")
    def _keys_suit_the_work(self) -> Self:
        if self.work == "generate":
            self.none_of(("batch",), 'without api = "embeddings" or "rerank"')
            return self
        sampling = [key for key in ("temperature", "ignore_eos") if getattr(self, key)]
        self.none_of((*sampling, "trace", "silence_timeout_s"), f'with api = "{self.api}"')
        check_inputs(self.api, self.mix.values() if self.mix else [self], self.slo or {})
        return self

    @model_validator(mode="after")
    def _sources_are_consistent(self) -> Self:
        self.only_one_of("file", "trace", "mix")
        if self.mix:
            self.none_of(tuple(ContentPlan.model_fields), "beside a mix, whose parts each have their own")
        if self.trace:
            self.none_of((*SYNTHETIC_KEYS, "output_tokens", "turns", "shape"), "with a trace")
            self.only_one_of("first_rows", "requests")
            self.only_one_of("to_s", "seconds")
        else:
            self.none_of(_TRACE_KEYS, "without a trace")
        for part in self.mix.values() if self.mix else [self]:
            if not (part.file or self.trace):
                part.none_of(("first_rows", "max_skipped", "encoding"), "without a file or a trace")
            if not APIS[self.api].carries_messages and (part.tools or part.json_schema or (part.turns or 1) > 1):
                raise ValueError('tools, json_schema and turns need api = "chat", "responses" or "messages".')
            if not APIS[self.api].carries_messages and part.images:
                raise ValueError('images need api = "chat", "responses" or "messages".')
        if self.thinking is not None and not APIS[self.api].carries_messages:
            raise ValueError('thinking acts on a chat template, so it needs api = "chat", "responses" or "messages".')
        return self

    @model_validator(mode="after")
    def _load_is_consistent(self) -> Self:
        self.only_one_of("seconds", "requests")
        self.only_one_of("concurrency", "rate", "trace")
        if self.shape in ("ramp", "spike"):
            if not self.rate or self.requests:
                raise ValueError(f"a {self.shape} needs rate, and lasts for seconds rather than requests.")
        elif self.shape:
            self.none_of(("concurrency", "rate"), f'with shape = "{self.shape}"')
        if self.shape == "at_once" and not 0 < (self.requests or 0) <= limits.STREAMS:
            raise ValueError(f'shape = "at_once" needs requests, at most {limits.STREAMS:,}.')
        if self.shape != "ramp":
            self.none_of(("ramp_from",), 'without shape = "ramp"')
        if self.shape != "spike":
            self.none_of(_SPIKE_KEYS, 'without shape = "spike"')
        elif sum(self.spike_times) >= (self.seconds or DEFAULT_SECONDS):
            raise ValueError("the spike must end before the step does. Raise seconds.")
        if not self.rate:
            self.none_of(("arrival",) if self.trace else ("arrival", "max_open"), "without rate")
        if not self.slo:
            self.none_of(("min_requests", "max_seconds"), "without slo")
        if self.arrival != "gamma":
            self.none_of(("burstiness",), 'without arrival = "gamma"')
        if self.max_concurrency and self.max_concurrency < max(self.concurrency or [1]):
            raise ValueError("max_concurrency is below the top step. Raise it, or drop that step.")
        return self
