"""What a report says of a sweep: in its answer, and in a section of its own."""

from collections.abc import Iterator

from deadheat.reports import units
from deadheat.reports.render.pages import featured, study_charts, study_tables
from deadheat.reports.render.pages.blocks import Block, Interactive, Paragraph, Section, Turn
from deadheat.reports.render.pages.study_tables import Setups
from deadheat.reports.store.studies import Study
from deadheat.reports.store.summary import Summary

_MOST_ROWS = 12
"""A longer table is for looking up: the page folds it, and the answer and the terminal leave it out."""
_FRONTIER = (
    "A setup is on the frontier unless another is, on average, as good on cost, E2E latency, energy and accuracy at "
    "once, and better on one. ≥ and ≤ mark a figure that is only a bound. A setup whose capacity lies beyond the loads "
    "tried stays on the frontier, as it may do better. With no targets, setups are compared at the loads tried."
)


def answer(summary: Summary, study: Study) -> Section:
    said = [Paragraph(study.sentence, "verdict"), *map(Paragraph, study.details)]
    return Section(_title(study), [*said, *_in_brief(summary, study), *_notes(summary, study)])


def sections(summary: Summary) -> Iterator[Section]:
    for number, study in enumerate(summary.studies, 1):
        yield _section(summary, study, f"study-{number}")
    if summary.skipped:
        title, table = f"Combinations that were skipped: {len(summary.skipped)}", study_tables.skipped(summary)
        note = Paragraph(f"Skipped, as the report explains: {units.some(summary.skipped, '; ')}.", "doubt")
        yield Section(title, [table], fold="closed", anchor="skipped", brief=[note], turn=Turn.SWEEP)


def _section(summary: Summary, study: Study, anchor: str) -> Section:
    table, charts = study_tables.effects(study.effects), study_charts.effects(summary, study)
    drawn = Interactive("effects", charts, instead=table) if charts else table
    effects, interactions = "Each factor's effect", study_tables.interactions(study)
    tables = [
        _part("Where an effect differs", [interactions], is_long=len(interactions.rows) > _MOST_ROWS),
        _part(
            "The best setup", [study_tables.bests(summary, study)], "By throughput, unless shown to be less accurate."
        ),
    ]
    frontiers = [_frontier(setups, is_long=len(summary.workloads) > 1) for setups in _setups(summary, study)]
    brief: list[Block] = [
        Section(_title(study), _notes(summary, study)),
        *(part for part in [_part(effects, [table], _method(study)), *tables] if part.blocks and not part.is_long),
        *_in_brief(summary, study),
        *map(Paragraph, study.details),
        Paragraph(study.sentence, "verdict"),
    ]
    blocks = [*frontiers, _part(effects, [drawn], _method(study)), *tables]
    return Section(_title(study), blocks, anchor=anchor, css="sweep", brief=brief, turn=Turn.SWEEP)


def _frontier(setups: Setups, *, is_long: bool) -> Section:
    charts = list(study_charts.frontier(setups))
    blocks: list[Block] = [Interactive("frontier", charts)] if charts else []
    if len(setups.rows) > _MOST_ROWS:
        blocks.append(setups.in_full([position for position in setups.rows if position.on_frontier]))
        blocks.append(_part("Every setup", [setups.in_full(setups.rows)], is_long=True))
    else:
        blocks.append(setups.in_full(setups.rows))
    return _part(f"The frontier for {setups.workload}", blocks, _FRONTIER, is_long=is_long)


def _in_brief(summary: Summary, study: Study) -> Iterator[Section]:
    """A row for each setup or, if they are too many, for each on the frontier."""
    shown = [position for position in study.positions if position.on_frontier or len(study.positions) <= _MOST_ROWS]
    if len(shown) <= _MOST_ROWS:
        for setups in _setups(summary, study):
            if rows := [position for position in shown if position.workload == setups.workload]:
                yield Section(f"The frontier for {setups.workload}", [setups.in_brief(rows)])


def _setups(summary: Summary, study: Study) -> list[Setups]:
    return [Setups(summary, study, workload.name) for workload in summary.workloads]


def _part(title: str, blocks: list[Block], method: str = "", *, is_long: bool = False) -> Section:
    return Section(title, blocks, method=method, fold="closed" if is_long else "open", is_long=is_long, css="group")


def _title(study: Study) -> str:
    return f"The sweep of {study.sweep}: {' × '.join(study.factors)}"


def _notes(summary: Summary, study: Study) -> list[Paragraph]:
    return [Paragraph(note, "doubt") for note in [*study.notes, featured.note(summary)] if note]


def _method(study: Study) -> str:
    loads = "; ".join(f"{workload}: {units.load(load)}" for workload, load in study.loads.items())
    return (
        "Each row is the effect of one change with all else equal, its 95% interval, and how much of the variance "
        "within workloads that factor explains. A change has no effect if its whole interval lies within the margin. "
        "Throughput is at capacity or, with no targets, at its peak. Latency and energy per token are at one load "
        f"for all ({loads})."
    )
