"""How long a race will take, and what a budget can hope for. All of it is a guess until a launch has ended."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from deadheat.prepare.entrants import PreparedEntrant
from deadheat.prepare.prepared_race import PreparedRace
from deadheat.prepare.timing import LONGEST_WINDOW_S
from deadheat.prepare.workloads import PreparedWorkload
from deadheat.reports.fairness.rivals import rivals
from deadheat.reports.intervals import LAUNCH_SPREAD, findable_lead
from deadheat.reports.units import Load

LAUNCHES_FOR_A_BILL = 2
FEWEST_ROUNDS = 2
"""A budget allows so many whatever they cost, as one round gives no interval."""
_STARTUP_S = 90
_SCOUTING_STEPS, _LATER_STEPS, _RATE_STEPS = 4, 1.3, 2.3
_CLIMBS_TO = 512
_CAPACITY_FOR_SPEED = 1.2  # At a fixed target, capacity moves by more than speed does.


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Seconds are for all entrants together."""

    starting_s: float
    """In each round."""
    first_round_s: float
    later_round_s: float
    """Measuring, as is the first's."""
    bill_s: float
    """In all."""
    timing_s: float
    curves_s: float
    rounds: int
    lead: float | None
    """The smallest that so many rounds would find four times in five. None if there is no rival, or one round."""

    @property
    def total_s(self) -> float:
        measuring_s = self.first_round_s + (self.rounds - 1) * self.later_round_s + self.bill_s + self.timing_s
        return self.rounds * self.starting_s + measuring_s


def forecast(prepared: PreparedRace) -> Forecast:
    rules, entrants = prepared.rules, len(prepared.entrants)
    starting_s = sum(_guess_startup_s(entrant, prepared.rules.bare) for entrant in prepared.entrants)
    first_s, later_s = (entrants * _guess_measuring_s(prepared, first) for first in (True, False))
    billed = (workload for workload in prepared.workloads if workload.needs_bill_steps)
    bill_s = entrants * LAUNCHES_FOR_A_BILL * sum(_RATE_STEPS * _guess_rate_step_s(prepared, w) for w in billed)
    rounds, timing_s = rules.rounds, 0.0
    if rules.budget_s:
        spare_s = rules.budget_s - FEWEST_ROUNDS * (starting_s + first_s) - bill_s
        timing_s = min(_guess_timing_s(prepared), max(spare_s, 0))
        fitting = 1 + (rules.budget_s - starting_s - first_s - bill_s - timing_s) // (starting_s + later_s)
        rounds = int(min(max(fitting, FEWEST_ROUNDS), rules.most_rounds or math.inf))
    searched = (workload for workload in prepared.workloads if workload.record.searched)
    return Forecast(
        starting_s=starting_s,
        first_round_s=first_s,
        later_round_s=later_s,
        bill_s=bill_s,
        timing_s=timing_s,
        curves_s=entrants * sum(_guess_listed_s(prepared, workload) for workload in searched),
        rounds=rounds,
        lead=_findable_lead(prepared, rounds),
    )


def guess_step(prepared: PreparedRace, workload: PreparedWorkload, load: Load) -> tuple[float, float]:
    """The seconds and the requests of a listed step."""
    content, lifetime_s = workload.content, _guess_lifetime_s(prepared, workload)
    if content.trace:
        return content.trace_s / load.level + lifetime_s, 0
    per_second = load.level / lifetime_s if load.is_closed else load.level
    if requests := workload.schedule(load, "").requests:
        return max(requests / per_second, lifetime_s), requests
    seconds = workload.whole_s(load) + 2 * lifetime_s  # The ramp and the tail.
    return seconds, seconds * per_second


def _guess_measuring_s(prepared: PreparedRace, first: bool) -> float:
    total_s = 0.0
    for workload in prepared.workloads:
        if not (workload.record.searched and prepared.rules.budget_s):
            total_s += _guess_listed_s(prepared, workload)
        if workload.record.searched:
            total_s += _guess_search_s(prepared, workload, first)
    for task in prepared.tasks:  # Most answers end well before their cap.
        total_s += task.requests / task.plan.concurrency * task.output_tokens / 2 * prepared.guessed_token_s
    return total_s


def _guess_timing_s(prepared: PreparedRace) -> float:
    if not (timing := prepared.timing):
        return 0.0
    lives_s = (step.output_tokens * prepared.guessed_token_s for step in (*timing.steps, timing.alone))
    each_s = sum(2 * life_s + max(min(4 * life_s, LONGEST_WINDOW_S), life_s) for life_s in lives_s)
    return min(len(timing.entrants) * each_s, timing.most_s)


def _guess_listed_s(prepared: PreparedRace, workload: PreparedWorkload) -> float:
    loads = (load for load in workload.loads if not workload.climbs or load.level <= _CLIMBS_TO)
    return sum(guess_step(prepared, workload, load)[0] for load in loads)


def _guess_search_s(prepared: PreparedRace, workload: PreparedWorkload, first: bool) -> float:
    if workload.load_kind != "concurrency" and not workload.starts_warm:
        return (_SCOUTING_STEPS if first else _RATE_STEPS) * guess_step(prepared, workload, workload.loads[-1])[0]
    lifetime_s, schedule = _guess_lifetime_s(prepared, workload), workload.schedule(Load(concurrency=1), "")
    step_s = (workload.windows.of_users(schedule, lifetime_s).seconds or 0) + 2 * lifetime_s
    if workload.starts_warm:
        return (_SCOUTING_STEPS * step_s if first else 0) + _RATE_STEPS * _guess_rate_step_s(prepared, workload)
    return (_SCOUTING_STEPS if first else _LATER_STEPS) * step_s


def _guess_rate_step_s(prepared: PreparedRace, workload: PreparedWorkload) -> float:
    lifetime_s, schedule = _guess_lifetime_s(prepared, workload), workload.schedule(Load(rate=1), "")
    return (workload.windows.of_rate(schedule, lifetime_s).seconds or 0) + 2 * lifetime_s


def _guess_lifetime_s(prepared: PreparedRace, workload: PreparedWorkload) -> float:
    return workload.passes * prepared.guessed_token_s


def _guess_startup_s(entrant: PreparedEntrant, bare: bool) -> float:
    spec = entrant.spec
    if not spec.endpoint:
        return _STARTUP_S * len(entrant.replicas)  # They start one after another.
    return spec.cold_after_s + _STARTUP_S if spec.cold_after_s and not bare else 0


def _findable_lead(prepared: PreparedRace, rounds: int) -> float | None:
    if rounds < 2 or not (pairs := len(rivals([entrant.record for entrant in prepared.entrants]))):
        return None
    leads = []
    for workload in (workload.record for workload in prepared.workloads):
        # What all rounds share is about as large as what the traffic adds to each.
        error = math.hypot(_CAPACITY_FOR_SPEED * LAUNCH_SPREAD, workload.shared_error) * math.sqrt(2 / rounds)
        freedom = (rounds - 1) * (2 if workload.interval == "welch" else 1)
        leads.append(math.expm1(findable_lead(error, freedom, pairs, workload.shared_error)))
    return max(leads)


class Countdown:
    """The guess for each entrant's launch, corrected by those that end."""

    def __init__(self, prepared: PreparedRace) -> None:
        measuring_s = _guess_measuring_s(prepared, first=False)
        self._guessed_s = {e.spec.id: _guess_startup_s(e, prepared.rules.bare) + measuring_s for e in prepared.entrants}
        self._expected_s = dict(self._guessed_s)
        self._timed: set[str] = set()

    def launch_ended(self, entrant: str, took_s: float, *, ran: bool) -> None:
        self._expected_s[entrant] = took_s
        self._timed.add(entrant)
        if ran:
            for other in self._guessed_s.keys() - self._timed:
                self._expected_s[other] = self._guessed_s[other] * took_s / self._guessed_s[entrant]

    def left_s(self, to_go: Iterable[str]) -> float:
        return sum(self._expected_s[entrant] for entrant in to_go)
