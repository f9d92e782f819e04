"""What the engines that are built on ggml have in common."""

import re

from engines.evidence import Evidence
from engines.spec import EngineSpec

GGML_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "auto": "f16"}
FLASH_ATTENTION = {"flash_attn": True, "eager": False}

_MOST_SLOTS = 256
# Widest first: ggml's name for each, and its maker's.
_VECTOR_INSTRUCTIONS = {
    "AVX512": "AVX-512",
    "AVX2": "AVX2",
    "AVX": "AVX",
    "SSSE3": "SSSE3",
    "SSE3": "SSE3",
    "SVE": "SVE",
    "NEON": "NEON",
}


def is_ggml_quantized(kind: str) -> bool:
    """Such as q8_0 or iq4_nl."""
    return bool(re.match(r"i?q\d_", kind))


def fitted_slots(spec: EngineSpec) -> dict[str, int]:
    """They serve from a fixed number of slots of a fixed size, so both must suit the load."""
    return {"max_sequences": min(spec.demand.top_concurrency, _MOST_SLOTS), "max_context": spec.demand.context_tokens}


def cpu_build(evidence: Evidence, spec: EngineSpec) -> str | None:
    """The widest vector instructions that it says it uses. They make no difference to an engine on a GPU."""
    if spec.gpus:
        return None
    # llama.cpp writes "CPU : SSE3 = 1 | AVX = 1". Ollama writes "CPU.0.SSE3=1", for each library that it loaded.
    lines = re.findall(r"(?:system_info:|msg=system) .*", evidence.log)
    in_use = set(re.findall(r"(\w+) ?= ?1\b", " ".join(lines)))
    return next((name for flag, name in _VECTOR_INSTRUCTIONS.items() if flag in in_use), None)
