"""Writes a summary or a comparison to a file, in the format that the file's name asks for."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from deadheat.loadgen.common.errors import InputError
from deadheat.reports.compare.values import Comparison
from deadheat.reports.render.pages import card, comparison, csv, html, markdown
from deadheat.reports.store.folder import RunFolder, as_json
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.timing import Predictions
from deadheat.reports.store.writing import Kind, known_by_seal, known_by_start, write_output, write_whole

_Value = TypeVar("_Value")
_Formats = dict[str, tuple[Callable[[_Value], bytes], Kind]]

_MARKDOWN_COMMENT = "[//]: # ({})"
_OF_SUMMARIES: _Formats[Summary] = {
    ".html": (
        lambda summary: html.render(summary).encode(),
        known_by_start("a deadheat report", r"\s*<!doctype html>.* · deadheat</title>"),
    ),
    ".svg": (
        lambda summary: card.render(summary).encode(),
        known_by_start("a deadheat card", r"\s*<svg .* · deadheat</title>"),
    ),
    ".md": (lambda summary: markdown.render(summary).encode(), known_by_seal("deadheat report", _MARKDOWN_COMMENT)),
    ".csv": (
        lambda summary: csv.render(summary).encode("utf-8-sig"),  # Excel needs the mark to read UTF-8.
        known_by_start("a deadheat report", '\ufeff"id","entrant","workload","round",'),
    ),
    ".json": (as_json, known_by_start("a deadheat report", r'{\n "format": \d+,\n "deadheat": .*\n "provisional": ')),
}
_SEALED_COMPARISON = known_by_seal("deadheat comparison", _MARKDOWN_COMMENT)
_OF_COMPARISONS: _Formats[Comparison] = {
    ".md": (lambda found: comparison.render(found).encode(), _SEALED_COMPARISON),
    ".json": (as_json, known_by_start("a deadheat comparison", r'{\n ("outcome": "\w+",\n )?"margin": .*"changes": ')),
}


def export(summary: Summary, path: Path) -> None:
    _export(summary, path, _OF_SUMMARIES)


def export_comparison(found: Comparison, path: Path) -> None:
    _export(found, path, _OF_COMPARISONS)


def export_predictions(found: Predictions, path: Path) -> None:
    _export(found, path, {".json": (as_json, known_by_start("a deadheat prediction", r'{\n "traffic": .*\n "slo": '))})


def comparison_text(found: Comparison) -> str:
    """The same as its .md file, so that one which was saved from the terminal can be replaced too."""
    return _SEALED_COMPARISON.finish(comparison.render(found).encode()).decode()


def write_derived(summary: Summary, folder: RunFolder) -> None:
    """These two are the folder's own, so they are replaced in whatever state they are."""
    write_whole(folder.summary, as_json(summary))
    write_whole(folder.report, html.render(summary).encode())


def _export(value: _Value, path: Path, formats: _Formats[_Value]) -> None:
    if path.suffix.lower() not in formats:
        raise InputError(f"{path} names no format. End it in one of {', '.join(formats)}.")
    render, kind = formats[path.suffix.lower()]
    write_output(path, render(value), kind)
