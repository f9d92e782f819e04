"""The pieces that a report is made of. They hold plain text, which each format escapes and lays out in its own way."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum, auto
from typing import Any, Literal, NamedTuple

from deadheat.reports.render.pages.problems import Problem
from deadheat.reports.render.pages.table import Table, Tone


class Paragraph(NamedTuple):
    text: str
    style: Tone | Literal["verdict", "warning", "aside", "empty"] | None = None
    link: str = ""
    """The anchor of a section that says more."""


class Code(NamedTuple):
    text: str
    language: str


class Terms(NamedTuple):
    meanings: Sequence[tuple[str, str]]


class Interactive(NamedTuple):
    """A chart or a form, which only the page can show. Its template is in templates/interactive."""

    template: str
    subject: Any = None
    instead: "Block | None" = None
    """What Markdown shows in its place."""


class Fitted(NamedTuple):
    """A table of figures for the terminal, which is split into several before any figure is cut."""

    table: Table[Any]


class Turn(IntEnum):
    """The order in which the terminal prints. It ends with the answer, since the last lines stay on the screen."""

    NOTICE = auto()
    FIGURES = auto()
    PROBLEMS = auto()
    METHOD = auto()
    SWEEP = auto()
    ANSWER = auto()
    TUNING = auto()


@dataclass
class Section:
    """A section that has nothing to show is left out, along with its description and its method."""

    title: str
    blocks: Sequence["Block"]
    _: KW_ONLY
    description: str = ""
    method: str = ""
    """Small print that follows the blocks."""
    fold: Literal["open", "closed"] | None = None
    is_long: bool = False
    """Markdown folds only these."""
    anchor: str = ""
    css: str = ""
    brief: Sequence["Block"] = ()
    """What the terminal prints of it."""
    turn: Turn = Turn.FIGURES

    def __post_init__(self) -> None:
        self.blocks = [block for block in self.blocks if not _is_empty(block)]


Block = Section | Paragraph | Code | Terms | Interactive | Fitted | Table[Any] | Problem


def _is_empty(block: Block) -> bool:
    match block:
        case Section():
            return not (block.blocks or block.brief)
        case Table():
            return not block.rows
        case Paragraph():
            return not block.text
    return False
