"""Makes a plan's paths absolute, so that it means the same from any working folder."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from deadheat.engines.common.spec import IMAGE_FILES

if TYPE_CHECKING:
    from deadheat.plan.model import Plan

_PATHS = {"ca_file", "environment", "file", "pod", "trace"}
_PATHS_OR_HUB_IDS = {"model", "tokenizer", "lora_adapters"}
_OUR_KEYS = {"speculation", "sweep", "tune"}
"""Tables whose keys say what each value is. Other tables' keys are the user's."""
_AnyTable = TypeVar("_AnyTable", bound=BaseModel)


def adapter_file(reference: str) -> tuple[str, str] | None:
    """The path and any class of `file.toml` or `file.py:Name`. None for an adapter's name."""
    found = re.fullmatch(r"(.+\.toml)|(.+\.py)(?::(\w*))?", reference)
    return (found[1] or found[2], found[3] or "") if found else None


def anchored(plan: "Plan", folder: Path) -> "Plan":
    """A running server's name for its model stays as it was written, even if it looks like a path of ours."""
    whole = anchored_table(plan, folder)
    if all(engine.url for engine in plan.engines.values()):
        whole = whole.model_copy(update={"model": plan.model} if plan.model else {})
    engines = dict(whole.engines)
    for name, engine in plan.engines.items():
        if engine.url:
            names = {key: getattr(engine, key) for key in engine.model_fields_set & {"model", "sweep"}}
            inherited = {"model": plan.model} if plan.model != whole.model and not engine.sweep else {}
            engines[name] = engines[name].model_copy(update=inherited | names)
    return whole.model_copy(update={"engines": engines})


def anchored_table(table: _AnyTable, folder: Path) -> _AnyTable:
    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, BaseModel):
            return anchored_table(value, folder)
        if isinstance(value, dict):
            named = key in _OUR_KEYS
            return {name: anchor(name if named else key, inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [anchor(key, inner) for inner in value]
        if isinstance(value, str) and _is_local_code(key, value):
            return os.path.normpath(_under(folder, value))
        if not isinstance(value, str) or "://" in value or key not in _PATHS | _PATHS_OR_HUB_IDS:
            return value
        path = _under(folder, value)
        looks_local = value.startswith(("./", "../", "~", "/")) or value.endswith((".gguf", ".json"))
        return os.path.normpath(path) if key in _PATHS or looks_local or path.exists() else value

    return table.model_copy(update={key: anchor(key, getattr(table, key)) for key in table.model_fields_set})


def _is_local_code(key: str, value: str) -> bool:
    if key == "image":
        return value.endswith(IMAGE_FILES) and "://" not in value
    return bool(adapter_file(value)) if key == "adapter" else key == "program" and value.startswith(("./", "../", "~/"))


def _under(folder: Path, value: str) -> Path:
    return folder / os.path.expanduser(value)  # noqa: PTH111 - Path's own raises on a file named ~something
