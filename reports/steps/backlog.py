"""Whether requests piled up while a step's rate was on."""

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.steps.observations import RequestArray
from deadheat.reports.store.run import StepRecord, Workload

_OVERLOAD = 0.03
_SERVED_BY_CHANCE = 0.9


def backlog_grew(requests: RequestArray, record: StepRecord, workload: Workload, served_per_s: float | None) -> bool:
    """An engine that queues shows it in TTFT. One that admits everything shows it in open requests."""
    assert record.window_ns
    if record.warm_users and (record.role == "bill" or not workload.has_even_arrivals):
        # Near capacity, random arrivals swell a full engine's crowd for a minute at a time.
        is_by_chance = (served_per_s or 0) >= _SERVED_BY_CHANCE * record.load.level
        if is_by_chance:
            return False
    waits_grew = _waits_grew(requests[requests["ok"] & requests["in_window"]], workload.yardstick.wait.field)
    return waits_grew or (record.timed and _crowd_grew(requests, record.window_ns))


def _waits_grew(ok: RequestArray, wait: str) -> bool:
    """A rate 3% over what the engine can serve adds 3% of the time that passes to each wait."""
    ok = ok[~np.isnan(ok[wait])]
    if len(ok) < 15:
        return False
    first, _, last = np.array_split(ok[np.argsort(ok["start_ns"])], 3)
    before, after = np.median(first[wait]), np.median(last[wait])
    passed_ms = (np.median(last["start_ns"]) - np.median(first["start_ns"])) / 1e6
    return bool(after - before > max(_OVERLOAD * passed_ms, before / 2))


def _crowd_grew(requests: RequestArray, window_ns: tuple[int, int]) -> bool:
    """The first third is left out, as the number of open requests may still be settling."""
    edges = np.linspace(*window_ns, 4)

    def by_then(times_ns: NDArray[np.int64]) -> NDArray[np.float64]:
        """How many of these had happened, on average over the second third and over the last."""
        shares = np.clip((edges[2:, None] - times_ns) / (edges[1] - edges[0]), 0, 1)
        return np.asarray(shares.sum(axis=1))

    begun, in_a_third = by_then(requests["start_ns"]), requests["in_window"].sum() / 3
    earlier, later = begun - by_then(requests["end_ns"])
    # Random arrivals come in runs, and a late run swells the crowd of an engine that is keeping up.
    late_run = max(begun[1] - begun[0] - in_a_third, 0)
    return bool(later - earlier - late_run > _OVERLOAD * in_a_third + 2 * np.sqrt(earlier + later))
