"""What vLLM, SGLang and TGI have in common. All three are built on PyTorch."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from deadheat.engines.adapters.base import Adapter, Options
from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.spec import EngineSpec

_ROOMY_MIB = 39_000
_MOST_ON_A_SMALL_CARD = 256
_MOST_ON_A_ROOMY_CARD = 1024
_LARGEST_GRAPH = 512  # Where vLLM stops by itself.


def largest_batch(spec: EngineSpec) -> int:
    """Every listed load, and as much of a search's range as is worth the memory that it takes from the cache.

    Every engine is made ready for this batch, so that none meets a limit that its rivals do not.
    """
    is_roomy = spec.memory_mib is None or spec.memory_mib >= _ROOMY_MIB
    most = _MOST_ON_A_ROOMY_CARD if is_roomy else _MOST_ON_A_SMALL_CARD
    return max(spec.demand.top_concurrency, min(spec.demand.max_concurrency, most))


def largest_graph(spec: EngineSpec) -> int:
    return min(largest_batch(spec), _LARGEST_GRAPH)


def over_all_gpus(adapter: Adapter, spec: EngineSpec, other_ways: Iterable[str]) -> dict[str, int]:
    """Left alone it uses one GPU and is charged for all. The flags in `other_ways` also spread it."""
    spread = any(adapter.given(flag, spec) for flag in other_ways)
    return {"tensor_parallel": len(spec.gpus)} if len(spec.gpus) > 1 and not spread else {}


def workers_on_loopback(spec: EngineSpec) -> Options:
    """Left alone, even a single worker listens for others on the machine's public address."""
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": interface} if spec.shares_our_network else {}


def image_without_a_gpu(engine: str, spec: EngineSpec) -> Iterator[str]:
    if spec.in_container and not spec.gpus and not spec.image:
        yield f"{engine}'s default image needs a GPU, and the plan gives it none. Name a CPU build as `image`."


def base_model(evidence: Evidence) -> dict[str, Any]:
    """The list of models gives each LoRA adapter the base model as its `parent`."""
    return next((model for model in evidence.entries("/v1/models", "data") if not model.get("parent")), {})


def listed_loras(evidence: Evidence) -> list[str]:
    return sorted(str(model.get("id")) for model in evidence.entries("/v1/models", "data") if model.get("parent"))
