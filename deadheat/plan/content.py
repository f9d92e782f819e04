"""The keys that say what a workload's requests hold."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, model_validator

from deadheat.loadgen.common import limits
from deadheat.plan.images import ImagesPlan
from deadheat.plan.lengths import TokenLengths
from deadheat.plan.presets import PRESETS
from deadheat.plan.table import Requests, Shorthand, Table, known_keys, suggest

Weights = Annotated[
    dict[str, PositiveFloat],
    Shorthand(
        lambda given: dict.fromkeys(given, 1) if isinstance(given, list) else given,
        lambda _: {"type": "array", "items": {"type": "string"}},
    ),
]
SYNTHETIC_KEYS = ("preset", "prompt_tokens", "shared_prefix_tokens", "shared_prefix_groups")


class ContentPlan(Table):
    preset: str | None = None
    prompt_tokens: TokenLengths | None = None
    output_tokens: TokenLengths | None = None
    shared_prefix_tokens: Annotated[int, Field(ge=0, le=limits.PROMPT_TOKENS)] | None = None
    shared_prefix_groups: Requests | None = None

    file: str | None = None
    column: str | Annotated[list[str], Field(min_length=1)] | None = None
    reuse: bool | None = None
    system: str | None = None
    shuffle: bool | None = None
    first_rows: Annotated[int, Field(ge=1, le=10**12)] | None = None
    max_skipped: Annotated[float, Field(ge=0, le=1)] | None = None
    encoding: str | None = None

    turns: Annotated[int, Field(ge=1, le=1000)] | None = None
    fan_out: Annotated[int, Field(ge=1, le=limits.FAN_OUT)] | None = None
    think_s: Annotated[float, Field(ge=0, le=3600)] | None = None
    lora: Weights | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    json_schema: dict[str, Any] | None = None
    images: ImagesPlan | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        given = known_keys(given, cls.model_fields)
        if not isinstance(given, dict) or not isinstance(name := given.get("preset"), str):
            return given
        if name.lower() not in PRESETS:
            raise ValueError(f"there is no preset {name!r}. {suggest(name, PRESETS)}")
        return PRESETS[name.lower()] | given

    @model_validator(mode="after")
    def _content_is_consistent(self) -> Self:
        if self.file:
            self.none_of(SYNTHETIC_KEYS, "with a file")
            self.none_of(("fan_out",), "with a file, which has one message for each turn")
            self.none_of(("images",), "with a file, whose rows bring their own pictures")
        else:
            self.none_of(("column", "reuse", "system", "shuffle"), "without a file")
        if not self.shared_prefix_tokens and not self.preset:
            self.none_of(("shared_prefix_groups",), "without shared_prefix_tokens")
        if not self.turns:
            self.none_of(("think_s",), "without turns")
        if (self.turns or 1) == 1:
            self.none_of(("fan_out",), "unless turns is 2 or more, as the first turn is always one call")
        if not self.tools:
            self.none_of(("tool_choice",), "without tools")
        if self.images:
            self.images.check_size(self.turns or 1)
        return self


class MixPart(ContentPlan):
    weight: PositiveFloat = 1.0
