"""`deadheat predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

_NO_ANSWER = 4


def _trace_option(flag: str, metavar: str | None, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, rich_help_panel="A trace")


def predict(
    context: typer.Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also save as .json.")] = None,
    workload: Annotated[str | None, Option(metavar="NAME", help="The one to start from [default: the first].")] = None,
    prompt_tokens: Annotated[str | None, Option(metavar="N|MIN-MAX")] = None,
    output_tokens: Annotated[str | None, Option(metavar="N|MIN-MAX")] = None,
    preset: Annotated[str | None, Option(metavar="chat|rag|summarize|code|agent|long_context")] = None,
    shared_prefix_tokens: Annotated[int | None, Option(metavar="N", help="Of --prompt-tokens.")] = None,
    turns: Annotated[int | None, Option(metavar="N", help="Requests in each conversation.")] = None,
    concurrency: Annotated[str | None, Option(metavar="1,4,16", help="Users, an estimate for each.")] = None,
    rate: Annotated[str | None, Option(metavar="1,2.5", help="Requests a second, in place of --concurrency.")] = None,
    arrival: Annotated[str | None, Option(metavar="poisson|constant|gamma")] = None,
    slo: Annotated[list[str] | None, Option(metavar="ttft_p95_ms=500", help="Other targets. Repeatable.")] = None,
    price_per_gpu_hour: Annotated[list[str] | None, Option(metavar="[NAME=]PRICE", help="Repeatable.")] = None,
    price_per_hour: Annotated[list[str] | None, Option(metavar="[NAME=]PRICE", help="Repeatable.")] = None,
    trace: Annotated[list[str] | None, _trace_option("--trace", "FILE", "Times and lengths of your own.")] = None,
    speed: Annotated[str | None, _trace_option("--speed", "1,2,4", "Multiples of the trace's own.")] = None,
    columns: Annotated[str | None, _trace_option("--columns", "time=A,prompt=B,output=C", "The trace's.")] = None,
    time_unit: Annotated[str | None, _trace_option("--time-unit", "s|ms|us|ns", "Of the trace's times.")] = None,
    time_format: Annotated[str | None, _trace_option("--time-format", "FORMAT", "Such as '%d/%m/%y %H:%M'.")] = None,
    timezone: Annotated[str | None, _trace_option("--timezone", "NAME", "Such as Europe/Paris or UTC.")] = None,
    day_first: Annotated[bool | None, _trace_option("--day-first/--no-day-first", None, "01/02 is February.")] = None,
    block_tokens: Annotated[int | None, _trace_option("--block-tokens", "N", "Tokens in each of hash_ids.")] = None,
    encoding: Annotated[str | None, _trace_option("--encoding", "NAME", "Such as cp1251 or gbk.")] = None,
    from_s: Annotated[float | None, _trace_option("--from-s", "S", "From this second of the trace.")] = None,
    to_s: Annotated[float | None, _trace_option("--to-s", "S", "Up to this second.")] = None,
) -> None:
    """Estimate throughput, latency, capacity and cost for other traffic, from a run folder and with no engine."""
    from deadheat import api
    from deadheat.cli.display import show_blocks
    from deadheat.plan.flags import prices_from_flags, workload_from_flags
    from deadheat.reports.render.export import export_predictions
    from deadheat.reports.render.pages.timing import of_predictions

    flags = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    found = api.predict(
        folder,
        workload=workload,
        price_per_gpu_hour=prices_from_flags(price_per_gpu_hour),
        price_per_hour=prices_from_flags(price_per_hour),
        **workload_from_flags(flags),
    )
    if output:
        export_predictions(found, output)
    show_blocks(of_predictions(found))
    raise typer.Exit(0 if found.predictions else _NO_ANSWER)
