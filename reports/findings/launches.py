"""Which launches stand for an entrant, and which are compared with another's."""

from collections import defaultdict
from collections.abc import Sequence

from reports.findings.capacity import find_capacity, find_peak
from reports.findings.standing import find_standing
from reports.findings.values import Capacity, Standing
from reports.findings.verdict import Side
from reports.run import Entrant, Launch, Workload
from reports.summary import Step, Summary


class Launches:
    """The launches that finished, with their steps and capacities on one workload."""

    def __init__(self, summary: Summary, workload: Workload) -> None:
        self._workload, self._find = workload, find_capacity if workload.slo else find_peak
        self._steps: dict[tuple[str, int, str | None], list[Step]] = defaultdict(list)
        controls = {launch.id for launch in summary.controls}
        for step in (*summary.steps, *summary.control_steps):
            if (step.workload, step.status) == (workload.name, "complete"):
                self._steps[step.entrant, step.round, step.launch if step.launch in controls else None].append(step)
        self._own: dict[str, list[Launch]] = defaultdict(list)
        for launch in sorted(summary.launches, key=lambda launch: launch.round):
            if launch.status == "ok":
                self._own[launch.entrant].append(launch)
        self._heats = {
            (launch.entrant, launch.place.heat): launch
            for launch in (*summary.launches, *summary.controls)
            if launch.place and launch.status == "ok"
        }
        self._started_in = {(x.entrant, x.place.heat) for x in (*summary.launches, *summary.controls) if x.place}

    def capacities(self, entrant: Entrant, launches: Sequence[Launch] | None = None) -> list[Capacity]:
        chosen = self._own[entrant.id] if launches is None else launches
        return [self._find(self._steps_of(launch), self._workload, entrant, launch) for launch in chosen]

    def standing(self, entrant: Entrant) -> Standing:
        own = self._own[entrant.id]
        return find_standing(self._workload, entrant, own, self.capacities(entrant), list(map(self._steps_of, own)))

    def paired(self, first: Entrant, second: Entrant) -> tuple[list[Step], tuple[Side, Side]]:
        """On a cluster, the first's launch in each round is the one in the second's heat, if it had one there."""
        theirs = self._own[second.id]
        ours: dict[int, Launch | None] = {launch.round: launch for launch in self._own[first.id]}
        for launch in theirs:
            if launch.place and (heat := (first.id, launch.place.heat)) in self._started_in:
                ours[launch.round] = self._heats.get(heat)
        beside = [launch for _, launch in sorted(ours.items()) if launch]
        steps = [step for launch in (*beside, *theirs) for step in self._steps_of(launch)]
        return steps, (Side(first, self.capacities(first, beside)), Side(second, self.capacities(second)))

    def _steps_of(self, launch: Launch) -> list[Step]:
        return self._steps[launch.entrant, launch.round, launch.id if launch.is_control else None]
