"""What the plan asks of one launch."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from deadheat.engines.common.settings import Settings
from deadheat.loadgen.common import limits
from deadheat.loadgen.common.endpoint import Endpoint
from deadheat.loadgen.common.errors import DeadheatError
from deadheat.loadgen.common.pictures import Pictures
from deadheat.loadgen.common.request import APIS, SPECIAL_TOKENS, Api, Work

USUAL_MEMORY_SHARE = 0.9
WORKING_BYTES = 1.5 * 2**30  # On each GPU, for activations and CUDA graphs. A guess: engines measure theirs.
IMAGE_FILES = (".sif", ".tar")
"""How an `image` ends if it is a file, which only Apptainer takes, and not a name."""

RuntimeName = Literal["docker", "apptainer", "kubernetes", "process", "endpoint"]


class EngineError(DeadheatError):
    """One engine could not be started or reached. The race goes on without it."""


class PictureDemand(NamedTuple):
    """One of a workload's heaviest requests with pictures."""

    api: Api
    pictures: Pictures
    other_tokens: int


@dataclass(frozen=True, kw_only=True)
class RequiredLimits:
    """The most that the workloads will ask for, so that an engine's limits can be sized to it."""

    top_concurrency: int = 1
    """The highest listed step."""
    max_concurrency: int = 1
    """The highest that a search may go."""
    prompt_tokens: int = 0
    output_tokens: int = 0
    request_tokens: int = 0
    """The longest prompt plus cap of any one request, without the chat template."""
    temperature: float = 0
    features: frozenset[str] = frozenset()
    """What chat requests carry besides their messages: "tools", "json_schema"."""
    options: frozenset[tuple[Api, str]] = frozenset()
    """The names in requests' `options`, such as "top_p" and "tools", each with an API that it is sent on."""
    thinking: frozenset[tuple[Api, bool]] = frozenset()
    """The workloads' values of `thinking`, likewise."""
    apis: frozenset[Api] = frozenset()
    """Those that the workloads use. Empty if that is not known."""
    ignore_eos: bool = False
    loras: frozenset[str] = frozenset()
    """The names of the LoRA adapters that requests ask for."""
    pictures: frozenset[PictureDemand] = frozenset()
    """The counts of tokens above leave pictures out."""
    batch: int = 1
    """The most inputs in a request to embed or rerank. The lengths above are then those of one input."""

    @property
    def work(self) -> Work:
        """A launch does one kind."""
        return next((APIS[api].work for api in self.apis), "generate")

    @property
    def special_tokens(self) -> int:
        """Those that a tokenizer may add to one input."""
        return SPECIAL_TOKENS[self.work]

    @property
    def picture_bytes(self) -> int:
        """The most that one request's pictures take, before they are encoded."""
        return limits.PICTURE_BYTES if self.pictures else 0

    @property
    def top_sequences(self) -> int:
        """An engine takes each input of a request as a sequence of its own."""
        return self.top_concurrency * self.batch

    @property
    def context_tokens(self) -> int:
        """A context that holds any request, with room for a chat template and another tokenizer's count."""
        for_pictures = max((demand.pictures.room for demand in self.pictures), default=0)
        return math.ceil((self.request_tokens * 1.05 + for_pictures + 256) / 256) * 256


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What a GGUF model takes of a GPU's memory."""

    weight_bytes: int
    kv_values_per_token: int


@dataclass(frozen=True)
class Purpose:
    """What a model's own files say of it."""

    works: tuple[Work, ...]
    """It does one of these."""
    longest_input: int | None


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    id: str
    model: str | None
    """A hub id or an absolute path. None only for an endpoint, which is asked for its model."""
    runtime: RuntimeName
    settings: Settings = field(default_factory=Settings)
    demand: RequiredLimits = field(default_factory=RequiredLimits)
    gpus: tuple[str, ...] = ()
    """Indices or UUIDs; none means the CPU. For a pod only their number counts, as its cluster chooses them."""
    memory_mib: int | None = None
    """The memory of the smallest of its GPUs, if they have been looked at."""
    taken_mib: int = 0
    """The most that other programs, such as a desktop, hold of any of them."""
    model_config: dict[str, Any] = field(default_factory=dict, repr=False)
    """The model's config.json. Empty if it has none, or that was not found."""
    footprint: Footprint | None = None
    purpose: Purpose | None = None
    projector: str | None = None
    """If requests carry pictures: the file that reads them for a GGUF model, where one was found beside it."""
    cpus: tuple[int, ...] = ()
    """Cores to pin the engine to; none means all."""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    extra_body: dict[str, object] = field(default_factory=dict)
    port: int | None = None
    served_name: str | None = None
    startup_timeout_s: float = 1800
    image: str | None = None
    shm_size: str | None = None
    pod: dict[str, Any] = field(default_factory=dict, repr=False)
    """For `kubernetes`: what to add to the pod's manifest."""
    node: str | None = None
    """For `kubernetes`: where the race's earlier launches ran."""
    environment: str | None = None
    """For `process`: a folder whose bin/ holds the program."""
    conda: tuple[str, ...] | None = None
    """For `process`: conda-forge packages to install and run it from. Empty means the adapter's own."""
    pip: tuple[str, ...] | None = None
    """For `process`: Python packages to install and run it from. Empty means the adapter's own."""
    endpoint: Endpoint | None = None
    cold_after_s: float | None = None
    """For `endpoint`: leave it alone for so long, then time its first request."""

    @property
    def is_relaunched(self) -> bool:
        """Whether deadheat starts it anew for each round. If not, the plan can set nothing on it."""
        return self.runtime != "endpoint"

    @property
    def is_local(self) -> bool:
        """Whether it is known to run on the machine that launches it. A url on loopback may be a tunnel's end."""
        return self.runtime in ("docker", "apptainer", "process")

    @property
    def in_container(self) -> bool:
        """Whether it runs from an image."""
        return self.runtime in ("docker", "apptainer", "kubernetes")

    @property
    def shares_our_network(self) -> bool:
        """Whether a port that it opens is open on this machine, so that it must keep to loopback."""
        return self.runtime in ("apptainer", "process")

    @property
    def local_gpus(self) -> tuple[str, ...]:
        """Those of its GPUs that NVML can be asked about here."""
        return self.gpus if self.is_local else ()

    @property
    def cache_bytes(self) -> float | None:
        """What its share of the GPUs leaves for a KV cache. None without a `footprint`."""
        if not (self.footprint and self.memory_mib):
            return None
        share = self.share_left(self.settings.memory_share or USUAL_MEMORY_SHARE)
        return (self.memory_mib * 2**20 * share - WORKING_BYTES) * len(self.gpus) - self.footprint.weight_bytes

    def share_left(self, memory_share: float) -> float:
        """The share of the card that it may take. What others hold counts, so that all entrants get the same."""
        taken = round(self.taken_mib / self.memory_mib, 3) if self.memory_mib else 0
        return max(0.01, round(memory_share - taken, 4)) if taken else memory_share


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a runtime puts the engine."""

    host: str
    port: int
    spare_port: int
    """Free as well, for an engine whose parts talk to each other."""
    state_dir: str
    """A folder of the engine's own that outlives the launch."""

    @property
    def scratch_file(self) -> str:
        """A path that is free when the launch starts, and is removed when it ends."""
        return f"{self.state_dir}/launch-{self.port}-{self.spare_port}"
