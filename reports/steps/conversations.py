"""The time of each whole conversation, from the rows of its requests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deadheat.reports.store.summary import Requests

_Requests = NDArray[np.void]


def conversation_ms(requests: _Requests, index: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each request, the time of its conversation, or NaN if it stands alone.

    It is infinite if any request failed, was cancelled or was never sent. Leaving those out would leave the quick ones.
    """
    times = np.full(len(requests), np.nan)
    belongs = requests["conversation_requests"] > 1
    if not belongs.any():
        return times
    own = requests[belongs]
    numbers, which = np.unique(index[belongs], return_inverse=True)
    began, ended = np.full(len(numbers), np.inf), np.full(len(numbers), -np.inf)
    np.minimum.at(began, which, own["start_ns"])
    np.maximum.at(ended, which, own["end_ns"])
    is_whole = np.bincount(which, own["ok"])[which] == own["conversation_requests"]
    times[belongs] = np.where(is_whole, (ended - began)[which] / 1e6, np.inf)
    return times


def _openers(requests: _Requests) -> NDArray[np.bool_]:
    return np.asarray(requests["in_window"] & (requests["turn"] == 0) & ~np.isnan(requests["conversation_ms"]))


def begun_in_window(requests: _Requests) -> NDArray[Any]:
    """One time for each conversation that began in the window."""
    return np.asarray(requests["conversation_ms"][_openers(requests)])


def count_conversations(requests: _Requests, index: NDArray[np.int64]) -> Requests | None:
    """How those that began in the window ended. None if the step has no conversations."""
    if np.isnan(requests["conversation_ms"]).all():
        return None
    times = begun_in_window(requests)
    ok = int(np.isfinite(times).sum())
    failed = int(np.isin(index[_openers(requests)], index[requests["failed"]]).sum())
    return Requests(sent=len(times), ok=ok, failed=failed, cancelled=len(times) - ok - failed)
