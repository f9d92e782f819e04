"""The adapter that a TOML description stands for."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ValidationError

from deadheat.engines.adapters.base import Adapter, Expressed, Inexpressible, Launch, Loras, OfficialClient, Options
from deadheat.engines.adapters.built_in import BUILT_IN
from deadheat.engines.adapters.needs import Needs
from deadheat.engines.common.evidence import Evidence, Reading
from deadheat.engines.common.spec import EngineSpec, Site
from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import Api
from deadheat.loadgen.transport.dialect import Dialect
from deadheat.plan.adapter import PLACEHOLDER, AdapterPlan, NeedsPlan
from deadheat.plan.file import read_tables
from deadheat.plan.model import explain_fault
from deadheat.plan.paths import anchored_table
from deadheat.reports.store.withholding import screen_plan


def from_table(name: str, table: AdapterPlan) -> Adapter:
    as_they_are = ("summary", "honours_ignore_eos", "image", "port", "api_key_option", "health_route", "metrics_route")
    private: list[str] = []

    def note(value: str) -> str:
        private.append(value)
        return value

    screen_plan({"adapters": {name: table.model_dump()}}, note)
    in_image = [name] if table.starts_an_engine else []  # An image's own program goes by the adapter's name.
    attributes = {key: getattr(table, key) for key in as_they_are} | {
        "name": name,
        "table": table,
        "private_values": tuple(private),
        "speaks_like": BUILT_IN[table.dialect](),
        "apis": BUILT_IN[table.dialect].apis,
        "program": tuple(table.program or in_image),
        "hub_format": "checkpoint" if "model" in table.placeholders and table.serves_checkpoints is not False else None,
        "needs": (_needs(table.needs),) if table.needs else (),
        "expressible": tuple(table.settings),
        "flags": {setting: option for setting, option in table.settings.items() if isinstance(option, str)},
        "routes": tuple(dict.fromkeys(place.partition("#")[0] for place in table.read_back.values())),
        "metrics": {quantity: tuple(names) for quantity, names in table.metrics.items()},
    }
    adapter: Adapter = type(name, (_Described,), attributes)()
    return adapter


def from_file(path: Path) -> Adapter:
    """The file holds the keys themselves, or one `[adapters.NAME]` table cut out of a plan."""
    try:
        name, keys = path.stem, read_tables(path)
    except OSError as error:
        raise InputError(f"Could not read the adapter {path}: {error.strerror}. Check the path.") from None
    if list(keys) == ["adapters"] and isinstance(keys["adapters"], dict) and len(keys["adapters"]) == 1:
        ((name, keys),) = keys["adapters"].items()
    try:
        table = anchored_table(AdapterPlan.model_validate(keys), path.parent)
    except ValidationError as error:
        faults = "\n".join(f"  {explain_fault(fault)}" for fault in error.errors())
        raise InputError(f"{path} does not describe an adapter:\n{faults}") from None
    return from_table(re.sub(r"[^\w-]", "-", name.lower()), table)


class _Described(Adapter):
    table: ClassVar[AdapterPlan]
    speaks_like: ClassVar[Adapter]

    def serves_checkpoints(self) -> bool:
        stated = self.table.serves_checkpoints
        return super().serves_checkpoints() if stated is None else stated

    def launch(self, spec: EngineSpec, site: Site) -> Launch:
        values = vars(site) | {"model": spec.model, "served_name": self.served_name(spec)}

        def fill(word: str) -> str:  # In one pass, so that braces in a model's path stay as they are.
            return PLACEHOLDER.sub(lambda found: str(values[found[1]]), word)

        table = self.table
        return Launch(
            entrypoint=table.program,
            positional=[fill(word) for word in table.args],
            essential={name: fill(value) for name, value in table.env.items() if PLACEHOLDER.search(value)},
            options={name: value for name, value in table.env.items() if not PLACEHOLDER.search(value)},
        )

    def defaults(self, spec: EngineSpec) -> dict[str, Any]:
        # It is charged for every GPU that it is given, so it should use them.
        return {"tensor_parallel": len(spec.gpus)} if len(spec.gpus) > 1 and "tensor_parallel" in self.flags else {}

    def express(self, setting: str, value: Any, spec: EngineSpec) -> Expressed | Inexpressible:
        match self.table.settings.get(setting):
            case None:
                return Inexpressible("its adapter names no option for it")
            case dict(by_value):
                words = by_value.get(str(value).lower() if isinstance(value, bool) else str(value))
                if words is None:
                    return Inexpressible(f"its adapter knows only {', '.join(by_value)}")
                return Expressed(_options(words), note=None if words else "the engine's default")
        return super().express(setting, value, spec)

    def problems(self, spec: EngineSpec) -> Iterator[str]:
        if not spec.in_container and not self.table.program:
            yield f"The {self.name} adapter names no `program`. Give it one, or give the engine an `image`."
        for word, following in pairwise([*self.table.args, ""]):
            flag, equals, value = word.partition("=")
            is_ours = flag.startswith("-") and PLACEHOLDER.match(value if equals else following)
            if is_ours and self.given(flag, spec) is not None:
                yield f"The {self.name} adapter sets {flag} itself. Remove it from the engine's `args`."

    def warnings(self, spec: EngineSpec) -> Iterator[str]:
        if spec.is_relaunched and "host" not in self.table.placeholders:
            risk = "listen on more than loopback" if spec.shares_our_network else "be out of reach in its container"
            yield f"Its adapter does not pass {{host}}, so the engine may {risk}."

    def dialect(self, api: Api, loras: Loras) -> Dialect:
        return self.speaks_like.dialect(api, loras)

    def next_token_dialect(self, loras: Loras) -> Dialect | None:
        return self.speaks_like.next_token_dialect(loras) if "completions" in self.apis else None

    def official_clients(self, api: Api) -> tuple[OfficialClient, ...]:
        return self.speaks_like.official_clients(api)

    def neutral_body(self) -> dict[str, Any]:
        return self.speaks_like.neutral_body()

    def served_name(self, spec: EngineSpec) -> str:
        return spec.served_name or self.table.served_name or spec.model or ""

    def read_back(self, evidence: Evidence, spec: EngineSpec) -> Reading:
        found = {}
        for name, place in self.table.read_back.items():
            route, _, keys = place.partition("#")
            found[name] = evidence.json(route, *keys.split("."))
        return Reading(version=found.pop("version", None), settings=found)


def _needs(table: NeedsPlan) -> Needs:
    def numbers(version: str | None) -> tuple[int, int] | None:
        major, _, minor = (version or "").partition(".")
        return (int(major), int(minor)) if version else None

    return Needs(
        cuda=numbers(table.cuda),
        min_capability=numbers(table.min_capability),
        max_capability=numbers(table.max_capability),
        processors=tuple(table.processors),
        model_types=tuple(table.model_types),
    )


def _options(words: list[str]) -> Options:
    """From words such as NAME=1 --flag value --bare."""
    variables: Options = {}
    flags: dict[str, tuple[str, ...]] = {}
    for word in words:
        if re.match(r"--?[a-zA-Z]", word) or (word.startswith("-") and not flags):
            flags[word] = ()
        elif flags:
            flags[next(reversed(flags))] += (word,)
        else:
            name, _, variables[name] = word.partition("=")
    return {**variables, **flags}
