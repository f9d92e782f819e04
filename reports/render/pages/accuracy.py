"""How well each entrant answered, task by task."""

from collections.abc import Callable, Iterator
from typing import get_args

from deadheat.reports import units
from deadheat.reports.render.pages import fidelity
from deadheat.reports.render.pages.blocks import Fitted, Paragraph, Section
from deadheat.reports.render.pages.table import ENTRANT, Cell, Column, Table, Tone, entrant_cell, with_figures, words
from deadheat.reports.store.run import Task
from deadheat.reports.store.scores import AccuracyGap, AccuracyScore, Depth, Rung
from deadheat.reports.store.summary import Summary

_METHOD = (
    "Each entrant answers the same questions, untimed and always with its likeliest token, and a rule grades them. "
    "Under a score is its 95% interval: where the score on many more such questions should lie. Rounds repeat the "
    "questions, and do not narrow it. A request that failed is a wrong answer."
)
_TONES: dict[str, Tone] = {
    **dict.fromkeys(["held", "whole", "takes_all"], "good"),
    **dict.fromkeys(["too_few", "may_cut", "unknown", "failed"], "doubt"),
    **dict.fromkeys(["worse", "cut", "cuts"], "bad"),
}
_GROUNDING = {
    "supported": ("Supported", "of answers"),
    "invented": ("Invented", "of answers"),
    "refused_without_evidence": ("Refused", "no evidence"),
    "refused_with_evidence": ("Refused", "with evidence"),
}
_FATES = {"whole": "read whole", "cut": "cut short", "answered": "answered, perhaps cut"}
_MOST_SENTENCES = 6


def section(summary: Summary) -> Section:
    tasks = [fidelity.section(summary, task) or _task(summary, task) for task in summary.tasks]
    method = _METHOD if summary.accuracy or summary.truncation else ""
    return Section("Accuracy", [task for task in tasks if task], method=method, anchor="accuracy")


def _task(summary: Summary, task: Task) -> Section | None:
    gaps = [gap for gap in summary.accuracy_gaps if gap.task == task.name]
    cuts = [found for found in summary.truncation if found.task == task.name]
    scores = [found for found in summary.accuracy if found.task == task.name]
    if not (cuts or scores):
        return None
    said = gaps if len(gaps) <= _MOST_SENTENCES else [gap for gap in gaps if gap.worse][:_MOST_SENTENCES]
    findings = [Paragraph(found.sentence, _TONES.get(found.outcome)) for group in (said, cuts) for found in group]
    figures = _rungs([(found.entrant, rung) for found in cuts for rung in found.rungs]) if cuts else _scores(scores)
    pairs = Section("How often the replies were the same", [_pairs(gaps)], fold="open" if len(gaps) < 4 else "closed")
    description = " ".join([task.description, *task.notes])
    brief = Section(task.name, [Fitted(figures), *findings, *_agreements(gaps)], description=description)
    return Section(task.name, [*findings, figures, pairs], description=description, brief=[brief])


def _scores(scores: list[AccuracyScore]) -> Table[AccuracyScore]:
    def score(found: AccuracyScore) -> Cell:
        return Cell(units.share(found.score), ["–".join(map(units.share, found.interval))] if found.interval else [])

    def grounding(field: str) -> Callable[[AccuracyScore], str]:
        return lambda found: units.share(getattr(found.grounding, field, None))

    def failed(found: AccuracyScore) -> Cell:
        quoted = [found.first_error] if found.first_error else []
        return Cell(f"{found.failed:,}", quoted, "bad" if found.failed else None)

    figures: list[Column[AccuracyScore]] = [
        *(Column(title, grounding(field), unit) for field, (title, unit) in _GROUNDING.items()),
        Column("Same reply", lambda found: units.share(found.repeatable), "each round"),
    ]
    columns: list[Column[AccuracyScore]] = [
        ENTRANT,
        Column("Score", score),
        Column("Questions", lambda found: f"{found.questions:,}"),
        *with_figures(figures, scores),
        Column("Cut off", lambda found: units.share(found.capped / found.requests), "by the limit"),
        Column("Failed", failed),
    ]
    return Table(columns, scores)


def _pairs(gaps: list[AccuracyGap]) -> Table[AccuracyGap]:
    def outcome(gap: AccuracyGap) -> Cell:
        said = {"worse": f"{gap.worse} is worse", "held": "neither is worse", "too_few": "too few to tell"}
        return Cell(said[gap.outcome], tone=_TONES[gap.outcome])

    def parting(gap: AccuracyGap) -> Cell | str:
        if not (gap.agreement and (example := gap.agreement.example)):
            return units.MISSING
        sides = (f"{name}: {text or '(ends)'}" for name, text in zip(gap.entrants, example.continuations, strict=True))
        where = f"As in {example.question}" + (f", after “{example.shared}”" if example.shared else "")
        return Cell(f"at word {gap.agreement.first_differs_at_word} (median)", [where, *sides])

    columns: list[Column[AccuracyGap]] = [
        words("Entrants", lambda gap: " and ".join(gap.entrants)),
        words("Accuracy", outcome),
        Column("Identical", lambda gap: units.share(gap.agreement.identical if gap.agreement else None), "replies"),
        words("The rest first differ", parting),
    ]
    return Table(columns, gaps)


def _rungs(rows: list[tuple[str, Rung]]) -> Table[tuple[str, Rung]]:
    def recalled(place: Depth) -> Column[tuple[str, Rung]]:
        return Column("Recall", lambda row: units.share(row[1].recalled.get(place)), place)

    def fate(rung: Rung) -> Cell:
        return Cell(_FATES.get(rung.fate, rung.fate), [rung.error] if rung.error else [], _TONES.get(rung.fate))

    columns: list[Column[tuple[str, Rung]]] = [
        words("Entrant", lambda row: entrant_cell(row[0])),
        Column("Sent", lambda row: f"{row[1].sent_tokens:,}", "tokens"),
        Column("Counted", lambda row: f"{n:,}" if (n := row[1].counted_tokens) else units.MISSING, "by server"),
        *map(recalled, get_args(Depth)),
        words("Prompt", lambda row: fate(row[1])),
    ]
    return Table(columns, rows)


def _agreements(gaps: list[AccuracyGap]) -> Iterator[Paragraph]:
    """The table of pairs in words, for a terminal."""
    for gap in gaps[:_MOST_SENTENCES]:
        if found := gap.agreement:
            rest = f"; the rest first differ at word {found.first_differs_at_word} (median)" if found.example else ""
            names = " and ".join(gap.entrants)
            yield Paragraph(f"{names} gave identical replies to {units.share(found.identical)}{rest}.")
