"""A race on the screen: progress to stderr, live on a terminal and as plain lines elsewhere."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from deadheat.cli.streams import complain, styled_stdout
from deadheat.loadgen.common.pauses import awake_s
from deadheat.race.observer import Observer
from deadheat.reports import units
from deadheat.reports.render.pages import terminal
from deadheat.reports.render.pages.blocks import Block
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Step, Summary

_REPEAT_AFTER_S = 30


class Display(Observer):
    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self._status = "preparing"
        self._ends_at: float | None = None
        self._said: tuple[str, float] = ("", 0.0)
        self._spinner = Spinner("line" if self._console.options.ascii_only else "dots")
        self._live = Live(console=self._console, get_renderable=self._footer, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def status(self, text: str) -> None:
        self._status = text
        gist, (last_gist, last_at) = re.sub(r"[(%].*|[\d.,]+ ?\w?i?B.*|\d+%.*", "", text), self._said
        if not self._live.is_started and (gist != last_gist or awake_s() - last_at > _REPEAT_AFTER_S):
            self._said = gist, awake_s()
            self._print(text + self._left())

    def note(self, text: str) -> None:
        self._print(text)

    def warning(self, text: str) -> None:
        self._print(f"warning: {text}", "yellow")

    def step_ended(self, step: Step) -> None:
        requests = step.requests
        cells = [
            f"{step.entrant:<12} round {step.round}  {step.workload:<8} {units.load(step.load):<16}",
            f"TTFT {units.duration_ms(step.ttft_ms.p50):>8}",
            f"ITL {units.duration_ms(step.itl_ms.p50):>8}",
            f"{units.quantity(step.output_tokens_per_s):>7} tok/s",
            f"{requests.ok}/{requests.sent} ok",
            *(["for the timing model"] if step.role == "timing" else []),
            "" if step.status == "complete" else step.status,
        ]
        self._print("  ".join(cells).rstrip(), "red" if requests.failed or step.status != "complete" else "")

    def time_left(self, seconds: float) -> None:
        self._ends_at = awake_s() + seconds

    def _left(self) -> str:
        return f"; {roughly(self._ends_at - awake_s())} left" if self._ends_at else ""

    def _footer(self) -> RenderableType:
        self._spinner.text = Text(printable(self._status + self._left()))
        return self._spinner

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text("\n".join(map(printable, text.splitlines())), style))


def roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 1:
        return "under a minute"
    return f"about {minutes} min" if minutes < 90 else f"about {seconds / 3600:.1f} h"


def show_interrupted(out: Path) -> None:
    complain(f"Interrupted. To go on, run the same command with --resume --out {out}")


def show_results(summary: Summary, report: Path) -> None:
    console = _stdout()
    console.print(terminal.render(summary))
    console.print(Text(printable(f"Report: {report.absolute()}")), soft_wrap=True)


def show_blocks(blocks: Iterable[Block]) -> None:
    _stdout().print(terminal.render_blocks(blocks), crop=False)


def _stdout() -> Console:
    console = Console(file=styled_stdout())
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console
