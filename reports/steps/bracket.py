"""Between which two loads a launch stopped meeting its targets. The search and the findings both ask."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from deadheat.reports.steps.counting import why_left_out
from deadheat.reports.store.run import ON_THE_CURVE, Role
from deadheat.reports.store.summary import Step

Figure = Callable[[Step], float | None]

_MOST_ERRORS = 0.01
_NEAR = 0.1  # A step this close to its target says by itself about where the target is reached.
_CHEAPER_BY = 1.01  # Less than this is noise, and picking the luckiest step would flatter a flat curve.


class Bracket(NamedTuple):
    low: Step | None
    """The highest that passed. A failure below it is noise, as steps at low load have few requests."""
    high: Step | None
    """The next one above."""


class Slope(NamedTuple):
    """A bracket across which latency rises through the target. One that ends in errors or a backlog has none."""

    low: Step
    high: Step
    rise: float
    """The logarithm of how many times the strain grows."""


class Crossing(NamedTuple):
    """Where the tightest target is reached: at a step, or some way from it along a slope."""

    step: Step
    slope: Slope | None = None

    @property
    def share(self) -> float:
        """How far to go, as a share of the slope's length. Below 0, it is back down."""
        if not self.slope:
            return 0.0
        here = strain(self.step) or 1
        if self.step.load.is_rate:  # A step sees too few of a queue's bursts, so the more cautious line is taken.
            return (1 - here) / ((strain(self.slope.high) or math.inf) - here)
        return -math.log(here) / self.slope.rise

    def read(self, figure: Figure) -> float | None:
        here = figure(self.step)
        below, above = (figure(self.slope.low), figure(self.slope.high)) if self.slope else (None, None)
        if not (self.slope and here and below and above):
            return here
        if self.step is self.slope.low:
            return below + self.share * (above - below)
        return here * math.pow(above / below, self.share)  # Another launch's slope, so only its proportions carry over.

    @property
    def level(self) -> float:
        """Random arrivals never come at quite the rate that was set, so a rate is read from what was served."""
        return self.read(lambda step: (step.load.is_rate and step.served_per_s) or step.load.level) or 0.0


def few_errors(step: Step) -> bool:
    return step.requests.ok > 0 and step.requests.failed <= _MOST_ERRORS * step.requests.sent


def keeps_up(step: Step) -> bool:
    return few_errors(step) and not (step.load.is_rate and step.backlog_grew)


def fell_behind(step: Step) -> bool:
    """A ramp or a spike has no one rate to keep up with, so there it shows as one phase's waits being far longer."""
    typical_wait = step.yardstick.wait.at("p50").read
    waits = [wait for part in step.parts if part.kind == "phase" and (wait := typical_wait(part))]
    return bool(step.backlog_grew or (waits and max(waits) > 3 * min(waits)))


def passes(step: Step) -> bool:
    return keeps_up(step) and (not step.targets or step.targets.met)


def is_sure(step: Step) -> bool:
    """Whether its passing or failing rests on enough requests. Errors and a backlog speak for themselves."""
    if step.targets and step.targets.sure:
        return True
    return step.requests.sent > 0 and not (step.targets and keeps_up(step))


def strain(step: Step) -> float | None:
    return step.targets.strain if step.targets else None


def throughput(step: Step) -> float:
    return step.tokens_per_hour or 0.0


def requests_served_per_s(step: Step) -> float | None:
    """From throughput, since the requests that began in a window include any backlog."""
    if not step.tokens or not step.tokens_per_s:
        return None
    return step.tokens_per_s * step.requests.ok / step.tokens


def is_near(step: Step) -> bool:
    return keeps_up(step) and is_sure(step) and abs(math.log(strain(step) or math.inf)) < _NEAR


def curve(steps: Iterable[Step], roles: Sequence[Role] = ON_THE_CURVE) -> list[Step]:
    """One launch's steps that count, by load. Of two at one load, the later was run for longer."""
    counted = {step.load: step for step in steps if step.role in roles and not why_left_out(step)}
    return [counted[load] for load in sorted(counted)]


def bracket(steps: Sequence[Step]) -> Bracket:
    """The ends of a curve's bracket."""
    high = None
    for step in reversed(steps):
        if passes(step):
            return Bracket(step, high)
        high = step
    return Bracket(None, high)


def slope_of(ends: Bracket) -> Slope | None:
    low, high = ends
    below, above = low and strain(low), high and strain(high)
    if not (low and high and below and above and above > 1 and few_errors(high)):
        return None
    return Slope(low, high, math.log(above / below))


def guide_of(curves: Iterable[Sequence[Step]]) -> Slope | None:
    """The first sure slope that an entrant's launches found in a closed loop. It lets a later one do with one step."""
    for found in filter(None, (slope_of(bracket(steps)) for steps in curves)):
        if found.low.load.is_closed and is_sure(found.low) and is_sure(found.high):
            return found._replace(rise=max(found.rise, _NEAR))  # Over a smaller rise, the slope is mostly noise.
    return None


def crossing(steps: Sequence[Step], guide: Slope | None) -> Crossing | None:
    """Where a curve reaches its targets, or None if no load passed."""
    low, high = ends = bracket(steps)
    if low and high:
        return Crossing(low, slope_of(ends))
    only = low or high
    if only and guide and is_near(only) and (slid := Crossing(only, guide)).level >= 1:
        return slid
    return Crossing(low) if low else None


def cheapest(steps: Sequence[Step], found: Crossing) -> Crossing:
    """The crossing, unless a lower load that passed served more. An engine whose cache overflows has such a peak."""
    best = max((step for step in steps if passes(step) and is_sure(step)), key=throughput, default=None)
    return Crossing(best) if best and throughput(best) > _CHEAPER_BY * (found.read(throughput) or 0) else found
