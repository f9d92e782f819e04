"""An `[engines.NAME]` table."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveFloat, StrictBool, model_validator

from deadheat.engines.common.settings import Settings
from deadheat.engines.common.spec import RuntimeName
from deadheat.loadgen.workers.balance import Balance
from deadheat.plan.choices import TABLE_KEYS, Choices
from deadheat.plan.table import Seconds, Shorthand, Table, known_keys, listed


def _word(given: Any) -> Any:
    return str(given) if type(given) in (int, float) else given


def _from_json(given: Any) -> Any:
    try:
        return json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError) as error:
        raise ValueError(f"""this is not JSON ({error}). Write it like '{{"stream_options": null}}'.""") from None


def _requirement(given: str) -> str:
    """In one spelling, so that a space makes no second environment. It is never quoted, as it may hold a login."""
    try:
        requirement = Requirement(" ".join(given.split()))
    except InvalidRequirement:
        raise ValueError(
            'this is not one Python requirement. Write it like "vllm==0.35.0" or "vllm @ file:///wheels/vllm.whl", '
            "and several as a list. An index is chosen in pip's or uv's own settings."
        ) from None
    address = urlsplit(requirement.url or "")
    if address.query or "@" in address.netloc:
        raise ValueError("an address with a login or a query would be saved with the run. Put the login in ~/.netrc.")
    return str(requirement)


JsonTable = Annotated[dict[str, Any], Shorthand(_from_json, lambda _: {"type": "string"})]
"""A table, or the same as JSON in a string, since TOML has no null."""
Word = Annotated[str, Shorthand(_word, lambda _: {"type": "number"})]
"""Text that people also type as a bare number."""
Gpus = Annotated[list[Word], listed]
Cores = Annotated[list[NonNegativeInt], listed]
Requirements = Annotated[list[Annotated[str, AfterValidator(_requirement)]], Field(min_length=1), listed]
SettingsPlan = Annotated[Settings, BeforeValidator(lambda given: known_keys(given, Settings.model_fields))]

_MOST_REPLICAS = 256
_LAUNCH_KEYS = ("image", "args", "env", "port", "shm_size", "environment", "conda", "pip", "gpus", "replicas")
_PROCESS_KEYS = ("environment", "conda", "pip")
_ENDPOINT_KEYS = ("api_key_env", "headers", "ca_file", "insecure", "gpu_count", "cold_after_s")


class EnginePlan(Table):
    """Keys from `runtime` to `replicas` are for an engine that deadheat starts, and later ones for a running server."""

    adapter: str | None = None
    """A name from `deadheat engines` or `[adapters]`, a `"file.toml"` or a `"file.py:Class"`. Default: NAME, or else
    `openai` with a `url`."""
    model: str | None = None
    """Overrides the plan's model."""
    revision: Word | None = None
    """Overrides the plan's revision."""
    served_name: str | None = None
    """What requests call the model. Default: the model, or the one that the server lists."""
    settings: SettingsPlan = Settings()
    """Overrides the plan's settings."""
    sweep: Choices = Field(default_factory=dict)
    """Lists of values for settings, `model`, `image` or `args`. Each combination is an entrant.

    Each value of `args` is a list, and follows the table's own `args`.
    """
    tune: Choices = Field(default_factory=dict)
    """Like `sweep`, without `model`: the values that `deadheat tune` tries."""
    extra_body: JsonTable = Field(default_factory=dict)
    """Fields set in every request. Written as a JSON string, it can remove one with a null."""
    startup_timeout_s: Seconds | None = None
    """The wait for a first token. Default: 1800, or a running server's longest `timeout_s`.

    A running server gets at least 10.
    """
    price_per_gpu_hour: PositiveFloat | None = None
    """Overrides the plan's price."""
    price_per_hour: PositiveFloat | None = None
    """Overrides the plan's price."""
    gpu: str | None = None
    """The kind of card to launch on, or that a server has."""
    balance: Balance | None = None
    """How replicas share requests: `round_robin` (the default), `fewest_open` or `conversation`."""

    runtime: RuntimeName | None = None
    """`docker`, `process`, `apptainer`, `kubernetes` or `endpoint`. Default: what the other keys imply, or else
    `docker`.

    A `url` implies `endpoint`. `pip`, `conda`, `environment` or an adapter with no image implies `process`.
    """
    image: str | None = None
    """The container image. Default: the adapter's."""
    args: list[Word] = Field(default_factory=list)
    """The engine's own flags, as a list."""
    env: dict[str, Word] = Field(default_factory=dict)
    """The engine's environment variables."""
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The port to listen on. Default: a free one."""
    shm_size: Word | None = None
    """The container's shared memory."""
    pod: str | None = None
    """A YAML file to merge into the Kubernetes pod.

    Tables merge, lists grow, and null removes. Containers merge by name, and a volume replaces its namesake.
    """
    environment: str | None = None
    """A folder whose `bin/` has the engine."""
    conda: bool | list[str] | None = None
    """conda-forge packages to install, or `true` for the adapter's own."""
    pip: StrictBool | Requirements | None = None
    """Requirements to install apart, such as `"vllm==0.35.0"`, or `true` for the adapter's own."""
    gpus: Gpus | None = None
    """Overrides the plan's GPUs. On Kubernetes only their number counts."""
    replicas: Annotated[int, Field(ge=1, le=_MOST_REPLICAS)] | None = None
    """Copies to start, which share `gpus` equally. Default: 1."""

    url: str | Annotated[list[str], Field(min_length=1, max_length=_MOST_REPLICAS)] | None = None
    """The server's address, with or without `/v1`, or a list of replicas.

    The whole route is taken too. An address with a version of its own, such as `/v1beta/openai/`, gets no `/v1`, unless
    the list of models is found only there. Its query is kept. A login in it is sent as `Authorization`, or beside an
    API key as `Proxy-Authorization`.
    """
    api_key_env: str | None = None
    """The environment variable that holds the API key."""
    headers: dict[str, Word] = Field(default_factory=dict)
    """HTTP headers for every call."""
    ca_file: str | None = None
    """A private certificate authority to trust."""
    insecure: bool | None = None
    """Skip the certificate check."""
    gpu_count: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """The GPUs behind it in all, or 0 for a CPU. Figures per GPU need it."""
    cold_after_s: Seconds | None = None
    """Stay silent this long, then time a serverless cold start. Needs `model` or `served_name`."""

    @property
    def runs_on(self) -> RuntimeName:
        if self.runtime:
            return self.runtime
        if self.url:
            return "endpoint"
        return "process" if self.pip or self.conda or self.environment else "docker"

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else self.url or []

    @property
    def replica_count(self) -> int:
        return len(self.urls) or self.replicas or 1

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """With one choice from `sweep` or `tune`. Its `args` come after the table's own."""
        update = {key: value for key, value in values.items() if key in TABLE_KEYS}
        if settings := {key: value for key, value in values.items() if key not in TABLE_KEYS}:
            update["settings"] = self.settings.model_copy(update=settings)
        if "args" in update:
            update["args"] = [*self.args, *update["args"]]
        return self.model_copy(update=update)

    @model_validator(mode="after")
    def _can_vary(self) -> Self:
        if self.sweep and self.tune:
            raise ValueError("sweep and tune cannot go together. Keep one, or give each a table of its own.")
        if "model" in self.tune:
            raise ValueError("tune cannot choose among models, whose tokens are not alike. Use sweep for that.")
        if self.url and (self.tune or self.sweep.keys() - {"model"}):
            raise ValueError("a running server's settings cannot be changed. Sweep only its model, or drop url.")
        varied = self.sweep | self.tune
        if "image" in varied and self.runs_on == "process":
            raise ValueError("an image needs a runtime with containers, such as docker. Remove it, or change runtime.")
        if "model" in varied:
            self.none_of(("revision", "served_name") if self.url else ("revision",), "that suits every swept model")
        if "revision" in varied:
            self.none_of(("revision",), "beside a list of revisions")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.only_one_of("price_per_gpu_hour", "price_per_hour")
        if bool(self.url) != (self.runs_on == "endpoint"):
            raise ValueError('url and runtime = "endpoint" go together. Give a url, or choose another runtime.')
        foreign = {
            "endpoint": _LAUNCH_KEYS,
            "docker": (*_ENDPOINT_KEYS, *_PROCESS_KEYS),
            "apptainer": (*_ENDPOINT_KEYS, *_PROCESS_KEYS, "shm_size"),
            "kubernetes": (*_ENDPOINT_KEYS, *_PROCESS_KEYS),
            "process": (*_ENDPOINT_KEYS, "image", "shm_size"),
        }[self.runs_on]
        self.none_of(foreign, f"with the {self.runs_on} runtime")
        if self.pod and self.runs_on != "kubernetes":
            raise ValueError('pod needs runtime = "kubernetes". Add that, or remove pod.')
        if len(sources := [key for key in ("pip", "conda", "environment") if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(sources)} cannot go together. Keep one.")
        if len(set(self.urls)) < len(self.urls):
            raise ValueError("url lists an address twice. Keep one.")
        if self.replica_count > 1:
            self.none_of(("port", "cold_after_s"), "that suits every replica")
        else:
            self.none_of(("balance",), "with one replica")
        return self
