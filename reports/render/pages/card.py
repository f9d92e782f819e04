"""The answer as one picture of 1,200 by 675, for a slide, a README or a notebook."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Environment
from rich.cells import cell_len

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.render.pages import heading
from deadheat.reports.render.pages.cost_chart import Line
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.render.pages.templating import templates_of
from deadheat.reports.store.summary import Summary

_LETTER_WIDTH = 0.55
"""Of the font's size, in a wide face. SVG does not wrap text, and the reader's font is not known."""


class _Name(NamedTuple):
    text: str
    lane: int
    x: float
    y: float


def render(summary: Summary) -> str:
    """Of the first workload."""
    if not (every := workload_curves(summary)):
        raise InputError("This run has no workload, so there is no answer to draw.")
    page = _environment().get_template("card.svg")
    return page.render(title=heading.title(summary), byline=heading.byline(summary), glance=glance(summary, every[0]))


def fitted(text: str, width: float, font: float, lines: int) -> list[str]:
    """The lines that fit a width, the last of them cut short if need be."""
    letters = width / font / _LETTER_WIDTH * len(text) / max(cell_len(text), 1)
    return textwrap.wrap(text, max(int(letters), 2), max_lines=lines, placeholder="…") or [""]


def legend(lines: Sequence[Line], width: float, font: float) -> list[_Name]:
    names, x, y = [], 0.0, font
    for line in lines:
        text = fitted(line.entrant, width - 2 * font, font * 1.15, 1)[0]
        taken = font * (1.15 * _LETTER_WIDTH * cell_len(text) + 2.6)
        if x and x + taken > width:
            x, y = 0.0, y + 1.4 * font
        names.append(_Name(text, line.lane, round(x, 1), round(y, 1)))
        x += taken
    return names


@cache
def _environment() -> Environment:
    environment = templates_of(__package__)
    environment.globals.update(fitted=fitted, legend=legend)
    return environment
