"""When the work was done, for replies that are not streamed and so have no chunks to tell."""

import dataclasses

import numpy as np

from deadheat.reports.steps.observations import Observations
from deadheat.reports.store.run import StepRecord


def as_whole_replies(seen: Observations, record: StepRecord, count: str) -> Observations:
    """With the share of each request's `count` that belongs to the window, and the times at which replies came."""
    assert record.window_ns
    (opens, closes), requests = record.window_ns, seen.requests.copy()
    ok, end = requests["ok"], requests["end_ns"]
    share = np.ones(len(requests))
    if record.timed and record.load.is_closed and ok.any():
        # A batch ends many requests at once, so a count of ends would depend on where the window's edges fell.
        # Each is spread over the time before its end. That time is the same for all, so the two edges cancel.
        life_ns = max(float(np.median((end - requests["start_ns"])[ok])), 1)
        share = (np.clip(end, opens, closes) - np.clip(end - life_ns, opens, closes)) / life_ns
    elif record.timed:
        share *= (end >= opens) & (end < closes)
    requests["tokens_in_window"] = np.where(ok, np.nan_to_num(requests[count]) * share, 0)
    return dataclasses.replace(seen, requests=requests, heard_ms=np.unique(end[ok] // 1_000_000))
