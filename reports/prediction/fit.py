"""An engine's costs, from the equations of its steps."""

from collections.abc import Sequence

import numpy as np

from deadheat.reports.metrics import Array
from deadheat.reports.prediction.samples import WORK, Sample
from deadheat.reports.store.timing import Costs

# Where the steps cannot tell two costs apart, these are the ones to do without: to explain all of a step's time by
# one of them counts as an error of this size.
_RELUCTANCE = {"context_token_ms": 0.03, "prompt_ms": 0.03, "request_ms": 0.03}
_PASSES = 3
_LEAST_MS = 1e-6


def fit_costs(samples: Sequence[Sample], *, prefill_stalls: bool) -> Costs:
    """Least squares with no negative cost. Each step has the same weight, and within it each millisecond does."""
    from scipy.optimize import nnls  # Slow to import, and a race in progress never needs it.

    countable = [sample for sample in samples if not sample.has_pauses] or samples
    lone = [sample.lone_prefills.copy() for sample in samples]
    for rows in lone if prefill_stalls else []:
        rows[:, WORK.index("iteration_ms")] = 0
    blocks = [rows for rows in (*(sample.stretches for sample in countable), *lone) if len(rows)]
    work, took_ms = np.concatenate(blocks)[:, :-1], np.concatenate(blocks)[:, -1]
    block_ms = np.concatenate([np.full(len(rows), rows[:, -1].sum()) for rows in blocks])
    scale = (work / block_ms[:, None]).sum(axis=0) / len(blocks)
    scale[scale == 0] = 1
    reluctance = np.diag([_RELUCTANCE.get(name, 0) for name in WORK])

    expected_ms: Array = took_ms
    for _ in range(_PASSES):  # Weighed by the times that they took, the quick stretches would count for too much.
        weights = (expected_ms * block_ms * len(blocks)) ** -0.5
        sides = np.vstack([work / scale * weights[:, None], reluctance])
        found = nnls(sides, np.append(took_ms * weights, np.zeros(len(WORK))))[0] / scale
        expected_ms = np.maximum(work @ found, took_ms / 10)
    costs = {name: round(float(f"{ms:.4g}"), 9) for name, ms in zip(WORK, found, strict=True)}
    costs["iteration_ms"] = max(costs["iteration_ms"], _LEAST_MS)
    return Costs(**costs, prefill_stalls=prefill_stalls)  # type: ignore[arg-type]
