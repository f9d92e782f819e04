"""Tasks with no answer key: every entrant is sent the same requests, and the report compares what they gave."""

from collections.abc import Callable
from dataclasses import dataclass, field

from deadheat.engines.common.spec import RequiredLimits
from deadheat.engines.launch.running import RunningEngine
from deadheat.loadgen.common.request import Request
from deadheat.loadgen.transport.destination import Destination
from deadheat.plan.accuracy import TaskPlan
from deadheat.reports.accuracy.sheets import Question
from deadheat.reports.store.run import Task


@dataclass(frozen=True, kw_only=True)
class ComparedTask:
    record: Task
    plan: TaskPlan
    asked: list[tuple[Question, Request]]
    destination: Callable[[RunningEngine], Destination]
    demand: RequiredLimits = field(default_factory=RequiredLimits)
    output_tokens: int = 1

    @property
    def requests(self) -> int:
        return len(self.asked)

    def paper(self, engine: RunningEngine) -> list[tuple[Question, Request]]:
        return self.asked


def unkeyed(id: str, prompt: str = "") -> Question:
    return Question(id=id, prompt=prompt, grader="compared", answers=[])
