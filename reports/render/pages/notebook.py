"""Results as a notebook shows them."""

import base64
import io
from collections.abc import Iterable

from markupsafe import Markup
from rich.console import Console

from deadheat.reports.render.pages import card, terminal
from deadheat.reports.render.pages.blocks import Block
from deadheat.reports.render.pages.curves import workload_curves
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Summary

# Without these classes, Jupyter would typeset whatever lies between two prices in dollars as mathematics.
_FRAME = Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>')
_PICTURE = Markup('<img src="data:image/svg+xml;base64,{}" alt="{}" style="width:900px;max-width:100%">')


def render(summary: Summary) -> str:
    """The card, and under it each answer in full with all that must be read with it."""
    glances = {curves.workload.name: glance(summary, curves) for curves in workload_curves(summary)}
    said = [study.sentence for study in summary.studies if study.sentence]
    for answer in summary.answers:
        said += [f"{answer.workload}: {answer.sentence}", *(f"Warning: {warning}" for warning in answer.warnings)]
    in_sentences = {text for answer in summary.answers for text in answer.cautions}
    said += [f"Warning: {c.text}" for found in glances.values() for c in found.cautions if c.text not in in_sentences]
    picture = base64.b64encode(card.render(summary).encode()).decode()
    parts = [
        _PICTURE.format(picture, printable(glances[summary.workloads[0].name].sentence)),
        *(Markup("<p>{}</p>").format(printable(text)) for text in dict.fromkeys(said)),
    ]
    return str(_FRAME.format(Markup().join(parts)))


def render_blocks(blocks: Iterable[Block]) -> str:
    """As the terminal lays them out."""
    console = Console(file=(text := io.StringIO()), width=120, force_jupyter=False, color_system=None)
    console.print(terminal.render_blocks(blocks), crop=False)
    return str(
        _FRAME.format(
            Markup('<pre style="white-space:pre;overflow-x:auto">{}</pre>').format(text.getvalue().strip("\n"))
        )
    )
