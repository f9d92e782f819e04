"""Which launches stand for an entrant, and which are compared with another's."""

from collections import defaultdict

from reports.findings.capacity import find_capacity, find_peak
from reports.findings.standing import find_standing
from reports.findings.values import Capacity, Standing
from reports.findings.verdict import Side
from reports.run import Entrant, Launch, Workload
from reports.summary import Step, Summary

_Key = tuple[str, int, str | None]
"""An entrant, a round and, for a control, its launch."""


class Launches:
    """The launches that finished, with their steps and capacities on one workload."""

    def __init__(self, summary: Summary, workload: Workload) -> None:
        self._workload = workload
        self._steps: dict[_Key, list[Step]] = defaultdict(list)
        controls = {launch.id for launch in summary.controls}
        for step in (*summary.steps, *summary.control_steps):
            if (step.workload, step.status) == (workload.name, "complete"):
                self._steps[step.entrant, step.round, step.launch if step.launch in controls else None].append(step)
        self._own: dict[str, list[Launch]] = defaultdict(list)
        for launch in sorted(summary.launches, key=lambda launch: launch.round):
            if launch.status == "ok":
                self._own[launch.entrant].append(launch)
        self._in_heat = {(x.entrant, x.place.heat): x for x in (*summary.launches, *summary.controls) if x.place}
        self._found: dict[_Key, Capacity] = {}

    def capacities(self, entrant: Entrant) -> list[Capacity]:
        return [self._capacity(entrant, launch) for launch in self._own[entrant.id]]

    def standing(self, entrant: Entrant) -> Standing:
        own = self._own[entrant.id]
        steps = [self._steps[_key(launch)] for launch in own]
        return find_standing(self._workload, entrant, own, self.capacities(entrant), steps)

    def paired(self, first: Entrant, second: Entrant) -> tuple[list[Step], tuple[Side, Side]]:
        """On a cluster, the first's launch in each round is the one in the second's heat, if it had one there."""
        theirs = self._own[second.id]
        ours = {launch.round: launch for launch in self._own[first.id]}
        for launch in theirs:
            if launch.place and (rival := self._in_heat.get((first.id, launch.place.heat))):
                ours[launch.round] = rival
        beside = [launch for _, launch in sorted(ours.items()) if launch.status == "ok"]
        steps = [step for launch in (*beside, *theirs) for step in self._steps[_key(launch)]]
        capacities = [self._capacity(first, launch) for launch in beside]
        return steps, (Side(first, capacities), Side(second, self.capacities(second)))

    def _capacity(self, entrant: Entrant, launch: Launch) -> Capacity:
        if (key := _key(launch)) not in self._found:
            find = find_capacity if self._workload.slo else find_peak
            self._found[key] = find(self._steps[key], self._workload, entrant, launch)
        return self._found[key]


def _key(launch: Launch) -> _Key:
    return launch.entrant, launch.round, launch.id if launch.is_control else None
