"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import sys
from typing import Annotated

import typer

from deadheat.cli import conform, housekeeping, predict, report, run, tune
from deadheat.cli.streams import complain, guarded_streams
from deadheat.loadgen.common.errors import DeadheatError, InputError

app = typer.Typer(
    help="Race LLM serving engines: which is cheaper at your latency target, and how sure is that?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, secrets among them.
)
app.command()(run.run)
app.command()(tune.tune)
app.command()(report.report)
app.command()(predict.predict)
app.command()(report.compare)
app.command()(report.publish)
app.command()(housekeeping.init)
app.command()(housekeeping.schema)
app.command()(housekeeping.engines)
app.command()(conform.conform)
app.command()(housekeeping.clean)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"deadheat {version('deadheat')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        with guarded_streams():
            _run_command()
    except KeyboardInterrupt:
        sys.exit(130)


def _run_command() -> None:
    try:
        try:
            app(prog_name="deadheat")
        finally:
            sys.stdout.flush()  # While a failure can still be told.
    except DeadheatError as error:
        complain(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        where = f" at {error.filename}" if error.filename else ""
        complain(f"error: {error.strerror or error}{where}. Check the path, its rights and the disk.")
        sys.exit(2)
