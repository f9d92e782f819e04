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
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.featured import featured
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.render.pages.templating import templates_of
from deadheat.reports.store.summary import Summary


def render(summary: Summary, plotly: str | None = None) -> str:
    """`plotly` is the address of a site's shared copy. With none, the page holds its own."""
    drawn = featured(summary)  # They come first, so that no two curves share a colour.
    lanes = {name: index for index, name in enumerate(dict.fromkeys(e.id for e in [*drawn, *summary.entrants]))}
    page = _environment().get_template("report.html")
    picture = Markup(card.render(summary)) if summary.workloads else None
    return page.render(
        summary=summary,
        chapters=contents(summary),
        lanes=lanes,
        featured=drawn,
        card=picture,
        plotly=plotly,
        preview=_preview(summary),
    )


def _preview(summary: Summary) -> str:
    """What a chat shows under the link. It may be all that is read, so it says when there is more to know."""
    words = []
    for curves in workload_curves(summary)[:1]:
        seen = glance(summary, curves)
        words += [seen.sentence, *["Read its cautions before you trust it."] * bool(seen.cautions)]
    return " ".join([*words, heading.byline(summary)])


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
