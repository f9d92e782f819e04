"""The steps that a reader can look at one by one. `assets/close_up.js` charts them."""

from collections import Counter
from itertools import accumulate
from typing import Any

import msgspec

from deadheat.reports import units
from deadheat.reports.render.pages import plain
from deadheat.reports.render.pages.curves import Curves
from deadheat.reports.render.pages.text import printable
from deadheat.reports.steps.percentiles import requests_needed
from deadheat.reports.store.summary import Step

_MOST_STEPS = 400
"""In a whole report, to keep it small enough to send."""


def choices(curves: Curves, workloads: int) -> list[Step]:
    """Every round's steps, or as many rounds' as there is room for."""
    steps = [step for step in curves.steps if step.timeline or step.tails or step.waterfall]
    rounds = sorted(Counter(step.round for step in steps).items())
    totals = accumulate(count for _, count in rounds)
    fitting = [number for (number, _), total in zip(rounds, totals, strict=True) if total * workloads <= _MOST_STEPS]
    return [step for step in steps if step.round <= max(fitting, default=rounds[0][0])]


def note(curves: Curves, steps: list[Step]) -> str:
    later = any(step.round > max(shown.round for shown in steps) for step in curves.steps)
    return "Later launches are left out here; summary.json has them." if later else ""


def first(steps: list[Step]) -> int:
    """The heaviest listed load, where engines differ most."""
    return max(range(len(steps)), key=lambda at: (steps[at].role == "listed", steps[at].load))


def charts(curves: Curves) -> list[tuple[str, str, str, str]]:
    """The title, the kind, the field and the axis of each."""
    tailed = [latency for latency in curves.latencies if latency.has_tail_chart]
    first_token = [("The longest wait for a first token", "overTime", "worst_ttft_ms", "Slowest TTFT (ms)")]
    return [
        ("Each request, from start to end", "waterfall", "", ""),
        ("Requests under way", "overTime", "open_requests", "Open requests"),
        ("Requests in the engine's queue", "overTime", "waiting", "Requests waiting"),
        *(first_token if curves.yardstick.streams else []),
        ("How full the memory for open requests is", "overTime", "kv_cache", "KV cache in use (%)"),
        ("Power drawn by the GPU", "overTime", "power_w", "Power (W)"),
        *((f"The {each.in_words}, from best to worst", "tail", each.field, f"{each.label} (ms)") for each in tailed),
    ]


def label(curves: Curves, step: Step) -> str:
    status = "" if step.status == "complete" else f" ({plain.STATUSES[step.status]})"
    return f"{_place(curves, step)}: {step.entrant}{status}"


def data(curves: Curves, steps: list[Step]) -> list[dict[str, Any]]:
    return [
        {
            "entrant": step.entrant,
            "name": printable(step.entrant),
            "place": _place(curves, step),
            "complete": step.status == "complete",
            "streams": step.yardstick.streams,
            "timeline": msgspec.to_builtins(step.timeline),
            "waterfall": msgspec.to_builtins(step.waterfall),
            "tails": {
                metric: [(float(p[1:]), ms, _too_few(step, float(p[1:]))) for p, ms in tail.items()]
                for metric, tail in step.tails.items()
            },
        }
        for step in steps
    ]


def _place(curves: Curves, step: Step) -> str:
    return f"{units.load(step.load)}, {curves.rounds.in_words(step)}"


def _too_few(step: Step, percentile: float) -> bool:
    return step.requests.ok < requests_needed(max(percentile, 100 - percentile) / 100)
