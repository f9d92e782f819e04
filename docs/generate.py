"""Writes the reference from the code: `python -m docs.generate`.

In each page of docs/reference, what stands between `<!-- generated: NAME -->` and `<!-- end -->` is replaced by the
lines of BLOCKS[NAME]. The rest of the page is written by hand.
"""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

import deadheat
from deadheat.cli import app, key_flags
from deadheat.loadgen.workers.spool import Row
from deadheat.plan.presets import PRESETS
from deadheat.plan.schema import plan_schema
from deadheat.reports.metrics import LATENCIES
from docs import engine_table

REFERENCE = Path(__file__).with_name("reference")
EXAMPLE_RUN = Path(__file__).parents[1] / "tests/format-1"
FUNCTIONS = ("run", "open_run", "merge", "compare", "predict", "publish", "load_plan", "conform")
TABLES = {
    "Plan": "Top level",
    "HardwarePlan": "`[hardware]`",
    "Settings": "`[settings]`",
    "EnginePlan": "`[engines.NAME]`",
    "WorkloadPlan": "`[workloads.NAME]`",
    "MixPart": "`[workloads.NAME.mix.PART]`",
    "LengthsPlan": "`prompt_tokens` and `output_tokens`",
    "ImagesPlan": "`images`",
    "TaskPlan": "`[accuracy.NAME]`",
    "HostedPlan": "`[hosted.NAME]`",
    "AdapterPlan": "`[adapters.NAME]`",
    "NeedsPlan": "`[adapters.NAME.needs]`",
}


def pages() -> dict[Path, str]:
    """What each page should hold."""
    fresh = {engine_table.PAGE: engine_table.with_table(engine_table.PAGE.read_text("utf-8"))}
    for name in ("plan", "commands", "python", "run-folder"):
        page = REFERENCE / f"{name}.md"
        fresh[page] = re.sub(r"(?s)(<!-- generated: (\w+) -->).*?(<!-- end -->)", _fill, page.read_text("utf-8"))
    return fresh


def _fill(block: re.Match[str]) -> str:
    return "\n".join([block[1], *BLOCKS[block[2]](), block[3]]).replace("\n\n\n", "\n\n")


def _tables() -> dict[str, Any]:
    schema = plan_schema()
    return {"Plan": schema} | schema["$defs"]


def _keys() -> Iterator[str]:
    tables, shown = _tables(), []
    for name, heading in TABLES.items():
        yield from ("", f"## {heading}", "")
        if about := tables[name].get("description"):
            yield from (_opening(about), "")
        for key, node in tables[name]["properties"].items():
            if name == "MixPart" and (key, node) in shown:
                continue
            shown.append((key, node))
            meaning = _opening(node["description"])
            if "default" in node and "Default:" not in meaning:
                default = node["default"]
                meaning += f" Default: {f'{default:g}' if type(default) in (int, float) else _toml(default)}."
            yield f"- `{key}`: {meaning}"


def _toml(value: str | bool) -> str:
    return f'`"{value}"`' if isinstance(value, str) else f"`{str(value).lower()}`"


def _presets() -> Iterator[str]:
    def length(tokens: Any) -> str:
        if isinstance(tokens, int):
            return f"{tokens:,}"
        return f"about {tokens['mean']:,}" if "mean" in tokens else f"{tokens['min']:,}–{tokens['max']:,}"

    for name, keys in PRESETS.items():
        others = dict(keys)
        lengths = f"{length(others.pop('prompt_tokens'))} in, {length(others.pop('output_tokens'))} out"
        yield f"- `{name}`: {', '.join([lengths, *(f'`{key}={value}`' for key, value in others.items())])}."


def _limits() -> Iterator[str]:
    def maxima(node: dict[str, Any]) -> Iterator[float]:
        yield from [node["maximum"]] if "maximum" in node else []
        for inner in filter(None, [node.get("items"), *node.get("anyOf", [])]):
            yield from maxima(inner)

    tables, keys = _tables(), defaultdict(dict)
    for name in TABLES:
        for key, node in tables[name]["properties"].items():
            for most in maxima(node):
                keys[most][f"accuracy.{key}" if name == "TaskPlan" else key] = None
    for most in sorted(keys):
        if most > 1 and "port" not in keys[most]:  # Shares and ports have the limits that anyone expects.
            yield f"- {most:,.0f}: {_code(keys[most])}"


def _commands() -> Iterator[str]:
    explained = set()
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        usage = " ".join(["deadheat", name, *map(_argument, arguments)])
        yield from ("", f"## `{usage}`", "", " ".join(command.help.split()), "")
        mirrors, repeated = [], []
        for option in command.params:
            flags = [*option.opts, *option.secondary_opts]
            if option in arguments:
                continue
            if option.rich_help_panel == key_flags.PANEL:
                mirrors += flags
            elif (option.name, option.help) in explained:
                repeated += flags
            else:
                explained.add((option.name, option.help))
                default = f" [default: {option.default}]" if option.default else ""
                yield f"- `{' '.join(filter(None, ['/'.join(flags), option.metavar]))}`: {option.help}{default}"
        for label, flags in (("As above", repeated), ("Plan keys", mirrors)):
            if flags:
                yield f"- {label}: {_code(flags)}."


def _argument(argument: Any) -> str:
    word = argument.metavar or argument.name.upper()
    return word if argument.required else f"[{word}]"


def _functions() -> Iterator[str]:
    for name in FUNCTIONS:
        function = getattr(deadheat, name)
        signature = inspect.signature(function)
        bare = inspect.Signature([one.replace(annotation=one.empty) for one in signature.parameters.values()])
        yield f"- `{name}{bare} -> {signature.return_annotation.__name__}`: {_opening(function.__doc__)}"


def _members(owner: type) -> Iterator[str]:
    for name, member in vars(owner).items():
        if not name.startswith("_"):
            call = f"({', '.join([*inspect.signature(member).parameters][1:])})" if inspect.isfunction(member) else ""
            yield f"- `{owner.__name__}.{name}{call}`: {_opening(member.__doc__)}"


def _fields(struct: type) -> Iterator[str]:
    """Each docstring covers its own field and the bare ones just above it."""
    names = []
    for node, following in pairwise([*ast.parse(inspect.getsource(struct)).body[0].body, None]):
        if isinstance(node, ast.AnnAssign):
            names.append(node.target.id)
            if isinstance(following, ast.Expr):
                yield f"- {_code(names)}: {_opening(following.value.value)}"
                names = []
    if names:
        yield f"- {_code(names)}"


def _saved() -> Iterator[str]:
    for struct in (deadheat.Summary, deadheat.Step):
        yield f"- `{struct.__name__}`: {_code(struct.__struct_fields__)}."


def _columns() -> Iterator[str]:
    result = deadheat.open_run(EXAMPLE_RUN)
    latency = rf"^({'|'.join(LATENCIES)})_(?=n$|\w+_ms$)"
    steps = dict.fromkeys(re.sub(latency, "LATENCY_", name) for name in result.steps().column_names)
    yield f"- `steps()`: {_code(steps)}."
    yield f"- `requests()`: {_code(result.requests().column_names)}."


def _opening(docstring: str) -> str:
    return " ".join(docstring.partition("\n\n")[0].split())


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


BLOCKS = {
    "keys": _keys,
    "presets": _presets,
    "limits": _limits,
    "commands": _commands,
    "functions": _functions,
    "result": partial(_members, deadheat.Result),
    "columns": _columns,
    "verdict": partial(_fields, deadheat.Verdict),
    "comparison": partial(_fields, deadheat.Comparison),
    "saved": _saved,
    "recording": partial(_fields, Row),
}

if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
