"""How long a race will take: a guess at first, corrected by each launch that ends."""

import time

from deadheat.plan.workload import DEFAULT_SECONDS
from deadheat.race.entrants import PreparedEntrant
from deadheat.race.lineup import Lineup
from deadheat.race.workloads import GUESSED_TOKEN_S, PreparedWorkload
from reports.load import Load

_STARTUP_S = 90
_SEARCH_STEPS = 4


def guess_step(workload: PreparedWorkload, load: Load) -> tuple[float, float]:
    """Its seconds, and its requests."""
    plan, content, (level,) = workload.plan, workload.content, load.values()
    lifetime_s = content.mean_output * GUESSED_TOKEN_S
    if content.trace:
        return content.trace_s / level + lifetime_s, 0
    per_second = level if "rate" in load else level / lifetime_s
    if plan.requests:
        return max(plan.requests / per_second, lifetime_s), plan.requests
    seconds = (plan.seconds or DEFAULT_SECONDS) + 2 * lifetime_s  # The ramp and the tail.
    return seconds, seconds * per_second


def guess_launch_s(lineup: Lineup, entrant: PreparedEntrant) -> float:
    total_s = _guess_startup_s(entrant, lineup.bare)
    for workload in lineup.workloads:
        steps_s = [guess_step(workload, load)[0] for load in workload.loads]
        total_s += sum(steps_s) + workload.record.searched * _SEARCH_STEPS * steps_s[-1]
    for task in lineup.tasks:  # Most answers end well before their cap.
        total_s += task.requests / task.plan.concurrency * task.output_tokens / 2 * GUESSED_TOKEN_S
    return total_s


def _guess_startup_s(entrant: PreparedEntrant, bare: bool) -> float:
    spec = entrant.spec
    if not spec.endpoint:
        return _STARTUP_S * len(entrant.replicas)  # They start one after another.
    return spec.cold_after_s + _STARTUP_S if spec.cold_after_s and not bare else 0


class Countdown:
    def __init__(self, lineup: Lineup, launches: list[PreparedEntrant]) -> None:
        self._expected_s = {entrant.spec.id: guess_launch_s(lineup, entrant) for entrant in lineup.entrants}
        self._guessed_s = dict(self._expected_s)
        self._to_go = [entrant.spec.id for entrant in launches]
        self._timed: set[str] = set()
        self._began = time.monotonic()

    def launch_ended(self, ran: bool) -> None:
        entrant, took_s = self._to_go.pop(0), time.monotonic() - self._began
        self._began = time.monotonic()
        self._expected_s[entrant] = took_s
        self._timed.add(entrant)
        if ran:
            for other in self._guessed_s.keys() - self._timed:
                self._expected_s[other] = self._guessed_s[other] * took_s / self._guessed_s[entrant]

    def left_s(self) -> float:
        return sum(self._expected_s[entrant] for entrant in self._to_go)
