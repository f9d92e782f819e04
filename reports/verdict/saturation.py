"""Whether more load would have brought more throughput."""

import math
from collections.abc import Sequence

from deadheat.reports.steps.bracket import fell_behind, few_errors, throughput
from deadheat.reports.store.summary import Step

_LEAST_GAIN = 1.05  # for each doubling of the load
_QUEUED_SHARE = 1 / 3


def is_saturated(steps: Sequence[Step]) -> bool:
    """Of a curve: whether errors or a queue had taken over at its top, or throughput had stopped rising."""
    top = steps[-1]
    if not top.load.is_closed:
        return any(not few_errors(step) or fell_behind(step) for step in steps)
    return bool(top.requests.failed and not few_errors(top)) or _stopped_rising(steps) or _is_queued(top, steps[0])


def _stopped_rising(steps: Sequence[Step]) -> bool:
    *lower, top = steps
    if not (trusted := [step for step in lower if "short_window" not in step.flags and throughput(step)]):
        return False
    best = max(trusted, key=throughput)
    doublings = math.log2(top.load.level / best.load.level)
    return throughput(top) < throughput(best) * math.pow(_LEAST_GAIN, doublings)


def _is_queued(top: Step, lightest: Step) -> bool:
    """An engine with 32 slots can double its throughput from 16 users to 64, and still have nothing more to give."""
    if not top.yardstick.streams:  # Its queue is of inputs, and a wait in it cannot be told from the work.
        return False
    if top.server and top.server.waiting_mean is not None:
        return top.server.waiting_mean >= _QUEUED_SHARE * top.load.level
    if not (top.ttft_ms.mean and lightest.ttft_ms.mean and top.e2e_ms.mean and top.tpot_ms.mean):
        return False
    # A fuller batch slows the first token as it does the others. Only what is beyond that is spent in a queue.
    slowed_by = max(top.tpot_ms.mean / (lightest.tpot_ms.mean or math.inf), 1)
    return top.ttft_ms.mean - slowed_by * lightest.ttft_ms.mean >= _QUEUED_SHARE * top.e2e_ms.mean
