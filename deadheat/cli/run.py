"""`deadheat run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from deadheat.cli.money_flags import Currency, Demand, Hosted, Title

if TYPE_CHECKING:
    from deadheat.drafting.draft import Draft
    from deadheat.plan.model import Plan
    from deadheat.reports.store.summary import Summary
    from deadheat.reports.store.tuning import Tuning

_WITH_ANY_PLAN = {"plan", "out", "engine", "workload", "rounds", "budget", "resume", "dry_run", "bare", "ray", "url"}
_WITH_ANY_PLAN |= {"demand", "currency", "hosted", "title"}


def _file_option(flag: str, metavar: str | None, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, rich_help_panel="Your own prompts and traces")


def run(
    context: typer.Context,
    plan: Annotated[Path | None, Argument(help="The plan file [default: benchmarks.toml].")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder [default: runs/TIME].")] = None,
    engine: Annotated[
        list[str] | None, Option(metavar="NAME", help="One of the plan's, or with --model an adapter. Repeatable.")
    ] = None,
    workload: Annotated[list[str] | None, Option(metavar="NAME", help="Only this workload. Repeatable.")] = None,
    rounds: Annotated[
        int | None, Option(min=1, metavar="N", help="Launches of each entrant; with a budget, the most.")
    ] = None,
    budget: Annotated[
        str | None, Option(metavar="30m", help="Time for the whole race. It stops early once the answer is in.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with --out, or the newest run.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, show the commands, start nothing.")] = False,
    bare: Annotated[bool, Option("--bare", help="Send the listed steps' requests and no others.")] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Race on a Ray cluster: HOST:PORT, auto or local.")
    ] = None,
    demand: Demand = None,
    currency: Currency = None,
    hosted: Hosted = None,
    title: Title = None,
    url: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]URL[,URL]", help="Race a running server, with the flags below and no plan. Repeatable."),
    ] = None,
    balance: Annotated[str | None, Option(metavar="round_robin|fewest_open|conversation")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="[NAME=]MODEL", help="For --engine to serve, or to ask --url for.")
    ] = None,
    tokenizer: Annotated[str | None, Option(metavar="NAME", help="A hub id or path, for exact lengths.")] = None,
    api: Annotated[str | None, Option(metavar="chat|completions|embeddings|rerank")] = None,
    batch: Annotated[int | None, Option(metavar="N", help="Inputs to embed or rerank in each request.")] = None,
    concurrency: Annotated[str | None, Option(metavar="1,4,16", help="A step for each.")] = None,
    rate: Annotated[str | None, Option(metavar="1,2.5", help="Requests a second, in place of --concurrency.")] = None,
    arrival: Annotated[str | None, Option(metavar="poisson|constant|gamma")] = None,
    shape: Annotated[str | None, Option(metavar="sequential|at_once|auto|ramp|spike")] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="Each step's window.")] = None,
    requests: Annotated[int | None, Option(metavar="N", help="Requests a step, in place of --seconds.")] = None,
    prompt_tokens: Annotated[str | None, Option(metavar="N|MIN-MAX")] = None,
    output_tokens: Annotated[str | None, Option(metavar="N|MIN-MAX")] = None,
    preset: Annotated[str | None, Option(metavar="chat|rag|summarize|code|agent|long_context")] = None,
    shared_prefix_tokens: Annotated[int | None, Option(metavar="N", help="Of --prompt-tokens.")] = None,
    turns: Annotated[int | None, Option(metavar="N", help="Requests in each conversation.")] = None,
    file: Annotated[list[str] | None, _file_option("--file", "FILE", "Prompts: a file, a folder or a glob.")] = None,
    column: Annotated[list[str] | None, _file_option("--column", "NAME", "The prompt's field. Repeatable.")] = None,
    system: Annotated[str | None, _file_option("--system", "TEXT", "Your system prompt, for every record.")] = None,
    shuffle: Annotated[bool | None, _file_option("--shuffle/--no-shuffle", None, "Sample the whole file.")] = None,
    reuse: Annotated[bool | None, _file_option("--reuse", None, "Let repeated prompts be cached.")] = None,
    first_rows: Annotated[int | None, _file_option("--first-rows", "N", "Read only so many records.")] = None,
    max_skipped: Annotated[float | None, _file_option("--max-skipped", "0.2", "The share of rows to allow.")] = None,
    encoding: Annotated[str | None, _file_option("--encoding", "NAME", "Such as cp1251 or gbk.")] = None,
    trace: Annotated[list[str] | None, _file_option("--trace", "FILE", "Times and lengths to replay.")] = None,
    speed: Annotated[str | None, _file_option("--speed", "1,2,4", "Multiples of the trace's own.")] = None,
    columns: Annotated[str | None, _file_option("--columns", "time=A,prompt=B,output=C", "The trace's.")] = None,
    time_unit: Annotated[str | None, _file_option("--time-unit", "s|ms|us|ns", "Of the trace's times.")] = None,
    time_format: Annotated[str | None, _file_option("--time-format", "FORMAT", "Such as '%d/%m/%y %H:%M'.")] = None,
    timezone: Annotated[str | None, _file_option("--timezone", "NAME", "Such as Europe/Paris or UTC.")] = None,
    day_first: Annotated[bool | None, _file_option("--day-first/--no-day-first", None, "01/02 is in February.")] = None,
    block_tokens: Annotated[int | None, _file_option("--block-tokens", "N", "Tokens in each of hash_ids.")] = None,
    from_s: Annotated[float | None, _file_option("--from-s", "S", "Replay from this second of the trace.")] = None,
    to_s: Annotated[float | None, _file_option("--to-s", "S", "Replay up to this second.")] = None,
    max_context: Annotated[int | None, Option(metavar="N", help="Skip and count longer rows.")] = None,
    timeout: Annotated[float | None, Option(metavar="S", help="For a whole request.")] = None,
    slo: Annotated[list[str] | None, Option(metavar="ttft_p95_ms=500", help="A latency target. Repeatable.")] = None,
    api_key_env: Annotated[list[str] | None, Option(metavar="[NAME=]VARIABLE", help="What holds the key.")] = None,
    header: Annotated[list[str] | None, Option(metavar="[NAME=]HEADER:VALUE", help="Repeatable.")] = None,
    extra_body: Annotated[list[str] | None, Option(metavar="[NAME=]JSON", help="Fields for each request.")] = None,
    ca_file: Annotated[str | None, Option(metavar="FILE", help="A private CA to trust.")] = None,
    insecure: Annotated[bool | None, Option("--insecure", help="Do not check the certificate.")] = None,
    gpu_count: Annotated[list[str] | None, Option(metavar="[NAME=]N", help="0 for a CPU. Repeatable.")] = None,
    price_per_gpu_hour: Annotated[float | None, Option(metavar="PRICE", help="With --url, needs --gpu-count.")] = None,
    price_per_hour: Annotated[float | None, Option(metavar="PRICE", help="For the whole server.")] = None,
    load_workers: Annotated[int | None, Option(metavar="N", help="Load processes [default: as needed].")] = None,
    allow_unequal_work: Annotated[bool | None, Option("--allow-unequal-work", help="Go on past round 1.")] = None,
) -> None:
    """Race engines and write a report: a plan's, running servers (--url), or --engine on a --model."""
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
