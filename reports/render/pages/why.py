"""Why each entrant did as it did: the diagnosis, and the readings behind it."""

from collections.abc import Callable, Iterator
from typing import Any

from deadheat.reports import units
from deadheat.reports.metrics import Metric
from deadheat.reports.render.pages import plain, results
from deadheat.reports.render.pages.blocks import Section
from deadheat.reports.render.pages.curves import Curves
from deadheat.reports.render.pages.featured import featured_ids
from deadheat.reports.render.pages.problems import Problem
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, words
from deadheat.reports.store.summary import Step, Summary

SPIKE = "A spike is a sudden burst of traffic. Recovery is the time from its end until the targets held for good."


def _reading(title: str, unit: str, path: str, write: Callable[[float | None], str] = units.number) -> Metric:
    group, name = path.split(".")

    def read(step: Step) -> Any:
        return getattr(getattr(step, group), name, None)

    return Metric(title, unit, read, write)


def _count(value: float | None) -> str:
    return units.MISSING if value is None else units.level(value)


_SERVER, _GPU = "What each engine reported of itself", "How hard the GPU worked, and the energy it used"
_SPECULATION = "How many of the tokens that it guessed ahead it kept"
_MADE_UP = " The prompts are made up, so these figures do not show how often drafts would be accepted on real text."
_HEADINGS = {
    _SPECULATION: "With speculation, an engine drafts a few tokens and checks them in one pass. The token that any "
    "pass writes is not counted. A high share saves little if few tokens were drafted.",
    _SERVER: "Running and waiting are counts of requests. Prefix hits are prompt tokens that it had read before. The "
    "wait for a first token (TTFT) is split into time in its queue and the rest. "
    + plain.terms_in(["KV cache", "preempt"]),
    _GPU: "Arithmetic and bandwidth are estimates of how much of the card's limits was used. J is joules.",
}
_HEADINGS_OF_WHOLE_REPLIES = {_SERVER: "An engine may count each input as a request.", _GPU: "J is joules."}
_OF_GENERATION = {"KV cache", "Prefix hits", "Preemptions", "TTFT queued", "TTFT otherwise", "Arithmetic", "Bandwidth"}
_GROUPS = {
    _SERVER: [
        _reading("Running", "mean", "server.running_mean"),
        _reading("Waiting", "mean", "server.waiting_mean"),
        _reading("KV cache", "peak", "server.kv_cache_max", units.share),
        _reading("Prefix hits", "share", "server.prefix_hit_rate", units.share),
        _reading("Preemptions", "", "server.preemptions", _count),
        _reading("TTFT queued", "ms", "server.queue_ms"),
        _reading("TTFT otherwise", "ms", "server.ttft_less_queue_ms"),
    ],
    _SPECULATION: [
        _reading("Accepted", "tokens a draft", "speculation.accepted_per_draft"),
        _reading("Accepted", "share of drafted", "speculation.accepted_share", units.share),
        _reading("Drafted", "tokens", "speculation.drafted_tokens", _count),
    ],
    _GPU: [
        _reading("Busy", "share", "gpu.utilization", units.share),
        _reading("Arithmetic", "of peak", "efficiency.flops_share", units.share),
        _reading("Bandwidth", "of peak", "efficiency.bandwidth_share", units.share),
        _reading("Memory", "share", "gpu.memory_share", units.share),
        _reading("Power", "W", "gpu.power_w"),
        _reading("Energy", "J per token", "gpu.joules_per_token"),
        _reading("Tokens", "per kWh", "gpu.tokens_per_kwh", units.quantity),
        _reading("Clock", "MHz", "gpu.sm_clock_mhz"),
        _reading("Temperature", "°C", "gpu.temperature_c"),
    ],
    "The engine's CPU and memory": [
        _reading("CPU", "cores", "host.cpu_cores"),
        _reading("CPU", "ms per request", "host.cpu_ms_per_request"),
        _reading("Memory", "MiB", "host.memory_mib"),
    ],
}


def diagnosis(summary: Summary, workload: str) -> list[Problem]:
    shown = featured_ids(summary)
    return [
        Problem(
            "doubt",
            f"{finding.entrant}: {finding.cause}",
            [finding.evidence],
            advice=[
                *([finding.advice] if finding.advice else []),
                *([f"Its own flag: {finding.flag}"] if finding.flag else []),
                *([f"In the plan: {finding.plan_line}"] if finding.plan_line else []),
            ],
        )
        for finding in summary.diagnosis
        if finding.workload == workload and finding.entrant in shown
    ]


def terms(findings: list[Problem]) -> str:
    return plain.terms_in(text for finding in findings for text in (finding.title, *finding.lines, *finding.advice))


def spikes(curves: Curves) -> Table[Step]:
    """Round by round, since a median would hide the round that never recovered."""

    def recovery(step: Step) -> Cell | str:
        if step.spike and step.spike.recovered is False:
            return Cell("did not recover", tone="bad")
        return units.number(step.spike.recovery_s if step.spike else None)

    slowest: Column[Step] = Column(
        "Slowest start", lambda step: units.number(step.spike.worst_ttft_ms if step.spike else None), "ms"
    )
    columns: list[Column[Step]] = [
        ENTRANT,
        words("Load", lambda step: units.load(step.load)),
        Column("Round", curves.rounds.briefly),
        *([slowest] if curves.yardstick.streams else []),
        Column("Refused", lambda step: _count(step.spike.refused if step.spike else None)),
        Column("Recovery", recovery, "s"),
    ]
    return Table(columns, [step for step in curves.steps if step.spike and step.status == "complete"])


def readings(curves: Curves) -> Iterator[Section]:
    """A table for each source that gave anything. What an engine does not export stays in it, as a dash."""
    streams = curves.yardstick.streams
    headings = _HEADINGS if streams else _HEADINGS_OF_WHOLE_REPLIES
    for title, every in _GROUPS.items():
        metrics = [metric for metric in every if streams or metric.title not in _OF_GENERATION]
        if any(metric.read(step) is not None for metric in metrics for step in curves.steps):
            meaning = headings.get(title, "")
            if title == _SPECULATION and curves.workload.synthetic:
                meaning += _MADE_UP
            yield Section(title, [results.curve(curves, metrics)], description=meaning, fold="closed")
