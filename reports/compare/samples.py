"""The steps of two runs whose latencies may be compared: one from each launch, at one load or nearly."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from deadheat.reports import units
from deadheat.reports.steps.bracket import curve, is_near, passes
from deadheat.reports.steps.counting import why_left_out
from deadheat.reports.store.summary import Step
from deadheat.reports.units import Load
from deadheat.reports.verdict.side import Side

CAPACITY = "capacity"
_NEARLY = 1.05


@dataclass(frozen=True)
class Samples:
    where: str
    old: Side
    new: Side
    """The `deciding` steps of each are the sample, so that faults are weighed on those steps."""

    @property
    def is_repeated(self) -> bool:
        return min(len(self.old.deciding), len(self.new.deciding)) > 1

    @property
    def load_ratio(self) -> float:
        """How many times harder the new run was driven.

        Users who wait longer each send less, so a slower first token makes room for more of them at capacity. That
        is no extra load, and must not excuse the wait.
        """
        old, new = (geometric_mean(step.load.level for step in side.deciding) for side in (self.old, self.new))
        if new / old > _NEARLY and self.new.deciding[0].load.is_closed:
            return max(1, new * _tokens_per_user(self.new) / (old * _tokens_per_user(self.old)))
        return new / old

    @property
    def new_is_heavier(self) -> bool:
        return self.load_ratio > _NEARLY

    @property
    def new_is_lighter(self) -> bool:
        return self.load_ratio < 1 / _NEARLY


def find_samples(old: Side, new: Side, entrants: tuple[str, str]) -> list[Samples]:
    """At each listed load. A race with a budget runs those once at most, so it is also sampled at capacity."""
    was, now = _by_load(old, entrants[0]), _by_load(new, entrants[1])
    shared = sorted(was.keys() & now.keys())
    found = [_samples(units.load_id(load), old, was[load], new, now[load]) for load in shared]
    if old.workload.slo and not any(samples.is_repeated for samples in found):
        before, after = _near_capacity(old), _near_capacity(new)
        if before and after:
            found.append(_samples(CAPACITY, old, before, new, after))
    return found


def _tokens_per_user(side: Side) -> float:
    """Each user's tokens per hour at capacity."""
    found = ((capacity.tokens_per_hour, capacity.load) for capacity in side.capacities)
    return geometric_mean(tokens / load.level for tokens, load in found if tokens and load)


def _samples(where: str, old: Side, before: Sequence[Step], new: Side, after: Sequence[Step]) -> Samples:
    return Samples(where, replace(old, deciding=_calmest(before)), replace(new, deciding=_calmest(after)))


def _calmest(steps: Sequence[Step]) -> list[Step]:
    """Without the disturbed ones, if that leaves enough for an interval."""
    calm = [step for step in steps if not why_left_out(step, if_disturbed=True)]
    return calm if len(calm) > 1 else list(steps)


def _by_load(side: Side, entrant: str) -> dict[Load, list[Step]]:
    own = [step for step in side.summary.steps if (step.entrant, step.workload) == (entrant, side.workload.name)]
    found = defaultdict(list)
    for round in {launch.round for launch in side.launches if launch.status == "ok"}:
        for step in curve(step for step in own if step.round == round):
            found[step.load].append(step)
    # A search for capacity picks its loads by their latency, so those are no fair sample of it.
    listed = {step.load for step in own if step.role == "listed" or not side.workload.slo}
    return {load: steps for load, steps in found.items() if load in listed}


def _near_capacity(side: Side) -> list[Step]:
    """Of each launch, the step nearest to its capacity that is not far past the targets."""
    nearest = []
    for capacity in side.capacities:
        steps = [step for step in side.deciding if step.id in capacity.steps and (passes(step) or is_near(step))]
        if capacity.load and capacity.tokens_per_hour and steps:
            distances = [abs(math.log(step.load.level / capacity.load.level)) for step in steps]
            nearest.append(steps[distances.index(min(distances))])
    return nearest
