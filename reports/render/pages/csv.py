"""The steps as CSV, for a spreadsheet."""

import csv
import io
from typing import Any

from deadheat.reports.render.pages.text import printable
from deadheat.reports.render.tables import step_row, step_rows
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.units import Load

_FORMULA = ("=", "+", "-", "@")
_BLANK = Step(id="", entrant="", workload="", round=0, load=Load(concurrency=0), status="failed")


def render(summary: Summary) -> str:
    text = io.StringIO()
    # Text is always quoted, so that a spreadsheet which splits on semicolons or tabs finds no new cell in it.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(step_row(_BLANK, Rounds([]), summary))
    writer.writerows(map(_cell, row.values()) for row in step_rows(summary))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " | ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = " ".join(printable(value).split())
    return f"'{text}" if text.startswith(_FORMULA) else text
