"""A workload's parts: the workloads of a mix, the turns, or the phases of a ramp or a spike."""

from collections import defaultdict
from dataclasses import replace

import msgspec

from deadheat.reports import units
from deadheat.reports.metrics import Metric
from deadheat.reports.render.pages import results
from deadheat.reports.render.pages.curves import Curves, Point
from deadheat.reports.render.pages.table import Table
from deadheat.reports.store.summary import Part, Step

_CACHED = Metric("Cached", "share", lambda step: step.cached_share, units.share)
_PROMPT = Metric(
    "Prompt", "tokens", lambda step: (step.prompt_tokens or 0) / max(step.requests.ok, 1) or None, units.number
)


def parts(curves: Curves) -> list[Point]:
    """Each part is gathered over rounds as if it were a step of its own."""
    found = []
    for point in curves.points:
        steps = defaultdict(list)
        for step in point.steps:
            for part in step.parts:
                turn = int(part.name) if part.kind == "turn" else None
                steps[f"turn {turn}" if turn else part.name, turn].append(_as_step(step, part))
        found += [replace(point, steps=own, part=name, turn=turn) for (name, turn), own in steps.items()]
    return found


def by_part(curves: Curves) -> Table[Point]:
    whole_reply = [each.at("p50") for each in curves.latencies if each.name == "e2e" and not each.headline]
    metrics = [*curves.headline, *whole_reply, *curves.yardstick.rates, _PROMPT, _CACHED]
    table = results.curve(replace(curves, points=parts(curves)), metrics)
    return Table([*table.columns, *results.REQUEST_COUNTS], table.rows)


def _as_step(step: Step, part: Part) -> Step:
    figures = {name: value for name, value in msgspec.structs.asdict(part).items() if hasattr(step, name)}
    return msgspec.structs.replace(step, **figures)
