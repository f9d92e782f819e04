"""Whether an engine stops work on a request whose client has gone.

One request runs to its end, to show how long that takes. Its twin is dropped early, and the engine is watched.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil
from msgspec.structs import replace

from deadheat.conformance.probe import STORY, Probe
from deadheat.conformance.results import Finding
from deadheat.engines.launch.running import RunningEngine

_AIM_S = 6
_SHORTEST_S = 0.5
_NOTICING_S = 0.75  # What an engine may take to notice, and we to see that it has.
_CHUNKS_BEFORE = 3
_CPU_WINDOW_S = 0.3
_BUSY_CORES = 0.1


def stops_when_dropped(probe: Probe) -> Finding:
    engine = probe.engine
    if not (watch := _watch(engine)):
        return Finding("cannot tell", "it has no gauge of running requests, and its process cannot be seen")
    sign, is_busy = watch
    tokens_per_s = probe.story.tokens / max(probe.story.span_s, 1e-3)
    room = min(probe.engine.context or 1024, 1024) * 3 // 4
    cap = min(max(round(_AIM_S * tokens_per_s), STORY.max_tokens), room)
    request = replace(STORY, max_tokens=cap, ignore_eos=engine.adapter.runs_to_the_cap(probe.api))
    whole = probe.ask(request)
    if len(whole.arrivals) <= _CHUNKS_BEFORE or whole.span_s < _SHORTEST_S:
        return Finding("cannot tell", "its longest reply was over too soon")
    if _seconds_until_idle(is_busy, 5) is None:
        return Finding("cannot tell", f"by {sign}, it is busy even with no request of ours")

    seen_busy = False

    def enough(chunks: int) -> bool:
        nonlocal seen_busy
        seen_busy = chunks >= _CHUNKS_BEFORE and time.monotonic() < give_up_at and is_busy()
        return seen_busy or time.monotonic() >= give_up_at

    give_up_at = time.monotonic() + whole.arrivals[0] - whole.sent_at + whole.span_s / 2
    dropped = probe.ask(request, enough)
    if not seen_busy:
        return Finding("cannot tell", f"{sign} did not show the request")
    left_s = dropped.arrivals[0] + whole.span_s - time.monotonic()
    took_s = _seconds_until_idle(is_busy, 2 * whole.span_s)
    if took_s is None:
        return Finding("cannot tell", f"by {sign}, it never came to rest")
    seen = f"by {sign}, it was idle {took_s:.1f} s after a hang-up with {left_s:.1f} s of work left"
    if took_s < left_s / 2:
        return Finding("yes", seen)
    return Finding("no" if took_s > max(left_s * 3 / 4, _NOTICING_S) else "cannot tell", seen)


def _watch(engine: RunningEngine) -> tuple[str, Callable[[], bool]] | None:
    if engine.open_requests() is not None:
        return "its gauges", lambda: engine.open_requests() != 0
    if pid := engine.root_pid:
        return "its CPU time", lambda: _cores_used(pid) > _BUSY_CORES
    return None


def _seconds_until_idle(is_busy: Callable[[], bool], timeout_s: float) -> float | None:
    start = time.monotonic()
    while (waited_s := time.monotonic() - start) < timeout_s:
        if not is_busy():
            return waited_s
        time.sleep(0.05)
    return None


def _cores_used(pid: int) -> float:
    def cpu_s() -> float:
        total = 0.0
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            total = sum(sum(process.cpu_times()[:2]) for process in (root, *root.children(recursive=True)))
        return total

    before = cpu_s()
    time.sleep(_CPU_WINDOW_S)
    return (cpu_s() - before) / _CPU_WINDOW_S
