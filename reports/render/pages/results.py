"""The tables of a workload's figures."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from deadheat.reports import units
from deadheat.reports.metrics import PERCENTILES, LatencyMetric, Metric, parse_targets
from deadheat.reports.render.pages import plain
from deadheat.reports.render.pages.curves import Curves, Point, has_data, step_flags
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, entrant_cell, words
from deadheat.reports.steps.percentiles import is_unsure
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.verdicts import Standing
from deadheat.reports.units import Load

INTRODUCTION = (
    "How each entrant, which is an engine with its model and settings, does as the load grows. A launch is one start "
    "of an entrant, a round is one launch of each, and a step is one launch measured at one load. A token is a word "
    "or a piece of one."
)
NO_DATA = "no data"
UNSURE = "~"

_METHOD = (
    "Each figure is the median over the launches that ran its load. Only complete steps in which something succeeded "
    "go into it; requests are counted over all steps."
)
_PATCHWORK = "Launches ran different loads, so a small difference between neighbouring rows may be only noise."
EXTREMES = "Under a median are the lowest and highest launch."
MARKS = f"{UNSURE} marks a percentile that rests on too few requests, and {units.MISSING} what was not measured."
_INPUT_LENGTHS = (
    "Prompt is the mean tokens in a whole request, as it was sent and as the server counted it, with any special "
    "tokens. A query counts once for each of its documents."
)
_LENGTHS = (
    "Prompt and output are mean tokens per successful request: the prompt as it was sent and as the server "
    "counted it, with its template; the output as it was asked for and as it came."
)
LANDMARKS = (
    "The knee is the load with the most {product} for the time that a reply takes. Queues start where requests "
    "begin to pile up. The sustained rate is the most requests a second that it kept up with, however slowly."
)
_GOODPUT = "Goodput is the requests a second that met every target."
_FOR_CURVES = "Under Round, “curves” is a last launch that only fills in these curves, and decides nothing."

_PURPOSES = {"listed": "in the plan", "search": "to find capacity", "scout": "to scout", "bill": "to size the bill"}
_OFF_THE_CURVE = {
    "scout": "A scout is a fixed number of users, run to find which rates are worth trying. It is on no curve.",
    "bill": "A bill is sized from steps with random arrivals, which are harder to serve than evenly spaced users. "
    "They are on no curve.",
}
_RUN_AGAIN = "A step that was run again had been disturbed. It counts for nothing."

AGAINST_TARGETS = [
    Metric("Goodput", "per s", attrgetter("goodput_per_s"), units.number),
    Metric("Met targets", "share", lambda step: step.targets.good_share if step.targets else None, units.share),
]


def method(all_curves: Sequence[Curves]) -> str:
    return f"{_METHOD} {_PATCHWORK}" if any(curves.is_patchwork for curves in all_curves) else _METHOD


def abbreviations(latencies: Sequence[LatencyMetric]) -> str:
    meanings = "; ".join(f"{latency.label}: {latency.in_words}" for latency in latencies)
    return f"{meanings}. p50 is the typical time, and p95 the time that 95 in 100 stay within."


def headings(curves: Curves) -> str:
    """What the overview's headings mean."""
    said = [abbreviations([latency for latency in curves.latencies if latency.headline])]
    said += ["! marks a row that a note above concerns."] if any(point.doubts for point in curves.points) else []
    said += [_GOODPUT] if curves.workload.slo else []
    said += [_FOR_CURVES] if None in map(curves.rounds.number, curves.steps) else []
    return " ".join(said)


def lengths(curves: Curves) -> str:
    return _LENGTHS if curves.yardstick.streams else _INPUT_LENGTHS


def why_they_ran(curves: Curves) -> list[str]:
    """A sentence for each kind of step that is listed, but is on no curve."""
    steps = curves.off_the_curve
    return sorted({_RUN_AGAIN if step.status == "superseded" else _OFF_THE_CURVE[step.role] for step in steps})


def overview(curves: Curves) -> Table[Point]:
    """A row for each entrant at each load."""
    columns: list[Column[Point]] = [
        ENTRANT,
        _marked_load(curves),
        *(over_rounds(metric) for metric in (*curves.headline, *curves.yardstick.rates, *curves.hourly)),
        *map(over_rounds, AGAINST_TARGETS if curves.workload.slo else []),
        ROUND,
        *REQUEST_COUNTS,
    ]
    return Table(columns, curves.points)


def in_brief(curves: Curves) -> Table[Point]:
    """As much of the overview as fits a terminal, with each entrant's loads together."""
    columns: list[Column[Point]] = [
        words("Entrant", lambda point: point.entrant),
        _marked_load(curves),
        *([ROUND] if curves.is_patchwork else []),
        *REQUEST_COUNTS,
        *map(over_rounds, [*_brief_latencies(curves), *curves.yardstick.rates, *curves.hourly]),
    ]
    entrants = list(dict.fromkeys(point.entrant for point in curves.points))
    return Table(columns, sorted(curves.points, key=lambda point: entrants.index(point.entrant)))


def _brief_latencies(curves: Curves) -> list[Metric]:
    """The percentiles that have a target, and the usual ones in the room that is left."""
    targeted = [target.title for target in parse_targets(curves.workload.slo) if target.percentile in PERCENTILES]
    usual = [metric.title for metric in curves.headline]
    kept = list(dict.fromkeys(targeted + usual))[: max(len(targeted), len(usual))]
    every = (latency.at(each) for latency in curves.latencies for each in PERCENTILES)
    return [metric for metric in every if metric.title in kept]


def curve(curves: Curves, metrics: Sequence[Metric]) -> Table[Point]:
    """The figures behind one chart."""
    return Table([*place(curves), *map(over_rounds, metrics)], curves.points)


def landmarks(summary: Summary, curves: Curves) -> Table[Standing]:
    def load(found: Load | None) -> str:
        return units.load(found) if found else "not reached"

    columns: list[Column[Standing]] = [
        ENTRANT,
        words("Knee", lambda standing: load(standing.knee)),
        words("Queues from", lambda standing: load(standing.queues_from)),
        Column("Sustained", lambda standing: units.number(standing.sustained_requests_per_s), "requests per s"),
    ]
    shown = {point.entrant for point in curves.points}
    own = (standing for standing in summary.standings if standing.workload == curves.workload.name)
    return Table(columns, [standing for standing in own if standing.entrant in shown and standing.load_kind])


def _conversations(count: str, unit: str) -> Column[Step]:
    return Column("Conversations", lambda step: f"{getattr(step.conversations, count, 0):,}", unit)


_CONVERSATION_COUNTS = list(map(_conversations, ("ok", "failed", "cancelled"), ("ended", "failed", "unfinished")))


def step_work(curves: Curves) -> Table[Step]:
    """What each step asked for and got."""
    outputs: list[Column[Step]] = [
        Column("Output", _per_request(attrgetter("output_tokens_asked")), "asked"),
        Column("Output", _per_request(attrgetter("output_tokens")), "got"),
    ]
    columns: list[Column[Step]] = [
        *_step_place(curves),
        Column("Measured for", lambda step: units.number(step.window_s), "s"),
        Column("OK", lambda step: f"{step.requests.ok:,}"),
        Column("Failed", lambda step: _failures(step.requests.failed)),
        Column("Cancelled", lambda step: f"{step.requests.cancelled:,}"),
        *(_CONVERSATION_COUNTS if curves.workload.times_conversations else ()),
        Column("Prompt", _per_request(attrgetter("prompt_tokens_sent")), "sent"),
        Column("Prompt", _per_request(attrgetter("prompt_tokens")), "counted"),
        *(outputs if curves.yardstick.streams else []),
        Column("Cached", lambda step: units.share(step.cached_share), "share"),
        words("Notes", lambda step: Cell("; ".join(map(plain.flag, step_flags(step))), tone="doubt")),
    ]
    return Table(columns, curves.every_step)


def step_speed(curves: Curves) -> Table[Step]:
    """How fast each step went."""
    metrics = [latency.at(each) for latency in curves.latencies for each in latency.in_each_step]
    return Table(
        [*_step_place(curves), *map(_in_step, [*metrics, *curves.yardstick.rates, *curves.hourly])], curves.every_step
    )


def over_rounds(metric: Metric) -> Column[Point]:
    def read(point: Point) -> Cell:
        spread = point.spread(metric)
        if spread is None:
            return Cell(units.MISSING if point.measured else NO_DATA)
        extremes = [f"{metric.write(spread.low)}–{metric.write(spread.high)}"] if spread.launches > 1 else []
        return _figure(metric.write(spread.median), spread.unsure, extremes)

    return Column(metric.title, read, metric.unit)


def _in_step(metric: Metric) -> Column[Step]:
    def read(step: Step) -> Cell | str:
        if not has_data(step):
            return NO_DATA
        if (value := metric.read(step)) is None:
            return units.MISSING
        return _figure(metric.write(value), is_unsure(step, metric))

    return Column(metric.title, read, metric.unit)


def _per_request(total: Callable[[Step], int | None]) -> Callable[[Step], str]:
    def read(step: Step) -> str:
        tokens, requests = total(step), step.requests.ok
        return units.number(tokens / requests if tokens is not None and requests else None)

    return read


def _figure(text: str, unsure: bool, details: Sequence[str] = ()) -> Cell:
    return Cell(UNSURE + text, details, "doubt") if unsure else Cell(text, details)


def _failures(count: int) -> Cell:
    return Cell(f"{count:,}", tone="bad" if count else None)


def place(curves: Curves) -> list[Column[Point]]:
    return [
        words("Entrant", lambda point: entrant_cell(point.entrant)),
        Column(plain.load_heading(curves.load_kind), lambda point: units.level(point.level)),
        *([words("Part", attrgetter("part"))] if any(point.part for point in curves.points) else []),
    ]


def _marked_load(curves: Curves) -> Column[Point]:
    def read(point: Point) -> Cell:
        level = units.level(point.level)
        return Cell(f"! {level}", tone="doubt") if point.doubts else Cell(level)

    return Column(plain.load_heading(curves.load_kind), read)


def _step_place(curves: Curves) -> list[Column[Step]]:
    load: Column[Step] = Column(plain.load_heading(curves.load_kind), lambda step: units.level(step.load.level))
    if any(step.load.kind != curves.load_kind for step in curves.every_step):
        load = words("Load", lambda step: units.load(step.load))
    purpose: Column[Step] = words("Why it ran", lambda step: _PURPOSES[step.role])
    return [
        words("Entrant", lambda step: entrant_cell(step.entrant)),
        load,
        Column("Round", curves.rounds.briefly),
        *([purpose] if any(step.role != "listed" for step in curves.every_step) else []),
        words("Status", _status),
    ]


def _status(step: Step) -> Cell:
    if step.status == "superseded":
        return Cell(plain.STATUSES[step.status], [*map(plain.flag, step_flags(step))], "doubt")
    return Cell(plain.STATUSES[step.status], tone=None if step.status == "complete" else "bad")


ROUND: Column[Point] = Column("Round", lambda point: point.rounds.briefly(*point.measured) or units.MISSING)
REQUEST_COUNTS: list[Column[Point]] = [
    Column("OK", lambda point: f"{point.ok:,}"),
    Column("Failed", lambda point: _failures(point.failed)),
]
