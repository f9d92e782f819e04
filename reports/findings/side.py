"""One side of a comparison: an entrant on a workload, with all that its figures rest on."""

from dataclasses import dataclass

from reports.findings.reasons import Reason
from reports.findings.values import Capacity
from reports.run import Entrant, Launch, Workload
from reports.summary import Step, Summary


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

    @property
    def name(self) -> str:
        return self.entrant.id

    @property
    def failures(self) -> int:
        return sum(launch.status == "failed" or launch.died for launch in self.launches)

    @property
    def is_relaunched(self) -> bool:
        return self.entrant.runtime != "endpoint"

    def has(self, bound: str) -> bool:
        return any(capacity.bound == bound for capacity in self.capacities)

    def why(self, bound: str) -> Reason:
        capacity = next(capacity for capacity in self.capacities if capacity.bound == bound)
        assert capacity.reason_code
        return Reason(capacity.reason_code, capacity.reason_figures | {"of": self.name})
