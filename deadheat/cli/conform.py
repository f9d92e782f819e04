"""`deadheat conform`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from deadheat.loadgen.common.errors import InputError


def conform(
    name: Annotated[str, Argument(help="An engine of the plan or, with --model or --url, an adapter's name or file.")],
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="The plan that has the engine [default: benchmarks.toml].")
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Start the engine on this model, with no plan.")] = None,
    image: Annotated[
        str | None, Option(metavar="NAME", help="Start this container image in place of the adapter's.")
    ] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Check this running server.")] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The environment variable that holds its API key.")
    ] = None,
    max_context: Annotated[
        int | None, Option(min=2, max=1000000, metavar="N", help="Its context length, to test an overlong prompt.")
    ] = None,
    api: Annotated[
        str | None, Option(metavar="NAME", help="Check only this API [default: the plan's, or chat and completions].")
    ] = None,
) -> None:
    """Check that an engine behaves as its adapter says.

    It tests streaming, token counts, settings, metrics and more.
    """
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
