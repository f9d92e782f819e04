"""What `run.json` holds: the circumstances of a race. Every figure is derived from the recordings.

This is a released format. Fields may be added, with defaults; none may be renamed or removed.
"""

from typing import Any, Literal

import msgspec

from deadheat.engines.common.settings import SettingOutcome
from deadheat.engines.gpu.cards import Card
from deadheat.engines.model.shape import ModelShape
from deadheat.engines.telemetry.vocabulary import ColdStart
from deadheat.loadgen.common.request import APIS, Api
from deadheat.loadgen.workers.recording import ClientReport
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.store.money import TokenPrices
from deadheat.reports.store.tuning import Tuning
from deadheat.reports.units import Load
from deadheat.reports.yardsticks import YARDSTICKS, Yardstick

FORMAT = 1
MARGIN = 0.03

Stopped = Literal["decided", "budget", "rounds"]
"""Why no further round was run: it could not have changed the answer, it would not have fitted, or none was planned."""

Role = Literal["listed", "search", "scout", "bill", "timing"]
"""Why a step was run. The plan's `listed` loads and those of the `search` for capacity make a workload's curve.

A `scout` is a closed loop that finds how many requests a rate keeps open. A `bill` step has random arrivals, for a
workload whose own are evenly spaced. Neither is on the curve. A `timing` step is a closed loop with other lengths
than those of the workload that it names. Only the timing model reads it, and a summary does not list it.
"""
ON_THE_CURVE: tuple[Role, ...] = ("listed", "search")


class Host(msgspec.Struct, kw_only=True):
    os: str
    cpu: str
    cores: int
    memory_gib: float
    python: str
    gpus: list[dict[str, Any]] = []
    """index, uuid, name, memory_mib and driver of each GPU in use."""


class Entrant(msgspec.Struct, kw_only=True):
    id: str
    adapter: str
    runtime: str
    version: str | None = None
    model: str | None = None
    settings: dict[str, Any] = {}
    gpu: str | None = None
    gpu_count: int | None = None
    """None on a CPU, or if it is not known."""
    gpu_count_assumed: bool = False
    """True for a running server whose GPU count was not given. It has no figure per GPU."""
    replicas: int = 1
    """Its GPU count, its price and its figures are of them all together."""
    price_per_hour: float | None = None
    token_prices: TokenPrices | None = None
    """If it is a hosted API. It then has no price per hour and no GPU count."""
    card: Card | None = None
    shape: ModelShape | None = None
    efficiency_notes: list[str] = []
    """Why a share of the card's peaks, or the fit, cannot be given."""
    sweep: str | None = None
    """The engine table whose sweep made it."""
    swept: dict[str, str] = {}
    """Its value of each thing that the sweep varies, as in its id."""
    local: bool | None = None
    """Whether it ran on the machine that measured it."""
    relaunched: bool | None = None
    """Whether it was started anew for each round."""
    tuning: Tuning | None = None
    """The search that chose its settings, in the race that `deadheat tune` ends with."""

    def __post_init__(self) -> None:
        if self.relaunched is None:  # Older folders state only the runtime.
            self.local = self.relaunched = self.runtime != "endpoint"

    @property
    def is_hosted(self) -> bool:
        return self.token_prices is not None

    @property
    def is_priced(self) -> bool:
        return self.is_hosted or bool(self.price_per_hour)

    @property
    def on_cpu(self) -> bool:
        return self.gpu_count is None and not self.gpu_count_assumed


class Workload(msgspec.Struct, kw_only=True):
    name: str
    api: Api
    description: str
    traffic: dict[str, Any] = {}
    """The plan's keys that shape its requests and their arrival. Runs that differ here cannot be compared."""
    temperature: float = 0.0
    ignore_eos: bool = False
    thinking: bool | None = None
    """None: whether the model reasons was left to each engine."""
    synthetic: bool = True
    shares_prefixes: bool = False
    """Whether cache hits were asked for."""
    times_conversations: bool = False
    """Whether it has several turns, and its recordings show where each conversation ends. Older ones do not."""
    fan_out: int = 1
    """The most requests that one user has open at once."""
    pictures: list[str] = []
    """Those of its heaviest requests, such as "1 picture of 512 × 512". Empty if it sends only text."""
    tokenizer: str | None = None
    """None: our own prompt lengths are approximate."""
    notes: list[str] = []
    """What was read from its files, and what was skipped."""
    digest: str | None = None
    """Of those files' content."""
    slo: dict[str, float] = {}
    searched: bool = False
    """Whether capacity at `slo` was searched for."""
    max_concurrency: int | None = None
    peak_requests_per_s: float | None = None
    interval: Literal["paired", "welch"] = "paired"
    """How its rounds become an interval. That is fixed before the race, so that no result can choose it."""
    shared_error: float = 0.0
    """A standard error for the bias that all rounds of an entrant share, and that their spread cannot show."""
    users: Literal["staggered", "waves"] | None = None
    """How a closed loop's users start: spread over a request's life, or together. None if there are never several."""
    batch: int | None = None
    """The inputs in each embeddings request, or the documents in each rerank request."""

    @property
    def yardstick(self) -> Yardstick:
        return YARDSTICKS[APIS[self.api].work]

    def has_latency(self, name: str) -> bool:
        return self.yardstick.has(name) and (self.times_conversations or not LATENCIES[name].of_conversations)

    @property
    def unmodelled(self) -> Literal["fan_out", "pictures"] | None:
        """What it has that a timing model cannot play."""
        if self.fan_out > 1:
            return "fan_out"
        return "pictures" if self.pictures else None

    @property
    def is_about_reasoning(self) -> bool:
        return self.thinking is not None or any(key.startswith("first_answer") for key in self.slo)

    @property
    def has_even_arrivals(self) -> bool:
        """Whether its rates, if it has any, are spaced more evenly than real users' requests are."""
        return self.traffic.get("arrival") == "constant" or self.traffic.get("burstiness", 1) < 1


class Task(msgspec.Struct, kw_only=True):
    """An `[accuracy.NAME]` table as it was asked, or the sample on which a workload's entrants must agree."""

    name: str
    kind: Literal["graded", "truncation", "fidelity", "agreement"]
    description: str
    margin: float
    notes: list[str] = []
    digest: str | None = None
    """Of its questions, unless they depend on the engine's context."""
    retrieval_hit_rate: float | None = None
    """Of a RAG log: how often the retrieved passages held the answer. No engine has a part in it."""
    reference: str | None = None
    """For fidelity: the entrant that the others are compared with."""
    workload: str | None = None
    """For agreement: whose requests these are."""


class AnswerSheet(msgspec.Struct, kw_only=True):
    """One launch's pass through a task, as paths inside the run folder. Request i is question i."""

    questions: str
    recording: str
    digests: dict[str, str] = {}
    """The SHA-256 of each of those files, by its path. Older folders have none."""


class PrefixProbe(msgspec.Struct, kw_only=True):
    """The median TTFT of new prompts, and of the same prompts sent again, one at a time."""

    prompt_tokens: int
    pairs: int
    unique_ttft_ms: float
    cached_ttft_ms: float


class Place(msgspec.Struct, kw_only=True):
    """Where on a cluster a launch ran."""

    heat: int
    """Launches of one heat ran one after another, on the same GPUs."""
    node: str
    """The start of Ray's id for it."""
    gpus: list[str]
    """By their numbers on that node."""
    hardware: str
    """The kind of GPU, or of CPU."""
    control: bool = False
    """A further launch of a sweep's baseline in one round, which counts only against the others of its heat."""


class Launch(msgspec.Struct, kw_only=True):
    id: str
    entrant: str
    round: int
    status: Literal["running", "ok", "failed", "interrupted", "superseded"] = "running"
    started_at: str = ""
    startup_s: float | None = None
    version: str | None = None
    command: str | None = None
    addresses: list[str] = []
    """Where each replica was reached."""
    image: str | None = None
    image_digest: str | None = None
    settings: list[SettingOutcome] = []
    flags: dict[str, str] = {}
    """The engine's own words for each portable setting, with {} for the value: for advice. A switch is given as on."""
    remedies: list[str] = []
    """The settings that its adapter lets a diagnosis advise."""
    left_out: dict[str, list[str]] = {}
    """By workload: `temperature` or `ignore_eos`, if its requests lacked them. It refused them, or `extra_body` did."""
    interconnect: str | None = None
    """Between its GPUs, if it has several: `nvlink` or `pcie`."""
    prefix_probe: PrefixProbe | None = None
    answer_sheets: dict[str, AnswerSheet] = {}
    """By task."""
    cold_start: ColdStart | None = None
    facts: dict[str, Any] = {}
    warnings: list[str] = []
    """In deadheat's own words. They are published, so they never quote a reply or a server's error."""
    quotes: list[str] = []
    """The replies and errors that the warnings are about."""
    error: str | None = None
    log: str | None = None
    """A path inside the run folder. A second replica's has -2 before its suffix, and so on."""
    place: Place | None = None
    died: bool = False
    """Whether the engine died, froze or was restarted under load. A resume does not clear it."""
    build: str | None = None
    """What sets this build of the engine apart, where that is known: on a CPU, its widest vector instructions."""
    for_curves: bool = False
    """True for a launch after the last round of a race with a budget. It draws the curves, and decides nothing."""
    timing_s: float = 0.0
    """What its timing steps took of the budget."""
    picture_tokens: dict[str, int] = {}
    """What the workloads' `pictures` added to the server's count of a prompt, in a request before the steps."""
    node: str | None = None
    """The Kubernetes node that it ran on."""
    tunnelled: bool = False
    """Whether it was reached through a port-forward."""

    def __post_init__(self) -> None:
        # Older folders state only a running server's addresses, in place of a command.
        if not self.addresses and self.command and self.command.startswith(("http://", "https://")):
            self.addresses = self.command.splitlines()

    @property
    def was_set_to_speculate(self) -> bool:
        return any(outcome.name == "speculation" and (outcome.sent or outcome.effective) for outcome in self.settings)

    @property
    def has_failed(self) -> bool:
        """One in which the engine died has failed for good, even if a resume replaced it or went on with it."""
        return self.status == "failed" or self.died

    @property
    def has_ended(self) -> bool:
        return self.status == "ok" or self.has_failed

    @property
    def is_control(self) -> bool:
        return bool(self.place and self.place.control)


class StepRecord(msgspec.Struct, kw_only=True):
    id: str
    launch: str
    entrant: str
    workload: str
    round: int
    load: Load
    status: Literal["complete", "partial", "failed", "superseded"]
    role: Role = "listed"
    recording: str
    """A path inside the run folder."""
    telemetry: str | None = None
    """Another, if anything was sampled."""
    digests: dict[str, str] = {}
    """The SHA-256 of each of those files, by its path. Older folders have none."""
    window_ns: tuple[int, int] | None
    """On the recording's clock. None if the step ended before its window opened."""
    timed: bool
    """False if the step was measured whole."""
    phases: dict[str, tuple[float, float]] = {}
    """Of a ramp or a spike: each one's span, in seconds from the origin."""
    client: ClientReport
    fresh_text: bool = False
    """Rerun on a server that had seen its prompts, so it had other text, of the same lengths."""
    text_key: str | None = None
    """A round's steps with the same key were sent the same text, at whatever load. If None, those of one load were."""
    warm_users: int | None = None
    """At a set rate, the users whose closed loop filled the engine before the arrivals began."""
    error: str | None = None
    advice: list[str] = []


class Round(msgspec.Struct, kw_only=True):
    """A launch of each of some entrants. It is saved before it begins, so that a resume knows what was due."""

    number: int
    entrants: list[str]
    """In the order that they run."""
    for_curves: bool = False
    took_s: float = 0.0
    """Its share of the race's time, without timing steps."""


class Run(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    deadheat: str
    started_at: str
    status: Literal["running", "complete", "interrupted", "stopped"] = "running"
    title: str | None = None
    currency: str | None = None
    hosted: dict[str, TokenPrices] = {}
    """The APIs that are priced and were not raced."""
    plan: dict[str, Any]
    salt: str
    rounds: int
    """The most that were planned or, with only a budget, those begun so far."""
    planned: list[Round] = []
    budget_s: float | None = None
    spent_s: float = 0.0
    """Of the budget, over all resumes. Downloads are left out."""
    stopped: Stopped | None = None
    margin: float = MARGIN
    host: Host
    """On a cluster, the node of the first launch that was started there."""
    on_cluster: bool = False
    bare: bool = False
    entrants: list[Entrant]
    workloads: list[Workload]
    tasks: list[Task] = []
    skipped: dict[str, str] = {}
    """Each combination of a sweep that was not run, and why."""
    began_in: list[str] = []
    """The run folder and the working folder at the start, so that a resume can tell that the project was moved."""
    listed_models: dict[str, list[str]] = {}
    """What each running server first listed: the model that it is asked for or, if that is not there, all."""
    launches: list[Launch] = []
    steps: list[StepRecord] = []

    @property
    def workload_steps(self) -> list[StepRecord]:
        """Those that sent the plan's own traffic."""
        return [step for step in self.steps if step.role != "timing"]

    def __post_init__(self) -> None:
        for workload in self.workloads:  # Older folders state only whether each step was timed.
            crowds = (step for step in self.steps if step.workload == workload.name and step.role in ON_THE_CURVE)
            if not workload.users and (crowd := next((s for s in crowds if s.load.get("concurrency", 0) > 1), None)):
                workload.users = "staggered" if crowd.timed else "waves"
