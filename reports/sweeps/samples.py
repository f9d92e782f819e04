"""One figure of each measure for each launch and workload: the samples that a study rests on."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from deadheat.reports.intervals import normal_reach
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.steps.bracket import few_errors
from deadheat.reports.steps.counting import why_left_out
from deadheat.reports.store.run import Entrant
from deadheat.reports.store.studies import STUDIED_LATENCIES, Measure
from deadheat.reports.store.summary import WORK_CHECKS, Step, Summary
from deadheat.reports.sweeps.left_out import why_flattered
from deadheat.reports.units import Load
from deadheat.reports.verdict.launches import Launches

ByRound = dict[tuple[str, str], list[float]]
"""By entrant and by workload (for accuracy, task): a figure for each of the rounds. One with a gap is left out."""

_AT_ONE_LOAD: dict[Measure, Callable[[Step], float | None]] = {
    **{name: LATENCIES[name].at("p50").read for name in STUDIED_LATENCIES},
    "energy": lambda step: step.gpu.joules_per_token if step.gpu else None,
}


class Samples:
    def __init__(self, summary: Summary, entrants: Sequence[Entrant]) -> None:
        self._summary, self._names = summary, {entrant.id for entrant in entrants}
        self._finished = {
            (x.entrant, x.round)
            for x in summary.launches
            if x.status == "ok" and not x.for_curves and x.entrant in self._names
        }
        counts = Counter(round for _, round in self._finished)
        # A round that is under way would leave most entrants with a gap.
        self.rounds = sorted(round for round, count in counts.items() if 2 * count > max(counts.values()))
        self._steps = [s for s in summary.steps if (s.entrant, s.round) in self._finished]
        self.loads = _shared_loads(self._steps)
        self.unequal = _unequal_work(summary, entrants)
        self.sides = {w.name: list(map(Launches(summary, w).side, entrants)) for w in summary.workloads}
        """By workload."""
        flattered = {(name, workload) for workload, sides in self.sides.items() for name in why_flattered(sides)}
        self.unfair = self.unequal | flattered
        found: dict[Measure, dict[tuple[str, str], dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for measure, entrant, place, round, value in (*self._throughput(), *self._at_one_load(), *self._accuracy()):
            found[measure][entrant, place][round] = value
        self.measured = found
        """By measure, then by entrant and place, then by round: all that there is, gaps or none."""
        self.by_round: dict[Measure, ByRound] = {
            measure: {key: [own[n] for n in self.rounds] for key, own in each.items() if own.keys() >= {*self.rounds}}
            for measure, each in found.items()
        }

    def throughput_error(self, first: str, second: str, workload: str) -> float:
        """What all rounds share, as in a verdict: a step's own bias, and what a bracket of loads hides."""
        pair = [side for side in self.sides[workload] if side.name in (first, second)]
        hidden = math.log(max(side.headroom for side in pair)) / normal_reach(1)
        return math.hypot(max(side.shared_error for side in pair), hidden)

    def _throughput(self) -> Iterator[tuple[Measure, str, str, int, float]]:
        """A lower bound is no sample: two entrants at one ceiling would look alike."""
        exact = {workload.name for workload in self._summary.workloads if workload.searched or not workload.slo}
        spoiled = {step.id for step in self._steps if why_left_out(step, if_disturbed=True)}
        for found in (*self._summary.capacities, *self._summary.peaks):
            value = found.tokens_per_gpu_hour or found.tokens_per_hour
            sound = found.workload in exact and found.bound in ("bracketed", "peak") and spoiled.isdisjoint(found.steps)
            if value and sound and found.entrant in self._names and (found.entrant, found.workload) not in self.unfair:
                yield "throughput", found.entrant, found.workload, found.round, value

    def _at_one_load(self) -> Iterator[tuple[Measure, str, str, int, float]]:
        for step in self._steps:
            is_there = step.load == self.loads.get(step.workload)
            if is_there and _is_a_sample(step) and (step.entrant, step.workload) not in self.unfair:
                for measure, read in _AT_ONE_LOAD.items():
                    if (value := read(step)) and not (measure in ("ttft", "tpot") and "buffered" in step.flags):
                        yield measure, step.entrant, step.workload, step.round, value

    def _accuracy(self) -> Iterator[tuple[Measure, str, str, int, float]]:
        for found in self._summary.accuracy:
            for round, score in found.by_round.items():
                if (found.entrant, round) in self._finished:
                    yield "accuracy", found.entrant, found.task, round, score


def _is_a_sample(step: Step) -> bool:
    return step.role == "listed" and few_errors(step) and not why_left_out(step, if_disturbed=True)


def _shared_loads(steps: Sequence[Step]) -> dict[str, Load]:
    """For each workload, the highest of the listed loads that the most launches got through."""
    served: dict[str, Counter[Load]] = defaultdict(Counter)
    for step in steps:
        if _is_a_sample(step):
            served[step.workload][step.load] += 1
    return {workload: max((count, load) for load, count in own.items())[1] for workload, own in served.items()}


def first_of_model(entrants: Sequence[Entrant]) -> dict[str, str]:
    """For each entrant, the first that has its model, which may be itself."""
    firsts: dict[str | None, str] = {}
    return {entrant.id: firsts.setdefault(entrant.model, entrant.id) for entrant in entrants}


def _unequal_work(summary: Summary, entrants: Sequence[Entrant]) -> set[tuple[str, str]]:
    """Each entrant and workload on which it did other work than the first with its model that ran there."""
    unequal = set()
    for check in summary.checks:
        if check.name in WORK_CHECKS and not check.passed:
            ran = {step.entrant for step in summary.steps if step.workload == check.workload and step.requests.ok}
            firsts = first_of_model([entrant for entrant in entrants if entrant.id in ran])
            if firsts.get(check.entrants[-1]) == check.entrants[0]:
                unequal.add((check.entrants[-1], check.workload))
    return unequal
