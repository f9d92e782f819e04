"""What a model's config.json says, without loading the model."""

import json
from pathlib import Path
from typing import Any

from deadheat.engines.common.cache import hub_cache_dir
from deadheat.engines.common.evidence import dig
from deadheat.engines.model.hub import refusal
from deadheat.loadgen.common.errors import InputError


def checkpoint_dtype(model: str, revision: str | None) -> str | None:
    """The weights' type. None if unknown, and for quantized weights, where the method decides."""
    config = _read(
        Path(model, "config.json") if Path(model).is_absolute() else _download(model, revision, "config.json")
    )
    if dig(config, "quantization_config") or dig(config, "compression_config"):
        return None
    parts = (config, dig(config, "text_config"))
    named = (dig(part, key) for part in parts for key in ("dtype", "torch_dtype"))
    return next((dtype for dtype in named if dtype in ("float32", "float16", "bfloat16")), None)


def find_config(model: str, revision: str | None, *, download: bool) -> dict[str, Any] | None:
    config = find_json(model, revision, "config.json", download)
    return config if isinstance(config, dict) else None


def stored_bytes(model: str, revision: str | None) -> int | None:
    """The size of weights that come in several files, as all large ones do, from their index."""
    size = dig(find_json(model, revision, "model.safetensors.index.json"), "metadata", "total_size")
    return int(size) if isinstance(size, int | float) else None


def find_json(model: str, revision: str | None, name: str, download: bool = True) -> Any:
    """From the model's folder or the hub's cache, and only then from the hub. It is for estimates, so never fails."""
    if Path(model).is_absolute():
        return _read(Path(model) / name)
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name, hub_cache_dir(), revision)
        if isinstance(cached, str):
            return _read(Path(cached))
        return _read(_download(model, revision, name)) if download else None
    except (InputError, OSError, ValueError):
        return None


def _read(path: Path | None) -> Any:
    try:
        return json.loads(path.read_bytes()) if path else None
    except (OSError, ValueError):
        return None


def _download(model: str, revision: str | None, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name, revision=revision))
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        if refused := refusal(error, model, revision):
            raise InputError(refused) from None
        return None  # GGUF files only, a name from another registry, or no network.
