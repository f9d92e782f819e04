"""A race on the screen: progress to stderr, live on a terminal and as plain lines elsewhere."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from deadheat.cli.streams import complain, styled_stdout
from deadheat.loadgen.common.pauses import awake_s
from deadheat.progress import Progress, mark
from deadheat.reports.render.pages import terminal
from deadheat.reports.render.pages.blocks import Block
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Step, Summary

_LONGEST_SILENCE_S = 60.0
_MARK_STYLES = {"pass": "green", "FAIL": "red"}


class Display(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True)
        self._printed_at = awake_s()
        self._owes_time_left = False
        self._ended = threading.Event()
        self._spinner = Spinner("line" if self._console.options.ascii_only else "dots")
        self._live = Live(console=self._console, get_renderable=self._footer, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        else:
            threading.Thread(target=self._break_silences, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._live.stop()

    def note(self, text: str) -> None:
        self._print(self.with_time_left(text) if self._owes_time_left else text)
        self._owes_time_left = False

    def warning(self, text: str) -> None:
        self._print(f"warning: {text}", "yellow")

    def step_ended(self, step: Step) -> None:
        row = self.row(step, self._console.width if self._console.is_terminal else None)
        if step.requests.failed or step.status != "complete":
            self._print(row, "red")
        else:
            self._print(row, _MARK_STYLES.get(mark(step), "yellow"), up_to=len(mark(step)))

    def time_left(self, seconds: float) -> None:
        """A log has no footer, so it goes on the next note, which is a launch's."""
        super().time_left(seconds)
        self._owes_time_left = not self._live.is_started

    def _break_silences(self) -> None:
        """In a thread, since a wait such as an engine's start is told of only once."""
        while not self._ended.wait(self._printed_at + _LONGEST_SILENCE_S - awake_s()):
            if awake_s() - self._printed_at >= _LONGEST_SILENCE_S:
                self._print(self.with_time_left(self._status))

    def _footer(self) -> RenderableType:
        self._spinner.text = Text(printable(self.with_time_left(self._status)))
        return self._spinner

    def _print(self, text: str, style: str = "", up_to: int | None = None) -> None:
        self._printed_at = awake_s()
        styled = Text("\n".join(map(printable, text.splitlines())))
        styled.stylize(style, 0, up_to)
        self._console.print(styled, soft_wrap=True)


def show_interrupted(out: Path) -> None:
    complain(f"Interrupted. To go on, run the same command with --resume --out {out}")


def show_results(summary: Summary, report: Path) -> None:
    console = _stdout()
    console.print(terminal.render(summary))
    console.print(terminal.render_last_lines(summary, report), crop=False)


def show_blocks(blocks: Iterable[Block]) -> None:
    _stdout().print(terminal.render_blocks(blocks), crop=False)


def _stdout() -> Console:
    console = Console(file=styled_stdout())
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console
