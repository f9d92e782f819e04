"""The race that would measure what a prediction can only estimate."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w

from deadheat.plan.server_flags import as_flag
from deadheat.predicting.question import KEYS, Question
from deadheat.reports.store.summary import Summary

_NO_FLAG = (
    "think_s",
    "burstiness",
    "mix",
    "shared_prefix_groups",
    "tools",
    "json_schema",
    "lora",
    "file",
    "trace",
    "images",
)
_NAME = "estimated"


def measuring_race(summary: Summary, question: Question) -> tuple[str, str | None]:
    """The command and, if flags cannot say it all, the table that the plan needs first."""
    own, asked = _own_keys(summary, question), dict(question.keys) | ({"slo": question.slo} if question.slo else {})
    keys = own | asked | ({"rate": [1]} if question.kind == "rate" and "rate" not in asked else {})
    has_spread = any(isinstance(value, Mapping) and value.get("stdev") for value in keys.values())
    if has_spread or any(key in _NO_FLAG for key in own) or {"think_s", "burstiness"} & {*asked}:
        table = question.plan.model_dump(mode="json", include=set(question.keys))
        plain = {key: _without_none(value) for key, value in (keys | table).items()}
        return f"deadheat run --workload {_NAME}", tomli_w.dumps({"workloads": {_NAME: plain}}).strip()
    flags = (word for key, value in keys.items() if key in (*KEYS, "api") for word in _flag(key, value))
    return shlex.join(["deadheat", "run", *_entrant_flags(summary), *flags]), None


def _own_keys(summary: Summary, question: Question) -> dict[str, Any]:
    """What the question leaves as the workload had it."""
    workload = question.workload
    if question.plan.trace or question.plan.preset:
        return {"api": workload.api}
    moot = {"preset", "shape", "concurrency", "rate", "speed", "load", "slo", "ramp_from"}
    moot |= {"spike_factor", "spike_after_s", "spike_seconds"}
    moot |= set() if question.kind == "rate" else {"arrival", "burstiness", "max_open"}
    saved = summary.plan.get("workloads", {}).get(workload.name, workload.traffic)
    if "trace" in saved or ("file" in saved and question.plan.prompt_tokens):  # Those bring their own loads or lengths.
        return {"api": workload.api} | _usual_lengths(summary, workload.name)
    return {"api": workload.api} | {key: value for key, value in saved.items() if key not in moot}


def _usual_lengths(summary: Summary, workload: str) -> dict[str, int]:
    step = max((s for s in summary.steps if s.workload == workload), key=lambda s: s.requests.ok, default=None)
    totals = {"prompt_tokens": step.prompt_tokens, "output_tokens": step.output_tokens} if step else {}
    return {key: round(total / step.requests.ok) for key, total in totals.items() if step and total}


def _entrant_flags(summary: Summary) -> Iterator[str]:
    launched = [entrant for entrant in summary.entrants if entrant.relaunched]
    if launched:
        yield from ("--model", launched[0].model or "MODEL")
        yield from (word for adapter in dict.fromkeys(e.adapter for e in launched) for word in ("--engine", adapter))
        return
    addresses = {launch.entrant: ",".join(launch.addresses) for launch in summary.launches if launch.addresses}
    for entrant in summary.entrants:
        yield from ("--url", f"{entrant.id}={addresses.get(entrant.id, 'URL')}")


def _flag(key: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [as_flag(key if value else f"no_{key}")]
    if key.endswith("_tokens") and isinstance(value, Mapping):
        low, high = (value["mean"],) * 2 if value.get("mean") else (value["min"], value["max"])
        value = round(float(low)) if low == high else f"{low}-{high}"
    elif isinstance(value, Mapping):
        value = [f"{name}={_plain(each)}" for name, each in value.items()]
    return [as_flag(key), ",".join(map(_plain, value)) if isinstance(value, list | tuple) else _plain(value)]


def _plain(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _without_none(value: Any) -> Any:
    return {key: each for key, each in value.items() if each is not None} if isinstance(value, Mapping) else value
