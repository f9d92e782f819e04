"""The plan as a JSON Schema, for editors. It checks each key alone; how they go together is `--dry-run`'s to say."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from deadheat.plan.model import Plan


class _ForToml(GenerateJsonSchema):
    """TOML has no null: a key is given, or left out."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        is_plain = isinstance(schema.get("default"), str | int | float)
        return super().default_schema(schema) if is_plain else self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def plan_schema() -> dict[str, Any]:
    return {"$schema": _ForToml.schema_dialect} | Plan.model_json_schema(schema_generator=_ForToml)
