"""An adapter describes one engine: its words for our settings, its routes, its log. It does no I/O.

To write one, subclass `Adapter`, and import only from `deadheat`. Most need only `name`, `program`, `launch`, and the
`flags` that are `expressible`. examples/plugin is a whole example, and deadheat/plugins has the ways to name one.

- To start it, override `launch`, `problems` and `conda_packages`, with `EngineSpec`, `Site`, `Launch` and `Options`.
- To say what its releases need, set `needs` and `pip_packages`, with `Needs` and `names_release_before`.
- To translate settings, override `flags`, `express` and `defaults`, with `Settings`, `Expressed`, `Inexpressible` and
  `LORA_NOTE`.
- To speak to it, override `apis`, `dialect` and `official_clients`, with `Api`, `Loras`, `OfficialClient`, `OpenAIChat`
  and `OpenAICompletions`. A new `Dialect` has a `Framing`, turns a `Request` into a body, and notes each event's
  `Count`s in a `Reply`. For a failure in the stream it raises `stream_error(...)` or a `StreamError`.
- To read it back, override `routes`, `read_back` and `metrics`, with `Evidence`, `Reading`, `dig`, `as_int`,
  `as_float`, `as_bool`, `is_commit`, and `EngineError` to fail the launch.
- To read its log, override `symptoms` and `read_start`, with `Symptom`, `out_of_memory`, `bad_argument`, `StartLog`
  and `ColdStart`.
- To adapt a fork, subclass `Vllm`, `Tgi`, `Sglang`, `LlamaCpp`, `Ollama` or `Transformers`.

An `EngineSpec` tells where the engine is. `is_relaunched` is false for a running server, whose address is in
`endpoint`. `is_local` tells whether it is on this machine, `in_container` whether it runs from an image, and
`shares_our_network` whether it must keep to loopback. `runtime` is the plan's, and `settings` holds the portable ones,
such as `revision` and `speculation`. A `Site` has the `host`, the `port`, a `spare_port` and a lasting `state_dir`.
`Needs` may limit `cuda`, `min_capability`, `max_capability`, `processors` and `model_types`.

From a test, `deadheat.conform("mine.py:Mine", model=...)` holds it against the real engine, or against a running one
with `url` and `api_key_env`. The result has `failures`, `answers(name)`, and `checks`, each with an `answer` and what
was `seen`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, Literal

from deadheat.engines.adapters.diagnosis import Symptom
from deadheat.engines.adapters.needs import Needs
from deadheat.engines.common.evidence import Evidence, Reading
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.engines.dialects.messages import Messages
from deadheat.engines.dialects.next_token import OpenAINextToken
from deadheat.engines.dialects.openai import OpenAIChat, OpenAICompletions
from deadheat.engines.dialects.pooling import CohereRerank, OpenAIEmbeddings
from deadheat.engines.dialects.responses import Responses
from deadheat.engines.dialects.thinking import CHAT_EFFORT
from deadheat.engines.telemetry.server import Metrics, Signs
from deadheat.engines.telemetry.start_log import StartLog
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import APIS, Api, Work
from deadheat.loadgen.transport.dialect import Dialect

Options = dict[str, str | int | float | tuple[str, ...]]
"""Flags (`--dtype`) and environment variables (`ATTENTION`) with their values. A bare flag has `()`."""

Loras = Mapping[str, str]
"""The LoRA adapters that an engine holds, in its own order: each one's name and where it came from."""

LORA_NOTE = "a request that names no adapter uses the base model, unless `served_name` is an adapter's name"

OfficialClient = Literal["openai", "text-generation"]

_STANDARD_DIALECTS: dict[Api, Dialect] = {
    "chat": OpenAIChat(thinking=CHAT_EFFORT),
    "completions": OpenAICompletions(),
    "responses": Responses(),
    "messages": Messages(),
    "embeddings": OpenAIEmbeddings(),
    "rerank": CohereRerank(),
}


@dataclass(frozen=True)
class Expressed:
    """One portable setting in the engine's own words."""

    options: Options
    reads_back_as: Any = None
    """What the engine will call the value, if not what the plan called it."""
    note: str | None = None


@dataclass(frozen=True)
class Inexpressible:
    reason: str


@dataclass(frozen=True, kw_only=True)
class Launch:
    """All that starts an engine, besides its portable settings."""

    entrypoint: Sequence[str] = ()
    """Runs in place of `program`, even in a container: for an image that starts something else, or nothing."""
    positional: Sequence[str] = ()
    essential: Options = field(default_factory=dict)
    """How deadheat finds the engine and its model. A plan may not replace these."""
    options: Options = field(default_factory=dict)
    """These give way to the plan's `args` and `env`."""
    then: Sequence[Sequence[str]] = ()
    """Commands to run beside the engine once it listens."""


class Adapter:
    name: ClassVar[str]
    summary: ClassVar[str]
    honours_ignore_eos: ClassVar[bool] = False
    """Whether it can be told to go on to the cap, where the model would end its reply."""

    # Starting it

    program: ClassVar[tuple[str, ...]] = ()
    """What the image's entrypoint runs. Empty for an adapter that only speaks to running servers."""
    image: ClassVar[str | None] = None
    pip_packages: ClassVar[tuple[str, ...]] = ()
    """The pinned release that deadheat installs when nothing is chosen."""
    needs: ClassVar[tuple[Needs, ...]] = ()
    """What its releases need of the machine and the model, newest first."""
    port: ClassVar[int] = 8000
    """Its usual port, for commands that are shown. A real launch takes a free one."""
    takes_args: ClassVar[bool] = True
    """Whether the plan's `args` go on the command line. If not, `launch` puts them to use."""
    expressible: ClassVar[tuple[str, ...]] = ()
    """The portable settings that it takes, by `flags` or by `express`."""
    flags: ClassVar[Mapping[str, str]] = {}
    """The settings that are one flag or variable, followed by the value as it is."""
    remedies: ClassVar[tuple[str, ...]] = ()
    """Those of `max_sequences`, `prefix_caching` and `batch_tokens` that a diagnosis may advise. List one only after
    changing it as advised on the real engine, and seeing it help."""
    aliases: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Each option's other spellings, by which a plan's `args` or `env` may replace it."""
    api_key_option: ClassVar[str | None] = None
    """The flag or variable by which a plan gives it an API secret, which requests then carry."""
    private_values: ClassVar[tuple[str, ...]] = ()
    """Text of its own that may be secret. It is masked wherever a command or a log is saved."""
    lora_option: ClassVar[str | None] = None
    """The flag that loads `lora_adapters`."""
    tokenizer_option: ClassVar[str | None] = None
    """The flag that takes the tokenizer from another repository than the model's."""
    projector_option: ClassVar[str | None] = None
    """The flag that names the file with which a GGUF model reads pictures."""
    hub_format: ClassVar[Literal["checkpoint", "gguf"] | None] = "checkpoint"
    """What deadheat downloads for its container, given a hub id. None if its models have names of another kind."""
    serves_gguf: ClassVar[bool] = False
    """Whether to read its model's `footprint` from a GGUF file, for a launch on a GPU."""
    own_variables: ClassVar[tuple[str, ...]] = ()
    """Patterns such as "VLLM_*", for the variables that set it up. A process gets these from the plan alone."""

    def serves_checkpoints(self) -> bool:
        """Whether its `model` has a config.json and a tokenizer that describe what is served, as a GGUF has not."""
        return "dtype" in self.expressible

    def conda_packages(self, spec: EngineSpec) -> tuple[str, ...]:
        return ()

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        """It must listen on the site's host and port. In a container, loopback could not be reached."""
        return Launch()

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        """Values for settings that the plan left out and the engine would choose badly."""
        return {}

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        if setting in self.flags:
            return Expressed({self.flags[setting]: value})
        return Inexpressible("it has no such option")

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        """Faults of the plan that would spoil the launch."""
        return iter(())

    def refusals(self, spec: EngineSpec) -> Iterator[str]:
        """What the requests carry and the engine cannot take, whether it is launched or already running."""
        return iter(())

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        """What a reader of the results should know about this engine under this plan."""
        return iter(())

    # Speaking to it

    apis: ClassVar[tuple[Api, ...]] = ("chat", "completions")
    """A plan that uses any other is refused, so `dialect` and `official_clients` are asked only about these."""

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        """It is pickled to the load workers, so define its class at the top of a file.

        Its body should hold only those of a request's `options` that the engine heeds, since a plan is refused if one
        of its options leaves the body unchanged. `OpenAIChat(options=[...])` does that for a list of names.
        """
        return _STANDARD_DIALECTS[api]

    def runs_to_the_cap(self, api: Api) -> bool:
        """Whether a race may count on `ignore_eos` there. No engine's Messages API passes it on."""
        return self.honours_ignore_eos and api != "messages"

    def next_token_dialect(self, loras: Loras) -> Dialect | None:
        """How to ask for the model's own probabilities of the token after raw text. None if the engine has no way."""
        completions = self.dialect("completions", loras) if "completions" in self.apis else None
        return OpenAINextToken(completions) if completions and completions.path == OpenAICompletions.path else None

    def official_clients(self, api: Api) -> tuple[OfficialClient, ...]:
        """Clients that can ask the same as our dialect does. The first one installed is used."""
        return () if api == "messages" else ("openai",)

    def served_name(self, spec: EngineSpec) -> str:
        """What requests call the model, in a launch of ours."""
        return spec.served_name or spec.model or ""

    def neutral_body(self) -> dict[str, Any]:
        """Request fields that turn off sampling which the engine would apply unasked."""
        return {}

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        """What to change, given how a request failed."""
        return None

    # Observing it

    health_route: ClassVar[str] = "/health"
    routes: ClassVar[tuple[str, ...]] = ()
    """Fetched once it is ready, as evidence for `read_back`."""
    lora_route: ClassVar[str] = "/v1/models"
    """Fetched from a running server, as evidence for `held_loras`."""
    metrics_route: ClassVar[str] = "/metrics"
    gauge_route: ClassVar[str | None] = None
    """More metrics in the same format, read together with those of `metrics_route`."""
    metrics: ClassVar[Metrics] = {}
    """Each quantity's Prometheus names. The first that is exported is read."""
    zero_beside: ClassVar[Signs] = {}
    """Counters that are absent until they first count. Each reads as zero if this other metric is there."""
    gauge_lag_s: ClassVar[float | None] = 0.0
    """For how long its gauges must read zero before that is believed. None: do not wait for them."""
    symptoms: ClassVar[tuple[Symptom, ...]] = ()

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        """What is in effect. An echo of the command line is not evidence of that.

        An EngineError from here fails a launch that is not fit to be measured.
        """
        return Reading()

    def read_start(self, log: StartLog) -> ColdStart:
        """The phases of its start that its log shows."""
        return ColdStart()

    def held_loras(self, evidence: Evidence, spec: EngineSpec) -> Loras | None:
        """What a running server's requests can name as an adapter. None if it does not tell."""
        names = [str(entry.get("id")) for entry in evidence.entries(self.lora_route, "data")]
        # A list that omits even the base model proves nothing by omitting an adapter.
        return {name: name for name in names} if evidence.model in names else None

    # For subclasses

    def first_api(self, work: Work) -> Api:
        return next((api for api in self.apis if APIS[api].work == work), self.apis[0])

    def needs_of(self, spec: EngineSpec) -> Needs | None:
        """What the release that the plan would start needs. None if that is not known."""
        if not spec.is_relaunched:
            return None
        if spec.pip == ():
            spec = replace(spec, pip=self.pip_packages)
        return next((needs for needs in self.needs if needs.covers(spec, self.image)), None)

    def spellings(self, option: str) -> tuple[str, ...]:
        """Every flag and variable that sets the same thing as `option`."""
        return (option, *self.aliases.get(option, ()))

    def given(self, option: str, spec: EngineSpec) -> str | None:
        """The value that the plan's own `args` or `env` give an option: "" for a bare flag."""
        spellings = self.spellings(option)
        for arg, following in reversed(list(pairwise([*spec.args, ""]))):
            flag, equals, value = arg.partition("=")
            if flag.startswith("-") and flag in spellings:
                if equals:
                    return value
                is_bare = following.startswith("-") and not following[1:2].isdigit()
                return "" if is_bare else following
        return next((spec.env[name] for name in spellings if name in spec.env), None)

    def given_count(self, option: str, spec: EngineSpec) -> int | None:
        value = self.given(option, spec)
        return int(value) if value and value.isdecimal() and int(value) else None
