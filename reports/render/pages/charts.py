"""The curves: what each chart shows. `assets/charts.js` draws it, and works nothing out."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from deadheat.reports import units
from deadheat.reports.metrics import LATENCIES, PERCENTILES, LatencyMetric, Metric, parse_targets
from deadheat.reports.render.pages import breakdown, results
from deadheat.reports.render.pages.curves import Curves, Point
from deadheat.reports.render.pages.table import Table
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Summary
from deadheat.reports.units import Load

_LOAD_AXES = {
    "concurrency": "Users at once",
    "rate": "Rate (requests per second)",
    "speed": "Replay speed (× the trace's own)",
}
_LOG_ABOVE = 30
"""When the highest value is this many times the lowest, a linear axis flattens the low loads."""
_MOST_TICKS = 9


@dataclass(frozen=True)
class Chart:
    title: str
    hint: str
    curves: Curves
    views: Mapping[str, tuple[Metric | None, Metric]]
    """The x and y for each position of the percentile switch, or for `only`. With no x, it is the load."""
    knees: Mapping[str, Load | None] = field(default_factory=dict)

    @property
    def table(self) -> Table[Point]:
        metrics = (metric for axes in self.views.values() for metric in axes if metric)
        return results.curve(self.curves, list(dict.fromkeys(metrics)))

    @cached_property
    def figure(self) -> dict[str, Any]:
        return {"views": {name: self._view(x, y) for name, (x, y) in self.views.items()}}

    def _view(self, x: Metric | None, y: Metric) -> dict[str, Any]:
        by_entrant = defaultdict(list)
        for point in self.curves.points:
            by_entrant[point.entrant].append(self._dot(point, x, y))
        drawn = [dot for dots in by_entrant.values() for dot in dots if dot["y"] is not None]
        return {
            "x": self._axis(x, [dot["x"] for dot in drawn]) if x else self._base_axis,
            "y": self._axis(y, [dot[end] for dot in drawn for end in ("low", "high")]),
            "empty": not drawn,
            "curves": [{"entrant": entrant, "dots": dots} for entrant, dots in by_entrant.items()],
        }

    def _axis(self, metric: Metric, values: list[float]) -> dict[str, Any]:
        targets = parse_targets(self.curves.workload.slo)
        limit = next((t.limit_ms for t in targets if t.title == metric.title), None)
        values = [*values, limit] if limit else values
        log = bool(metric.unit == "ms" and values and 0 < min(values) * _LOG_ABOVE < max(values))
        title = f"{metric.title} (ms)" if metric.unit == "ms" else f"{metric.title} {metric.unit}"
        return {"title": title + (", log scale" if log else ""), "log": log, "target": limit}

    @cached_property
    def _base_axis(self) -> dict[str, Any]:
        """Searched loads crowd together, so a tick is kept only if there is room, the listed loads first."""
        points = sorted(self.curves.points, key=lambda point: not _is_listed(point))
        levels = [point.level for point in points]
        room = math.log(max(levels) / min(levels)) / _MOST_TICKS
        ticks: list[float] = []
        for level in dict.fromkeys(levels):
            if all(abs(math.log(level / tick)) >= room for tick in ticks):
                ticks.append(level)
        return {
            "title": _LOAD_AXES.get(self.curves.load_kind, "Load"),
            "log": True,
            "span": [min(levels), max(levels)],
            "ticks": ticks,
            "labels": list(map(units.level, ticks)),
        }

    def _along(self, point: Point) -> float | None:
        return point.level

    def _dot(self, point: Point, x: Metric | None, y: Metric) -> dict[str, Any]:
        spread, across = point.spread(y), point.spread(x) if x else None
        if not spread or (x and not across):
            # A load with no figure stays in, as a gap: a line across it would invent one.
            return {"x": None if x else self._along(point), "y": None}
        doubts = point.doubts
        unsure = spread.unsure or bool(across and across.unsure)
        lines = [
            f"{point.entrant} at {units.load(point.load)}" + (f", {point.part}" if point.part else ""),
            *([f"{x.title}: {x.write(across.median)} {x.unit}"] if x and across else []),
            f"{y.title}: {y.write(spread.median)} {y.unit}",
            f"{y.write(spread.low)}–{y.write(spread.high)} over {spread.launches} launches"
            if spread.launches > 1
            else f"only in {point.rounds.in_words(*point.measured)}",
            *(["too few requests for this percentile"] if unsure else []),
            *([f"{point.failed:,} failed, {point.ok:,} succeeded"] if point.failed else []),
            *doubts,
        ]
        return {
            "x": across.median if across else self._along(point),
            "y": spread.median,
            "low": spread.low,
            "high": spread.high,
            "unsure": unsure,
            "knee": self.knees.get(point.entrant) == point.load,
            "label": units.level(point.level) if x and point.level in self._base_axis["ticks"] else "",
            "mark": ("×" if point.failed else "") + ("!" if doubts else ""),
            "hover": list(map(printable, lines)),
        }


class _ByTurn(Chart):
    """Its points are the turns of a conversation, at one load."""

    @cached_property
    def _base_axis(self) -> dict[str, Any]:
        last = max(point.turn or 1 for point in self.curves.points)
        ticks = list(range(1, last + 1, math.ceil(last / _MOST_TICKS)))
        return {"title": "Turn of the conversation", "free": True, "ticks": ticks, "labels": list(map(str, ticks))}

    def _along(self, point: Point) -> float | None:
        return point.turn


def of_workload(summary: Summary, curves: Curves) -> tuple[list[Chart], list[Chart]]:
    """The charts that every reader sees, and those that are folded away."""
    targeted = {curves.yardstick.wait.name, *(target.latency.name for target in parse_targets(curves.workload.slo))}
    first = [
        *(of_latency(curves, latency) for latency in curves.latencies if latency.name in targeted),
        *of_throughput(curves),
        *by_turn(curves),
    ]
    rest = [
        *(of_latency(curves, latency) for latency in curves.latencies if latency.name not in targeted),
        *with_knee(summary, curves),
    ]
    spare = len(first) % 2  # They stand two to a row.
    return first + rest[:spare], rest[spare:]


def of_latency(curves: Curves, latency: LatencyMetric) -> Chart:
    hint = f"{latency.title} ({latency.label}). Lower is better."
    return Chart(latency.as_felt or latency.title, hint, curves, _at_each_percentile(latency))


def of_throughput(curves: Curves) -> list[Chart]:
    return [
        Chart(
            f"How much it {curves.yardstick.verb}, for all users together",
            f"{curves.yardstick.token.capitalize()}s {y.unit}. Higher is better.",
            curves,
            {"only": (None, y)},
        )
        for y in curves.hourly
    ]


def by_turn(curves: Curves) -> list[Chart]:
    """At the heaviest load that met the targets, or else the lightest: in a queue, every turn waits alike."""
    at_load = defaultdict(list)
    for point in breakdown.parts(curves):
        if point.turn:
            at_load[point.load].append(point)
    entrants = {load: {point.entrant for point in own if point.measured} for load, own in at_load.items()}
    if not (most := max(map(len, entrants.values()), default=0)):
        return []
    shared = [load for load in at_load if len(entrants[load]) == most]
    load = max((load for load in shared if all(map(_met_targets, at_load[load]))), default=min(shared))
    hint = f"Time to first token at {units.load(load)}. Each turn sends the whole conversation again. Lower is better."
    if curves.workload.fan_out > 1:
        hint += " The calls that a turn makes at once are counted together."
    turns = replace(curves, points=sorted(at_load[load], key=lambda point: point.turn or 0))
    return [_ByTurn("How the wait grows with each turn of a chat", hint, turns, _at_each_percentile(LATENCIES["ttft"]))]


def with_knee(summary: Summary, curves: Curves) -> list[Chart]:
    knees = {each.entrant: each.knee for each in summary.standings if each.workload == curves.workload.name}
    per_second, product = curves.yardstick.per_second, curves.yardstick.product
    hint = f"Time for a whole reply (E2E) against {product}, with a dot for each load. Lower right is better."
    if any(knees.values()):
        hint += f" The ring is the knee, past which more load adds more wait than {product}."
    views = _at_each_percentile(LATENCIES["e2e"], against=per_second)
    has_dots = any(point.spread(per_second) and point.spread(views["p50"][1]) for point in curves.points)
    return [Chart(f"What more {product} costs in waiting", hint, curves, views, knees)] if has_dots else []


def first_percentile(curves: Curves) -> str:
    """That of the first target, so that its line shows at once."""
    wanted = (target.percentile for target in parse_targets(curves.workload.slo))
    return next((each for each in wanted if each in PERCENTILES), "p50")


def marks(charts: list[Chart]) -> set[str]:
    """Which of ○, × and ! the charts use, so that their key explains no others."""
    views = (view for chart in charts for view in chart.figure["views"].values())
    dots = [dot for view in views for curve in view["curves"] for dot in curve["dots"] if dot["y"] is not None]
    return {mark for dot in dots for mark in dot["mark"] + "○" * dot["unsure"]}


def _at_each_percentile(
    latency: LatencyMetric, against: Metric | None = None
) -> dict[str, tuple[Metric | None, Metric]]:
    return {each: (against, latency.at(each)) for each in PERCENTILES}


def _is_listed(point: Point) -> bool:
    return any(step.role == "listed" for step in point.steps)


def _met_targets(point: Point) -> bool:
    return all(step.targets and step.targets.met for step in point.measured)
