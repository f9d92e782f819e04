"""A step's samples, summarised over its window. deadheat.reports.store.readings defines each figure."""

from collections import Counter
from statistics import fmean
from typing import TypeVar

import numpy as np

from deadheat.engines.telemetry.vocabulary import GpuSample, HostSample, Sample, ServerSample, Telemetry
from deadheat.reports.steps.close_up import timeline
from deadheat.reports.steps.observations import RequestArray, known
from deadheat.reports.steps.series import Series, Window
from deadheat.reports.steps.speculation import speculation
from deadheat.reports.store.readings import GpuReadings, HostReadings, ServerReadings
from deadheat.reports.store.summary import Step

S = TypeVar("S", bound=Sample)
_J_PER_KWH = 3.6e6


def add_readings(step: Step, telemetry: Telemetry, requests: RequestArray, window: Window) -> None:
    step.server = _server(telemetry.server, requests, window)
    step.speculation = speculation(telemetry.server, requests, window)
    step.gpu = _gpu(telemetry.gpu, step, window)
    step.host = _host(telemetry.host, step, window)
    step.timeline = timeline(telemetry, requests, window)


def _server(samples: list[ServerSample], requests: RequestArray, window: Window) -> ServerReadings | None:
    if not samples:
        return None
    running, waiting, kv_cache = (
        Series.of(samples, name).within(window) for name in ("running", "waiting", "kv_cache")
    )
    hits, queries, preemptions, queue_s, queued = (
        Series.of_counter(samples, name).around(window)
        for name in ("prefix_hits", "prefix_queries", "preemptions", "queue_s", "queued")
    )
    readings = ServerReadings(
        samples=len(_within(samples, window)),
        running_mean=running.mean,
        running_max=running.max,
        running_at_max_share=float(np.mean(running.values >= 0.95 * running.max)) if running.max else None,
        waiting_mean=waiting.mean,
        waiting_max=waiting.max,
        kv_cache_mean=kv_cache.mean,
        kv_cache_max=kv_cache.max,
        prefix_hit_rate=_ratio(hits.growth, queries.growth),
        preemptions=None if preemptions.growth is None else round(preemptions.growth),
        queue_ms=_ratio(queue_s.growth, queued.growth, 1e3),
    )
    if readings.queue_ms is not None:
        readings.ttft_less_queue_ms = _rest_of_ttft(requests, queued, readings.queue_ms)
    return readings


def _rest_of_ttft(requests: RequestArray, queued: Series, queue_ms: float) -> float | None:
    """Engines count a wait when its request ends. Under a growing backlog, later requests have longer TTFTs."""
    ended = requests["ok"] & (requests["end_ns"] > queued.at_ns[0]) & (requests["end_ns"] <= queued.at_ns[-1])
    ttft_ms = known(requests["ttft_ms"][ended])
    return float(ttft_ms.mean() - queue_ms) if len(ttft_ms) and ttft_ms.mean() >= queue_ms else None


def _gpu(samples: list[GpuSample], step: Step, window: Window) -> GpuReadings | None:
    if not (inside := _within(samples, window)):
        return None
    power = Series.of_cards(samples, "power_w", sum)
    # A card without a counter may report a constant, and no working card uses nothing.
    power_w, source = Series.of_cards(samples, "energy_j", sum).rate(window), "counter"
    if not power_w:
        power_w, source = power.integral.rate(window), "power"
    tokens_per_s = step.tokens_per_s
    told = [[card.throttled for card in sample.cards if card.throttled is not None] for sample in inside]
    reasons = Counter(reason for cards in told for reason in set().union(*cards))
    strangers = Series.of(inside, "other_processes")
    return GpuReadings(
        utilization=Series.of_cards(inside, "utilization", fmean).mean,
        memory_share=Series.of_cards(inside, "memory_share", fmean).mean,
        power_w=power_w or power.within(window).mean,
        energy_j=power_w * (window[1] - window[0]) / 1e9 if power_w else None,
        energy_from=source if power_w else None,
        joules_per_token=_ratio(power_w or None, tokens_per_s),
        tokens_per_kwh=_ratio(tokens_per_s, power_w, _J_PER_KWH),
        sm_clock_mhz=Series.of_cards(inside, "sm_clock_mhz", fmean).mean,
        temperature_c=Series.of_cards(inside, "temperature_c", max).max,
        throttled={reason: count / sum(map(bool, told)) for reason, count in sorted(reasons.items())},
        other_processes=None if strangers.max is None else round(strangers.max),
        shared=None if strangers.max is None else float(np.mean(strangers.values > 0)),
    )


def _host(samples: list[HostSample], step: Step, window: Window) -> HostReadings | None:
    if not samples:
        return None
    at_ns = [sample.at_ns for sample in samples]
    pids = {pid for sample in samples for pid in sample.cpu_s}
    rates = [Series.from_pairs(zip(at_ns, _cpu_s(samples, pid), strict=True)).rate(window) for pid in pids]
    cores = [] if None in rates else [rate or 0.0 for rate in rates]
    return HostReadings(
        cpu_cores=sum(cores) if cores else None,
        busiest_process_cores=max(cores, default=None),
        cpu_ms_per_request=_ratio(sum(cores), step.requests_per_s, 1e3) if cores else None,
        memory_mib=Series.of(samples, "memory_mib").around(window).max,
        waiting_cores=Series.of(samples, "waited_s").rate(window),
    )


def _cpu_s(samples: list[HostSample], pid: int) -> list[float]:
    """A process has used nothing before it is born, and no more once it is gone."""
    return [float(used) for used in np.maximum.accumulate([sample.cpu_s.get(pid, 0.0) for sample in samples])]


def _within(samples: list[S], window: Window) -> list[S]:
    return [sample for sample in samples if window[0] <= sample.at_ns <= window[1]]


def _ratio(amount: float | None, per: float | None, scale: float = 1) -> float | None:
    return amount / per * scale if amount is not None and per else None
