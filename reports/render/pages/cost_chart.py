"""The chart of cost against each user's speed or wait. It is drawn here as SVG, so that it needs no script."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from deadheat.reports import units
from deadheat.reports.metrics import LATENCIES, PERCENTILES, Metric, Target, parse_targets
from deadheat.reports.render.pages import answer
from deadheat.reports.render.pages.curves import Curves, Point
from deadheat.reports.render.pages.featured import featured
from deadheat.reports.steps.bracket import passes
from deadheat.reports.steps.costs import cost_per_million
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.verdicts import Standing

_LOG_ABOVE = 8
_TICKS = 7
_DEAREST = 2.2


class Dot(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    meets_targets: bool
    label: str
    is_exact: bool = True
    """False for a cost that is only an upper bound."""

    @property
    def has_range(self) -> bool:
        return self.high > self.low


class Line(NamedTuple):
    entrant: str
    lane: int
    dots: list[Dot]
    """From the lightest load to the heaviest."""
    capacity: Dot | None


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_log: bool

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        low, high = min(values), max(values)
        if high > _LOG_ABOVE * low:
            room = (high / low) ** 0.06
            return cls(low / room, high * room, is_log=True)
        room = max(high - low, high / 10) * 0.1
        return cls(max(low - room, 0), high + room, is_log=False)

    def share(self, value: float) -> float:
        """How far along the axis it lies, from 0 to 1."""
        if self.is_log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[float]:
        """Round numbers, about as many as there is room for."""
        if self.is_log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            leading = (1, 2, 5) if self.high < 300 * self.low else (1,)
            ticks = [digit * 10.0**power for power in powers for digit in leading]
        else:
            least = (self.high - self.low) / _TICKS
            power = 10.0 ** math.floor(math.log10(least))
            step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= least)
            ticks = [step * count for count in range(int(self.low / step), int(self.high / step) + 1)]
        return [float(f"{tick:.6g}") for tick in ticks if self.low <= tick <= self.high]


@dataclass(frozen=True)
class CostChart:
    summary: Summary
    curves: Curves

    @cached_property
    def _entrants(self) -> list[Entrant]:
        """Without prices the chart counts hours, which say nothing of a hosted API."""
        return [entrant for entrant in featured(self.summary) if self._is_priced or not entrant.is_hosted]

    @cached_property
    def _targets(self) -> list[Target]:
        return parse_targets(self.curves.workload.slo)

    @property
    def shows_speed(self) -> bool:
        """Replies that come whole have no speed. Their latency stands in its place, so then left is better."""
        return self.curves.yardstick.streams

    def _x_of(self, ms: float) -> float:
        return 1000 / ms if self.shows_speed else ms

    @cached_property
    def _pace_target(self) -> Target | None:
        on_pace = (t for t in self._targets if t.latency.per_token == self.shows_speed and t.percentile in PERCENTILES)
        return next(on_pace, None)

    @cached_property
    def _pace(self) -> Metric:
        target = self._pace_target
        usual = LATENCIES["tpot" if self.shows_speed else "e2e"].at("p50")
        return target.latency.at(target.percentile) if target else usual

    @cached_property
    def _is_priced(self) -> bool:
        return all(entrant.is_priced for entrant in featured(self.summary))

    @cached_property
    def _has_no_verdict(self) -> bool:
        answers = (found for found in self.summary.answers if found.workload == self.curves.workload.name)
        return any(verdict and verdict.outcome == "invalid" for verdict in map(self.summary.verdict_of, answers))

    @cached_property
    def _counts_gpus(self) -> bool:
        return all(entrant.gpu_count and not entrant.gpu_count_assumed for entrant in self._entrants)

    @property
    def x_title(self) -> str:
        slowest = 100 - 100 * PERCENTILES[self._pace.percentile or "p50"]
        who = "a typical user" if slowest == 50 else f"all but the slowest {slowest:.0f}%"
        what = "Each user's speed, in tokens a second" if self.shows_speed else "The wait for a reply, in ms"
        return f"{what} for {who}"

    @property
    def y_title(self) -> str:
        token = self.curves.yardstick.token
        if self._is_priced:
            return f"Cost of a million {token}s"
        return f"{'GPU-hours' if self._counts_gpus else 'Hours'} for a million {token}s"

    @property
    def key(self) -> str:
        hollow = ", hollow if it missed the target" if self._targets else ", hollow if the engine fell behind"
        best = "capacity" if self._targets else "best load"
        said = [f"A small dot is one load{hollow}."]
        if capacities := [line.capacity for line in self.lines if line.capacity]:
            with_range = ", with its 95% interval" if any(dot.has_range for dot in capacities) else ""
            said.append(f"A large one is the {best}{with_range}.")
            if any(not dot.is_exact for dot in capacities):
                said.append("One marked ≤ might be cheaper at a higher load.")
        if self.lines != self._whole_lines:
            said.append("Lighter loads, which cost far more, are left off.")
        if self._has_no_verdict:
            return " ".join(["The race has no verdict, so lower need not be better.", *said])
        if not self._is_priced and any(verdict.reason_code == "needs_prices" for verdict in self.summary.verdicts):
            return " ".join(["These are hours of different hardware, so lower need not be cheaper.", *said])
        return " ".join([f"Lower {'right' if self.shows_speed else 'left'} is better.", *said])

    @property
    def target(self) -> float | None:
        """The least speed, or the longest wait, that the targets allow."""
        return self._x_of(self._pace_target.limit_ms) if self._pace_target else None

    @cached_property
    def lines(self) -> list[Line]:
        """Without the light loads that cost several times any capacity. Those would flatten all that decides."""
        dearest = _DEAREST * max((line.capacity.high for line in self._whole_lines if line.capacity), default=math.inf)
        kept = [line._replace(dots=[dot for dot in line.dots if dot.y <= dearest]) for line in self._whole_lines]
        return kept if all(len(line.dots) > 2 for line in kept) else self._whole_lines

    @cached_property
    def _whole_lines(self) -> list[Line]:
        lanes = enumerate(featured(self.summary))  # As the page's tables number them.
        found = (self._line(entrant, lane) for lane, entrant in lanes if entrant in self._entrants)
        return [line for line in found if line.dots]

    @cached_property
    def x(self) -> Axis:
        return Axis.around([*(dot.x for dot in self._dots()), *filter(None, [self.target])])

    @cached_property
    def y(self) -> Axis:
        return Axis.around([end for dot in self._dots() for end in (dot.low, dot.high)])

    def y_labels(self) -> list[tuple[float, str]]:
        """With as many decimals as the ticks need, and a price with none or at least two."""
        ticks = self.y.ticks
        needed = [len(np.format_float_positional(tick).partition(".")[2]) for tick in ticks]
        places = needed if self.y.is_log else [max(needed)] * len(ticks)
        if not self._is_priced:
            return [(tick, f"{tick:,.{count}f}") for tick, count in zip(ticks, places, strict=True)]
        written = (f"{tick:,.{count and max(count, 2)}f}" for tick, count in zip(ticks, places, strict=True))
        return [
            (tick, units.in_currency(text, self.summary.currency)) for tick, text in zip(ticks, written, strict=True)
        ]

    def _dots(self) -> Iterator[Dot]:
        for line in self.lines:
            yield from (*line.dots, *filter(None, [line.capacity]))

    def _hourly(self, entrant: Entrant) -> float:
        """What an hour of the entrant counts for, where there are no prices."""
        return (entrant.gpu_count if self._counts_gpus else 1) or 1

    def _write(self, cost: float) -> str:
        return units.money(cost, self.summary.currency) if self._is_priced else f"{units.number(cost)} hours"

    def _line(self, entrant: Entrant, lane: int) -> Line:
        def cost(step: Step) -> float | None:
            if self._is_priced:
                return cost_per_million(entrant, step)
            return self._hourly(entrant) / step.tokens_per_hour * 1e6 if step.tokens_per_hour else None

        points = [point for point in self.curves.points if point.entrant == entrant.id]
        found = {point.level: self._dot(point, Metric("Cost", "", cost, units.number)) for point in points}
        dots = {level: dot for level, dot in found.items() if dot}
        own = (s for s in self.summary.standings if (s.entrant, s.workload) == (entrant.id, self.curves.workload.name))
        standing = next(own, None)
        capacity = self._capacity(entrant, standing, dots) if standing and dots else None
        return Line(entrant.id, lane, list(dots.values()), capacity)

    def _dot(self, point: Point, cost: Metric) -> Dot | None:
        pace, spread = point.spread(self._pace), point.spread(cost)
        if not (pace and pace.median and spread and spread.low):
            return None
        met = median(map(passes, point.measured)) > 0.5
        label = f"{point.entrant} at {units.load(point.load)}: {self._write(spread.median)}"
        x = self._x_of(pace.median)
        label += f", at {units.number(x)} tokens a second" if self.shows_speed else f", in {units.duration_ms(x)}"
        label += "" if met else ". It did not pass"
        return Dot(x, spread.median, spread.low, spread.high, met, label)

    def _capacity(self, entrant: Entrant, standing: Standing, dots: dict[float, Dot]) -> Dot | None:
        """The verdict's own figure, placed along the line by its load."""
        if self._has_no_verdict or not (standing.load and (per_hour := standing.tokens_per_hour)):
            return None
        speeds = [math.log(dot.x) for dot in dots.values()]
        x = math.exp(np.interp(math.log(standing.load.value), np.log(list(dots)), speeds))
        if self._is_priced and (cost := standing.cost):
            y, (low, high) = cost.value, answer.telling_interval(cost) or (cost.value, cost.value)
        else:
            fewest, most = answer.telling_interval(per_hour) or (per_hour.value, per_hour.value)
            y, low, high = (self._hourly(entrant) / tokens * 1e6 for tokens in (per_hour.value, most, fewest))
        if self.target:
            x = max(x, self.target) if self.shows_speed else min(x, self.target)
        if answer.is_bound(standing, "≤"):  # The interval's lower end says nothing then.
            return Dot(x, y, y, high, True, f"{entrant.id} at its best load: ≤ {self._write(y)}", is_exact=False)
        return Dot(x, y, low, high, True, f"{entrant.id} at its capacity: {self._write(y)}")
