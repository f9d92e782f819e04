"""What a rule looks at, and what it says."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from deadheat.reports import units
from deadheat.reports.diagnosis.tried import Tried, found_no_better, settings_of
from deadheat.reports.store.readings import Finding
from deadheat.reports.store.run import Entrant, Launch, Workload
from deadheat.reports.store.summary import Step
from deadheat.reports.store.verdicts import Capacity, Verdict

# No CPU can show whether these help, so they are offered to any engine on a GPU that takes them.
_FOR_A_GPU = ("memory_share", "kv_dtype", "quantization", "tensor_parallel")


class Change(NamedTuple):
    setting: str
    value: bool | float | str
    advice: str


@dataclass(frozen=True, kw_only=True)
class Case:
    """One launch on one workload."""

    entrant: Entrant
    workload: Workload
    launch: Launch
    capacity: Capacity | None
    steps: Sequence[Step]
    """By rising load, up to the one that ended its capacity. Any engine looks ill far beyond that."""
    tried: Sequence[Tried] = ()
    without_speculation: Verdict | None = None
    """If it speculates: against the same engine set up without that."""

    def setting(self, name: str) -> Any:
        return settings_of(self.launch).get(name)

    def found(
        self,
        rule: str,
        step: Step | None,
        *,
        evidence: str,
        cause: str,
        advice: str | None = None,
        change: Change | None = None,
    ) -> Finding:
        """`advice` is what remains to be said if there is no `change`, or no ground to offer it."""
        finding = Finding(
            rule=rule,
            entrant=self.entrant.id,
            workload=self.workload.name,
            cause=cause,
            evidence=f"At {units.load(step.load)}, {evidence}." if step else f"{evidence[0].upper()}{evidence[1:]}.",
            advice=advice,
            steps=[step.id] if step else [],
        )
        if not change or not self._may_advise(change.setting):
            return finding
        name, value = change.setting, change.value
        if (failed := found_no_better(self.tried, name, self.setting(name), value)) is not None:
            finding.evidence += f" This run also tried {name} = {json.dumps(failed)}, which served no more."
            return finding
        finding.advice, finding.flag = change.advice, self.launch.flags[name].replace("{}", str(value))
        if self.entrant.relaunched:  # A plan cannot set anything on a running server.
            finding.plan_line = f"settings.{name} = {json.dumps(value)}"
        return finding

    def _may_advise(self, setting: str) -> bool:
        is_for_its_gpu = setting in _FOR_A_GPU and not self.entrant.on_cpu
        return setting in self.launch.flags and (setting in self.launch.remedies or is_for_its_gpu)
