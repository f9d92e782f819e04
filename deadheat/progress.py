"""A race as it goes, in words: a row for each step, for a terminal, a log or a notebook."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, Self

from rich.cells import cell_len, set_cell_size

from deadheat.loadgen.common.pauses import awake_s
from deadheat.race.observer import Observer
from deadheat.reports import units
from deadheat.reports.metrics import parse_targets
from deadheat.reports.render.pages.text import printable
from deadheat.reports.steps.bracket import is_sure, keeps_up, passes
from deadheat.reports.steps.counting import why_left_out
from deadheat.reports.store.summary import Step

_REDRAW_AFTER_S = 1
_NOTEBOOK_LINES = 20


class Progress(Observer):
    """What every way of showing a race keeps track of."""

    def __init__(self) -> None:
        self._status = "preparing"
        self._ends_at: float | None = None
        self._widths = Counter[str]()

    def status(self, text: str) -> None:
        self._status = text

    def time_left(self, seconds: float) -> None:
        self._ends_at = awake_s() + seconds

    def with_time_left(self, text: str) -> str:
        return f"{text}; {roughly(self._ends_at - awake_s())} left" if self._ends_at else text

    def row(self, step: Step, width: int | None = None) -> str:
        """The mark, the place, the latencies and what went wrong, and then as much more as fits the width."""
        cells = [
            (f"{mark(step):<6}" if step.targets else "") + self._aligned("entrant", step.entrant),
            self._aligned("workload", step.workload),
            f"{units.load(step.load):<9}",
            *(f"{title} {units.duration_ms(ms):>7}" for title, ms in _latencies(step).items()),
        ]
        remarks = list(_remarks(step))
        throughput = f"{units.quantity(step.tokens_per_s):>5} tok/s"
        if step.yardstick.input:
            throughput = f"{units.quantity(step.inputs_per_s):>5} {step.yardstick.input}s/s"
        for more in (throughput, f"round {step.round}", f"{step.requests.ok:,}/{step.requests.sent:,} ok"):
            if width and cell_len("  ".join([*cells, more, *remarks])) > width:
                break
            cells.append(more)
        return "  ".join([*cells, *remarks])

    def _aligned(self, column: str, name: str) -> str:
        name = printable(name).replace("\n", " ")
        self._widths[column] = max(self._widths[column], cell_len(name))
        return set_cell_size(name, self._widths[column])


def mark(step: Step) -> str:
    """As the search for capacity judges the step. It is in words, since colour may not show."""
    if not step.targets or step.role == "timing" or why_left_out(step):
        return ""
    return ("pass" if passes(step) else "FAIL") + ("" if is_sure(step) else "?")


def _latencies(step: Step) -> dict[str, float | None]:
    if not step.targets and not step.yardstick.streams:
        return {"E2E p50": step.e2e_ms.p50, "E2E p95": step.e2e_ms.p95}
    if not step.targets:
        return {"TTFT p50": step.ttft_ms.p50, "ITL p50": step.itl_ms.p50}
    measured = step.targets.measured_ms
    return {target.title: measured[target.key] for target in parse_targets(dict.fromkeys(measured, 1.0))}


def _remarks(step: Step) -> Iterator[str]:
    if step.requests.failed:
        yield f"{step.requests.failed:,} failed"
    elif mark(step) and step.requests.ok and not keeps_up(step):
        yield "fell behind"
    if step.role == "timing":
        yield "for the timing model"
    if reason := why_left_out(step):
        yield reason.replace("_", " ")


def roughly(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 1:
        return "under a minute"
    return f"about {minutes} min" if minutes < 90 else f"about {seconds / 3600:.1f} h"


def notebook_shell() -> Any:
    """IPython's shell, if this process is a notebook's kernel. IPython is never imported for the asking."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class NotebookProgress(Progress):
    """One output of plain text, drawn anew: every warning, the latest rows, and what is going on now."""

    def __init__(self) -> None:
        super().__init__()
        self._warnings: list[str] = []
        self._latest = deque[str](maxlen=_NOTEBOOK_LINES)
        self._drawn_at = 0.0
        self._output = sys.modules["IPython"].display.display({"text/plain": self._status}, raw=True, display_id=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._status = ""
        self._draw()

    def status(self, text: str) -> None:
        is_news = text.partition("(")[0] != self._status.partition("(")[0]  # What follows is a count.
        super().status(text)
        if is_news or awake_s() - self._drawn_at >= _REDRAW_AFTER_S:
            self._draw()

    def note(self, text: str) -> None:
        self._latest.append(text)
        self._draw()

    def warning(self, text: str) -> None:
        self._warnings.append(f"warning: {text}")
        self._draw()

    def step_ended(self, step: Step) -> None:
        self.note(self.row(step))

    def _draw(self) -> None:
        now = [self.with_time_left(self._status)] if self._status else []
        self._output.update({"text/plain": printable("\n".join([*self._warnings, *self._latest, *now]))}, raw=True)
        self._drawn_at = awake_s()
