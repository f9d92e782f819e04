"""How long each kind of step measures for. What the plan sets stands, and a small budget shortens the rest."""

import math
from dataclasses import dataclass, replace

from deadheat.loadgen.schedule.steps import Schedule
from deadheat.plan.workload import DEFAULT_SECONDS
from deadheat.reports.verdict.side import ENOUGH_ARRIVALS

_SHORTEST_S, _USERS_S = 2.0, 10.0
_REQUESTS = 200
_STEPS_IN_A_BUDGET = 12  # for each entrant and workload: enough to scout, and for a few rounds after that
_RATE_SHARE, _TIGHT_RATE_SHARE = 2, 1.5  # A step at a set rate may take as long as so many others.


@dataclass(frozen=True, kw_only=True)
class Windows:
    seconds: float | None
    min_requests: int | None
    max_seconds: float
    needed_requests: int
    """The fewest that can show whether the targets are met."""
    needed_conversations: int = 0
    """The same for targets on whole conversations."""
    requests_a_conversation: float = 1.0
    step_s: float | None = None
    """What a budget can spare for one step, with its ramp and its tail."""

    def within(self, budget_s: float) -> "Windows":
        """`budget_s` is the share of one entrant and one workload."""
        return replace(self, step_s=budget_s / _STEPS_IN_A_BUDGET)

    @property
    def longest_s(self) -> float:
        return min(self.step_s or math.inf, self.max_seconds)

    @property
    def is_tight(self) -> bool:
        """Whether the budget leaves a step so little time that scouts must be brief and few."""
        return bool(self.step_s and self.step_s < _USERS_S)

    @property
    def wanted_requests(self) -> int:
        for_conversations = math.ceil(self.needed_conversations * self.requests_a_conversation)
        return max(self.needed_requests, for_conversations, self.min_requests or _REQUESTS)

    def listed(self, schedule: Schedule, lifetime_s: float) -> Schedule:
        if not schedule.seconds or self.seconds:
            return schedule
        return replace(schedule, seconds=min(DEFAULT_SECONDS, self._affordable_s(lifetime_s)))

    def of_scout(self, schedule: Schedule, lifetime_s: float) -> Schedule:
        """It only has to show throughput."""
        return replace(schedule, seconds=min(max(lifetime_s, 1), schedule.seconds or math.inf))

    def of_users(self, schedule: Schedule, lifetime_s: float) -> Schedule:
        """For a step that may decide capacity, and so needs enough requests for the targets."""
        affordable_s = self._affordable_s(lifetime_s)
        affordable = (schedule.concurrency or 1) * affordable_s / lifetime_s if lifetime_s else math.inf
        requests = self.min_requests or min(_REQUESTS, affordable)
        return self._judged(schedule, self.seconds or min(_USERS_S, affordable_s), int(requests))

    def of_rate(self, schedule: Schedule, lifetime_s: float) -> Schedule:
        """The same at a set rate, where it takes far longer to see the bursts that set a percentile."""
        assert schedule.arrivals
        enough_s = (self.min_requests or ENOUGH_ARRIVALS) / schedule.arrivals.peak_rate
        wanted_s = min(max(enough_s, 2 * lifetime_s, _SHORTEST_S), self.max_seconds)
        seconds = min(wanted_s, self._affordable_s(lifetime_s, _TIGHT_RATE_SHARE if self.is_tight else _RATE_SHARE))
        requests = self.min_requests or (0 if self.step_s else _REQUESTS)
        return self._judged(schedule, max(seconds, self.seconds or 0), requests)

    def _judged(self, schedule: Schedule, seconds: float, requests: int) -> Schedule:
        least = max(requests, self.needed_requests)
        schedule = replace(schedule, min_conversations=self.needed_conversations)
        return replace(schedule, seconds=seconds, min_requests=least, max_seconds=self.max_seconds)

    def _affordable_s(self, lifetime_s: float, share: float = 1) -> float:
        """A window much shorter than a request would show little, whatever the budget."""
        return max(share * (self.step_s or math.inf) - 2 * lifetime_s, min(lifetime_s, _USERS_S), _SHORTEST_S)
