"""The plan of one engine that a conformance run is about."""

import os
from pathlib import Path
from typing import Any

from deadheat.loadgen.common.errors import InputError
from deadheat.loadgen.common.request import APIS
from deadheat.plan.file import load_plan
from deadheat.plan.flags import plan_from_tables
from deadheat.plan.model import Plan
from deadheat.plan.server_flags import as_flag, split_urls
from deadheat.plan.sweep import expand
from deadheat.plugins.registry import find_adapter

ONLY_GENERATION = (
    "`conform` checks how an engine generates text, so it has no checks for embeddings or rerank. "
    "Try those with a short race: deadheat run --rounds 1."
)
_DEFAULT_PLAN = Path("benchmarks.toml")
_SETTINGS = {"max_context": 1024, "max_sequences": 2}  # Any model can take these, and no engine picks them itself.


def plan_for(
    name: str, plan: Plan | str | os.PathLike[str] | None, keys: dict[str, str | None], max_context: int | None
) -> Plan:
    """`keys` are those of an engine's table, for an adapter that is in no plan."""
    given = {key: value for key, value in keys.items() if value}
    if plan is None and (given.keys() & {"model", "url"}):
        return _around_adapter(name, given, max_context)
    if plan is None and (given or not _DEFAULT_PLAN.exists()):
        raise InputError(f"Say what {name} should serve: --model to start it, --url if it is running, or --plan.")
    if given or max_context:
        raise InputError(f"{as_flag(next(iter(given), 'max_context'))} does not go with a plan. Set it there.")
    whole = plan if isinstance(plan, Plan) else load_plan(plan or _DEFAULT_PLAN)
    table = next((setup.table for setup in expand(whole) if setup.id == name), name)
    return whole.narrowed([table], [], None)


def _around_adapter(reference: str, engine: dict[str, str], max_context: int | None) -> Plan:
    adapter = find_adapter(reference)
    settings = {} if "url" in engine else {k: v for k, v in _SETTINGS.items() if k in adapter.expressible}
    workload = {"prompt_tokens": 32, "output_tokens": 32, "concurrency": 2}
    apis = [api for api in adapter.apis if APIS[api].work == "generate"]
    if not apis:
        raise InputError(ONLY_GENERATION)
    urls = {"url": split_urls(engine["url"])} if "url" in engine else {}
    tables: dict[str, Any] = {
        "settings": settings | ({"max_context": max_context} if max_context else {}),
        "engines": {adapter.name: {**engine, **urls, "adapter": reference}},
        "workloads": {api: workload | {"api": api} for api in apis},
    }
    return plan_from_tables(tables)
