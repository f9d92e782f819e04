"""The tables of a sweep's study."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from deadheat.reports import units
from deadheat.reports.intervals import Estimate
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.render.pages.table import Cell, Column, Table, Tone, with_figures, words
from deadheat.reports.store.studies import STUDIED_LATENCIES, Best, Effect, Interaction, Measure, Position, Study
from deadheat.reports.store.summary import Summary
from deadheat.reports.sweeps.best import describe, setups_of

MEASURES: dict[Measure, str] = {
    "throughput": "Throughput",
    **{name: LATENCIES[name].at("p50").title for name in STUDIED_LATENCIES},
    "energy": "Energy",
    "accuracy": "Accuracy",
}
_OUTCOMES = {"none": "no effect", "undecided": "cannot tell", None: "provisional"}
_PLACES: dict[bool | None, tuple[str, Tone | None]] = {
    True: ("on it", "good"),
    False: ("bettered", None),
    None: ("left out", "doubt"),
}
_MOST_NAMED = 6
_LONGEST_NAME = 30


def skipped(summary: Summary) -> Table[tuple[str, str]]:
    return Table([words("Skipped", lambda row: row[0]), words("Why", lambda row: row[1])], [*summary.skipped.items()])


def effects(found: Iterable[Effect]) -> Table[dict[Measure, Effect]]:
    rows: dict[str, dict[Measure, Effect]] = defaultdict(dict)
    for effect in found:
        rows[change_of(effect)][effect.measure] = effect
    measured = {measure for row in rows.values() for measure in row}
    columns: list[Column[dict[Measure, Effect]]] = [
        words("Change", lambda row: change_of(next(iter(row.values())))),
        *(
            Column(heading, partial(_effect_in, measure))
            for measure, heading in MEASURES.items()
            if measure in measured
        ),
    ]
    return Table(columns, list(rows.values()))


def change_of(effect: Effect) -> str:
    return f"{effect.factor}: {effect.reference} → {effect.level}"


def _effect_in(measure: Measure, row: dict[Measure, Effect]) -> Cell:
    return effect_cell(row[measure]) if measure in row else Cell(units.MISSING)


def effect_cell(effect: Effect) -> Cell:
    measure = effect.measure
    details = [_interval(effect.change, measure)]
    if effect.share_of_variance is not None:
        details.append(f"{units.share(effect.share_of_variance)} of variance")
    if effect.outcome == "depends":
        details.append(f"varies with {', '.join(found.across for found in effect.interactions)}")
    if effect.pairs_left_out:
        details.append(f"on {effect.pairs} of {effect.pairs + effect.pairs_left_out} pairs")
    size = _size(effect.change.value, measure)
    if effect.outcome in _OUTCOMES:
        return Cell(_OUTCOMES[effect.outcome], [size, *details], None if effect.outcome == "none" else "doubt")
    gains = {"accuracy": effect.change.value > 0, "throughput": effect.change.value > 1}
    tone: Tone = "good" if gains.get(measure, effect.change.value <= 1) else "bad"
    return Cell(size, details, tone if effect.outcome == "effect" else None)


def _size(value: float, measure: Measure) -> str:
    text = f"{100 * value:+z.1f} pt" if measure == "accuracy" else f"{100 * (value - 1):+z,.1f}%"
    return text.replace("-", "−")


def _interval(change: Estimate, measure: Measure) -> str:
    return " to ".join(_size(end, measure) for end in change.interval) if change.interval else "one round"


def interactions(study: Study) -> Table[tuple[Effect, Interaction]]:
    def each(row: tuple[Effect, Interaction]) -> Cell:
        measure, changes = row[0].measure, row[1].changes
        least, *_, most = sorted(size.value for size in changes.values())
        lines = [f"{name}: {_size(size.value, measure)} ({_interval(size, measure)})" for name, size in changes.items()]
        return Cell(f"from {_size(least, measure)} to {_size(most, measure)}", lines)

    columns: list[Column[tuple[Effect, Interaction]]] = [
        words("Change", lambda row: change_of(row[0])),
        words("Measure", lambda row: MEASURES[row[0].measure]),
        words("Varies with", lambda row: row[1].across),
        Column("Variance", lambda row: units.share(row[1].share_of_variance), "share"),
        words("Effect", each),
    ]
    rows = [(effect, found) for effect in study.effects for found in effect.interactions if effect.outcome]
    return Table(columns, sorted(rows, key=lambda row: -(row[1].share_of_variance or 0)))


def bests(summary: Summary, study: Study) -> Table[Best]:
    setups = setups_of([entrant for entrant in summary.entrants if entrant.sweep == study.sweep])

    def leader(best: Best) -> str:
        if best.entrant:
            return describe(setups[best.entrant])
        return "none has a figure" if best.not_told_apart else "each is less accurate than another"

    columns: list[Column[Best]] = [
        *([words("Model", lambda best: best.model or "")] if any(best.model for best in study.bests) else []),
        words("Workload", lambda best: best.workload),
        words("Leads", leader),
        Column("Beats", lambda best: str(len(best.beaten)), "setups"),
        Column("Dead heat", lambda best: str(len(best.as_good)), "setups"),
        Column("Cannot tell", lambda best: str(len(best.not_told_apart)), "setups"),
    ]
    return Table(columns, [best for best in study.bests if best.beaten or best.as_good or best.not_told_apart])


class Setups:
    """A study's setups on one workload. Where a chart has no room for their names, they are numbered."""

    def __init__(self, summary: Summary, study: Study, workload: str) -> None:
        self.workload, self._study = workload, study
        self.yardstick = summary.workload(workload).yardstick
        self.rows = [position for position in study.positions if position.workload == workload]
        entrants = {entrant.id: entrant for entrant in summary.entrants}
        self._swept = {row.entrant: entrants[row.entrant].swept for row in self.rows}
        names = {name: describe(swept) for name, swept in self._swept.items()}
        self.is_numbered = len(names) > _MOST_NAMED or max(map(len, names.values())) > _LONGEST_NAME
        self.labels = {name: f"#{n}" for n, name in enumerate(names, 1)} if self.is_numbered else names
        self.names = {key: f"{self.labels[key]} {name}" for key, name in names.items()} if self.is_numbered else names
        hour = "GPU-hour" if entrants[self.rows[0].entrant].gpu_count else "hour"
        self.cost: Column[Position] = Column("Cost", _cost, self.yardstick.cost_unit)
        self.figures: dict[Measure, Column[Position]] = {
            "throughput": Column("Throughput", _throughput, f"tokens per {hour}"),
            **{measure: _figure(measure, "ms") for measure in STUDIED_LATENCIES},
            "energy": _figure("energy", "J per token"),
            "accuracy": _figure("accuracy", "", units.share),
        }

    def table(self, figures: Iterable[Column[Position]], rows: Sequence[Position]) -> Table[Position]:
        setup: list[Column[Position]] = [words("Setup", lambda position: self.labels[position.entrant])]
        if self.is_numbered:
            setup += [words(factor, partial(self._level, factor)) for factor in self._study.factors]
        return Table([*setup, words("Frontier", self.place), *with_figures(figures, rows)], rows)

    def in_full(self, rows: Sequence[Position]) -> Table[Position]:
        return self.table([self.cost, *self.figures.values(), *self._changed_replies()], rows)

    def in_brief(self, rows: Sequence[Position]) -> Table[Position]:
        """Only what the frontier is drawn on."""
        main = self.cost if with_figures([self.cost], rows) else self.figures["throughput"]
        others = (self.figures["e2e"], self.figures["energy"], self.figures["accuracy"])
        return self.table([main, *others, *self._changed_replies()], rows)

    def place(self, position: Position) -> Cell:
        text, tone = _PLACES[position.on_frontier]
        if position.reason_code == "bettered":
            return Cell(f"{text} by {self.labels[position.reason_figures['by']]}")
        if not position.reason:
            return Cell(text, tone=tone)
        reason = position.reason.replace(position.entrant, "it")
        return Cell(text, [f"it may do better: {reason}" if position.on_frontier else reason], tone)

    def _level(self, factor: str, position: Position) -> str:
        return self._swept[position.entrant][factor]

    def _changed_replies(self) -> list[Column[Position]]:
        changed = {(found.task, found.entrant): found for found in self._study.changed_replies}

        def cell(task: str, position: Position) -> Cell | str:
            if not (found := changed.get((task, position.entrant))):
                return units.MISSING
            return Cell(units.share(found.share), [f"from {self.labels[found.against]}"])

        tasks = dict.fromkeys(task for task, _ in changed)
        return [Column("Replies changed", partial(cell, task), f"on {task}") for task in tasks]


def _figure(measure: Measure, unit: str, write: Callable[[float | None], str] = units.number) -> Column[Position]:
    return Column(MEASURES[measure], lambda position: write(position.figures.get(measure)), unit)


def _throughput(position: Position) -> str:
    return ("≥ " if position.at_least else "") + units.quantity(position.figures.get("throughput"))


def _cost(position: Position) -> str:
    cost = position.cost
    return ("≤ " if position.at_least and cost else "") + units.number(cost)
