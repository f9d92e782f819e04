"""What was observed beside a step's requests, as `summary.json` holds it. This is a released format.

Each covers the step's window. What an engine or a driver does not give is None.
"""

import msgspec


class ServerReadings(msgspec.Struct, kw_only=True):
    """The engine's own metrics, with replicas added up. TGI's and SGLang's gauges leave out a batch in prefill."""

    samples: int
    running_mean: float | None = None
    running_max: float | None = None
    running_at_max_share: float | None = None
    """The share of samples in which it was at its highest, or within 5% of that."""
    waiting_mean: float | None = None
    waiting_max: float | None = None
    kv_cache_mean: float | None = None
    kv_cache_max: float | None = None
    """From 0 to 1."""
    prefix_hit_rate: float | None = None
    preemptions: int | None = None
    queue_ms: float | None = None
    """The mean time that a request spent in the engine's queue. vLLM leaves out the wait for the batch in progress."""
    ttft_less_queue_ms: float | None = None
    """The rest of the same requests' mean TTFT."""


class Speculation(msgspec.Struct, kw_only=True):
    """The tokens that an engine guessed ahead, and kept. The one that each pass writes anyway is not among them."""

    accepted_per_draft: float | None = None
    """llama.cpp counts no drafts. TGI counts prefills too, so its figure reads low."""
    accepted_share: float | None = None
    """Of the drafted tokens."""
    drafted_tokens: int | None = None
    accepted_tokens: int | None = None


class GpuReadings(msgspec.Struct, kw_only=True):
    """Shares are from 0 to 1, and means over the entrant's GPUs. Power and energy are their sums."""

    utilization: float | None = None
    """The share of time in which any kernel ran, and not of the card's capacity."""
    memory_share: float | None = None
    """Engines reserve memory ahead, so this shows their setting and not their need."""
    power_w: float | None = None
    """Of whole boards, with their idle draw."""
    energy_j: float | None = None
    energy_from: str | None = None
    """`counter`, or `power` where the card has none and power was integrated."""
    joules_per_token: float | None = None
    """Of output tokens, with the energy of their prompts."""
    tokens_per_kwh: float | None = None
    sm_clock_mhz: float | None = None
    temperature_c: float | None = None
    throttled: dict[str, float] = {}
    """The share of samples with each reason: power_cap, thermal, hardware_slowdown or power_brake."""
    other_processes: int | None = None
    """The most that were on the GPUs at once and were not the engine's. None if NVML's process ids are not ours."""
    shared: float | None = None
    """The share of samples with any such process."""


class HostReadings(msgspec.Struct, kw_only=True):
    """The engine's container or process tree. There are none for a running server, or under Docker Desktop."""

    cpu_cores: float | None = None
    busiest_process_cores: float | None = None
    cpu_ms_per_request: float | None = None
    memory_mib: float | None = None
    """The peak of the processes' summed resident memory. Pages that they share count once for each."""
    waiting_cores: float | None = None
    """The mean number of its threads that were ready to run, and had no core."""


class Timeline(msgspec.Struct, kw_only=True):
    """Means over equal slices of the window, 60 at most. A slice that holds no sample has None."""

    at_s: list[float]
    """The middle of each slice, from the step's origin, as its phases are."""
    open_requests: list[float]
    """By the client's count."""
    running: list[float | None] | None = None
    waiting: list[float | None] | None = None
    kv_cache: list[float | None] | None = None
    power_w: list[float | None] | None = None
    worst_ttft_ms: list[float | None] | None = None
    """Not a mean: the slowest of the successful requests that began in the slice."""


class Waterfall(msgspec.Struct, kw_only=True):
    """Up to 40 of the requests that succeeded or failed, evenly spread in the order that they began."""

    start_s: list[float]
    ttft_ms: list[float | None]
    e2e_ms: list[float]
    failed: list[bool]


class Threshold(msgspec.Struct, kw_only=True):
    """One percentile of one metric as a target would judge it, with a failure counted as infinitely slow."""

    ms: float | None
    """The tightest limit that the step meets. None if that is infinite."""
    sure: bool
    surely_missed_below_ms: float | None = 0.0
    """With too few requests, a limit under this is still missed beyond chance. None: any limit is."""


class Efficiency(msgspec.Struct, kw_only=True):
    """Work that the model needed, as shares of the cards' peaks. Computed from its config, not measured."""

    flops_share: float | None = None
    bandwidth_share: float | None = None


class SpikeReadings(msgspec.Struct, kw_only=True):
    """From the spike's start to the end of the step."""

    worst_ttft_ms: float | None = None
    refused: int = 0
    recovered: bool | None = None
    """None with no targets."""
    recovery_s: float | None = None
    """From the spike's end until the targets held for good."""


class Finding(msgspec.Struct, kw_only=True):
    """One diagnosis."""

    rule: str
    entrant: str
    workload: str
    cause: str
    evidence: str
    advice: str | None = None
    """None if nothing is known to help on this engine."""
    flag: str | None = None
    """The change, in the engine's own words."""
    plan_line: str | None = None
    steps: list[str] = []
