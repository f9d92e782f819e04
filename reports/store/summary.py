"""What `summary.json` holds: all that the pages, the terminal and the exports show.

This is a released format. What was not measured is None, never 0 or NaN.
"""

from typing import Any, Literal, TypeVar, cast

import msgspec

from deadheat.loadgen.common.request import Work
from deadheat.loadgen.workers.recording import Clock
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.store.money import Bill, HostedBill, Supply, TokenPrices
from deadheat.reports.store.readings import (
    Efficiency,
    Finding,
    GpuReadings,
    HostReadings,
    ServerReadings,
    Speculation,
    SpikeReadings,
    Threshold,
    Timeline,
    Waterfall,
)
from deadheat.reports.store.run import FORMAT, MARGIN, Entrant, Host, Launch, Role, Stopped, Task, Workload
from deadheat.reports.store.scores import AccuracyGap, AccuracyScore, Fidelity, ResultGap, Truncation
from deadheat.reports.store.studies import Study
from deadheat.reports.store.timing import Doubt, Lead, TimeSpent, TimingModel
from deadheat.reports.store.verdicts import Answer, Capacity, Standing, Verdict
from deadheat.reports.units import Load
from deadheat.reports.yardsticks import TEXT, YARDSTICKS, Yardstick

StepStatus = Literal["complete", "partial", "failed", "superseded", "damaged"]

INTACT_FILES = "intact_files"
"""The name of the check that fails once for each damaged file."""
WORK_CHECKS = ("same_work", "same_results")
"""The checks that fail for two entrants that did different work."""

FLAGS = {
    "few_samples": "Too few requests for the highest percentiles.",
    "short_window": "So few requests began while the step was measured that one more or fewer changes the throughput.",
    "load_not_reached": "The step had fewer requests than users, so they were never all waiting at once.",
    "still_filling": "The step began on an empty engine, which was still filling up. Its throughput and its latency "
    "both read low.",
    "client_limited": "The load generator added enough delay that these figures are not the engine's alone.",
    "stalled": "Every stream stood still at once, for far longer than the engine's own work explains.",
    "gpu_throttled": "The GPU slowed itself down, for heat or because of its power supply.",
    "gpu_shared": "Another process was using the GPU.",
    "short_of_cores": "The engine spent much of its time waiting for a CPU core.",
    "clock_stepped": "The machine's clock was set during the step, so a few times may be wrong.",
    "python_stamps": "Tokens were timed in Python, not by the kernel, so the times include deadheat's own delay.",
    "buffered": "Tokens came in bursts, as through a buffering proxy. Their gaps are not the engine's.",
    "estimated_tokens": "The server sent no token counts, so they are estimated from the text.",
    "pace_unknown": "The server hid reasoning or held back a tool call, and did not say when those tokens were "
    "written. Such replies have no TPOT.",
    "uncounted_tokens": "Some replies used up their cap with no text and no count, so there is no throughput.",
    "still_reasoning": "Replies held reasoning, though the workload set thinking = false.",
    "cap_ignored": "The server wrote more tokens than the cap.",
    "prompt_rewritten": "The server counted far more or fewer prompt tokens than were sent.",
    "cached_prompts": "Prompts were served from a cache, which the workload did not ask for.",
}


class Latency(msgspec.Struct, kw_only=True):
    n: int = 0
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None


class Requests(msgspec.Struct, kw_only=True):
    sent: int = 0
    ok: int = 0
    failed: int = 0
    cancelled: int = 0


class Client(msgspec.Struct, kw_only=True):
    """The load generator's own record."""

    workers: int
    cpu_share: float | None
    """Of one core, for the busiest worker."""
    peak_open: int
    merged_reads: int
    send_lag_ms: Latency
    added_delay_ms: Latency
    """Per request: the most that a merged read can have moved a stamp or, at a set rate, its send lag if more."""
    clocks: list[Clock] = []
    """Of each worker on a cluster."""


class Judgement(msgspec.Struct, kw_only=True):
    """A step against its workload's targets. A failed request counts as infinitely slow."""

    measured_ms: dict[str, float | None]
    strain: float | None
    """The most that any target's measure is of its limit. None if that is infinite."""
    met: bool
    sure: bool
    """Whether there were enough requests to say."""
    good_requests: int
    good_share: float | None


_S = TypeVar("_S", bound=msgspec.Struct)


def _with_every_latency(struct: type[_S]) -> type[_S]:
    """Adds a field for each row of LATENCIES, so that a struct need declare only those that are read by name."""
    fields = [(latency.field, Latency, msgspec.field(default_factory=Latency)) for latency in LATENCIES.values()]
    return cast("type[_S]", msgspec.defstruct(struct.__name__, fields, bases=(struct,), module=__name__, kw_only=True))


@_with_every_latency
class Part(msgspec.Struct, kw_only=True):
    """Some of a step's requests: one workload of a mix or one LoRA adapter, one turn, or one phase."""

    kind: str
    name: str
    requests: Requests
    prompt_tokens: int | None
    output_tokens: int | None
    cached_share: float | None
    output_tokens_per_s: float | None
    """Its share of the step's throughput. None for a phase, whose tokens may arrive in the next."""
    prompt_tokens_per_s: float | None = None
    inputs_per_s: float | None = None
    unsure_percentiles: list[str]
    ttft_ms: Latency
    itl_ms: Latency
    tpot_ms: Latency
    e2e_ms: Latency


@_with_every_latency
class Step(msgspec.Struct, kw_only=True):
    id: str
    entrant: str
    workload: str
    round: int
    load: Load
    status: StepStatus
    """A damaged step has lost a file since it ran, and has no figures."""
    role: Role = "listed"
    work: Work = "generate"
    launch: str | None = None
    window_s: float | None = None
    flags: list[str] = []
    """Keys of FLAGS."""
    disturbed: dict[str, float] = {}
    """For each flag that tells of a stall, a throttled or shared GPU or a wait for a core: its share of the time."""
    unsure_percentiles: list[str] = []
    """Those of p50, p90, p95 and p99 that rest on too few requests."""
    requests: Requests = msgspec.field(default_factory=Requests)
    conversations: Requests | None = None
    """The same counts for conversations of several requests. A cancelled one was still going when the step ended."""
    errors: dict[str, int] = {}
    error_messages: list[str] = []
    advice: list[str] = []
    prompt_tokens: int | None = None
    prompt_tokens_sent: int | None = None
    """Our own count, without the server's template."""
    cached_share: float | None = None
    output_tokens: int | None = None
    output_tokens_asked: int | None = None
    reasoning_tokens: int | None = None
    tokens_per_chunk: float | None = None
    requests_per_s: float | None = None
    goodput_per_s: float | None = None
    served_per_s: float | None = None
    """Conversations served a second, from the throughput. At a set rate, this is the rate that the engine met."""
    output_tokens_per_s: float | None = None
    prompt_tokens_per_s: float | None = None
    """For embeddings and rerank, as is the next. It is of our own count, which is the same for every entrant."""
    inputs_per_s: float | None = None
    tokens_per_hour: float | None = None
    """Of output tokens or, for embeddings and rerank, of prompt tokens."""
    tokens_per_gpu_hour: float | None = None
    ttft_ms: Latency = msgspec.field(default_factory=Latency)
    itl_ms: Latency = msgspec.field(default_factory=Latency)
    tpot_ms: Latency = msgspec.field(default_factory=Latency)
    e2e_ms: Latency = msgspec.field(default_factory=Latency)
    first_answer_ms: Latency = msgspec.field(default_factory=Latency)
    """TTFT, leaving out any reasoning that came first."""
    conversation_ms: Latency = msgspec.field(default_factory=Latency)
    """Those that failed or never ended count as the slowest, and a figure that would rest on one is None."""
    targets: Judgement | None = None
    backlog_grew: bool | None = None
    """None in a closed loop, a ramp or a spike."""
    parts: list[Part] = []
    refused_at_open: int | None = None
    """The count of open requests at which the server refused more, if there was one."""
    spike: SpikeReadings | None = None
    server: ServerReadings | None = None
    speculation: Speculation | None = None
    gpu: GpuReadings | None = None
    host: HostReadings | None = None
    timeline: Timeline | None = None
    waterfall: Waterfall | None = None
    tails: dict[str, dict[str, float]] = {}
    """Percentiles of latencies such as ttft_ms, as far out as there are samples."""
    thresholds: dict[str, Threshold] = {}
    """By target, such as ttft_p95_ms."""
    efficiency: Efficiency | None = None
    client: Client | None = None
    traffic_hash: str | None = None
    """Of the requests that every entrant got at this load in this round."""

    @property
    def yardstick(self) -> Yardstick:
        return YARDSTICKS[self.work]

    @property
    def tokens(self) -> int | None:
        """Those that its work is counted in, of the successful requests that began in the window."""
        return cast("int | None", getattr(self, self.yardstick.count))

    @property
    def tokens_per_s(self) -> float | None:
        return self.yardstick.per_second.read(self)


class Check(msgspec.Struct, kw_only=True):
    """One condition of a fair race, for one workload."""

    name: str
    workload: str
    passed: bool
    message: str
    """What was seen and, if it failed, what to change."""
    entrants: list[str] = []
    """Those at fault."""


class Source(msgspec.Struct, kw_only=True):
    """One of the runs of a merged report."""

    label: str
    deadheat: str
    started_at: str
    rounds: int
    host: Host
    entrants: list[str]


class Summary(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    deadheat: str
    started_at: str
    status: Literal["running", "complete", "interrupted", "stopped"]
    provisional: bool
    """True until the last round has ended."""
    rounds: int
    budget_s: float | None = None
    spent_s: float | None = None
    stopped: Stopped | None = None
    margin: float = MARGIN
    title: str | None = None
    """Only a label."""
    plan: dict[str, Any]
    currency: str | None = None
    host: Host
    entrants: list[Entrant]
    workloads: list[Workload]
    launches: list[Launch]
    steps: list[Step]
    controls: list[Launch] = []
    """Further launches of a sweep's baseline, one in each heat on a cluster. Only verdicts use them."""
    control_steps: list[Step] = []
    checks: list[Check] = []
    tasks: list[Task] = []
    accuracy: list[AccuracyScore] = []
    accuracy_gaps: list[AccuracyGap] = []
    truncation: list[Truncation] = []
    fidelity: list[Fidelity] = []
    result_gaps: list[ResultGap] = []
    capacities: list[Capacity] = []
    peaks: list[Capacity] = []
    """In place of capacities, for a workload with no targets."""
    standings: list[Standing] = []
    verdicts: list[Verdict] = []
    answers: list[Answer] = []
    supplies: list[Supply] = []
    bills: list[Bill] = []
    """An entrant with none has the reason in its supply."""
    hosted_prices: dict[str, TokenPrices] = {}
    """Of the APIs that were not raced."""
    hosted: list[HostedBill] = []
    diagnosis: list[Finding] = []
    timing_models: list[TimingModel] = []
    timing_doubts: list[Doubt] = []
    """An entrant that has one is in no estimate."""
    time_spent: list[TimeSpent] = []
    leads: list[Lead] = []
    studies: list[Study] = []
    skipped: dict[str, str] = {}
    runs: list[Source] = []
    """If it merges several. Then `plan` holds each one's by label, and `host` is only the first's."""

    def verdict_of(self, answer: Answer) -> Verdict | None:
        """That between the two entrants which the answer names."""
        own = (v for v in self.verdicts if v.workload == answer.workload and {*v.entrants} == {*answer.entrants})
        return next(own, None)

    def sound_bills(self, workload: str) -> dict[str, Bill]:
        """By entrant, those that can be relied on."""
        sound = {s.entrant for s in self.supplies if s.workload == workload and not s.is_in_doubt}
        return {b.entrant: b for b in self.bills if b.workload == workload and b.entrant in sound}

    def supply_of(self, bill: Bill) -> Supply:
        return next(s for s in self.supplies if (s.entrant, s.workload) == (bill.entrant, bill.workload))

    def workload(self, name: str) -> Workload:
        return next(workload for workload in self.workloads if workload.name == name)

    @property
    def yardsticks(self) -> list[Yardstick]:
        """Of its workloads, each once. A run with none has only questions, which are answered in text."""
        return list(dict.fromkeys(workload.yardstick for workload in self.workloads)) or [TEXT]

    @property
    def streams(self) -> bool:
        """Whether any of its workloads generates text."""
        return any(yardstick.streams for yardstick in self.yardsticks)
