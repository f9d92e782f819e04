"""One side of a comparison: an entrant on a workload, with all that its figures rest on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

from deadheat.reports.fairness.setups import hardware_of
from deadheat.reports.store.reasons import Reason
from deadheat.reports.store.run import Entrant, Launch, Workload
from deadheat.reports.store.summary import Step, Summary
from deadheat.reports.store.verdicts import COSTS, At, Capacity, MetricName

ENOUGH_ARRIVALS = 1300
"""In the window of a step that decides capacity at a set rate."""


@dataclass(frozen=True, kw_only=True)
class Side:
    summary: Summary
    workload: Workload
    entrant: Entrant
    launches: list[Launch]
    """Those that ended, well or badly. One in which the engine died stays, even if a resume replaced it."""
    capacities: list[Capacity]
    """One for each launch that finished a round. With no targets, its peaks."""
    deciding: list[Step]
    """The steps that those rest on."""
    lost: Sequence[Capacity] = ()
    """Those that are left out of `capacities`, as they may rest on a damaged step."""

    @property
    def name(self) -> str:
        return self.entrant.id

    @property
    def hardware(self) -> str | None:
        return hardware_of(self.entrant, self.summary.host)

    @property
    def failures(self) -> int:
        return sum(launch.has_failed for launch in self.launches)

    @property
    def is_relaunched(self) -> bool:
        return bool(self.entrant.relaunched)

    @property
    def shared_error(self) -> float:
        """A short window misses the rare bursts that set a percentile, and so flatters an engine that queues."""
        workload = self.workload
        arrivals = [step.requests.sent for step in self.deciding if step.load.kind == "rate"]
        if not (arrivals and workload.searched) or workload.has_even_arrivals:
            return workload.shared_error
        return workload.shared_error * math.sqrt(max(ENOUGH_ARRIVALS / max(fmean(arrivals), 1), 1))

    @property
    def headroom(self) -> float:
        """How many times its figure the true one may be, for want of a narrower bracket."""
        return geometric_mean(capacity.headroom or 1 for capacity in self.capacities)

    def depends_on_capacity(self, metric: MetricName) -> bool:
        """A hosted API's tokens cost the same at any load."""
        return not (self.entrant.is_hosted and metric in COSTS)

    def has(self, bound: str) -> bool:
        return any(capacity.bound == bound for capacity in self.capacities)

    def why(self, bound: str) -> Reason:
        capacity = next(capacity for capacity in self.capacities if capacity.bound == bound)
        assert capacity.reason_code
        return Reason(capacity.reason_code, capacity.reason_figures | {"of": self.name})


def measured_at(*sides: Side) -> At:
    if sides[0].workload.slo:
        return "capacity"
    return "highest_load" if any(found.still_rising for side in sides for found in side.capacities) else "peak"
