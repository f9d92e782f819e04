"""What the engines that are built on ggml have in common."""

import math
import re
from collections.abc import Iterator

from deadheat.engines.common.evidence import Evidence
from deadheat.engines.common.spec import EngineError, EngineSpec

GGML_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "auto": "f16"}
FLASH_ATTENTION = {"flash_attn": True, "eager": False}

_MOST_SLOTS = 256
_KV_BITS = {"f32": 32, "q8_0": 8.5, "q5_1": 6, "q5_0": 5.5, "q4_1": 5, "q4_0": 4.5, "iq4_nl": 4.5}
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
    """Whether it names one of ggml's quantized types, such as q8_0 or iq4_nl."""
    return bool(re.match(r"i?q\d_", kind))


def fitted_slots(spec: EngineSpec, own_context: int | None = None) -> dict[str, int]:
    """They serve from a fixed number of slots of a fixed size, so both must suit the load and the memory."""
    slots = min(spec.demand.top_sequences, _MOST_SLOTS)
    if spec.footprint and (room := spec.cache_bytes) is not None:
        context = own_context or spec.settings.max_context or spec.demand.context_tokens
        kind = spec.settings.kv_dtype or "auto"
        token_bytes = spec.footprint.kv_values_per_token * _KV_BITS.get(GGML_TYPES.get(kind, kind), 16) / 8
        slots = max(1, min(slots, int(room // (math.ceil(context / 256) * 256 * token_bytes))))
    return {"max_sequences": slots, "max_context": spec.demand.context_tokens}


def physical_batch(spec: EngineSpec) -> int:
    """An input to embed or rerank must go through the model in one piece, and they refuse one that does not fit.

    All tokens of a batch attend to each other before a mask is applied, so on a CPU a larger one is slower.
    """
    return max(spec.demand.context_tokens, 2048 if spec.gpus else 512)


def slot_warnings(slots: int, spec: EngineSpec) -> Iterator[str]:
    """Warns if deadheat had to choose fewer slots than the load needs."""
    if not spec.settings.max_sequences and slots < min(spec.demand.top_sequences, _MOST_SLOTS):
        yield (
            f"The GPU has room for {slots} of its slots and the load reaches {spec.demand.top_sequences}, so the "
            "other requests will wait. A lower `max_context` or a quantized `kv_dtype` makes room for more."
        )


def lacks_projector(spec: EngineSpec) -> bool:
    """A model from a hub brings its own, if it has one."""
    model = spec.model or ""
    return bool(spec.demand.pictures) and model.startswith("/") and model.endswith(".gguf") and not spec.projector


def projector_advice(how_to_name_it: str) -> str:
    return (
        "Requests carry pictures, and a GGUF model sees them only with its mmproj file. Put that in the model's "
        f"folder, or name it with {how_to_name_it} in `args`. A model that has none reads only text."
    )


def spilled(what_it_did: str, on_purpose: str) -> EngineError:
    return EngineError(
        f"{what_it_did}, so its figures would be the CPU's. Check that this build can use the GPU, lower "
        f"`max_context` or `max_sequences`, or take a smaller model. To allow it, put {on_purpose} in `args`."
    )


def cpu_build(evidence: Evidence, spec: EngineSpec) -> str | None:
    """The widest vector instructions that it says it uses. They make no difference to an engine on a GPU."""
    if spec.gpus:
        return None
    # llama.cpp writes "CPU : SSE3 = 1 | AVX = 1". Ollama writes "CPU.0.SSE3=1", for each library that it loaded.
    lines = re.findall(r"(?:system_info:|msg=system) .*", evidence.log)
    in_use = set(re.findall(r"(\w+) ?= ?1\b", " ".join(lines)))
    return next((name for flag, name in _VECTOR_INSTRUCTIONS.items() if flag in in_use), None)
