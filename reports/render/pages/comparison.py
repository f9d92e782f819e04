"""A comparison of two runs as Markdown, for a pull request."""

import math
from collections import defaultdict
from collections.abc import Sequence

from deadheat.reports import units
from deadheat.reports.compare.results import RESULTS
from deadheat.reports.compare.values import Change, Comparison, Shift
from deadheat.reports.intervals import is_too_wide
from deadheat.reports.metrics import LATENCIES, THROUGHPUTS, metric_at
from deadheat.reports.render.pages.markdown import escaped, titled
from deadheat.reports.render.pages.table import Column, Table, words
from deadheat.reports.yardsticks import YARDSTICKS

_HEADLINES = {"pass": "Pass", "regression": "Regression", "unknown": "Cannot tell"}
_OUTCOMES = {"regression": "REGRESSION", "no_change": "within noise", "unknown": "cannot tell"}
_FIGURES: dict[str, str] = {
    **{field: metric.in_words for field, metric in THROUGHPUTS.items()},
    **{yardstick.cost: f"cost of a million {yardstick.token}s" for yardstick in YARDSTICKS.values()},
    "accuracy": "accuracy",
    "truncation": "handling of long prompts",
    RESULTS: "vectors or scores",
    "errors": "failed requests",
}
_PLACES = {"peak": "its best load"}
_CHANGES: list[Column[Change]] = [
    words("What", lambda change: change.what),
    words("Old", lambda change: change.old),
    words("New", lambda change: change.new),
]


def render(comparison: Comparison) -> str:
    flagged = [shift for shift in comparison.latency if shift.outcome in ("regression", "unknown") and shift.ratio]
    shown = {_place(shift) for shift in flagged}
    others = [shift for shift in comparison.described if _place(shift) not in shown]
    unknown = [shift for shift in comparison.gated if shift.outcome == "unknown"]
    blocks = [
        f"# {_HEADLINES[comparison.outcome]}",
        escaped(" ".join(_lead(comparison))),
        *_reasons("## What it cannot tell", unknown),
        *titled("## Throughput and cost", _table(comparison.primary)),
        *titled("## Latency", _table(flagged)),
        *titled("## Accuracy", _table(comparison.accuracy, "Task")),
        *titled("## What else moved beyond noise", _table(others)),
        *_reasons("## Results that were not gated", [s for s in comparison.not_gated if s.metric == RESULTS]),
        *_reasons("## Latency that was not gated", [s for s in comparison.not_gated if s.metric != RESULTS]),
        *(titled("## What changed", Table(_CHANGES, comparison.changes)) or ["Nothing that was recorded changed."]),
        _rules(comparison),
    ]
    return "\n\n".join(blocks) + "\n"


def _lead(comparison: Comparison) -> list[str]:
    """The outcome and the largest move. Where the gate fails, that is the largest of the moves that failed it."""
    deciding = [shift for shift in comparison.gated if shift.outcome == comparison.outcome]
    if comparison.outcome == "regression":
        more = f"In all, {len(deciding)} figures regressed." if len(deciding) > 1 else ""
        return [_move(max(deciding, key=lambda shift: _size(shift) or math.inf)), more]
    moves = [*deciding, *comparison.primary, *comparison.described, *comparison.accuracy]
    moves += [shift for shift in comparison.latency if (shift.ratio or 0) > 1 + min(comparison.fail_on.values())]
    largest = max(moves, key=_size)
    said = [f"{_move(largest)} That is the largest move."] if _size(largest) else []
    if comparison.outcome == "unknown":
        return ["These runs neither show a regression nor rule one out.", *said]
    said.insert(0, f"A loss of over {_share(comparison.tolerance)} in throughput or cost is ruled out.")
    gated = {(shift.workload, shift.entrant) for shift in comparison.latency}
    if left := [_subject(shift) for shift in comparison.primary if (shift.workload, shift.entrant) not in gated]:
        said.append(f"Latency was not gated for {units.some(left)}.")
    if unseen := [_subject(shift) for shift in comparison.not_gated if shift.metric == RESULTS]:
        said.append(f"Vectors or scores were not compared for {units.some(unseen)}.")
    return said


def _size(shift: Shift) -> float:
    return abs(math.log(shift.ratio) if shift.ratio else shift.difference or 0)


def _move(shift: Shift) -> str:
    if not _size(shift):
        return f"For {_subject(shift)}, {shift.reason}. {shift.next_step}"
    verb = "rose" if (shift.new or 0) > (shift.old or 0) else "fell"
    noise = ", which is within noise" if shift.outcome == "no_change" else ""
    values = f"from {_value(shift, shift.old)} to {_value(shift, shift.new)} ({_change(shift)})"
    where = f" at {_where(shift)}" if shift.where else ""
    return f"For {_subject(shift)}, {_figure(shift.metric)}{where} {verb} {values}{noise}."


def _reasons(heading: str, shifts: Sequence[Shift]) -> list[str]:
    """One line for each reason of each entrant, however many figures it touches."""
    groups = defaultdict(list)
    for shift in shifts:
        groups[_subject(shift), shift.reason, shift.next_step].append(shift)
    lines = []
    for (subject, reason, next_step), group in groups.items():
        figures = units.some(_figure(shift.metric, briefly=len(group) > 1) for shift in group)
        places = units.some(_where(shift) for shift in group if shift.where)
        what = f"{subject}, {figures}" + (f" at {places}" if places else "")
        lines.append(f"- **{escaped(what)}:** {escaped(f'{reason}. {next_step}')}")
    return [heading, "\n".join(lines)] if lines else []


def _table(shifts: list[Shift], first_title: str = "Workload") -> Table[Shift]:
    columns: list[Column[Shift]] = [
        words(first_title, lambda shift: shift.workload),
        words("Entrant", lambda shift: shift.entrant),
        words("Figure", lambda shift: _figure(shift.metric) + (f" at {_where(shift)}" if shift.where else "")),
        Column("Old", lambda shift: _value(shift, shift.old)),
        Column("New", lambda shift: _value(shift, shift.new)),
        Column("Change", _change),
        Column("95% interval", _interval),
        words("Outcome", _outcome),
    ]
    return Table(columns, shifts)


def _rules(comparison: Comparison) -> str:
    percentiles = defaultdict(list)
    for key, rise in comparison.fail_on.items():
        latency, _, percentile = key.rpartition("_")
        percentiles[latency, rise].append(percentile)
    rises = ", ".join(
        f"{_share(rise)} in {LATENCIES[latency].in_words} ({', '.join(names)})"
        for (latency, rise), names in percentiles.items()
    )
    return (
        "A regression is a loss that noise cannot explain, and that is over "
        f"{_share(min(comparison.margin, comparison.tolerance))} in throughput or cost, {rises}, or a task's margin "
        "in accuracy. A pass must rule out a loss of over "
        f"{_share(comparison.tolerance)} in throughput or cost."
    )


def _place(shift: Shift) -> tuple[str, str, str, str]:
    return shift.workload, shift.entrant, shift.metric, shift.where


def _subject(shift: Shift) -> str:
    return f"{shift.entrant} on {shift.workload}"


def _where(shift: Shift) -> str:
    load = units.load_from_id(shift.where)
    return units.load(load) if load else _PLACES.get(shift.where, shift.where)


def _figure(metric: str, briefly: bool = False) -> str:
    if metric in _FIGURES:
        return _FIGURES[metric]
    found = metric_at(metric)
    return found.latency.in_words if briefly and found.latency else found.in_words


def _outcome(shift: Shift) -> str:
    word = _OUTCOMES.get(shift.outcome, shift.outcome)
    return f"{word}: {shift.reason}" if shift.reason and shift.outcome != "unknown" else word


def _value(shift: Shift, value: float | None) -> str:
    if shift.metric == "accuracy":
        return units.MISSING if value is None else f"{value:.1%}"
    return units.quantity(value) if shift.metric in _FIGURES else units.duration_ms(value)


def _change(shift: Shift) -> str:
    if shift.difference is not None:
        return f"{_signed(shift.difference)} points"
    return f"{_signed(shift.ratio - 1)}%" if shift.ratio else units.MISSING


def _interval(shift: Shift) -> str:
    if not shift.interval:
        return units.MISSING
    low, high = shift.interval
    if shift.difference is not None:
        return f"{_signed(low)} to {_signed(high)}"
    if not is_too_wide(shift.interval):
        return f"{_signed(low - 1)}% to {_signed(high - 1)}%"
    if low > 1:
        return f"over {_signed(low - 1)}%"
    return f"beyond {_signed(high - 1)}%" if high < 1 else "too few rounds"


def _signed(share: float) -> str:
    return f"{100 * share:+z,.{0 if abs(share) >= 0.0995 else 1}f}".replace("-", "−")


def _share(share: float) -> str:
    return f"{100 * share:g}%"
