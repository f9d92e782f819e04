"""The report as one HTML file that opens offline."""

import base64
import gzip
import json
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from deadheat.reports.metrics import PERCENTILES
from deadheat.reports.render.pages import card, charts, close_up, heading, what_if
from deadheat.reports.render.pages.blocks import Block
from deadheat.reports.render.pages.contents import contents
from deadheat.reports.render.pages.featured import featured
from deadheat.reports.render.pages.templating import templates_of
from deadheat.reports.store.summary import Summary


def render(summary: Summary) -> str:
    drawn = featured(summary)  # They come first, so that no two curves share a colour.
    lanes = {name: index for index, name in enumerate(dict.fromkeys(e.id for e in [*drawn, *summary.entrants]))}
    page = _environment().get_template("report.html")
    picture = Markup(card.render(summary)) if summary.workloads else None
    return page.render(summary=summary, chapters=contents(summary), lanes=lanes, featured=drawn, card=picture)


@cache
def _environment() -> Environment:
    environment = templates_of(__package__)
    environment.filters.update(pack=_pack, by_kind=_by_kind)
    environment.globals.update(
        charts=charts,
        heading=heading,
        legend=card.legend,
        close_up=close_up,
        what_if=what_if,
        zip=zip,
        PERCENTILES=PERCENTILES,
    )
    return environment


def _by_kind(blocks: Iterable[Block]) -> Iterable[tuple[str, list[Block]]]:
    """Runs of blocks of one class, under its name, so that neighbouring problems can share a grid."""
    return [(kind.__name__, list(run)) for kind, run in groupby(blocks, type)]


def _pack(data: Any) -> str:
    """Data for the page's scripts is compressed, or a large race's charts would outweigh all the rest."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
