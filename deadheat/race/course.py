"""Which steps one launch runs on one workload. It sends nothing itself, so a simulation can drive it too."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import geometric_mean

from deadheat.loadgen.common import limits
from deadheat.loadgen.schedule.steps import Schedule, WarmStart
from deadheat.prepare.estimate import LAUNCHES_FOR_A_BILL
from deadheat.prepare.workloads import PreparedWorkload
from deadheat.race.crowds import Crowds
from deadheat.race.search import CLIFF_STRIDE, STRIDE, Search, roles_beside
from deadheat.reports.steps.bracket import (
    Crossing,
    bracket,
    cheapest,
    crossing,
    curve,
    few_errors,
    guide_of,
    is_sure,
    passes,
    throughput,
)
from deadheat.reports.store.run import ON_THE_CURVE, Role
from deadheat.reports.store.summary import Step
from deadheat.reports.units import Load
from deadheat.reports.verdict.saturation import is_saturated

_FIRST_USERS = 64
_RANDOM_RATE = 0.95  # Random arrivals meet a target at about this share of the rate that a closed loop does,
_RANDOM_CROWD = 0.8  # and with about this share of its users open on average: their bursts take up the rest.
_FEW_USERS = 8  # The warm-up says well enough how an engine does with so few.
_MOST_SCOUTS = 5


@dataclass(kw_only=True)
class Course:
    workload: PreparedWorkload
    seed: str
    measure: Callable[[Load, Role, Schedule], Step]
    warm_up: Mapping[int, float]
    """The seconds that a conversation took, by the number of users. Empty if none succeeded or was sent."""
    earlier: Sequence[Sequence[Step]]
    """The steps of the entrant's earlier launches."""
    steps: list[Step] = field(default_factory=list)
    """This launch's so far. A running server keeps those from before a resume."""

    def run_round(self) -> None:
        workload = self.workload
        searched, budgeted = workload.record.searched, self.workload.windows.step_s is not None
        if searched and workload.starts_warm and not self._knees(["scout"]):
            self._search_users("scout")
        if not (searched and budgeted):
            self.run_listed(self._around_the_peak() if budgeted and not workload.record.slo else workload.loads)
        if searched and workload.load_kind == "concurrency":
            self._search_users("search")
        elif searched and workload.starts_warm:
            self._search_rates("search")
        elif searched:
            self._search_shapes()
        if workload.needs_bill_steps and len(self._knees(["bill"])) < LAUNCHES_FOR_A_BILL:
            self._search_rates("bill")

    def run_listed(self, loads: Sequence[Load], fits: Callable[[float], bool] = lambda _: True) -> None:
        """`fits` says whether there is time for a step of so many seconds."""
        for load in loads:
            if not any((step.load, step.role) == (load, "listed") for step in self.steps):
                lifetime_s = self._lifetime_s(load)
                schedule = self.workload.windows.listed(self.workload.schedule(load, self.seed), lifetime_s)
                if not fits((schedule.seconds or self.workload.whole_s(load)) + 2 * lifetime_s):
                    return
                if self.workload.starts_warm:
                    self._scout_for(load.level)
                    schedule = self._started_warm(schedule, load.level, self.workload.most_open)
                self._run(load, "listed", schedule)
            so_far = [step for step in curve(self.steps) if not load < step.load]
            if self.workload.climbs and is_saturated(so_far):
                return
            if self.workload.record.searched and _is_hopeless(so_far):
                return

    def _around_the_peak(self) -> list[Load]:
        """The first launch drew the curve. Later ones need only its top, and the load below to see it level off."""
        loads = self.workload.loads
        if not (first := curve(self.earlier[0]) if self.earlier else []):
            return loads
        return loads[max(loads.index(max(first, key=throughput).load) - 1, 0) :]

    def _search_users(self, role: Role) -> None:
        roles = roles_beside(role)
        knees, is_rough = self._knees(roles), role == "scout" and self.workload.windows.is_tight
        window = self.workload.windows.of_scout if is_rough else self.workload.windows.of_users
        search = Search(
            role=role,
            is_rough=is_rough,
            whole_numbers=True,
            start=geometric_mean(knees) if knees else self._first_users(),
            stride=self._stride(roles) if knees else None,
            floor=1,
            ceiling=self.workload.most_open,
            most_open=limits.STREAMS + 1,
            guide=guide_of(curve(steps, roles) for steps in self.earlier),
            min_requests=self.workload.windows.wanted_requests,
        )
        while users := search.next_level(self.steps):
            load = Load(concurrency=users)
            schedule = self.workload.schedule(load, self.seed)
            self._run(load, role, window(schedule, self._lifetime_s(load)))

    def _search_rates(self, role: Role) -> None:
        roles, workload = roles_beside(role), self.workload
        closed = self._closed_knee()
        served = closed and closed.read(lambda step: step.served_per_s)
        if not (closed and served and (closed.slope or passes(closed.step))):
            if role == "search" and not curve(self.steps):  # Not even one user passed. One step puts that on the curve.
                self._run_rate(min(served or math.inf, workload.levels[0]), role, 1)
            return
        is_random = role == "bill" or not workload.record.has_even_arrivals
        knees = self._knees(roles)
        start = geometric_mean(knees) if knees else served * _RANDOM_RATE
        search = Search(
            role=role,
            whole_numbers=False,
            start=start,
            stride=self._stride(roles),
            floor=min(start, served / 16),
            ceiling=limits.RATE,
            most_open=workload.demand.max_concurrency,
            min_requests=self.workload.windows.wanted_requests,
        )
        while rate := search.next_level(self.steps):
            self._run_rate(rate, role, closed.level, _RANDOM_CROWD if is_random else STRIDE)

    def _run_rate(self, rate: float, role: Role, users: float, share: float = 1) -> None:
        """It starts with at most a `share` of the `users` that met the targets in a closed loop."""
        load = Load(rate=float(f"{rate:.3g}"))
        schedule = self.workload.schedule(load, self.seed, for_bill=role == "bill")
        schedule = self._started_warm(schedule, rate, share * users)
        self._run(load, role, self.workload.windows.of_rate(schedule, self._lifetime_s(Load(concurrency=users))))

    def _search_shapes(self) -> None:
        """A trace, a ramp or a spike is run whole at each level."""
        workload, knees = self.workload, self._knees(ON_THE_CURVE)
        search = Search(
            role="search",
            whole_numbers=False,
            start=geometric_mean(knees) if knees else workload.levels[-1],
            stride=self._stride(ON_THE_CURVE) if knees else None,
            floor=workload.levels[0] / (2 if workload.content.trace else 16),  # A slower trace takes longer.
            ceiling=min(workload.levels[-1] * 64, limits.RATE),
            most_open=workload.demand.max_concurrency,
        )
        while level := search.next_level(self.steps):
            load = Load.of(workload.load_kind, level)
            self._run(load, "search", workload.schedule(load, self.seed))

    def _scout_for(self, rate: float) -> None:
        """Run short closed loops until one is about as full as this rate will keep the engine, or it is saturated."""
        most = self.workload.most_open
        for _ in range(_MOST_SCOUTS):
            if not (crowds := self._crowds()):
                return
            scouts = curve(self._every_step, ["scout"])
            wanted = min(crowds.at_rate(rate, most) or most, 4 * crowds.measured[-1])
            known = [*crowds.measured, *(step.load.level for step in scouts)]
            if wanted <= _FEW_USERS or any(0.8 <= wanted / users <= 1.25 for users in known):
                return
            if scouts and wanted > scouts[-1].load.level and is_saturated(scouts):
                return
            load = Load(concurrency=round(wanted))
            self._run(
                load,
                "scout",
                self.workload.windows.of_scout(self.workload.schedule(load, self.seed), self._lifetime_s(load)),
            )

    def _started_warm(self, schedule: Schedule, rate: float, most: float) -> Schedule:
        if not (crowds := self._crowds()):
            return schedule
        users = min(crowds.at_rate(rate, max(2 * crowds.measured[-1], _FEW_USERS)) or crowds.saturating, most)
        return replace(schedule, warm_start=WarmStart(max(round(users), 1), crowds.lifetime_s(users)))

    def _first_users(self) -> float:
        """As many as a GPU usually takes, but no more than a slow engine could serve within a step."""
        workload = self.workload
        in_time = (self.workload.windows.longest_s * users / life_s for users, life_s in self.warm_up.items())
        listed = workload.users_within(workload.demand.top_concurrency) if workload.lists_users else math.inf
        return min(_FIRST_USERS, *in_time, listed)

    def _knees(self, roles: Sequence[Role]) -> list[float]:
        """The load at which each earlier launch was cheapest or, if none passed, the lowest that it tried."""
        curves = [found for steps in self.earlier if (found := curve(steps, roles))]
        guide = guide_of(curves)
        reached = ((steps, crossing(steps, guide)) for steps in curves)
        return [cheapest(steps, at).level if at else steps[0].load.level for steps, at in reached]

    def _stride(self, roles: Sequence[Role]) -> float:
        tops = (bracket(curve(steps, roles)).high for steps in self.earlier)
        return CLIFF_STRIDE if any(top and not few_errors(top) for top in tops) else STRIDE

    def _closed_knee(self) -> Crossing | None:
        """From the first launch with a closed loop. If no load passed there, its lightest."""
        for steps in (*self.earlier, self.steps):
            if closed := curve((step for step in steps if step.load.is_closed), [*ON_THE_CURVE, "scout"]):
                reached = crossing(closed, None)
                return cheapest(closed, reached) if reached else Crossing(closed[0])
        return None

    @property
    def _every_step(self) -> list[Step]:
        return [step for steps in (*self.earlier, self.steps) for step in steps]

    def _crowds(self) -> Crowds | None:
        crowds = Crowds(self.warm_up, self._every_step)
        return crowds if crowds.measured else None

    def _lifetime_s(self, load: Load) -> float:
        if not (crowds := self._crowds()):
            return 0.0
        users = load.level if load.is_closed else crowds.at_rate(load.level, self.workload.most_open)
        return crowds.lifetime_s(users or crowds.saturating)

    def _run(self, load: Load, role: Role, schedule: Schedule) -> None:
        self.steps.append(self.measure(load, role, schedule))


def _is_hopeless(steps: Sequence[Step]) -> bool:
    """No load has passed, and most requests missed at the last. A few slow ones at a light load may be chance."""
    if not steps or any(map(passes, steps)):
        return False
    last = steps[-1]
    return bool(last.targets and is_sure(last) and last.targets.good_requests < last.requests.ok / 2)
