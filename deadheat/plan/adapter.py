"""An `[adapters.NAME]` table, or a file of the same keys: an engine described with no Python."""

import re
import shlex
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from deadheat.engines.common.settings import Settings
from deadheat.engines.telemetry.vocabulary import Quantity
from deadheat.plan.engine import Word
from deadheat.plan.table import Shorthand, Table, known_keys, listed, suggest

NAME = re.compile(r"[a-z0-9][a-z0-9_-]*", re.IGNORECASE)
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_PLACEHOLDERS = ("model", "served_name", "host", "port", "spare_port", "state_dir")
_OPTION = re.compile(r"-[^\s=]+|[A-Z_][A-Z0-9_]*")
_SWITCHES = ("prefix_caching", "chunked_prefill")
_STRUCTURED = ("lora_adapters", "speculation")


def _name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError("an adapter's name takes only letters, digits, - and _. Rename it.")
    return name.lower()


def _words(given: Any) -> Any:
    return shlex.split(given) if isinstance(given, str) else given


def _route(route: str) -> str:
    if not route.startswith("/"):
        raise ValueError("a route begins with a slash, as in /health.")
    return route


def _place(place: str) -> str:
    if not re.fullmatch(r"/[^#]*#.+", place):
        raise ValueError('write it as a route and the keys to follow in its JSON, as in "/info#limits.context".')
    return place


def _settings(given: Any) -> Any:
    settings = known_keys(given, Settings.model_fields)
    for name, words in settings.items() if isinstance(settings, dict) else ():
        if name in _STRUCTURED:
            raise ValueError(f"{name} takes an adapter in Python. Here, give its flags in the engine's `args`.")
        if name in _SWITCHES and not (isinstance(words, dict) and words.keys() <= {"true", "false"}):
            raise ValueError(f'{name} is a switch. Write it as {{ true = "--flag", false = "" }}.')
        if not isinstance(words, dict) and not (isinstance(words, str) and _OPTION.fullmatch(words)):
            raise ValueError(f'{name} takes a "--flag", a "VARIABLE", or a table with the words for each value.')
    return settings


def _options(words: list[str]) -> list[str]:
    first = next((word for word in words if not re.match(r"\w+=", word)), "-")
    if not first.startswith("-"):
        raise ValueError('write any variables and then the flags, as in "NAME=1 --flag value".')
    return words


def _version(version: str) -> str:
    if not re.fullmatch(r"[0-9]+\.[0-9]+", version):
        raise ValueError('write it as two numbers in quotes, as in "12.4".')
    return version


AdapterName = Annotated[str, AfterValidator(_name)]
Words = Annotated[list[Word], Shorthand(_words, lambda _: {"type": "string"})]
"""A list, or one line that is split as a shell would split it."""
Route = Annotated[str, AfterValidator(_route)]
Place = Annotated[str, AfterValidator(_place)]
ByValue = dict[str, Annotated[Words, AfterValidator(_options)]]
Version = Annotated[str, AfterValidator(_version)]


class NeedsPlan(Table):
    cuda: Version | None = None
    """The driver's least CUDA version, such as `"12.4"`."""
    min_capability: Version | None = None
    """The card's least compute capability."""
    max_capability: Version | None = None
    """The card's greatest compute capability."""
    processors: Annotated[list[Literal["x86_64", "aarch64"]], listed] = Field(default_factory=list)
    """`x86_64`, `aarch64` or both."""
    model_types: Annotated[list[str], listed] = Field(default_factory=list)
    """Allowed values of the model's `model_type`."""


class AdapterPlan(Table):
    """The same keys can stand in a file of their own."""

    summary: str = "Described in TOML"
    """One line about the engine."""
    dialect: Literal["openai", "tgi", "sglang", "llama-cpp", "ollama"] = "openai"
    """Send requests as this adapter does: `openai`, `tgi`, `sglang`, `llama-cpp` or `ollama`."""
    honours_ignore_eos: bool = False
    """Whether the engine obeys `ignore_eos`."""
    serves_checkpoints: bool | None = None
    """Whether models are Hugging Face checkpoints. Default: whether `settings` has `dtype`.

    deadheat then uses their tokenizer and `config.json`. For a container, a `{model}` on the hub is downloaded unless
    this is `false`.
    """
    served_name: str | None = None
    """What requests call the model. Default: the model."""

    image: str | None = None
    """The container image. With none, `program` runs as a process."""
    program: Words = Field(default_factory=list)
    """What to run. Default: the image's entrypoint.

    A word that starts with `./` or `../` is taken from the file's folder. With no image, program, `args` or `env`, the
    adapter only speaks to a `url`.
    """
    args: Words = Field(default_factory=list)
    """Its arguments. `{port}` is required, here or in `env`. `{host}`, `{model}`, `{served_name}`, `{spare_port}` and
    `{state_dir}` are filled in too.

    They are a list or one line, and no shell sees them. In a container `{host}` is `0.0.0.0`, and an engine that
    listens on loopback there cannot be reached.
    """
    env: dict[str, Word] = Field(default_factory=dict)
    """Its environment variables."""
    port: Annotated[int, Field(ge=1, le=65534)] = 8000
    """The port that `--dry-run` shows."""
    api_key_option: str | None = None
    """The flag or variable that gives it an API key.

    If an engine's `args` or `env` set it, requests carry that key.
    """
    needs: NeedsPlan | None = None
    """What the engine needs of the machine and the model."""
    settings: Annotated[dict[str, ByValue | str], BeforeValidator(_settings)] = Field(default_factory=dict)
    """Each setting's `"--flag"`, its `"VARIABLE"`, or a table of the words for each value.

    `""` leaves the engine's default. `lora_adapters` and `speculation` need an adapter in Python.
    """

    health_route: Route = "/health"
    """Polled until it answers."""
    metrics_route: Route = "/metrics"
    """Where its Prometheus metrics are."""
    metrics: Annotated[
        dict[Quantity, Annotated[list[str], listed]],
        BeforeValidator(lambda given: known_keys(given, get_args(Quantity))),
    ] = Field(default_factory=dict)
    """Its names for `running`, `waiting`, `kv_cache`, `prefix_hits`, `prefix_queries`, `preemptions`, `queue_s` and
    `queued`.

    `kv_cache` runs from 0 to 1. Of a list of names, the first that is exported is read.
    """
    read_back: Annotated[
        dict[str, Place], BeforeValidator(lambda given: known_keys(given, ("version", *Settings.model_fields)))
    ] = Field(default_factory=dict)
    """Where its JSON reports `version` or a setting, as in `"/info#limits.context"`."""

    @property
    def starts_an_engine(self) -> bool:
        return bool(self.image or self.program or self.args or self.env)

    @property
    def placeholders(self) -> set[str]:
        return {name for word in (*self.args, *self.env.values()) for name in PLACEHOLDER.findall(word)}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := sorted(self.placeholders.difference(_PLACEHOLDERS)):
            raise ValueError(f"{{{unknown[0]}}} stands for nothing. {suggest(unknown[0], _PLACEHOLDERS)}")
        if any(map(PLACEHOLDER.search, self.program)):
            raise ValueError("program takes no placeholders. Move those words to `args`.")
        if self.starts_an_engine and "port" not in self.placeholders:
            raise ValueError('nothing tells the engine its port. Add it to `args` or `env`, as in "--port {port}".')
        return self
