"""The report as Markdown, for a pull request or a wiki."""

import re
from collections.abc import Iterator
from typing import Any

from deadheat.reports.render.pages import heading
from deadheat.reports.render.pages.blocks import Block, Code, Interactive, Paragraph, Section, Terms
from deadheat.reports.render.pages.contents import contents
from deadheat.reports.render.pages.problems import Problem
from deadheat.reports.render.pages.table import Cell, Table
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Summary

_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>|~&#$@]
    | (?<![^\W_])_ | _(?![^\W_])      # an underscore inside a word is not emphasis
    | :(?=//) | (?<=www)\.            # bare addresses become links
    | ^[-+=] | (?<=\d)[.)](?=\s|$)    # lists and rules
    """,
    re.VERBOSE,
)


def render(summary: Summary) -> str:
    report = Section(heading.title(summary), [Paragraph(heading.byline(summary)), *contents(summary)])
    return "\n\n".join(_lay_out(report, level=1)) + "\n"


def _lay_out(block: Block, level: int) -> Iterator[str]:
    match block:
        case Section():
            yield from _section(block, level)
        case Paragraph(text, "verdict"):
            yield f"**{escaped(text)}**"
        case Paragraph(text, "warning"):
            yield f"Warning: {escaped(text)}"
        case Paragraph(text):
            yield escaped(text)
        case Code(text, language):
            yield _fenced(text, language)
        case Terms(meanings):
            yield "\n".join(f"- **{escaped(term)}:** {escaped(meaning)}" for term, meaning in meanings)
        case Table():
            yield _table(block)
        case Interactive(instead=instead) if instead:
            yield from _lay_out(instead, level)
        case Problem():
            yield f"**{escaped(block.title)}**"
            if block.lines:
                yield "\n".join(f"- {escaped(line)}" for line in block.lines)
            yield from map(_fenced, block.quotes)
            yield from map(escaped, block.advice)


def _section(section: Section, level: int) -> list[str]:
    inner_level = level + 1 if section.title else level
    body = [text for block in section.blocks for text in _lay_out(block, inner_level)]
    if not body:  # It held only what the page alone can show.
        return []
    body = [text for text in (escaped(section.description), *body, escaped(section.method)) if text]
    if section.is_long:
        body = ["<details><summary>Show</summary>", *body, "</details>"]
    return [f"{'#' * level} {escaped(section.title)}", *body] if section.title else body


def titled(heading: str, table: Table[Any]) -> list[str]:
    return [heading, _table(table)] if table.rows else []


def _table(table: Table[Any]) -> str:
    rows = [
        [escaped(f"{column.title} {column.unit}") for column in table.columns],
        ["--:" if column.numeric else ":--" for column in table.columns],
        *([_cell(cell) for cell in row] for row in table.cells()),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    return "<br>".join(map(escaped, [cell.text, *cell.details]))


def escaped(text: str) -> str:
    """On one line, and with no meaning to Markdown."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"
