"""The command that would measure what a prediction can only estimate."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from deadheat.plan.server_flags import as_flag
from deadheat.predicting.question import KEYS, Question
from deadheat.reports.store.summary import Summary

_LOAD_KEYS = ("concurrency", "rate", "speed")


def measuring_command(summary: Summary, question: Question) -> str:
    keys = _own_keys(question) | dict(question.keys) | ({"slo": question.slo} if question.slo else {})
    if question.kind == "rate":
        keys.setdefault("rate", [1])
    words = ["deadheat", "run", *_entrant_flags(summary), "--api", question.workload.api]
    return shlex.join([*words, *(word for key, value in keys.items() for word in _flag(key, value))])


def _own_keys(question: Question) -> dict[str, Any]:
    """What the question leaves as the workload had it."""
    if question.plan.trace or question.plan.preset:
        return {}
    own = question.workload.traffic
    moot = ["preset", *_LOAD_KEYS, *([] if question.kind == "rate" else ["arrival", "burstiness"])]
    return {key: own[key] for key in KEYS if key in own and key not in moot}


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
