"""A step's figures, each computed here and nowhere else. docs/method.md defines them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from deadheat.loadgen.common.request import APIS
from deadheat.reports.metrics import PERCENTILES, parse_targets
from deadheat.reports.steps.backlog import backlog_grew
from deadheat.reports.steps.bracket import requests_served_per_s
from deadheat.reports.steps.close_up import tails, waterfall
from deadheat.reports.steps.conversations import count_conversations
from deadheat.reports.steps.efficiency import efficiency
from deadheat.reports.steps.flags import flag_stalls, flags_for
from deadheat.reports.steps.observations import TURNS_PER_KEY, Observations, RequestArray, known
from deadheat.reports.steps.overload import refused_at_open, spike_readings
from deadheat.reports.steps.percentiles import describe, requests_needed
from deadheat.reports.steps.targets import judge, misses_a_figure, thresholds
from deadheat.reports.steps.whole_replies import as_whole_replies
from deadheat.reports.store.run import Entrant, StepRecord, Workload
from deadheat.reports.store.summary import Client, Part, Requests, Step, StepStatus


def blank_step(record: StepRecord, status: StepStatus) -> Step:
    """The step's place in the race, with no figures."""
    place = ("id", "launch", "entrant", "workload", "round", "load", "role")
    return Step(status=status, **{field: getattr(record, field) for field in place})


def summarize_step(record: StepRecord, seen: Observations, workload: Workload, entrant: Entrant) -> Step:
    step, yardstick = blank_step(record, record.status), workload.yardstick
    step.work = APIS[workload.api].work
    step.advice = [record.error, *record.advice] if record.error else record.advice
    if record.window_ns is None:
        return step
    window_s = step.window_s = (record.window_ns[1] - record.window_ns[0]) / 1e9
    if not yardstick.streams:
        seen = as_whole_replies(seen, record, yardstick.count)
    for kind, name, chosen in _parts(seen.requests, record):
        part = _measure(msgspec.structs.replace(step), seen.only(chosen), window_s, workload.batch)
        figures = {field: getattr(part, field) for field in Part.__struct_fields__ if hasattr(part, field)}
        if kind == "phase":
            figures[yardstick.rate] = figures["inputs_per_s"] = None
        if kind == "turn":
            del figures["conversation_ms"]
        step.parts = [*step.parts, Part(kind=kind, name=name, **figures)]
    if targets := parse_targets(workload.slo):
        step.targets = judge(seen, targets)
        if not misses_a_figure(seen, targets):
            step.goodput_per_s = _rate(step, step.targets.good_requests, window_s)
    step.spike = spike_readings(seen, record, targets)
    step.refused_at_open = refused_at_open(seen.requests, record.load.users * workload.fan_out)
    step.thresholds = thresholds(seen, workload.slo, yardstick)  # From here on, the gaps are out of order.
    step.tails, step.waterfall = tails(seen), waterfall(seen.requests)
    _measure(step, seen, window_s, workload.batch)
    step.conversations = count_conversations(seen.requests, seen.requests["key"] // TURNS_PER_KEY)
    step.served_per_s = _served_per_s(step, seen.requests)
    if not record.load.is_closed and not record.phases:
        step.backlog_grew = backlog_grew(seen.requests, record, workload, step.served_per_s)
    if step.tokens_per_s is not None:
        step.tokens_per_hour = step.tokens_per_s * 3600
        step.tokens_per_gpu_hour = step.tokens_per_hour / entrant.gpu_count if entrant.gpu_count else None
        step.efficiency = efficiency(seen.requests, record.window_ns, workload, entrant)
    step.client = _client(record, seen.requests)
    step.flags = flags_for(step, record, seen, workload, entrant)
    flag_stalls(step, record, seen, workload)
    return step


def _parts(requests: RequestArray, record: StepRecord) -> Iterator[tuple[str, str, NDArray[np.bool_]]]:
    """Requests are also reported by workload, by turn and by phase. Yields each part's kind, name and requests."""
    for name in sorted(set(requests["part"]) - {None}):
        yield "part", name, requests["part"] == name
    if requests["turn"].any():
        for turn in np.unique(requests["turn"]):
            yield "turn", str(turn + 1), requests["turn"] == turn
    for name, (from_s, to_s) in record.phases.items():
        yield "phase", name, (requests["start_ns"] >= from_s * 1e9) & (requests["start_ns"] < to_s * 1e9)


def _measure(step: Step, seen: Observations, window_s: float, batch: int | None) -> Step:
    """The figures that mean the same for a whole step and for a part of it. It reorders the gaps."""
    began = seen.requests[seen.requests["in_window"]]
    ok, failed = began[began["ok"]], began[began["failed"]]
    cancelled = len(began) - len(ok) - len(failed)
    step.requests = Requests(sent=len(began), ok=len(ok), failed=len(failed), cancelled=cancelled)
    step.errors, step.error_messages = dict(Counter(failed["error"]).most_common()), seen.messages
    for field, samples in seen.latencies().items():
        setattr(step, field, describe(samples))
    step.unsure_percentiles = [name for name, q in PERCENTILES.items() if len(ok) < requests_needed(q)]
    _count_tokens(step, ok)
    step.requests_per_s = _rate(step, len(ok), window_s)
    counts = seen.requests[step.yardstick.count][seen.requests["ok"]]  # A cancelled request has none.
    if step.status == "complete" and len(counts) and not np.isnan(counts).any():
        setattr(step, step.yardstick.rate, float(seen.requests["tokens_in_window"].sum()) / window_s)
    if batch and (served_per_s := requests_served_per_s(step)):
        step.inputs_per_s = batch * served_per_s
    return step


def _served_per_s(step: Step, requests: RequestArray) -> float | None:
    """Throughput over the tokens of a conversation, since those that began in the window include any backlog."""
    conversations = int((requests["ok"] & requests["in_window"] & (requests["turn"] == 0)).sum())
    if not (step.tokens_per_s and step.tokens and conversations):
        return None
    return step.tokens_per_s * conversations / step.tokens


def _rate(step: Step, requests: int, window_s: float) -> float | None:
    """A failed step may lack a lost worker's requests, and would pass for a lighter load."""
    return None if step.status == "failed" else requests / window_s


def _total(counts: NDArray[Any]) -> int | None:
    """None unless every request has its count: a partial sum would pass for a smaller one."""
    return None if not len(counts) or np.isnan(counts).any() else int(counts.sum())


def _count_tokens(step: Step, ok: RequestArray) -> None:
    step.prompt_tokens, step.prompt_tokens_sent = _total(ok["prompt_tokens"]), _total(ok["prompt_tokens_sent"])
    if step.yardstick.streams:
        step.output_tokens, step.output_tokens_asked = _total(ok["output_tokens"]), _total(ok["max_tokens"])
        is_undivided = np.isnan(ok["reasoning_tokens"])  # Its thought was opened and never closed.
        step.reasoning_tokens = _total(np.where(is_undivided, ok["output_tokens"], ok["reasoning_tokens"]).round())
    if step.prompt_tokens and not np.isnan(ok["cached_tokens"]).all():  # Some servers leave out a zero.
        step.cached_share = float(np.nansum(ok["cached_tokens"])) / step.prompt_tokens
    if step.output_tokens and (chunks := int(ok["chunks"].sum())):
        step.tokens_per_chunk = (step.output_tokens - float(ok["unseen_tokens"].sum())) / chunks


def _client(record: StepRecord, requests: RequestArray) -> Client:
    began = requests[requests["in_window"]]
    # In a closed loop a request's clock starts when it is written, so a late one is in no latency.
    lag_ms = 0 if record.load.is_closed else began["lag_ms"]
    return Client(
        workers=record.client.workers,
        cpu_share=record.client.cpu_share,
        peak_open=_peak_open(requests),
        clocks=record.client.clocks,
        merged_reads=int(began["merged_reads"].sum()),
        send_lag_ms=describe(known(began["lag_ms"])),
        added_delay_ms=describe(known(np.maximum(lag_ms, began["blind_ms"]))),
    )


def _peak_open(requests: RequestArray) -> int:
    sent = requests[~np.isnan(requests["sent_ns"])]
    ended_by_then = np.searchsorted(np.sort(sent["end_ns"]), np.sort(sent["sent_ns"]), side="right")
    return int((np.arange(1, len(sent) + 1) - ended_by_then).max(initial=0))
