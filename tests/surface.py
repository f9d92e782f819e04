"""All that users can write a program, a command or a plan against, as found in the code and the docs."""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import deadheat
from deadheat.cli import app
from deadheat.plan.schema import plan_schema

ROOT = Path(__file__).parents[1]
PYTHON_PAGE = "docs/reference/python.md"
SHOWN_SOURCES = ("engines/adapters/base.py", "examples/plugin/deadheat_llama_native.py")
"""That page sends the reader to these."""
AS_SAVED = ("Summary", "Step", "Verdict", "Comparison")
"""The docs say that these have the fields of the files that we save."""


def commands():
    return typer.main.get_command(app).commands


def plan_keys():
    """Each key's part of the schema, by its dotted name, with * for a name that the user chooses."""
    schema = plan_schema()

    def under(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for option in node.get("anyOf", []):
            yield from under(option, path)
        for key, inner in node.get("properties", {}).items():
            yield f"{path}{key}", inner
            yield from under(inner, f"{path}{key}.")
        for inner in (node.get("additionalProperties"), *node.get("patternProperties", {}).values()):
            if isinstance(inner, dict):
                yield from under(inner, f"{path}*.")

    return dict(under(schema, ""))


def everything():
    for name in deadheat.__all__:
        yield from (f"python {line}" for line in _described(name, getattr(deadheat, name)))
    yield from (f"command {flag}" for option in typer.main.get_command(app).params for flag in option.opts)
    for name, command in commands().items():
        yield f"command {name}"
        yield from (f"command {name} {flag}" for parameter in command.params for flag in parameter.opts)
    yield from (f"plan {key}" for key in plan_keys())


def shown():
    """Every command, flag and plan key is explained. Of the Python names, only some are.

    A member counts only if one passage names it with its class, so that a common word promises nothing by chance.
    """
    paragraphs = re.split(r"\n\n|\n- ", (ROOT / PYTHON_PAGE).read_text())
    code = [" ".join(re.findall(r"`[^`]+`", paragraph)) for paragraph in paragraphs]
    code += [re.sub(r'(?s)""".*?"""', "", (ROOT / source).read_text()) for source in SHOWN_SOURCES]
    passages = [set(re.findall(r"\w+", text)) for text in code]
    saved = {f"python {name}.{field}" for name in AS_SAVED for field in getattr(deadheat, name).__struct_fields__}
    for line in everything():
        kind, _, name = line.partition(" ")
        words = set(re.findall(r"[A-Za-z_]\w*", name))
        if kind != "python" or line in saved or any(words <= passage for passage in passages):
            yield line


def _described(name, value):
    yield name
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            by_place = f" #{position}" * (parameter.kind != parameter.KEYWORD_ONLY)
            if parameter.name not in ("self", "cls"):
                yield f"{name}({parameter.name}{by_place})"
    elif inspect.isclass(value) and value.__module__.startswith("deadheat"):
        bases = [base for base in value.__mro__ if base.__name__ in {*deadheat.__all__} - {value.__name__}]
        inherited = {member for base in bases for member in dir(base)}
        fields = getattr(value, "__struct_fields__", vars(value).get("__annotations__", ()))
        members = {*vars(value), *fields} - inherited
        members |= {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
        for member in sorted(member for member in members if not member.startswith(("_", "model_config"))):
            found = vars(value).get(member)
            yield from _described(f"{name}.{member}", found if inspect.isfunction(found) else None)
