"""The plan that the flags of `deadheat run` stand for."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from deadheat.loadgen.common.errors import InputError
from deadheat.plan.hardware import HardwarePlan
from deadheat.plan.model import Plan
from deadheat.plan.paths import anchored
from deadheat.plan.server_flags import as_flag, engines_from_flags
from deadheat.plan.workload import WorkloadPlan


def plan_from_flags(urls: list[str], flags: dict[str, Any]) -> Plan:
    engines, model = engines_from_flags(urls, flags)
    return plan_from_tables(tables_from_flags(flags) | {"engines": engines} | ({"model": model} if model else {}))


def plan_from_tables(tables: dict[str, Any]) -> Plan:
    return anchored(Plan.from_dict(tables, "These flags"), Path.cwd())


def tables_from_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """All but the model and the engines. A flag sets the key of the same name."""

    return _take(flags, "tokenizer", "allow_unequal_work") | {
        "hardware": _take(flags, *HardwarePlan.model_fields),
        "settings": _take(flags, "max_context"),
        "workloads": {flags.get("api", "chat"): workload_from_flags(flags)},
    }


def workload_from_flags(flags: dict[str, Any]) -> dict[str, Any]:
    take = partial(_take, flags)
    workload = take(*WorkloadPlan.model_fields)
    workload |= {name: _only(name, sources) for name, sources in take("file", "trace").items()}
    workload |= {name: text.strip(", ").split(",") for name, text in take("concurrency", "rate", "speed").items()}
    if columns := flags.get("column"):
        workload["column"] = list(columns) if len(columns) > 1 else columns[0]
    workload |= {name: _lengths(name, text) for name, text in take("prompt_tokens", "output_tokens").items()}
    if "columns" in flags:
        workload["columns"] = _columns(flags["columns"])
    if "slo" in flags:
        workload["slo"] = slo_from_flags(flags["slo"])
    if "timeout" in flags:
        workload["timeout_s"] = flags["timeout"]
    return workload


def slo_from_flags(given: Iterable[str]) -> dict[str, float]:
    """From --slo ttft_p95_ms=500, repeated or with commas."""
    pairs = [pair.partition("=") for text in given for pair in text.split(",")]
    try:
        return {key.strip().lower(): float(limit_ms) for key, _, limit_ms in pairs}
    except ValueError:
        raise InputError("--slo takes a target and its milliseconds, as in --slo ttft_p95_ms=500.") from None


def prices_from_flags(given: list[str] | None) -> float | dict[str, float] | None:
    """One price for all entrants, or NAME=PRICE for each."""
    try:
        prices = {name: float(price) for name, _, price in (text.rpartition("=") for text in given or [])}
    except ValueError:
        raise InputError("A price is a number with a decimal point, as in 2.49 or vllm=2.49.") from None
    if "" in prices and len(prices) > 1:
        raise InputError("Give one price for all entrants, or name each.")
    return prices.get("", prices or None)


def hosted_from_flags(given: Iterable[str] | None) -> dict[str, dict[str, float]] | None:
    """From --hosted NAME=IN/OUT[/CACHED], repeated."""
    hosted: dict[str, dict[str, float]] = {}
    for text in given or ():
        name, _, listed = text.rpartition("=")
        try:
            prices = [float(price) for price in listed.split("/")]
        except ValueError:
            prices = []
        if not name or len(prices) not in (2, 3):
            raise InputError(
                "--hosted takes a name and the prices of a million input, output and perhaps cached input tokens, "
                f"with decimal points, as in --hosted acme=0.20/0.60/0.05, not {text!r}."
            )
        if name in hosted:
            raise InputError(f"--hosted {name} is given twice. Keep one.")
        hosted[name] = dict(zip(("input", "output", "cached_input"), prices, strict=False))
    return hosted or None


def _take(flags: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: flags[name] for name in names if name in flags}


def _only(name: str, sources: list[str]) -> str:
    if len(sources) > 1:
        raise InputError(
            f"--{name} was given {len(sources)} times, but a workload reads one. To read several files as one, "
            f"give their folder or a glob in quotes, as in --{name} 'logs/*.jsonl'."
        )
    return sources[0]


def _columns(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.strip(", ").split(",")]
    if not all(name for _, _, name in pairs):
        raise InputError("--columns takes each role with its column, as in --columns time=sent,prompt=in,output=out.")
    return {role.strip(): name.strip() for role, _, name in pairs}


def _lengths(name: str, text: str) -> int | dict[str, str]:
    if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip())):
        raise InputError(f"{as_flag(name)} takes a number or a range such as 100-200, not {text!r}.")
    return {"min": match[1], "max": match[2]} if match[2] else int(match[1])
