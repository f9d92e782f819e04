"""The engines that deadheat knows without a plug-in."""

from deadheat.engines.adapters.base import Adapter
from deadheat.engines.adapters.llama_cpp import LlamaCpp
from deadheat.engines.adapters.ollama import Ollama
from deadheat.engines.adapters.openai import OpenAI
from deadheat.engines.adapters.sglang import Sglang
from deadheat.engines.adapters.tei import Tei
from deadheat.engines.adapters.tgi import Tgi
from deadheat.engines.adapters.transformers import Transformers
from deadheat.engines.adapters.vllm import Vllm

BUILT_IN: dict[str, type[Adapter]] = {
    adapter.name: adapter for adapter in (Vllm, Tgi, Sglang, LlamaCpp, Ollama, Transformers, Tei, OpenAI)
}
