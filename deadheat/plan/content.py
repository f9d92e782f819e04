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
    """Ready-made lengths, which other keys override."""
    prompt_tokens: TokenLengths | None = None
    """Each prompt's length. Default: 512, or 128 for each input to embed or rerank."""
    output_tokens: TokenLengths | None = None
    """Each reply's length. Default: 256, or what a file's row says."""
    shared_prefix_tokens: Annotated[int, Field(ge=0, le=limits.PROMPT_TOKENS)] | None = None
    """How many of `prompt_tokens` are the same within a group. Default: 0.

    Each step has new prefixes.
    """
    shared_prefix_groups: Requests | None = None
    """How many such groups there are. Default: 1.

    Each request's group is drawn from the seed, so it is the same for every entrant.
    """

    file: str | None = None
    """Your own prompts: a file, a folder, a glob or an `hf://` address."""
    column: str | Annotated[list[str], Field(min_length=1)] | None = None
    """The prompt's field, or several to join. For rerank, the query's and the documents'. Default: detected."""
    reuse: bool | None = None
    """Send repeated prompts untouched, so that they may be cached. Default: `false`.

    Otherwise each pass over the file marks every prompt and picture afresh.
    """
    system: str | None = None
    """A system prompt to lead each of the file's requests."""
    shuffle: bool | None = None
    """With `false`, every step keeps the file's order. Default: `true`."""
    first_rows: Annotated[int, Field(ge=1, le=10**12)] | None = None
    """Read only this many rows of a file or trace."""
    max_skipped: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of rows that may be unusable. Default: 0.2."""
    encoding: str | None = None
    """The file's text encoding. Default: detected."""

    turns: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Turns in each conversation. The history is scripted, so every engine gets the same prompts. Default: 1.

    Concurrency then counts users, thinking or not, and a rate counts conversations begun. Each later made-up turn adds
    a message of `prompt_tokens` less the shared prefix. After a failed turn the conversation goes on.
    """
    fan_out: Annotated[int, Field(ge=1, le=limits.FAN_OUT)] | None = None
    """Parallel calls in each turn after the first, for made-up prompts. Default: 1.

    They share the history and differ in their last message, and the next turn waits for them all. `concurrency` and
    `max_concurrency` count users, so engines get `fan_out` times the sequences. `max_open` counts calls.
    """
    think_s: Annotated[float, Field(ge=0, le=3600)] | None = None
    """The pause between turns. Default: 0."""
    lora: Weights | None = None
    """Names from `lora_adapters` to spread requests over, or a table of their weights."""
    tools: list[dict[str, Any]] | None = None
    """Tools, as in OpenAI's API. Calls end replies early, which can make work unequal."""
    tool_choice: str | dict[str, Any] | None = None
    """As in OpenAI's API."""
    json_schema: dict[str, Any] | None = None
    """The schema that replies must follow."""
    images: ImagesPlan | None = None
    """Made-up pictures in each user message.

    A request takes 32 pictures at most, and 16.7 million pixels in all. Each launch is asked how many tokens they take.
    A difference of over 5% is unequal work, and an engine that does not see them is refused.
    """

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
    """A part takes a workload's keys from `preset` to `images`, and one more."""

    weight: PositiveFloat = 1.0
    """Its relative share of the requests."""
