"""Reads and writes plan files."""

import json
import os
import textwrap
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from deadheat.loadgen.common.encoding import decoded, open_bytes
from deadheat.loadgen.common.errors import InputError
from deadheat.plan.model import Plan
from deadheat.plan.paths import anchored


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """Read and check a plan file. Its paths are taken from the file's folder."""
    path = Path(path)
    try:
        tables = read_tables(path)
    except OSError as error:
        raise InputError(
            f"Could not read the plan {path}: {error.strerror}. Write one with `deadheat init`, or race a "
            "running server with `deadheat run --url URL`."
        ) from None
    return anchored(Plan.from_dict(tables, str(path)), path.absolute().parent)


def as_toml(plan: Plan, notes: Iterable[str], without: dict[str, Any]) -> bytes:
    """Only the keys that were given, under the notes as comments. `without` is as pydantic's `exclude`."""
    tables = plan.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude=without)
    for engine in tables["engines"].values():
        if "null" in (as_json := json.dumps(engine.get("extra_body", {}))):  # TOML has no null.
            engine["extra_body"] = as_json
    for workload in tables.get("workloads", {}).values():
        for key in workload.keys() & {"prompt_tokens", "output_tokens"}:
            if (lengths := workload[key]).keys() == {"min", "max"} and lengths["min"] == lengths["max"]:
                workload[key] = lengths["min"]
    heading = "".join(f"# {line}\n" for note in notes for line in textwrap.wrap(note, 116))
    return f"{heading}\n{tomli_w.dumps({key: value for key, value in tables.items() if value != {}})}".encode()


def read_tables(path: Path) -> dict[str, Any]:
    with open_bytes(path) as file:
        text = "".join(decoded(file, str(path)))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text takes straight quotes, a Windows path single ones, and "
            "a number a decimal point."
        ) from None
