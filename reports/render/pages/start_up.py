"""What each launch showed outside its steps: its cold start by phase, and its prefix cache."""

from collections.abc import Callable
from statistics import median
from typing import Any

from deadheat.reports import units
from deadheat.reports.render.pages.featured import featured_ids
from deadheat.reports.render.pages.table import ENTRANT, Column, Table, with_figures, words
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.run import Launch
from deadheat.reports.store.summary import Summary

_COLD_START = (
    "Ready and {first} count from the start, and the other parts need not add up to them. Pull fetches the "
    "engine's image, and weights loads the model. A warm cache was already on the machine, and a download then only "
    "checks it. A running server's {first} is timed after it was left idle."
)
PREFIX_PROBE = "One prompt is sent twice. If its first token then comes much sooner, the engine reuses its work."
_PHASES = {
    "Idle": "idle_s",
    "Pull": "pull_s",
    "Download": "download_s",
    "Weights": "weights_s",
    "Compile": "compile_s",
    "Warm-up": "warm_up_s",
    "Ready": "ready_s",
}


def method(summary: Summary) -> str:
    return _COLD_START.format(first=_first(summary))


def cold_starts(summary: Summary) -> Table[Launch]:
    def phase(field: str) -> Callable[[Launch], str]:
        return lambda launch: units.number(getattr(launch.cold_start, field))

    def caches(launch: Launch) -> str:
        known = launch.cold_start.warm if launch.cold_start else {}
        return ", ".join(f"{name} {'warm' if warm else 'cold'}" for name, warm in known.items())

    rows = [launch for launch in _shown(summary) if launch.cold_start]
    phases = [Column(title, phase(field), "s") for title, field in _phases(summary).items()]
    return Table([*_place(summary), *with_figures(phases, rows), words("Caches", caches)], rows)


def cold_start_figure(summary: Summary) -> dict[str, Any] | None:
    seconds: dict[str, dict[str, list[float]]] = {}
    for launch in _shown(summary):
        for title, field in _phases(summary).items():
            # Idling was our choice, and no part of the start.
            if field != "idle_s" and (value := getattr(launch.cold_start, field, None)) is not None:
                seconds.setdefault(launch.entrant, {}).setdefault(title, []).append(value)
    if not seconds:
        return None
    curves = [{"entrant": name, "dots": [_bar(name, *phase) for phase in own.items()]} for name, own in seconds.items()]
    phases = [title for title in _phases(summary) if any(title in own for own in seconds.values())]
    axes = {"x": {"title": "", "categories": phases}, "y": {"title": "Time (s)"}}
    return {"views": {"only": {"kind": "bars", **axes, "curves": curves}}}


def _bar(entrant: str, phase: str, values: list[float]) -> dict[str, Any]:
    hover = [printable(entrant), f"{phase}: {units.number(median(values))} s"]
    return {"x": phase, "y": median(values), "low": min(values), "high": max(values), "hover": hover}


def prefix_probes(summary: Summary) -> Table[Launch]:
    def figure(field: str) -> Callable[[Launch], str]:
        return lambda launch: units.number(getattr(launch.prefix_probe, field))

    columns = [
        Column("Prompt", figure("prompt_tokens"), "tokens"),
        Column("First token", figure("unique_ttft_ms"), "new, ms"),
        Column("First token", figure("cached_ttft_ms"), "sent again, ms"),
    ]
    rows = [launch for launch in _shown(summary) if launch.prefix_probe]
    return Table([*_place(summary), *columns], rows)


def _first(summary: Summary) -> str:
    return "first token" if summary.streams else "first reply"


def _phases(summary: Summary) -> dict[str, str]:
    return _PHASES | {_first(summary).capitalize(): "first_token_s"}


def _place(summary: Summary) -> list[Column[Launch]]:
    return [ENTRANT, Column("Round", Rounds(summary.launches).briefly)]


def _shown(summary: Summary) -> list[Launch]:
    names = featured_ids(summary)
    return [launch for launch in summary.launches if launch.entrant in names and launch.status != "superseded"]
