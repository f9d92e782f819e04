"""Steps and requests as flat Arrow tables, for a data frame."""

from typing import Any, get_args, get_origin

import msgspec
import numpy as np
import pyarrow as pa

from deadheat.reports.analysis import Analysis
from deadheat.reports.steps.observations import REQUEST, TURNS_PER_KEY
from deadheat.reports.store.rounds import Rounds
from deadheat.reports.store.run import StepRecord
from deadheat.reports.store.summary import Latency, Step, Summary

_COUNTS = dict.fromkeys(
    ("sent_ns", "prompt_tokens_sent", "prompt_tokens", "cached_tokens", "max_tokens", "output_tokens"), pa.int64()
)


def _fits_a_cell(kind: Any) -> bool:
    """Whether a type holds only numbers and text."""
    origin = get_origin(kind) or kind
    if isinstance(origin, type) and issubclass(origin, dict | msgspec.Struct):
        return False
    return all(map(_fits_a_cell, get_args(kind)))


_FLAT = {field.name for field in msgspec.structs.fields(Step) if _fits_a_cell(field.type)} - {"launch", "work"}
_OF_WHOLE_REPLIES = {"prompt_tokens_per_s", "inputs_per_s"}


def _place(step: Step | StepRecord, rounds: Rounds) -> dict[str, Any]:
    return {
        "entrant": step.entrant,
        "workload": step.workload,
        "round": rounds.number(step),
        "load_kind": step.load.kind,
        "load": float(step.load.level),
    }


def step_row(step: Step, rounds: Rounds, summary: Summary) -> dict[str, Any]:
    """A run of text alone has no columns for embeddings and rerank."""
    flat = _FLAT - _OF_WHOLE_REPLIES if all(yardstick.streams for yardstick in summary.yardsticks) else _FLAT
    row = {"id": step.id} | _place(step, rounds) | msgspec.structs.asdict(step.requests)
    for name, value in msgspec.structs.asdict(step).items():
        if isinstance(value, Latency):
            latency, figures = name.removesuffix("_ms"), msgspec.structs.asdict(value)
            row[f"{latency}_n"] = figures.pop("n")
            row |= {f"{latency}_{key}_ms": figure for key, figure in figures.items()}
        elif name in flat and name not in row:
            row[name] = value
    judged = step.targets
    return row | {"met_targets": judged and judged.met, "good_share": judged and judged.good_share}


def step_rows(summary: Summary) -> list[dict[str, Any]]:
    rounds = Rounds(summary.launches)
    return [step_row(step, rounds, summary) for step in summary.steps if step.status != "superseded"]


def steps_table(summary: Summary) -> pa.Table:
    return pa.Table.from_pylist(step_rows(summary))


def requests_table(analysis: Analysis) -> pa.Table:
    tables, rounds = [], Rounds(analysis.run.launches)
    controls = {launch.id for launch in analysis.run.launches if launch.is_control}
    for record in analysis.run.workload_steps:
        if analysis.step(record).status in ("superseded", "damaged") or record.launch in controls:
            continue
        requests = analysis.observations(record).requests
        requests = requests[np.argsort(requests["key"])]
        place = {"step": record.id} | _place(record, rounds)
        place["round"] = pa.scalar(place["round"], pa.int64())  # It is null in the launch for the curves.
        columns = {name: pa.repeat(value, len(requests)) for name, value in place.items()}
        columns["index"] = pa.array(requests["key"] // TURNS_PER_KEY)
        for name in (REQUEST.names or ())[1:]:
            kind = pa.string() if REQUEST[name].hasobject else _COUNTS.get(name)
            columns[name] = pa.array(requests[name], kind, from_pandas=True)  # NaN becomes null.
        columns["role"] = pa.repeat(record.role, len(requests))
        tables.append(pa.table(columns))
    return pa.concat_tables(tables) if tables else pa.table({})
