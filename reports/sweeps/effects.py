"""What each factor does to one measure.

Entrants that differ in one factor alone are matched. Their differences are averaged within a round, and the rounds
give Student's interval, as for a verdict. So a launch counts once however many workloads it ran, skipped combinations
bias nothing, and no model of how factors combine is assumed.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.intervals import Estimate, mean_of
from deadheat.reports.store.studies import Effect, Interaction, Measure
from deadheat.reports.sweeps.samples import ByRound
from deadheat.reports.sweeps.variance import Variance

Rounds = NDArray[np.float64]


class Pair(NamedTuple):
    shared: Mapping[str, str]
    """The values that both have."""
    differences: Rounds
    shared_error: float
    known: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class Design:
    factors: Mapping[str, list[str]]
    swept: Mapping[str, Mapping[str, str]]
    """By entrant."""
    places: list[str]
    """The workloads; for accuracy, the tasks."""
    margin: float
    """As a share of the measure; for accuracy, as a difference of scores."""
    shared_error: Callable[[str, str, str], float] = lambda first, second, place: 0.0
    """Of two entrants' difference: the standard error that the rounds cannot show, since they all share it."""
    known: Callable[[str, str, str], Estimate | None] = lambda first, second, place: None
    """The second's difference from the first, if the report gives it elsewhere: it must not get a second interval."""


class Effects:
    def __init__(self, measure: Measure, by_round: ByRound, design: Design) -> None:
        self._measure, self._design, self._logs = measure, design, measure != "accuracy"
        self._place = "workload" if self._logs else "task"
        self._margin = math.log1p(design.margin) if self._logs else design.margin
        self._cells = {frozenset({**design.swept[key[0]], self._place: key[1]}.items()): key for key in by_round}
        scaled = np.log if self._logs else np.array
        self._figures = {cell: scaled(by_round[key]) for cell, key in self._cells.items()}
        self._variance = Variance(self._figures, self._place)
        self._contrasts = sum(len(levels) - 1 for levels in design.factors.values())

    def __iter__(self) -> Iterator[Effect]:
        for factor, (reference, *levels) in self._design.factors.items():
            for level in levels:
                if matched := list(self._matched(factor, reference, level)):
                    yield self._effect(factor, reference, level, matched)

    def _matched(self, factor: str, reference: str, level: str) -> Iterator[Pair]:
        for cell, (entrant, place) in self._cells.items():
            shared = cell - {(factor, level)}
            if (base := shared | {(factor, reference)}) in self._cells and shared != cell:
                who, differences = (self._cells[base][0], entrant, place), self._figures[cell] - self._figures[base]
                yield Pair(dict(shared), differences, self._design.shared_error(*who), self._design.known(*who))

    def _effect(self, factor: str, reference: str, level: str, matched: list[Pair]) -> Effect:
        overall = _pooled(matched)
        change = self._estimate(overall, self._contrasts)
        others = [name for name in (*self._design.factors, self._place) if name != factor]
        interactions = [found for name in others if (found := self._interaction(factor, name, matched, len(others)))]
        return Effect(
            factor=factor,
            reference=reference,
            level=level,
            measure=self._measure,
            change=self._shown(change),
            outcome=self._outcome(change, bool(interactions)),
            share_of_variance=self._variance.share(factor),
            rounds=len(overall.differences),
            pairs=len(matched),
            pairs_left_out=self._possible_pairs(factor, reference, level) - len(matched),
            interactions=interactions,
        )

    def _outcome(self, change: Estimate, interacts: bool) -> Literal["effect", "none", "depends", "undecided"]:
        if not change.interval:
            return "undecided"
        low, high = change.interval
        if interacts:  # A gain here and a loss there may average to nothing.
            return "depends"
        if -self._margin <= low and high <= self._margin:
            return "none"
        return "undecided" if low <= 0 <= high else "effect"

    def _interaction(self, factor: str, across: str, matched: list[Pair], tried: int) -> Interaction | None:
        """If the effect differs by over the margin from one level of `across` to another, and not by chance."""
        groups = defaultdict(list)
        for pair in matched:
            groups[pair.shared[across]].append(pair)
        if len(within := {name: _pooled(own) for name, own in groups.items()}) < 2:
            return None
        least, *_, most = sorted(within.values(), key=lambda pair: pair.differences.mean())
        apart = Pair({}, most.differences - least.differences, math.hypot(most.shared_error, least.shared_error))
        gap = self._estimate(apart, self._contrasts * tried * math.comb(len(within), 2))
        if not gap.interval or gap.interval[0] <= 0 or gap.value <= self._margin:
            return None
        changes = {
            name: self._shown(self._estimate(own, self._contrasts * len(within))) for name, own in within.items()
        }
        return Interaction(across=across, share_of_variance=self._variance.share(factor, across), changes=changes)

    def _possible_pairs(self, factor: str, reference: str, level: str) -> int:
        setups = {frozenset(swept.items()) for swept in self._design.swept.values()}
        partners = (setup - {(factor, level)} | {(factor, reference)} for setup in setups if (factor, level) in setup)
        return sum(partner in setups for partner in partners) * len(self._design.places)

    def _estimate(self, pair: Pair, comparisons: int) -> Estimate:
        return pair.known or mean_of(pair.differences.tolist(), comparisons, pair.shared_error)

    def _shown(self, change: Estimate) -> Estimate:
        if not self._logs:
            return change
        low, high = (math.exp(min(end, 100)) for end in change.interval or (0, 0))
        return Estimate(math.exp(change.value), (low, high) if change.interval else None)


def _pooled(pairs: list[Pair]) -> Pair:
    """A shared error does not shrink with more pairs, as they all have the same questions."""
    if len(pairs) == 1:
        return pairs[0]
    return Pair({}, np.mean([pair.differences for pair in pairs], axis=0), fmean(pair.shared_error for pair in pairs))
