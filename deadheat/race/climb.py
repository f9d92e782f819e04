"""When a workload with `shape = "auto"` has climbed far enough."""

from collections.abc import Sequence

from reports.summary import Step

_LEAST_GAIN = 1.05
_MOST_ERRORS = 0.1


def has_topped_out(steps: Sequence[Step]) -> bool:
    """Errors have taken over, or twice the load brought under 5% more throughput."""
    *earlier, last = steps
    if last.requests.failed > _MOST_ERRORS * last.requests.sent:
        return True
    trusted = [step.output_tokens_per_s or 0 for step in earlier if "short_window" not in step.flags]
    return bool(trusted) and (last.output_tokens_per_s or 0) < _LEAST_GAIN * max(trusted)
