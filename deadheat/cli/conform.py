"""`deadheat conform`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from deadheat.loadgen.common.errors import InputError


def conform(
    name: Annotated[str, Argument(help="An engine of the plan. With --model or --url, an adapter or its file.")],
    plan: Annotated[Path | None, Option(metavar="FILE", help="[default: benchmarks.toml]")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Start the adapter's engine on this model.")] = None,
    image: Annotated[str | None, Option(metavar="NAME", help="In place of the adapter's own.")] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Check a server that is running.")] = None,
    api_key_env: Annotated[str | None, Option(metavar="NAME", help="The variable that holds its key.")] = None,
    max_context: Annotated[
        int | None, Option(min=2, max=1_000_000, metavar="N", help="What a long prompt must exceed.")
    ] = None,
    api: Annotated[str | None, Option(metavar="chat|completions", help="[default: the plan's, or both]")] = None,
) -> None:
    """Start one engine, and print what it truly does."""
    from deadheat.cli.display import Display
    from deadheat.conformance import runner
    from deadheat.loadgen.common.request import APIS

    checked = [known for known, traits in APIS.items() if traits.work == "generate"]
    apis = [known for known in checked if known == api]
    if api and not apis:
        raise InputError(f"--api takes {' or '.join(checked)}, not {api!r}.")
    with Display() as display:
        found = runner.conform(
            name,
            plan=plan,
            model=model,
            url=url,
            image=image,
            api_key_env=api_key_env,
            max_context=max_context,
            apis=apis,
            observer=display,
        )
    print(found)
    raise typer.Exit(1 if found.failures else 0)
