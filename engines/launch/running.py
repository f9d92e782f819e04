"""An engine that is up, as the runner sees it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from deadheat.engines.adapters.base import Adapter, Loras
from deadheat.engines.adapters.translation import translate
from deadheat.engines.common.client import Client
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.settings import SettingOutcome
from deadheat.engines.common.spec import EngineSpec, RequiredLimits
from deadheat.engines.launch.negotiation import describe
from deadheat.engines.launch.readiness import Wait
from deadheat.engines.launch.second_opinion import Disagreement, second_opinion
from deadheat.engines.telemetry import server
from deadheat.engines.telemetry.sampler import Source
from deadheat.engines.telemetry.vocabulary import ColdStart, ServerSample
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.harmless import kept_distinct
from deadheat.loadgen.common.pauses import awake_s
from deadheat.loadgen.common.redaction import Redactor
from deadheat.loadgen.common.request import APIS, Api, Request, Work
from deadheat.loadgen.transport.destination import Destination
from deadheat.loadgen.transport.dialect import StreamError
from deadheat.loadgen.transport.terms import Terms

_POLL_S = 0.1
_ANSWER_WITHIN_S = 30
_REFUSED_FOR_S = 2


def usual_fields(adapter: Adapter, api: Api) -> dict[str, Any]:
    """Only generation has sampling to turn off."""
    return adapter.neutral_body() if APIS[api].work == "generate" else {}


@dataclass(kw_only=True, repr=False)
class RunningEngine:
    adapter: Adapter
    endpoint: Endpoint
    client: Client
    redact: Redactor
    model: str
    """What requests call it."""
    listed: list[str] = field(default_factory=list)
    """The models that a running server lists."""
    work: Work = "generate"
    loras: Loras = field(default_factory=dict)
    terms: dict[Api, Terms] = field(default_factory=dict)
    """What the probe found that it takes."""
    command: str
    raise_if_dead: Callable[[], None] = lambda: None
    ask_to_stop: Callable[[], str | None] | None = None
    """Sends SIGTERM and says how it ended, if it did so within its grace. None for a server that is not ours."""
    version: str = "unknown"
    image: str | None = None
    image_digest: str | None = None
    startup_s: float | None = None
    """From the start of its process or container until it was ready. Pulls and installs come before."""
    cold_start: ColdStart | None = None
    gpus: tuple[str, ...] = ()
    gpu_names: tuple[str, ...] = ()
    node: str | None = None
    """The kinds of GPU and the node that a cluster gave it, as far as they are known."""
    is_tunnelled: bool = False
    root_pid: int | None = None
    settings: list[SettingOutcome] = field(default_factory=list)
    facts: dict[str, str | int | float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    picture_tokens: dict[str, int] = field(default_factory=dict)

    @property
    def address(self) -> str:
        """Where its requests go, without secrets."""
        return self.redact(self.destination(self.adapter.first_api(self.work)).address)

    @property
    def context(self) -> int | None:
        """The most tokens that a request may have, as the engine reported it or was told."""
        applied = (said for said in self.settings if said.name == "max_context" and said.status != "not_expressible")
        tokens = next((said.effective or said.asked for said in applied), None)
        return tokens if isinstance(tokens, int) else None

    def destination(self, api: Api) -> Destination:
        dialect, terms = self.adapter.dialect(api, self.loras), self.terms.get(api, Terms())
        return Destination(self.endpoint, dialect, self.model, usual_fields(self.adapter, api), terms)

    def probe(self, wait: Wait, apis: Sequence[Api], demand: RequiredLimits) -> float | None:
        """Settle what it takes on each API. Returns the seconds until its first token, or None if there is no API."""
        first_token_s = None
        for api in apis:
            self.terms[api], seconds = wait.until_generating(self.destination(api), api, demand)
            self.warnings += [f"On {api}: {said}" if len(apis) > 1 else said for said in describe(self.terms[api])]
            first_token_s = first_token_s or seconds
        return first_token_s

    def left_out(self, api: Api, temperature: float, ignore_eos: bool) -> list[str]:
        """Which of these two its dialect would send and it is not sent, since it or `extra_body` rules them out."""
        destination = self.destination(api)
        request = Request(prompt="Hi", max_tokens=1, temperature=temperature, ignore_eos=ignore_eos)
        whole = destination.dialect.body(request, self.model)
        return sorted({"temperature", "ignore_eos"} & whole.keys() - destination.fitted(whole).keys())

    def read_back(self, spec: EngineSpec, log: str = "") -> None:
        """Ask the engine what is in effect, and hold that against what the plan asked for."""
        bodies = {route: self.client.try_get(route) for route in self.adapter.routes}
        reading = self.adapter.read_back(Evidence(model=self.model, log=log, bodies=bodies), spec)
        self.version = kept_distinct(str(reading.version or "unknown"), self.redact)
        self.settings = [said.masked(self.redact) for said in translate(self.adapter, spec).judge(reading.settings)]
        for name, value in reading.facts.items():
            if value is not None:
                self.facts[name] = self.redact(value) if isinstance(value, str) else value
        self.warnings += reading.warnings
        self.warnings += [
            f"{outcome.name} is {outcome.effective}, though the plan asks for {outcome.asked}."
            for outcome in self.settings
            if outcome.status == "differs"
        ]
        context, longest = reading.settings.get("max_context"), spec.demand.request_tokens
        if isinstance(context, int) and context < longest:
            self.warnings.append(
                f"Its context holds {context} tokens and the longest request needs {longest}: "
                "expect refusals, or text that is cut short."
            )

    def wait_idle(self, timeout_s: float) -> bool:
        """Wait until its gauges show no request running or waiting. True at once if it has none."""
        deadline = awake_s() + timeout_s
        idle_since, lag_s = None, self.adapter.gauge_lag_s
        while lag_s is not None and (open_requests := self.open_requests()) is not None:
            now = awake_s()
            idle_since = None if open_requests else idle_since or now
            if idle_since and now - idle_since >= lag_s:
                return True
            if now >= deadline:
                return False
            time.sleep(_POLL_S)
        return True

    def answers(self) -> bool:
        """Whether anything at all comes back from its health route. An error is an answer: a busy server sends them."""
        began = awake_s()
        while True:
            try:
                self.client.get(self.adapter.health_route, timeout_s=_ANSWER_WITHIN_S)
            except StreamError as error:
                if error.kind.startswith("http_"):
                    return True
                if awake_s() - began >= _REFUSED_FOR_S:
                    return False
                time.sleep(_POLL_S)
            else:
                return True

    def second_opinion(self, api: Api) -> Disagreement | None:
        if APIS[api].work != "generate":  # It checks how a stream is read.
            return None
        found = second_opinion(self.destination(api), api, self.adapter.official_clients(api))
        return found and found._replace(quote=self.redact(found.quote))

    def scrapes(self) -> Source[ServerSample]:
        adapter = self.adapter
        return server.scrapes(
            self.client,
            adapter.metrics_route,
            adapter.metrics,
            self.model,
            gauge_route=adapter.gauge_route,
            zero_beside=adapter.zero_beside,
        )

    def open_requests(self) -> float | None:
        """How many requests its gauges show as running or waiting. None if it has no gauges."""
        sample = next(self.scrapes(), None)
        gauges = [count for count in (sample.running, sample.waiting) if count is not None] if sample else []
        return sum(gauges) if gauges else None
