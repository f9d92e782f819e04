"""Ready-made synthetic workloads. They are round figures of our own choosing, and not measurements."""

from typing import Any


def _skewed(mean: int, stdev: int, low: int, high: int) -> dict[str, Any]:
    return {"distribution": "lognormal", "mean": mean, "stdev": stdev, "min": low, "max": high}


# Caps stay within 1,024 tokens, beyond which TGI does not keep to them.
PRESETS: dict[str, dict[str, Any]] = {
    "chat": {"prompt_tokens": _skewed(512, 384, 32, 2048), "output_tokens": _skewed(256, 160, 16, 1024)},
    "rag": {
        "prompt_tokens": _skewed(3072, 1024, 512, 7168),
        "output_tokens": _skewed(192, 96, 16, 768),
        "shared_prefix_tokens": 256,
    },
    "summarize": {"prompt_tokens": _skewed(4096, 1536, 1024, 7168), "output_tokens": _skewed(256, 96, 64, 768)},
    "code": {"prompt_tokens": _skewed(2048, 1536, 64, 7168), "output_tokens": _skewed(32, 40, 4, 256)},
    "agent": {
        "prompt_tokens": {"min": 2176, "max": 2560},
        "output_tokens": {"min": 32, "max": 192},
        "shared_prefix_tokens": 2048,
        "shared_prefix_groups": 4,
        "turns": 8,
        "think_s": 0.5,
    },
    "long_context": {"prompt_tokens": {"min": 16384, "max": 30720}, "output_tokens": 256},
}
