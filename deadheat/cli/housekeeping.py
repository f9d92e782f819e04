"""`deadheat init`, `schema`, `engines` and `clean`."""

import json
import textwrap
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deadheat.cli import key_flags
from deadheat.cli.streams import complain
from deadheat.loadgen.common.errors import InputError


def init(
    plan: Annotated[Path, Argument(help="Where to write it.")] = Path("benchmarks.toml"),
    model: Annotated[str | None, Option(metavar="NAME", help="The model: a Hugging Face hub id or a path.")] = None,
    engine: Annotated[
        list[str] | None, Option(metavar="NAME", help="An engine to race. Repeatable [default: vllm and sglang].")
    ] = None,
    budget: key_flags.Budget = None,
    api: key_flags.Api = None,
    batch: key_flags.Batch = None,
    file: key_flags.File = None,
    slo: key_flags.Slo = None,
    price_per_gpu_hour: key_flags.PricePerGpuHour = None,
    price_per_hour: key_flags.PricePerHour = None,
) -> None:
    """Write a first plan.

    With any flag, it is fitted to this machine and the model. With none, it races vLLM against TGI.
    """
    from deadheat.reports.store.writing import Kind, write_output

    if plan.exists():
        raise InputError(f"{plan} already exists. Edit it, or give another name.")
    text = files("deadheat.plan").joinpath("first.toml").read_bytes()
    given = {"file": file, "slo": slo, "price_per_gpu_hour": price_per_gpu_hour, "price_per_hour": price_per_hour}
    flags = {name: value for name, value in (given | {"api": api, "batch": batch}).items() if value not in (None, [])}
    if model or engine or budget or flags:
        from deadheat.drafting.draft import draft_plan
        from deadheat.prepare.prepared_race import PreparedRace

        model = model or tomllib.loads(text.decode())["model"]
        draft = draft_plan(model, engine or ["vllm", "sglang"], flags, None, budget)
        print(*draft.choices, sep="\n")
        for problem in PreparedRace(draft.plan, bare=False, offline_ok=True).plan_problems():
            complain(f"warning: {problem}")
        text = draft.as_toml()
    write_output(plan, text, Kind("the first plan", recognises=lambda _: False))
    print(f"Wrote {plan}. Check it with: deadheat run {plan} --dry-run")


def schema() -> None:
    """Print the plan's JSON Schema, for an editor."""
    from deadheat.plan.schema import plan_schema

    print(json.dumps(plan_schema(), indent=1))


def engines() -> None:
    """List the supported engines and their settings."""
    from deadheat.plugins.registry import adapter_names, find_adapter, hidden_plugins

    for warning in hidden_plugins():
        complain(f"warning: {warning}")
    for name in adapter_names():
        try:
            adapter = find_adapter(name)
        except InputError as error:
            complain(f"warning: {error}")
            continue
        print(f"{name}: {adapter.summary}")
        if adapter.image:
            print(f"  image: {adapter.image}")
        settings = f"settings: {', '.join(adapter.expressible) or 'none'}"
        print(textwrap.fill(settings, 100, initial_indent="  ", subsequent_indent="    "))


def clean() -> None:
    """Remove the engines and files that a killed run left."""
    from deadheat.cli.leftovers import remove_prompt_copies
    from deadheat.engines.runtimes import remove_orphans

    orphans = [*remove_prompt_copies(), *remove_orphans()]
    print("\n".join(f"Removed {orphan}" for orphan in orphans) or "Nothing was left behind.")
