"""Puts a drafted plan together, and writes it out with the reason for each choice."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deadheat.drafting.hardware import choose_gpus
from deadheat.drafting.runtimes import choose_runtimes
from deadheat.drafting.traffic import choose_lengths, choose_targets
from deadheat.engines.common.evidence import dig
from deadheat.engines.model.checkpoint import find_config
from deadheat.loadgen.common.errors import InputError
from deadheat.plan.file import as_toml
from deadheat.plan.flags import plan_from_tables, tables_from_flags
from deadheat.plan.model import Plan
from deadheat.plugins.registry import find_adapter
from deadheat.reports.render.pages.text import printable

_BUDGET = "30m"
_USUAL_CONTEXT = 4096


@dataclass(frozen=True)
class Draft:
    plan: Plan
    choices: list[str]
    """What was chosen for the user and why, in whole sentences."""

    def as_toml(self) -> bytes:
        """A system prompt is left out, like all of the user's prompts."""
        notes = ["deadheat drafted this plan from a look at the machine and the model.", *self.choices]
        if any(workload.system for workload in self.plan.workloads.values()):
            notes.append("Your system prompt is not saved. Add it to the workload as `system`.")
        return as_toml(self.plan, map(printable, notes), without={"workloads": {"__all__": {"system"}}})


def draft_plan(model: str, engines: list[str], flags: dict[str, Any], rounds: int | None, budget: str | None) -> Draft:
    """Whatever the flags say stands. The rest is chosen."""
    if len(set(engines)) < len(engines):
        raise InputError("An --engine is given twice. To race one engine in two setups, write a plan: deadheat init.")
    tables = {"model": model, **tables_from_flags(flags), "engines": {name: {} for name in engines}}
    adapters = {name: find_adapter(name) for name in engines}
    [workload] = tables["workloads"].values()
    given = plan_from_tables(tables)
    tables["model"] = model = given.model or model
    if Path(model).is_absolute() and not Path(model).exists():
        raise InputError(f"{model} does not exist. Give --model a hub id, or the path of a model.")
    config = find_config(model, None, download=True)
    model_context = dig(config, "max_position_embeddings") or dig(config, "text_config", "max_position_embeddings")

    [prompts] = (each.prompt_tokens for each in given.workloads.values())
    gpus, about_gpus = choose_gpus(model, prompts.lengths().high if prompts else 0, adapters.values())
    tables["hardware"]["gpus"] = gpus
    about_lengths = choose_lengths(workload, on_gpu=bool(gpus), model_context=model_context)
    trial, about_runtimes = choose_runtimes(tables, adapters)
    about_targets = choose_targets(workload, trial)

    about_settings = []
    if "max_context" not in tables["settings"] and trial.demand.work == "generate":
        needed = max(trial.demand.context_tokens, _USUAL_CONTEXT if gpus else 0)
        context = tables["settings"]["max_context"] = min(needed, model_context or math.inf)
        about_settings.append(f"Each engine gets a context of {context:,} tokens.")
    if not rounds and not budget:
        budget = _BUDGET
        about_settings.append(f"The race has a budget of {budget}, and stops sooner if the answer is in (--budget).")
    if not {"price_per_gpu_hour", "price_per_hour"} & tables["hardware"].keys():
        price = "--price-per-gpu-hour" if gpus else "--price-per-hour"
        about_settings.append(f"It has no price, so the answer will have no costs. Give {price} to get them.")
    plan = plan_from_tables(tables).narrowed([], [], rounds, budget)
    return Draft(plan, [*about_gpus, *about_runtimes, *about_lengths, *about_targets, *about_settings])
