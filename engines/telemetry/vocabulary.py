"""What is observed, in words that no engine owns. A run folder holds these, so this is a released format.

None means that the engine or the driver did not say.
"""

from typing import Literal

import msgspec

Quantity = Literal[
    "running", "waiting", "kv_cache", "prefix_hits", "prefix_queries", "preemptions", "queue_s", "queued",
    "drafts", "drafted_tokens", "accepted_tokens", "tokens_per_pass",
]  # fmt: skip
"""The fields of a ServerSample that an adapter can name a metric for."""


class Sample(msgspec.Struct, kw_only=True, omit_defaults=True):
    at_ns: int
    """On the load generator's clock. Once saved, from the step's origin."""


class ServerSample(Sample, kw_only=True):
    running: float | None = None
    waiting: float | None = None
    kv_cache: float | None = None
    """From 0 to 1. The fields below are totals since the engine started."""
    prefix_hits: float | None = None
    prefix_queries: float | None = None
    preemptions: float | None = None
    queue_s: float | None = None
    queued: float | None = None
    """The number of requests whose waits add up to `queue_s`."""
    drafts: float | None = None
    """How often speculation's guesses for a request were checked."""
    drafted_tokens: float | None = None
    accepted_tokens: float | None = None
    tokens_per_pass: float | None = None
    """Not a total: what a request has lately got from each check, with the one token that any pass writes."""


class CardSample(msgspec.Struct, kw_only=True, omit_defaults=True):
    utilization: float | None = None
    memory_share: float | None = None
    power_w: float | None = None
    energy_j: float | None = None
    """Since the driver was loaded."""
    sm_clock_mhz: float | None = None
    temperature_c: float | None = None
    throttled: list[str] | None = None


class GpuSample(Sample, kw_only=True):
    cards: list[CardSample]
    other_processes: int | None = None


class HostSample(Sample, kw_only=True):
    cpu_s: dict[int, float]
    """By process id: user and system time since it started."""
    memory_mib: float
    waited_s: float | None = None
    """The time that its threads have spent ready to run and without a core, in all."""


class Telemetry(msgspec.Struct, kw_only=True):
    """One step's samples, in order, from just before it until just after."""

    server: list[ServerSample] = []
    gpu: list[GpuSample] = []
    host: list[HostSample] = []


class ColdStart(msgspec.Struct, kw_only=True):
    """The phases need not add up to `ready_s`: imports, for one, belong to none."""

    pull_s: float | None = None
    """Pulling the image or installing from conda-forge, before the start."""
    download_s: float | None = None
    weights_s: float | None = None
    """As the log has it, which may take in more: the whole start of TGI's shards or Ollama's runner, for instance."""
    compile_s: float | None = None
    warm_up_s: float | None = None
    """Profiling, the KV cache and CUDA graphs, where the engine has them."""
    ready_s: float | None = None
    """From the start until its health route answered."""
    first_token_s: float | None = None
    """From the start; for an endpoint, from the first request after `idle_s`."""
    idle_s: float | None = None
    """How long an endpoint was sent nothing. Whether it really scaled to zero cannot be known."""
    warm: dict[str, bool] = {}
    """Whether each cache was warm, where that is known: `program`, `weights` and `compilation`."""
