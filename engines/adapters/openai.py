"""Any running server that speaks OpenAI's API."""

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.adapters.llama_cpp import LlamaCpp
from deadheat.engines.adapters.sglang import Sglang
from deadheat.engines.adapters.tgi import Tgi
from deadheat.engines.adapters.vllm import Vllm
from deadheat.engines.common.spec import EngineSpec


class OpenAI(Adapter):
    name = "openai"
    summary = "Any running server with OpenAI's chat, completions or embeddings API, or Cohere's rerank"
    apis = (*Adapter.apis, "embeddings", "rerank")

    # Each engine's metrics bear its name, so whichever is behind the url can be read.
    metrics = {
        quantity: tuple(name for engine in (Vllm, Tgi, Sglang, LlamaCpp) for name in engine.metrics.get(quantity, ()))
        for quantity in Vllm.metrics
    }
    zero_beside = Sglang.zero_beside
    gauge_lag_s = None  # It may have other users, and never be idle.

    def explain(self, error_kind: str, message: str, spec: EngineSpec) -> str | None:
        if error_kind in ("http_429", "overloaded"):
            return "The server refused requests at its rate or admission limit. Raise that, or lower the load."
        return None
