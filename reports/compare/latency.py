"""Whether a latency rose past its limit, beyond noise."""

from collections.abc import Iterator, Sequence

from deadheat.reports.compare.limits import LatencyLimit
from deadheat.reports.compare.movement import Movement
from deadheat.reports.compare.samples import CAPACITY, Samples
from deadheat.reports.compare.values import Comparison, Shift
from deadheat.reports.metrics import LATENCIES
from deadheat.reports.steps.bracket import few_errors
from deadheat.reports.store.reasons import Reason
from deadheat.reports.verdict.faults import obstacle

_DOUBLED = 2
_STEEPEST = 10  # In a queue that is 90% busy, 1% more load makes the wait 10% longer.
_JITTER_OF_A_PACE_MS = 0.2  # A rise this small may be the network's or the scheduler's.
_JITTER_OF_A_WAIT_MS = 2.0


def judge_latencies(
    found: Comparison, subject: Shift, every: Sequence[Samples], limits: Sequence[LatencyLimit], comparisons: int
) -> None:
    """Adds to `found` the latencies of the subject's entrant and workload. The whole gate makes `comparisons`."""
    for samples in every:
        if _newly_fails(samples):
            found.latency.append(_blank(subject, "errors", samples.where).ends("unknown", Reason("new_errors")))
    for limit in limits:
        shifts = [_judge(subject, samples, limit, comparisons) for samples in every]
        if not shifts:
            shifts = [(_blank(subject, limit.metric, "any load").ends("unknown", Reason("no_shared_load")), False)]
        is_owed = limit.asked and not any(decides for _, decides in shifts)
        for shift, decides in shifts:
            if decides or is_owed:
                found.latency.append(shift)
            else:
                found.not_gated.append(shift)


def describe_loads(
    subject: Shift, every: Sequence[Samples], limits: Sequence[LatencyLimit], comparisons: int, margin: float
) -> Iterator[Shift]:
    """The figures at listed loads that moved beyond noise and the margin, either way."""
    for samples in every:
        for metric in (*(limit.metric for limit in limits), samples.old.workload.yardstick.rate):
            if samples.where == CAPACITY or not (moved := Movement.of(samples, metric)):
                continue
            shift = moved.describe(_blank(subject, metric, samples.where), comparisons)
            sides = (samples.new, samples.old) if shift.outcome == "better" else (samples.old, samples.new)
            if shift.outcome in ("better", "worse") and abs(moved.ratio - 1) > margin and not obstacle(*sides):
                yield shift


def _judge(subject: Shift, samples: Samples, limit: LatencyLimit, comparisons: int) -> tuple[Shift, bool]:
    """Returns the shift, and whether it has a say in the gate's outcome."""
    shift = _blank(subject, limit.metric, samples.where)
    if any(step.backlog_grew for step in samples.old.deciding):  # Such a wait tells only how long the step was.
        return shift.ends("unknown", Reason("old_overloaded")), False
    if not (moved := Movement.of(samples, limit.metric)):
        return shift.ends("unknown", Reason("latency_not_measured")), False
    moved.describe(shift, comparisons)
    if samples.new_is_heavier:
        return shift.ends("unknown", Reason("other_loads")), False

    by_load = max(samples.load_ratio, 1) ** _STEEPEST  # The most that the loads' difference could explain.
    allowed = by_load * (1 + limit.rise)
    jitter_ms = _JITTER_OF_A_PACE_MS if LATENCIES[limit.latency].per_token else _JITTER_OF_A_WAIT_MS
    if moved.ratio > allowed and moved.rise > jitter_ms:
        if _is_proven(moved, limit, by_load, comparisons):
            if fault := obstacle(samples.old, samples.new):
                return shift.ends("unknown", fault), True
            if not moved.is_surely_above(by_load, comparisons):
                shift.interval = moved.interval(1)
            shift.outcome = "regression"
            return shift, True
        if _is_suspect(moved, samples, limit, by_load):
            doubt = Reason("rise_not_proven" if moved.is_repeated else "rise_seen_once", {"limit": limit.rise})
            return shift.ends("unknown", obstacle(samples.old, samples.new) or doubt), True
    if not moved.is_repeated:
        return shift.ends("unknown", Reason("measured_once")), False
    if samples.new_is_lighter:
        return shift.ends("unknown", Reason("other_loads")), False
    if fault := obstacle(samples.new, samples.old):
        return shift.ends("unknown", fault), False
    return shift, True


def _is_proven(moved: Movement, limit: LatencyLimit, by_load: float, comparisons: int) -> bool:
    """Noise hardly ever doubles a median in every round, so that needs no correction for the other comparisons."""
    doubled = limit.percentile == "p50" and moved.least_ratio > by_load * _DOUBLED
    return moved.is_surely_above(by_load, 1 if doubled else comparisons)


def _is_suspect(moved: Movement, samples: Samples, limit: LatencyLimit, by_load: float) -> bool:
    """Too marked a rise to pass. A tail is noisier than a median, so it takes more to suspect one."""
    doubled = moved.ratio > by_load * _DOUBLED
    in_every_round = moved.is_repeated and moved.least_ratio > by_load * (1 + limit.rise)
    if limit.percentile == "p50":
        return doubled or in_every_round
    steps = (*samples.old.deciding, *samples.new.deciding)
    if not moved.is_repeated or any(limit.percentile in step.unsure_percentiles for step in steps):
        return False
    return doubled or (in_every_round and moved.is_surely_above(by_load, 1))


def _newly_fails(samples: Samples) -> bool:
    return all(map(few_errors, samples.old.deciding)) and not any(map(few_errors, samples.new.deciding))


def _blank(subject: Shift, metric: str, where: str) -> Shift:
    return Shift(workload=subject.workload, entrant=subject.entrant, metric=metric, where=where)
