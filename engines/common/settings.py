"""Portable settings, and what became of each in a launch."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field, field_validator

from deadheat.loadgen.common.harmless import kept_distinct


class Settings(BaseModel):
    """Each is translated into every engine's own flags. Most are otherwise left to the engine."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    dtype: Literal["float32", "float16", "bfloat16"] | None = None
    """`float32`, `float16` or `bfloat16`. Default: the checkpoint's, or `float16` if an entrant cannot run its
    `float32`."""
    quantization: str | None = None
    """How weights are compressed, such as `"fp8"`."""
    kv_dtype: str | None = None
    """The key-value (KV) cache's number type."""
    tensor_parallel: int | None = Field(default=None, ge=1, le=1024)
    """How many GPUs share one copy of the model."""
    max_context: int | None = Field(default=None, ge=2, le=100_000_000)
    """The most tokens in one prompt and its reply."""
    max_sequences: int | None = Field(default=None, ge=1, le=1_000_000)
    """The most requests served at once."""
    batch_tokens: int | None = Field(default=None, ge=1, le=100_000_000)
    """The most tokens in one batch."""
    memory_share: float | None = Field(default=None, gt=0, le=1)
    """The share of GPU memory to use. Default: 0.9."""
    prefix_caching: bool | None = None
    """Whether to reuse work on prompts that begin alike."""
    chunked_prefill: bool | None = None
    """Whether to read long prompts in pieces."""
    attention: str | None = None
    """The attention kernel, such as `"flashinfer"`."""
    lora_adapters: dict[str, str] | None = None
    """LoRA adapters to load: names, with hub ids or absolute paths."""
    speculation: dict[str, Any] | None = None
    """Speculative decoding, as in `{ method = "ngram", tokens = 3 }`. The method `"draft"` needs a `model`.

    An engine's own methods can be named too. `tokens` is how many are guessed at a time.
    """
    revision: str | None = None
    """The model's revision, as a setting that can be swept."""

    @field_validator("speculation")
    @classmethod
    def _check_speculation(cls, given: dict[str, Any] | None) -> dict[str, Any] | None:
        if given is None:
            return None
        method, tokens, model = given.get("method"), given.get("tokens"), given.get("model", "")
        well_typed = isinstance(method, str) and isinstance(model, str) and type(tokens) is int and tokens > 0
        if not well_typed or given.keys() - {"method", "tokens", "model"} or (method == "draft" and not model):
            raise ValueError(
                'write it as { method = "ngram", tokens = 3 } or { method = "draft", tokens = 3, model = "..." }'
            )
        return given


class SettingOutcome(msgspec.Struct, kw_only=True):
    name: str
    asked: Any
    """None if the plan left it to the engine, which then reported `effective`."""
    sent: str | None = None
    """The engine's own flags or variables for it."""
    effective: Any = None
    status: Literal["confirmed", "differs", "unconfirmed", "not_expressible", "default"]
    note: str | None = None
    replaced: bool = False
    """The plan's own `args` or `env` took its place, so another value is what was wanted."""

    def masked(self, redact: Callable[[str], str]) -> "SettingOutcome":
        """A copy without secrets, to be saved. Judge it first, since masked values cannot be compared."""

        def mask(value: Any, hide: Callable[[str], str]) -> Any:
            if isinstance(value, dict):
                return {key: mask(inner, hide) for key, inner in value.items()}
            if isinstance(value, list):
                return [mask(inner, hide) for inner in value]
            return hide(value) if isinstance(value, str) else value

        effective = mask(self.effective, lambda value: kept_distinct(value, redact))
        return msgspec.structs.replace(self, sent=mask(self.sent, redact), effective=effective)


def differs(outcome: SettingOutcome) -> bool:
    """Whether the engine reported another value than the one asked for. One that does not say is not at fault."""
    if outcome.replaced:
        return False
    if outcome.status == "not_expressible" and None not in (outcome.asked, outcome.effective):
        return str(outcome.effective).lower() != str(outcome.asked).lower()
    return outcome.status == "differs"
