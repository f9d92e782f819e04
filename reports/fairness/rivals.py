"""Who is compared with whom, and by what."""

import itertools
import math
from collections.abc import Sequence

from deadheat.reports.store.run import Entrant, Workload
from deadheat.reports.store.verdicts import MetricName

_SMALL_SWEEP = 6
"""Up to so many entrants, every pair is compared. More pairs would widen every interval, and bury the reader."""


def baseline(entrants: Sequence[Entrant]) -> Entrant | None:
    """In a race with a sweep, the one that every other is compared with: the first in the plan."""
    return entrants[0] if any(entrant.swept for entrant in entrants) else None


def sole_rival(entrants: Sequence[Entrant], *, dealt: bool = False) -> Entrant | None:
    """The baseline, if the others meet nobody else. Cells `dealt` over a cluster share a machine with it alone."""
    return baseline(entrants) if dealt or len(entrants) > _SMALL_SWEEP else None


def rivals(entrants: Sequence[Entrant], *, dealt: bool = False) -> list[tuple[str, str]]:
    """The pairs that get a verdict."""
    names = [entrant.id for entrant in entrants]
    if sole_rival(entrants, dealt=dealt):
        return [(names[0], other) for other in names[1:]]
    return [*itertools.combinations(names, 2)]


def count_alike(first: Entrant, second: Entrant) -> bool:
    """Whether one prompt should be as many tokens to both. A sweep's models each have their tokenizer and template."""
    return first.model == second.model or "model" not in first.swept | second.swept


def work_pairs(entrants: Sequence[Entrant]) -> list[tuple[str, str]]:
    """Those whose work and answers are compared: the rivals, and each swept entrant with the first of its model."""
    firsts: dict[tuple[str, str | None], str] = {}
    peers = [(firsts.setdefault((e.sweep, e.model), e.id), e.id) for e in entrants if e.sweep]
    return [(first, second) for first, second in dict.fromkeys([*rivals(entrants), *peers]) if first != second]


def primary_metric(entrants: Sequence[Entrant], workload: Workload) -> MetricName:
    """Cost where prices differ. Otherwise throughput ranks them the same, and needs no price."""
    if ranks_by_cost(entrants):
        return workload.yardstick.cost
    return "tokens_per_hour" if _by_server(entrants) else "tokens_per_gpu_hour"


def ranks_by_cost(entrants: Sequence[Entrant]) -> bool:
    if any(entrant.is_hosted for entrant in entrants):  # Its throughput says nothing of its price.
        return True
    by_server = _by_server(entrants)
    prices = [(entrant.price_per_hour or 0) / (1 if by_server else entrant.gpu_count or 1) for entrant in entrants]
    cpu_meets_gpu = not by_server and not all(entrant.gpu_count for entrant in entrants)
    return all(prices) and (cpu_meets_gpu or not math.isclose(min(prices), max(prices)))


def _by_server(entrants: Sequence[Entrant]) -> bool:
    return not any(entrant.gpu_count for entrant in entrants) or any(entrant.gpu_count_assumed for entrant in entrants)
