"""`deadheat run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from deadheat.cli import key_flags
from deadheat.cli.money_flags import Currency, Demand, Hosted, Title

if TYPE_CHECKING:
    from deadheat.drafting.draft import Draft
    from deadheat.plan.model import Plan
    from deadheat.reports.store.summary import Summary
    from deadheat.reports.store.tuning import Tuning

_WITH_ANY_PLAN = {"plan", "out", "engine", "workload", "rounds", "budget", "resume", "dry_run", "bare", "ray", "url"}
_WITH_ANY_PLAN |= {"demand", "currency", "hosted", "title"}


def run(
    context: typer.Context,
    plan: Annotated[Path | None, Argument(help="The plan file [default: benchmarks.toml].")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to save the run [default: runs/TIME].")] = None,
    engine: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Race only this engine of the plan or, with --model, start this one. Repeatable."),
    ] = None,
    workload: Annotated[
        list[str] | None, Option(metavar="NAME", help="Send only this workload of the plan. Repeatable.")
    ] = None,
    rounds: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="Launch each engine at most this often [default: 4, or what the budget allows]."
        ),
    ] = None,
    budget: key_flags.Budget = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out, or else the newest.")] = False,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Check the plan and the machine, show the commands and the likely time, and start nothing.",
        ),
    ] = False,
    bare: Annotated[
        bool, Option("--bare", help="Send only the listed loads, with no probe, warm-up, search or repeat.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Race on a Ray cluster: HOST:PORT, auto or local.")
    ] = None,
    demand: Demand = None,
    currency: Currency = None,
    hosted: Hosted = None,
    title: Title = None,
    url: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]URL[,URL]",
            help="A running server. Repeat it for rivals, and join replicas with commas. "
            "A NAME such as vllm picks that adapter.",
        ),
    ] = None,
    balance: key_flags.Balance = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]MODEL",
            help="The model to start, or to ask a server for. NAME= limits this and similar flags to one server.",
        ),
    ] = None,
    tokenizer: key_flags.Tokenizer = None,
    api: key_flags.Api = None,
    batch: key_flags.Batch = None,
    concurrency: key_flags.Concurrency = None,
    rate: key_flags.Rate = None,
    arrival: key_flags.Arrival = None,
    shape: key_flags.Shape = None,
    seconds: key_flags.Seconds = None,
    requests: key_flags.Requests = None,
    prompt_tokens: key_flags.PromptTokens = None,
    output_tokens: key_flags.OutputTokens = None,
    preset: key_flags.Preset = None,
    shared_prefix_tokens: key_flags.SharedPrefixTokens = None,
    turns: key_flags.Turns = None,
    file: key_flags.File = None,
    column: key_flags.Column = None,
    system: key_flags.System = None,
    shuffle: key_flags.Shuffle = None,
    reuse: key_flags.Reuse = None,
    first_rows: key_flags.FirstRows = None,
    max_skipped: key_flags.MaxSkipped = None,
    encoding: key_flags.Encoding = None,
    trace: key_flags.Trace = None,
    speed: key_flags.Speed = None,
    columns: key_flags.Columns = None,
    time_unit: key_flags.TimeUnit = None,
    time_format: key_flags.TimeFormat = None,
    timezone: key_flags.Timezone = None,
    day_first: key_flags.DayFirst = None,
    block_tokens: key_flags.BlockTokens = None,
    from_s: key_flags.FromS = None,
    to_s: key_flags.ToS = None,
    max_context: key_flags.MaxContext = None,
    timeout: Annotated[
        float | None, Option(metavar="S", help="Seconds to allow for a whole request [default: 300].")
    ] = None,
    slo: key_flags.Slo = None,
    api_key_env: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]VARIABLE",
            help="The environment variable that holds the API key. With several hosts or ports, it needs NAME=.",
        ),
    ] = None,
    header: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]HEADER:VALUE", help="An HTTP header to send. It needs NAME= as a key does. Repeatable."),
    ] = None,
    extra_body: Annotated[
        list[str] | None, Option(metavar="[NAME=]JSON", help="Fields to set in every request. A null removes one.")
    ] = None,
    ca_file: key_flags.CaFile = None,
    insecure: key_flags.Insecure = None,
    gpu_count: Annotated[
        list[str] | None, Option(metavar="[NAME=]N", help="How many GPUs are behind a server, or 0 for a CPU.")
    ] = None,
    price_per_gpu_hour: key_flags.PricePerGpuHour = None,
    price_per_hour: key_flags.PricePerHour = None,
    load_workers: key_flags.LoadWorkers = None,
    allow_unequal_work: key_flags.AllowUnequalWork = None,
) -> None:
    """Race engines, and write a report.

    Give a plan, running servers (--url), or engines to start (--model and --engine). Flags that describe the traffic or
    a server take the place of a plan.
    """
    from deadheat.api import choose_folder
    from deadheat.cli.chosen_plan import choose_plan
    from deadheat.cli.streams import complain

    given = {name: value for name, value in context.params.items() if name not in _WITH_ANY_PLAN}
    flags = {name: value for name, value in given.items() if value not in (None, (), [])}
    folder = choose_folder(out, resume)
    chosen, draft = choose_plan(plan, flags, context.params, folder)
    for choice in draft.choices if draft else ():
        complain(choice)
    if dry_run:
        from deadheat.cli.dry_run import rehearse
        from deadheat.cluster import machines_at
        from deadheat.reports.store.folder import RunFolder

        RunFolder(folder).check_can_begin(resume)
        with machines_at(ray, chosen.engines.values()) as machines:
            raise typer.Exit(rehearse(chosen, bare, machines))

    if draft:
        _save(draft, folder, resume)
    race(chosen, folder, resume=resume, bare=bare, ray=ray)


def _save(draft: "Draft", folder: Path, resume: bool) -> None:
    from deadheat.cli.chosen_plan import DRAFT_FILE, DRAFTED_PLAN
    from deadheat.cli.streams import complain
    from deadheat.reports.store.folder import RunFolder
    from deadheat.reports.store.writing import write_output

    RunFolder(folder).check_can_begin(resume)
    write_output(folder / DRAFT_FILE, draft.as_toml(), DRAFTED_PLAN)
    complain(f"This plan is saved as {folder / DRAFT_FILE}. To change it, edit that file and give it to `run`.\n")


def race(
    plan: "Plan",
    out: Path,
    *,
    resume: bool,
    bare: bool,
    ray: str | None = None,
    tunings: "dict[str, Tuning] | None" = None,
) -> None:
    """Run it on the screen, and exit with its code."""
    from deadheat.cli.display import Display, show_interrupted, show_results
    from deadheat.cluster import machines_at
    from deadheat.prepare.prepared_race import prepare_race
    from deadheat.race.runner import run_race
    from deadheat.reports.store.folder import RunFolder

    try:
        with machines_at(ray, plan.engines.values()) as machines, Display() as display:
            prepared = prepare_race(plan, bare=bare, machines=machines)
            for entrant in prepared.entrants:
                entrant.record.tuning = (tunings or {}).get(entrant.spec.id)
            summary = run_race(prepared, out, resume=resume, observer=display).summary()
    except KeyboardInterrupt:
        if RunFolder(out).manifest.exists():
            show_interrupted(out)
        raise
    show_results(summary, RunFolder(out).report)
    if summary.status == "interrupted":
        show_interrupted(out)
    raise typer.Exit(_exit_code(summary))


def _exit_code(summary: "Summary") -> int:
    """1 if an entrant failed, and 4 if all ran but the race has no answer."""
    from deadheat.reports.render.pages.curves import has_data

    if summary.status == "interrupted":
        return 130
    mostly_served = {
        (step.entrant, step.workload)
        for step in summary.steps
        if step.status == "complete" and has_data(step) and step.requests.ok >= step.requests.failed
    }
    failed = any(launch.status == "failed" for launch in (*summary.launches, *summary.controls))
    if failed or len(mostly_served) < len(summary.entrants) * len(summary.workloads):
        return 1
    met = {standing.workload for standing in summary.standings if standing.bound != "none"}
    invalid = summary.status == "stopped" or any(verdict.outcome == "invalid" for verdict in summary.verdicts)
    return 4 if invalid or len(met) < len(summary.workloads) else 0
