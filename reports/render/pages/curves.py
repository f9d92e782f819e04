"""The launches at each load, gathered: the only arithmetic between a `Summary` and a curve."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from deadheat.reports.metrics import LATENCIES, THROUGHPUTS, LatencyMetric, Metric, parse_targets
from deadheat.reports.render.pages import plain
from deadheat.reports.render.pages.featured import featured
from deadheat.reports.steps.counting import DISTURBANCES, why_left_out
from deadheat.reports.steps.percentiles import is_unsure
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.run import ON_THE_CURVE, Workload
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.units import Load
from deadheat.reports.yardsticks import Yardstick


class Spread(NamedTuple):
    median: float
    low: float
    high: float
    launches: int
    unsure: bool
    """In at least one launch, the percentile rests on too few requests."""


def has_data(step: Step) -> bool:
    # Tokens can arrive in a window in which no request began, so `ok` alone does not say.
    return bool(step.requests.ok or step.tokens_per_s)


def shortfall(step: Step) -> str | None:
    """Why the step is kept out of medians and curves, if it is."""
    if reason := why_left_out(step):
        return plain.STATUSES.get(reason, "load not reached")
    return None if has_data(step) else "nothing succeeded"


@dataclass(frozen=True)
class Point:
    """One entrant at one load, in every launch that ran it."""

    entrant: str
    load: Load
    steps: list[Step]
    rounds: Rounds
    part: str = ""
    """Set if its steps hold only one part, turn or phase."""
    turn: int | None = None

    @property
    def level(self) -> float:
        return self.load.level

    @cached_property
    def measured(self) -> list[Step]:
        """One for each launch. Of two at one load, the later was run for longer."""
        return list({self.rounds.number(step): step for step in self.steps if not shortfall(step)}.values())

    @property
    def ok(self) -> int:
        return sum(step.requests.ok for step in self.steps)

    @property
    def failed(self) -> int:
        return sum(step.requests.failed for step in self.steps)

    @property
    def doubts(self) -> list[str]:
        return [*self.left_out, *map(plain.flag, step_flags(*self.steps))]

    @property
    def left_out(self) -> list[str]:
        """The launches that the medians lack, and why."""
        lacking = defaultdict(list)
        for step in self.steps:
            if reason := shortfall(step):
                lacking[reason].append(step)
        return [f"{reason} in {self.rounds.in_words(*steps)}" for reason, steps in lacking.items()]

    def spread(self, metric: Metric) -> Spread | None:
        values, unsure = [], False
        for step in self.measured:
            if (value := metric.read(step)) is not None:
                values.append(value)
                unsure |= is_unsure(step, metric)
        return Spread(median(values), min(values), max(values), len(values), unsure) if values else None


def step_flags(*steps: Step) -> list[str]:
    """Without `few_samples`, which most steps have: it is marked on the percentiles that it concerns."""
    return sorted({flag for step in steps for flag in step.flags} - {"few_samples"})


@dataclass(frozen=True)
class Curves:
    """One workload's points, by load and then in the order of the entrants."""

    workload: Workload
    points: list[Point]
    off_the_curve: list[Step]
    """Scouts, a bill's steps, and disturbed steps that were run again."""
    rounds: Rounds

    @property
    def steps(self) -> list[Step]:
        return [step for point in self.points for step in point.steps]

    @property
    def every_step(self) -> list[Step]:
        return [*self.steps, *self.off_the_curve]

    @cached_property
    def is_patchwork(self) -> bool:
        """Whether an entrant's launches ran different loads, so that neighbouring points may share none."""
        launches = defaultdict(set)
        for point in self.points:
            launches[point.entrant].add(frozenset(map(self.rounds.number, point.steps)))
        return any(len(sets) > 1 for sets in launches.values())

    @property
    def has_data(self) -> bool:
        return any(point.measured for point in self.points)

    @property
    def load_kind(self) -> str:
        """concurrency, rate or speed: a workload's curve has only one."""
        return next((point.load.kind for point in self.points), "load")

    @property
    def yardstick(self) -> Yardstick:
        return self.workload.yardstick

    @cached_property
    def hourly(self) -> list[Metric]:
        """Tokens per GPU-hour; per hour on a CPU; and both, apart, where a CPU races a GPU."""
        counted = [step for step in self.every_step if has_data(step) and step.tokens_per_hour is not None]
        used = {"tokens_per_hour" if step.tokens_per_gpu_hour is None else "tokens_per_gpu_hour" for step in counted}
        return [THROUGHPUTS[field] for field in sorted(used)]

    @cached_property
    def latencies(self) -> list[LatencyMetric]:
        return latencies_shown(self.workload, self.every_step)

    @property
    def headline(self) -> list[Metric]:
        return [latency.at(each) for latency in self.latencies if latency.headline for each in ("p50", "p95")]


def latencies_shown(workload: Workload, steps: Sequence[Step]) -> list[LatencyMetric]:
    """All but those that have no target and would only repeat another."""
    targeted = {target.latency.name for target in parse_targets(workload.slo)}

    def adds_something(latency: LatencyMetric) -> bool:
        if not latency.repeats:
            return True
        read = attrgetter(latency.field, LATENCIES[latency.repeats].field)
        return any(own.n and own != other for own, other in map(read, steps))

    return [latency for latency in workload.yardstick.latencies if latency.name in targeted or adds_something(latency)]


def workload_curves(summary: Summary) -> list[Curves]:
    return [_curves(summary, workload) for workload in summary.workloads]


def _curves(summary: Summary, workload: Workload) -> Curves:
    lane = {entrant.id: index for index, entrant in enumerate(featured(summary))}
    rounds = Rounds(summary.launches)
    replaced = {launch.id for launch in summary.launches if launch.status == "superseded"}
    groups, off_the_curve = defaultdict(list), []
    for step in sorted(summary.steps, key=attrgetter("round")):
        if step.workload != workload.name or step.entrant not in lane:
            continue
        if step.status == "superseded":  # What a resume replaced is of no interest, but a disturbance is.
            if step.launch not in replaced and any(flag in DISTURBANCES for flag in step.flags):
                off_the_curve.append(step)
        elif step.role in ON_THE_CURVE:
            groups[step.load, lane[step.entrant]].append(step)
        else:
            off_the_curve.append(step)
    points = [Point(steps[0].entrant, steps[0].load, steps, rounds) for _, steps in sorted(groups.items())]
    return Curves(workload, points, sorted(off_the_curve, key=lambda step: lane[step.entrant]), rounds)
