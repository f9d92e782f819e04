"""The timing models: why the leader leads, where each engine's time goes, and what `predict` estimates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from deadheat.reports import units
from deadheat.reports.metrics import LATENCIES, parse_targets
from deadheat.reports.render.pages.blocks import Block, Code, Interactive, Paragraph, Section
from deadheat.reports.render.pages.featured import featured_ids
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, with_figures, words
from deadheat.reports.render.pages.text import printable
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.timing import Prediction, Predictions, TimeSpent, TimingModel

_METHOD = (
    "An engine works in passes, and each writes one token for every running request. A pass has a fixed cost, and "
    "takes longer for each token that it writes and for all the text that it must look back on. These costs are "
    "estimated from the times of the tokens alone, and no verdict rests on them."
)
_MODELS = "What each piece of work costs an engine, as fitted to its measurements. Predictions are made from these."
_UNUSED = "A timing model explains a lead and predicts other traffic. No verdict needs one."
_ERRORS = "Each error is the median, and under it the worst, over steps that the costs were not fitted to."
_SPENT = {
    "Fixed cost": "iterations_ms",
    "Writing tokens": "sequences_ms",
    "Looking back": "context_ms",
    "Reading prompts": "prefill_ms",
}
_COSTS = {
    "A pass": "iteration_ms",
    "Each request in it": "sequence_ms",
    "A token of context": "context_token_ms",
    "A prompt": "prompt_ms",
    "A prompt token": "prompt_token_ms",
}
_CHECKED = {"Throughput": "output_tokens_per_s", "Time per token": "tpot_ms.p50", "First token": "ttft_ms.p50"}


def leads(summary: Summary, workload: str) -> list[Paragraph]:
    return [Paragraph(lead.sentence) for lead in summary.leads if lead.workload == workload]


def time_spent(summary: Summary, workload: str) -> Section:
    shown = featured_ids(summary)
    rows = [spent for spent in summary.time_spent if spent.workload == workload and spent.entrant in shown]
    columns = [ENTRANT, Column[TimeSpent]("Users", lambda spent: units.level(spent.users)), *_milliseconds(_SPENT)]
    blocks = [Interactive("time-spent", _figure(rows), instead=Table(columns, rows))] if rows else []
    return Section("", blocks, method=_METHOD, css="group")


def models(summary: Summary) -> Section:
    shown = featured_ids(summary)
    rows = [model for model in summary.timing_models if model.entrant in shown]
    columns = [ENTRANT, *_milliseconds(_COSTS), words("Limits", _limits), *with_figures(_error_columns(), rows)]
    doubts = dict.fromkeys(doubt.sentence for doubt in summary.timing_doubts if doubt.entrant in shown)
    blocks: list[Block] = [Table(columns, rows), *(Paragraph(said, "aside") for said in doubts)]
    description, method = (_MODELS, _ERRORS) if rows else (_UNUSED, "")
    return Section("Each engine's timing model", blocks, description=description, method=method, fold="closed")


def of_predictions(found: Predictions) -> Iterator[Block]:
    targets = parse_targets(found.slo)
    within = f" Targets: {' and '.join(map(str, targets))}." if targets else ""
    yield Paragraph(f"An estimate, not a measurement, for {found.traffic}.{within}", "verdict")
    if rows := found.predictions:
        latencies = [(target.latency, target.percentile) for target in targets]
        latencies += [(LATENCIES[name], "p50") for name in ("ttft", "tpot") if LATENCIES[name] not in dict(latencies)]
        figures = [
            _estimated("Tokens", "per s", "output_tokens_per_s", units.quantity),
            _estimated("Requests", "per s", "requests_per_s"),
            *(_estimated(f"{each.label} {at}", "ms", f"{each.field}.{at}") for each, at in latencies),
            _estimated("Cost", "per 1M out", "cost_per_million_output_tokens"),
        ]
        yield Table([ENTRANT, words("Load", _load), *with_figures(figures, rows)], rows)
        yield Paragraph("Under each figure is the range in which a new launch should land nine times in ten.", "aside")
        estimated = [model for model in found.timing_models if any(row.entrant == model.entrant for row in rows)]
        errors = Table([ENTRANT, *with_figures(_error_columns(), estimated)], estimated)
        yield Section("How far off each model was", [errors], method=_ERRORS)
    yield from (Paragraph(f"{name} would miss the targets at every load.", "bad") for name in found.never_meets_targets)
    yield from (Paragraph(said, "doubt") for said in dict.fromkeys(doubt.sentence for doubt in found.doubts))
    if found.plan_table:
        yield Section("", [Paragraph("To measure it, add this to your plan:"), Code(found.plan_table, "toml")])
    advice = "To measure it, run this. To keep a plan's own settings, put the same keys in one of its workloads."
    yield Section("", [Paragraph("Then run:" if found.plan_table else advice), Code(found.command, "sh")])


def _load(prediction: Prediction) -> Cell:
    if not prediction.keeps_up:
        return Cell(units.load(prediction.load), ["cannot keep up"], "bad")
    if prediction.is_capacity:
        level = units.Load.of(prediction.load.kind, float(f"{prediction.load.level:.3g}"))
        return Cell(units.load(level), [f"capacity, {_range(prediction.ranges['load'], units.number)}"], "good")
    missed = prediction.meets_targets is False
    return Cell(units.load(prediction.load), ["misses the targets"] if missed else [], "bad" if missed else None)


def _estimated(
    title: str, unit: str, path: str, write: Callable[[float | None], str] = units.number
) -> Column[Prediction]:
    field, _, percentile = path.partition(".")

    def read(prediction: Prediction) -> Cell | str:
        if path not in prediction.ranges:
            return units.MISSING
        value = getattr(prediction, field)
        return Cell(write(value[percentile] if percentile else value), [_range(prediction.ranges[path], write)])

    return Column(title, read, unit)


def _range(ends: tuple[float, float | None], write: Callable[[float | None], str]) -> str:
    low, high = ends
    return f"{write(low)} or more" if high is None else f"{write(low)}–{write(high)}"


def _milliseconds(fields: dict[str, str]) -> list[Column[Any]]:
    def column(title: str, field: str) -> Column[Any]:
        return Column(title, lambda row: units.number(getattr(row, field)), "ms")

    return [column(title, field) for title, field in fields.items()]


def _error_columns() -> list[Column[TimingModel]]:
    def column(title: str, path: str) -> Column[TimingModel]:
        def read(model: TimingModel) -> Cell | str:
            error = model.errors.get(path)
            return Cell(units.share(error.median), [f"worst {units.share(error.worst)}"]) if error else units.MISSING

        return Column(title, read, "error")

    return [column(title, path) for title, path in _CHECKED.items()]


def _limits(model: TimingModel) -> Cell:
    limits = {"requests": model.max_sequences, "cached tokens": model.kv_cache_tokens}
    first, *rest = [f"{count:,} {what}" for what, count in limits.items() if count] or ["none seen"]
    return Cell(first, rest)


def _figure(rows: Sequence[TimeSpent]) -> dict[str, Any]:
    def bar(spent: TimeSpent, part: str) -> dict[str, Any]:
        ms, whole_ms = getattr(spent, _SPENT[part]), sum(getattr(spent, field) for field in _SPENT.values())
        hover = [printable(spent.entrant), f"{part}: {units.duration_ms(ms)}, {units.share(ms / whole_ms)} of its time"]
        return {"x": part, "y": ms, "low": ms, "high": ms, "hover": hover}

    curves = [{"entrant": spent.entrant, "dots": [bar(spent, part) for part in _SPENT]} for spent in rows]
    axes = {"x": {"title": "", "categories": list(_SPENT)}, "y": {"title": "Engine time for each request (ms)"}}
    return {"views": {"only": {"kind": "bars", **axes, "curves": curves}}}
