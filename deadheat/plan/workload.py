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
    api: Api = "chat"
    batch: Annotated[int, Field(ge=1, le=limits.BATCH)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.0
    ignore_eos: bool | None = None
    thinking: bool | None = None
    mix: Annotated[dict[str, MixPart], Field(min_length=1)] | None = None

    concurrency: Annotated[list[Streams], listed, Field(min_length=1)] | None = None
    rate: Annotated[list[Rate], listed, Field(min_length=1)] | None = None
    arrival: Process | None = None
    burstiness: Annotated[float, Field(ge=0.01, le=10)] | None = None
    max_open: Streams | None = None
    shape: Literal["sequential", "at_once", "auto", "ramp", "spike"] | None = None
    ramp_from: Annotated[float, Field(ge=0, le=limits.RATE)] | None = None
    spike_factor: Annotated[float, Field(gt=1, le=1000)] | None = None
    spike_after_s: Seconds | None = None
    spike_seconds: Seconds | None = None

    trace: str | None = None
    speed: Annotated[list[Annotated[PositiveFloat, Field(le=1e6)]], listed, Field(min_length=1)] | None = None
    columns: dict[Literal["time", "prompt", "output"], str] | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    day_first: bool | None = None
    timezone: str | None = None
    time_format: str | None = None
    block_tokens: Annotated[int, Field(ge=1, le=limits.PROMPT_TOKENS)] | None = None
    from_s: NonNegativeFloat | None = None
    to_s: PositiveFloat | None = None

    seconds: Seconds | None = None
    requests: Requests | None = None
    timeout_s: Seconds = 300.0
    silence_timeout_s: Seconds | None = None
    max_concurrency: Streams | None = None

    slo: Slo | None = None
    min_requests: Requests | None = None
    max_seconds: Seconds | None = None
    peak_requests_per_s: Annotated[PositiveFloat, AfterValidator(checked_demand)] | None = None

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
