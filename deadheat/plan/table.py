"""What every table of the plan has in common.

Each key's docstring is its description in `deadheat schema`, and the first paragraph is its line in the reference.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, GetJsonSchemaHandler, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

from deadheat.loadgen.common import limits

Name = Annotated[str, Field(min_length=1, max_length=100)]
"""Of a table that the user names."""
Seconds = Annotated[float, Field(gt=0, le=limits.SECONDS)]
Requests = Annotated[int, Field(ge=1, le=limits.REQUESTS)]


@dataclass(frozen=True)
class Shorthand:
    """Another way to write a value: how to spell it out, and its JSON Schema, given that of the long form."""

    expand: Callable[[Any], Any]
    schema: Callable[[JsonSchemaValue], JsonSchemaValue]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self.expand, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        long_form = handler(schema)
        return {"anyOf": [long_form, self.schema(long_form)]}


listed = Shorthand(lambda given: given if isinstance(given, list | tuple) else [given], lambda array: array["items"])
"""One value stands for a list of one."""


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    nearest = get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from {', '.join(known)}."


def known_keys(given: Any, known: Iterable[str]) -> Any:
    """The table with its keys as we spell them, whatever their letter case."""
    if not isinstance(given, dict):
        return given
    spelled: dict[str, Any] = {}
    for key, value in given.items():
        ours = key.strip().lower().replace("-", "_")
        if ours not in known:
            raise ValueError(f"unknown key {key!r}. {suggest(ours, known)}")
        if ours in spelled:
            raise ValueError(f"{ours} is given twice. Keep one.")
        spelled[ours] = value
    return spelled


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        return known_keys(given, cls.model_fields)

    def only_one_of(self, *keys: str) -> None:
        if len(given := [key for key in keys if getattr(self, key) is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} cannot go together. Keep one.")

    def none_of(self, keys: Iterable[str], when: str) -> None:
        if given := [key for key in keys if getattr(self, key) not in (None, [], {})]:
            raise ValueError(f"{', '.join(given)} would have no effect {when}. Remove it.")
