"""The results in the terminal. Every string goes through `_text`, so none is read as markup."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, Group, NewLine, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from deadheat.reports.render.pages.blocks import Block, Code, Fitted, Paragraph, Section
from deadheat.reports.render.pages.contents import contents
from deadheat.reports.render.pages.last_lines import WIDTH, last_lines
from deadheat.reports.render.pages.problems import Problem
from deadheat.reports.render.pages.table import Column, Table
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Summary

_STYLES = {
    None: "",
    "good": "green",
    "doubt": "yellow",
    "bad": "red",
    "verdict": "bold",
    "warning": "yellow",
    "aside": "dim",
}
_NAME_WIDTH = 10
"""Names are folded down to this before a column is given up."""
_LAST_LINES = 5


def render(summary: Summary) -> RenderableType:
    in_turn = sorted(_sections(contents(summary)), key=lambda section: section.turn)
    return render_blocks(block for section in in_turn for block in section.brief)


def render_last_lines(summary: Summary, report: Path) -> RenderableType:
    """The same on every terminal: what fits five lines of 80 columns."""
    path, ruler = report.absolute(), Console(width=WIDTH)
    if len(f"Report: {path}") > WIDTH and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    where = Code(f"Report: {path}", "")

    def fits(paragraphs: list[Paragraph]) -> bool:
        return sum(len(_text(each.text).wrap(ruler, WIDTH)) for each in paragraphs) < _LAST_LINES

    return render_blocks([Section("", [*last_lines(summary, fits), where])])


def render_blocks(blocks: Iterable[Block]) -> RenderableType:
    return Group(*(Group(NewLine(), *_lay_out(block)) for block in blocks))


def _sections(blocks: Iterable[Block]) -> Iterator[Section]:
    for block in blocks:
        if isinstance(block, Section):
            yield block
            yield from _sections(block.blocks)


def _lay_out(block: Block) -> Iterator[RenderableType]:
    match block:
        case Section():
            if block.title:
                description = f"  {block.description}" if block.description else ""
                yield _text(block.title, "bold") + _text(description, "dim")
            for inner in block.blocks:
                yield from _lay_out(inner)
            if block.method:
                yield _text(block.method, "dim")
        case Paragraph(text, style):
            yield _text(text, _STYLES[style])
        case Code(text):  # On one line, so that it can be copied.
            yield Text(printable(text), no_wrap=True, overflow="ignore")
        case Fitted(table):
            yield _Fitted(table)
        case Table():
            yield _wrapped(block)
        case Problem():
            yield _problem(block)


def _wrapped(table: Table[Any]) -> RichTable:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        heading = _text(f"{column.title} {column.unit}".strip())
        grid.add_column(heading, justify="right" if column.numeric else "left", overflow="fold")
    for row in table.cells():
        lines = ([_text(cell.text, _STYLES[cell.tone]), *(_text(line, "dim") for line in cell.details)] for cell in row)
        grid.add_row(*map(Text("\n").join, lines))
    return grid


@dataclass(frozen=True)
class _Fitted:
    """Laid out once the terminal's width is known. A figure is never cut."""

    table: Table[Any]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _fitted(self.table, options.max_width)


def _fitted(table: Table[Any], width: int) -> RenderableType:
    """One table if it fits; otherwise several, each of which repeats the entrant and the load."""
    headers = [_header(column) for column in table.columns]
    rows = [[_text(cell.text, _STYLES[cell.tone]) for cell in row] for row in table.cells()]
    widths = [
        max(text.cell_len for text in [*header.split(), *cells]) for header, *cells in zip(headers, *rows, strict=True)
    ]
    gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= width else 1
    keys = min(widths[0], _NAME_WIDTH) + gap + widths[1]

    parts, used = [[0, 1]], keys
    for index in range(2, len(widths)):
        if used + gap + widths[index] > width:
            parts.append([0, 1])
            used = keys
        parts[-1].append(index)
        used += gap + widths[index]

    def lay_out(part: list[int]) -> RichTable:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, gap - 1))
        grid.add_column(headers[0], overflow="fold")
        for index in part[1:]:
            grid.add_column(headers[index], justify="right", no_wrap=True)
        for row in rows:
            grid.add_row(*(row[index] for index in part))
        return grid

    return Group(*(Group(NewLine(), lay_out(part)) for part in parts))


def _header(column: Column[Any]) -> Text:
    """On two short lines: "TTFT" over "p50 ms", "Tokens" over "/GPU-hour"."""
    first, *rest = f"{column.title} {column.unit.replace('per ', '/')}".split()
    return _text(f"{first}\n{' '.join(rest)}" if rest else first)


def _problem(problem: Problem) -> RenderableType:
    body = [
        *(_text(line) for line in problem.lines),
        *(_text(quote, "italic") for quote in problem.quotes),
        *(_text(f"→ {line}") for line in problem.advice),
    ]
    return Group(_text(problem.title, f"bold {_STYLES[problem.tone]}"), Padding.indent(Group(*body), 2))


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))
