"""Landmarks on the curves of latency and throughput against load."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median, median_low

from deadheat.reports.steps.bracket import fell_behind, few_errors, keeps_up, requests_served_per_s
from deadheat.reports.store.summary import Step
from deadheat.reports.units import Load


def knee(curve: Sequence[Step]) -> float | None:
    """The load with the most throughput for its latency. None if that was still rising at the top step."""
    power = {
        step.load.level: step.tokens_per_s / step.e2e_ms.mean
        for step in curve
        if step.tokens_per_s and step.e2e_ms.mean and few_errors(step)
    }
    best = max(power, key=power.__getitem__, default=None)
    return best if best and best < curve[-1].load.level else None


def queues_from(curve: Sequence[Step]) -> float | None:
    """The first load with a growing backlog, or with a request always waiting and thrice the lightest wait."""
    waits = [(step, wait_ms) for step in curve if (wait_ms := step.yardstick.wait.at("p50").read(step))]
    for step, wait_ms in waits:
        waiting = (step.requests_per_s or 0) * (wait_ms - waits[0][1]) / 1e3
        if fell_behind(step) or (wait_ms > 3 * waits[0][1] and waiting >= 1):
            return step.load.level
    return None


def sustained(curve: Sequence[Step]) -> float | None:
    """The most requests a second that it kept up with, whatever their latency."""
    steady = (step for step in curve if keeps_up(step) and not fell_behind(step) and "short_window" not in step.flags)
    return max((requests_served_per_s(step) or 0 for step in steady), default=None)


def in_most_rounds(values: Sequence[float | None]) -> float | None:
    found = [value for value in values if value is not None]
    return median_low(found) if len(found) > len(values) / 2 else None


def crossover(first: Iterable[Step], second: Iterable[Step], margin: float) -> tuple[str, str, Load] | None:
    """Who answers sooner at low load, who at high load, and where they cross. Each lead must hold in every round."""
    theirs = {(step.round, step.load.level): step for step in second if few_errors(step)}
    leads = defaultdict(list)
    for key, step in {(step.round, step.load.level): step for step in first}.items():  # A rerun is not another round.
        other = theirs.get(key)
        if other and few_errors(step) and step.e2e_ms.mean and other.e2e_ms.mean:
            leads[step.load.level].append(math.log(other.e2e_ms.mean / step.e2e_ms.mean))
            names, kind = (step.entrant, other.entrant), step.load.kind
    clear = [
        (load, fmean(logs))
        for load, logs in sorted(leads.items())
        if len(logs) > 1 and min(logs) * max(logs) > 0 and abs(median(logs)) > math.log1p(margin)
    ]
    if not clear or clear[0][1] * clear[-1][1] > 0:
        return None
    (below, before), (above, after) = next(pair for pair in itertools.pairwise(clear) if pair[0][1] * pair[1][1] < 0)
    crossing = below * (above / below) ** (before / (before - after))
    early, late = names if before > 0 else names[::-1]
    return early, late, Load.of(kind, float(f"{crossing:.2g}"))
