"""One run's files on the site. All are derived afresh: nothing is copied from its folder."""

import itertools
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import TypeVar

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from deadheat.loadgen.common.harmless import FINGERPRINT
from deadheat.reports.accuracy.sheets import SheetReader
from deadheat.reports.analysis import Analysis
from deadheat.reports.fairness.setups import hardware_of
from deadheat.reports.render.export import export
from deadheat.reports.render.pages import html
from deadheat.reports.render.pages.heading import title
from deadheat.reports.render.site.catalogue import Entry, find_points, run_id
from deadheat.reports.render.site.listing import find_listing
from deadheat.reports.render.site.places import Places
from deadheat.reports.render.site.size import REQUESTS, SUMMARY, shrink
from deadheat.reports.render.site.text import withhold_text
from deadheat.reports.render.tables import requests_table
from deadheat.reports.store import renaming
from deadheat.reports.store.folder import RunFolder
from deadheat.reports.store.run import Run
from deadheat.reports.store.summary import Summary

_T = TypeVar("_T")


def write_entry(
    folder: RunFolder, run: Run, into: Path, *, plotly: str, with_text: bool, with_addresses: bool, keep: Container[str]
) -> Entry:
    run = replace(run, plan=_without_fingerprints(run.plan))
    places = None if with_addresses else Places(run)
    if places:  # An id is made from its entrant's name, which may be a host's, spelled in a way of its own.
        numbers = defaultdict[str, int](itertools.count(1).__next__)
        run = renaming.with_ids(run, lambda old: f"{numbers[old]:04}")
    analysis = Analysis(folder, replace(run, launches=[replace(launch, log=None) for launch in run.launches]))
    summary = _without_fingerprints(analysis.summary())  # Only now: they tell the entrants' hidden settings apart.
    points = list(find_points(summary))
    tables = {REQUESTS: requests_table(analysis)}
    if with_text:
        tables["answers.parquet"] = _answers(folder, run)
    else:
        withhold_text(summary)
    for launch in (*summary.launches, *summary.controls):
        launch.answer_sheets = {}
    if places:
        summary.host = replace(summary.host, gpus=[_without(gpu, "uuid") for gpu in summary.host.gpus])
        summary, points = places.hide(summary), places.hide(points)

    # All that is shown from here on is made from this summary, so nothing can show what it withholds.
    _write_reports(summary, into, plotly)
    for name, table in tables.items():
        if table.num_rows:
            pq.write_table(_hidden(table, places) if places else table, into / name, compression="zstd")
    too_large = shrink(into, keep)
    facts = (fact for entrant in summary.entrants for fact in (entrant.model, hardware_of(entrant, summary.host)))
    return Entry(
        id=run_id(run),
        title=title(summary),
        started_at=summary.started_at,
        status=summary.status,
        about=list(dict.fromkeys(filter(None, facts))),
        answers={answer.workload: answer.sentence for answer in summary.answers},
        warnings=len({warning for answer in summary.answers for warning in answer.warnings}),
        files=sorted(path.name for path in into.iterdir() if path.name != "report.html"),
        points=points,
        listing=find_listing(summary),
        too_large=too_large,
    )


def _write_reports(summary: Summary, into: Path, plotly: str) -> None:
    for name in ["report.md", "steps.csv", *(["card.svg"] if summary.workloads else [])]:
        export(summary, into / name)
    (into / SUMMARY).write_bytes(msgspec.json.encode(summary))  # Indents would only add bytes.
    (into / "report.html").write_bytes(html.render(summary, plotly=f"../../{plotly}").encode())


def _without_fingerprints(value: _T) -> _T:
    return renaming.with_text(value, lambda text: FINGERPRINT.sub("", text))


def _without(facts: dict[str, object], key: str) -> dict[str, object]:
    return {name: value for name, value in facts.items() if name != key}


def _answers(folder: RunFolder, run: Run) -> pa.Table:
    read = SheetReader(folder)
    # These are vectors or scores of a workload's own inputs, and an input can be worked out from its vector.
    samples = {task.name for task in run.tasks if task.kind == "agreement"}
    rows = [
        {"entrant": launch.entrant, "round": launch.round, "task": task, "prompt": asked.prompt, "reply": reply.text}
        for launch in run.launches
        if launch.status != "superseded" and not launch.is_control
        for task, sheet in launch.answer_sheets.items()
        if task not in samples
        for asked, reply in read(sheet)
    ]
    return pa.Table.from_pylist(renaming.with_text(rows, folder.redact.in_reply))


def _hidden(table: pa.Table, places: Places) -> pa.Table:
    for index, field in enumerate(table.schema):
        if pa.types.is_string(field.type):
            table = table.set_column(index, field, pa.array(places.hide(table[index].to_pylist()), field.type))
    return table
