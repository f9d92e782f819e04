"""Which plan the arguments of `deadheat run` stand for."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deadheat.loadgen.common.errors import InputError
from deadheat.plan.file import load_plan
from deadheat.plan.flags import hosted_from_flags, plan_from_flags, tables_from_flags
from deadheat.plan.model import Plan
from deadheat.plan.server_flags import SERVER_FLAGS, as_flag
from deadheat.reports.money.terms import Terms
from deadheat.reports.store.writing import known_by_seal

if TYPE_CHECKING:
    from deadheat.drafting.draft import Draft

DRAFT_FILE = "plan.toml"
DRAFTED_PLAN = known_by_seal("plan that deadheat drafted", "# {}")


def choose_plan(
    path: Path | None, flags: dict[str, Any], given: dict[str, Any], folder: Path
) -> tuple[Plan, "Draft | None"]:
    """`flags` stand in for a plan, and `given` has the arguments that go with any plan. A new draft is to be saved."""
    engines, workloads = list(given["engine"] or ()), list(given["workload"] or ())
    saved = folder / DRAFT_FILE if given["resume"] and (folder / DRAFT_FILE).exists() else None
    terms = Terms.checked(given["demand"], given["currency"], hosted_from_flags(given["hosted"]), given["title"])
    draft = None
    if given["url"]:
        if path:
            raise InputError("Give a plan or --url, not both. For another server, repeat the flag: --url A --url B.")
        whole = plan_from_flags(list(given["url"]), flags)
    elif "model" in flags and not path:
        draft = _drafted(engines, flags, given)
        draft = replace(draft, plan=draft.plan.with_terms(terms))
        whole = _with_saved_choices(draft.plan, load_plan(saved), flags) if saved else draft.plan
    elif flags:
        flag = as_flag(next(iter(flags)))
        raise InputError(f"{flag} goes with --url, or with --model and --engine. With a plan, set it there.")
    else:
        whole = load_plan(path or saved or "benchmarks.toml")
    chosen = whole.with_terms(terms).narrowed(engines, workloads, given["rounds"], given["budget"])
    return chosen, None if saved else draft


def _drafted(engines: list[str], flags: dict[str, Any], given: dict[str, Any]) -> "Draft":
    from deadheat.drafting.draft import draft_plan

    if not engines:
        raise InputError("Name what is to serve the model: --engine vllm --engine sglang, or a running server's --url.")
    if misplaced := next((name for name in SERVER_FLAGS if name in flags), None):
        raise InputError(f"{as_flag(misplaced)} is for a running server, so it goes with --url.")
    if given["ray"]:
        raise InputError("A race on a cluster needs a plan, as its GPUs are not this machine's. Run `deadheat init`.")
    if len(flags["model"]) > 1:
        raise InputError("Give one --model. To race several, write a plan with `deadheat init` and sweep them.")
    return draft_plan(flags["model"][0], engines, flags, given["rounds"], given["budget"])


def _with_saved_choices(drafted: Plan, saved: Plan, flags: dict[str, Any]) -> Plan:
    """The machine may look different by now, and the user may have mended the saved plan. Flags still come first."""
    given = tables_from_flags(flags)
    tables = {key: getattr(saved, key).model_copy(update=given[key]) for key in ("hardware", "settings")}
    return drafted.model_copy(update=tables | {"engines": saved.engines})
