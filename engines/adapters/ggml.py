"""What the engines that are built on ggml have in common."""

import re

from engines.spec import EngineSpec

GGML_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "auto": "f16"}
FLASH_ATTENTION = {"flash_attn": True, "eager": False}

_MOST_SLOTS = 256


def is_ggml_quantized(kind: str) -> bool:
    """Such as q8_0 or iq4_nl."""
    return bool(re.match(r"i?q\d_", kind))


def fitted_slots(spec: EngineSpec) -> dict[str, int]:
    """They serve from a fixed number of slots of a fixed size, so both must suit the load."""
    return {"max_sequences": min(spec.demand.top_concurrency, _MOST_SLOTS), "max_context": spec.demand.context_tokens}
