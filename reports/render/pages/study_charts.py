"""The charts of a sweep's study. `assets/study.js` draws them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from deadheat.reports.intervals import is_too_wide
from deadheat.reports.render.pages import study_tables
from deadheat.reports.render.pages.study_tables import MEASURES, Setups
from deadheat.reports.render.pages.table import Column, Table
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.studies import Effect, Measure, Position, Study
from deadheat.reports.store.summary import Summary

_MORE_IS_BETTER = ("throughput", "accuracy")
_AGAINST: dict[Measure, str] = {"e2e": "latency", "accuracy": "accuracy", "energy": "energy"}
_LOG_ABOVE = 10
_MOST_EFFECTS = 24


class Figure(NamedTuple):
    title: str
    hint: str
    view: dict[str, Any]
    table: Table[Any]


def frontier(setups: Setups) -> Iterator[Figure]:
    """Cost against each of the frontier's other measures: a setup that looks beaten in one is ahead in another."""
    placed = [position for position in setups.rows if position.on_frontier is not None]
    if len(placed) < 2:
        return
    priced = all(position.cost for position in placed)
    up = setups.cost if priced else setups.figures["throughput"]
    ys = [(priced and p.cost) or p.figures["throughput"] for p in placed]
    for measure, name in _AGAINST.items():
        if measure not in placed[0].figures:
            continue
        across, is_share = setups.figures[measure], measure == "accuracy"
        xs = [position.figures[measure] * (100 if is_share else 1) for position in placed]
        dots = [_dot(setups, p, [up, across]) | {"x": x, "y": y} for p, x, y in zip(placed, xs, ys, strict=True)]
        view = {
            "kind": "frontier",
            "x": _axis(f"{across.title} ({across.unit or '%'})", xs, may_be_log=not is_share),
            "y": _axis(
                f"Cost per 1M {setups.yardstick.token}s" if priced else up.unit.capitalize(), ys, may_be_log=True
            ),
            "better": "down" if priced else "up",
            "dots": dots,
        }
        hint = f"{'lower' if priced else 'upper'} {'right' if measure in _MORE_IS_BETTER else 'left'} is better"
        yield Figure(f"{up.title} against {name}", hint, view, setups.table([up, across], placed))


def _dot(setups: Setups, position: Position, axes: Sequence[Column[Position]]) -> dict[str, Any]:
    place = setups.place(position)
    figures = (f"{axis.title}: {axis.read(position)} {axis.unit}".strip() for axis in axes)
    hover = [setups.names[position.entrant], *figures, f"Frontier: {place.text}", *place.details]
    return {
        "label": printable(setups.labels[position.entrant]),
        "leads": position.on_frontier,
        "bound": position.at_least,
        "hover": list(map(printable, hover)),
    }


def _axis(title: str, values: Sequence[float], *, may_be_log: bool) -> dict[str, Any]:
    log = may_be_log and max(values) > _LOG_ABOVE * min(values)
    return {"title": title + (", log scale" if log else ""), "log": log}


def effects(summary: Summary, study: Study) -> list[Figure]:
    """One for each measure, with a row for each change. None if there are more rows than can be taken in."""
    by_measure = {measure: [e for e in study.effects if e.measure == measure] for measure in MEASURES}
    if max(map(len, by_measure.values())) > _MOST_EFFECTS:
        return []
    return [_of_measure(summary, measure, own) for measure, own in by_measure.items() if own]


def _of_measure(summary: Summary, measure: Measure, own: Sequence[Effect]) -> Figure:
    in_points = measure == "accuracy"
    margin = min(task.margin for task in summary.tasks if task.kind == "graded") if in_points else summary.margin

    def shown(value: float) -> float:
        return 100 * (value if in_points else value - 1)

    rows, span = [], [-100 * margin, 100 * margin]
    for effect in own:
        cell, label = study_tables.effect_cell(effect), study_tables.change_of(effect)
        value, interval = effect.change.value, effect.change.interval
        # One wild interval would squash all the others, so it runs off the edge instead.
        span += map(shown, [value, *(interval if interval and (in_points or not is_too_wide(interval)) else ())])
        rows.append(
            {
                "label": printable(label),
                "text": f"{cell.text}, varies" if effect.outcome == "depends" else cell.text,
                "tone": cell.tone,
                "x": shown(value),
                "interval": interval and list(map(shown, interval)),
                "hover": list(map(printable, [label, cell.text, *cell.details])),
            }
        )
    axis = {"title": "Change (points)" if in_points else "Change (%)", "span": [min(span), max(span)]}
    view = {"kind": "effects", "x": axis, "margin": 100 * margin, "rows": rows}
    hint = f"{'right' if measure in _MORE_IS_BETTER else 'left'} is better"
    return Figure(MEASURES[measure], hint, view, study_tables.effects(own))
