"""`deadheat predict`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from deadheat.cli import key_flags
from deadheat.cli.money_flags import NewGpuPrice, NewPrice

_NO_ANSWER = 4


def predict(
    context: typer.Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Also save the estimates as .json.")
    ] = None,
    workload: Annotated[
        str | None, Option(metavar="NAME", help="The run's workload to vary [default: the first].")
    ] = None,
    prompt_tokens: key_flags.PromptTokens = None,
    output_tokens: key_flags.OutputTokens = None,
    preset: key_flags.Preset = None,
    shared_prefix_tokens: key_flags.SharedPrefixTokens = None,
    turns: key_flags.Turns = None,
    concurrency: key_flags.Concurrency = None,
    rate: key_flags.Rate = None,
    arrival: key_flags.Arrival = None,
    slo: key_flags.Slo = None,
    price_per_gpu_hour: NewGpuPrice = None,
    price_per_hour: NewPrice = None,
    trace: key_flags.Trace = None,
    speed: key_flags.Speed = None,
    columns: key_flags.Columns = None,
    time_unit: key_flags.TimeUnit = None,
    time_format: key_flags.TimeFormat = None,
    timezone: key_flags.Timezone = None,
    day_first: key_flags.DayFirst = None,
    block_tokens: key_flags.BlockTokens = None,
    encoding: key_flags.Encoding = None,
    from_s: key_flags.FromS = None,
    to_s: key_flags.ToS = None,
) -> None:
    """Estimate speed and cost for other traffic, from a run.

    It starts no engine.
    """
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
