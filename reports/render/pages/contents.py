"""What a report holds, and in what order. The page, Markdown and the terminal all lay out this one list."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from deadheat.reports.render.pages import (
    accuracy,
    answer,
    breakdown,
    circumstances,
    close_up,
    money,
    problems,
    results,
    start_up,
    study,
    timing,
    tuning,
    what_if,
    why,
)
from deadheat.reports.render.pages.blocks import Block, Code, Fitted, Interactive, Paragraph, Section, Terms, Turn
from deadheat.reports.render.pages.curves import Curves, workload_curves
from deadheat.reports.render.pages.definitions import DEFINITIONS
from deadheat.reports.render.pages.table import Table
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Answer

_NO_DATA = "There is no data for this workload: no step was completed with a successful request."
_SETTINGS = "As the plan asked for them, as they were sent to each engine, and as it then reported them."
_DETAILS_SHOWN = 3


def contents(summary: Summary) -> list[Section]:
    every = workload_curves(summary)
    forms = [Interactive("what-if")] if what_if.workloads(summary) else []
    chapters = [
        Section("The answer", [*_answers(summary, every)], anchor="answer"),
        money.chapter(summary),
        Section("What if", forms, anchor="what-if", css="needs-script"),
        _curves(summary, every),
        Section("Why", [*_why(summary, every), accuracy.section(summary), *study.sections(summary)], anchor="why"),
        Section("Was it fair?", _fairness(summary), anchor="fairness"),
        _run(summary),
    ]
    return [chapter for chapter in chapters if chapter.blocks]


def _answers(summary: Summary, every: Sequence[Curves]) -> Iterator[Block]:
    if unfinished := problems.unfinished(summary):
        yield Section("", [unfinished], brief=[unfinished], turn=Turn.NOTICE)
    tuned = [*tuning.findings(summary)]
    yield Section("", [*tuned, *tuning.searches(summary)], anchor="tuning", brief=tuned, turn=Turn.TUNING)
    yield from (study.answer(summary, found) for found in summary.studies)
    by_workload = {curves.workload.name: curves for curves in every}
    answers = [_answer(summary, found, by_workload[found.workload]) for found in summary.answers]
    yield Section("", answers, method=answer.METHOD)
    of_run = problems.of_run(summary)
    yield Section("Before you trust it", of_run, anchor="problems", brief=of_run, turn=Turn.PROBLEMS)


def _answer(summary: Summary, found: Answer, curves: Curves) -> Section:
    # A failed check has a box of its own, so it is not repeated as a warning. Nor is a cut prompt, in the terminal.
    checks = {check.message for check in summary.checks}
    cuts = {cut.sentence for cut in summary.truncation}
    warnings = [Paragraph(warning, "warning") for warning in found.warnings if warning not in checks]
    errors = [problem for problem in problems.of_workload(curves) if problem.tone == "bad"]
    details = [Paragraph(detail) for detail in found.details]
    blocks: list[Block] = [
        Paragraph(found.sentence, "verdict"),
        *warnings,
        *(Paragraph(error.title, "bad", link=_anchor(summary, curves)) for error in errors),
        answer.standings(summary, found.workload),
        *details[:_DETAILS_SHOWN],
        Section("More on this answer", details[_DETAILS_SHOWN:], fold="closed"),
        _folded("Every pair", answer.pairs(summary, found.workload)),
    ]
    brief = [warning for warning in warnings if warning.text not in cuts]
    brief += [Paragraph(f"{found.workload}: {found.sentence}", "verdict"), *details]
    title = found.workload if len(summary.answers) > 1 or summary.studies else ""
    return Section(title, blocks, brief=[Section("", brief)], turn=Turn.ANSWER)


def _curves(summary: Summary, every: Sequence[Curves]) -> Section:
    method = f"{results.method(every)} {results.MARKS} ! marks a row that has a note under its table."
    brief = [Paragraph(method, "aside")] if any(curves.has_data for curves in every) else []
    workloads = [_workload(summary, curves) for curves in every]
    return Section("The curves", workloads, anchor="curves", brief=brief, turn=Turn.METHOD)


def _workload(summary: Summary, curves: Curves) -> Section:
    name, description = curves.workload.name, circumstances.traffic(curves.workload)
    troubles, by_part = problems.of_workload(curves), breakdown.by_part(curves)
    blocks: list[Block] = [
        *(Paragraph(note, "aside") for note in curves.workload.notes),
        Interactive("curves", curves) if curves.has_data else Paragraph(_NO_DATA, "empty"),
        *troubles,
        Section(
            "Results at each load",
            [results.overview(curves)],
            method=f"{results.method([curves])} {results.EXTREMES} {results.MARKS}",
            fold=_open_if(len(curves.points) <= 16),
        ),
        _folded("Knee, queues and sustained rate", answer.landmarks(summary, name)),
        Section("By part, turn or phase", [by_part], fold=_open_if(len(by_part.rows) <= 16)),
        _steps("Each step's latency and throughput", results.step_speed(curves), *results.why_they_ran(curves)),
        _steps("Each step's requests and tokens", results.step_work(curves), results.LENGTHS),
    ]
    figures = Fitted(results.in_brief(curves)) if curves.points else Paragraph(results.NO_DATA)
    brief: list[Block] = [Section(name, [figures], description=description), *troubles]
    brief += [*timing.leads(summary, name), *why.diagnosis(summary, name)]
    anchor = _anchor(summary, curves)
    return Section(name, blocks, description=description, anchor=anchor, css="workload group", brief=brief)


def _why(summary: Summary, every: Sequence[Curves]) -> Iterator[Section]:
    for curves in every:
        steps = close_up.choices(curves, len(every))
        blocks: list[Block] = [
            *timing.leads(summary, curves.workload.name),
            timing.time_spent(summary, curves.workload.name),
            *why.diagnosis(summary, curves.workload.name),
            Section("After the spike", [why.spikes(curves)], method=why.SPIKE),
            *([Interactive("close-up", (curves, steps))] if steps else []),
            *(_folded(title, table) for title, table in why.readings(curves)),
        ]
        yield Section(curves.workload.name, blocks)
    yield timing.models(summary)
    table, figure = start_up.cold_starts(summary), start_up.cold_start_figure(summary)
    cold_starts = Interactive("cold-start", figure, instead=table) if figure else table
    yield Section("Cold starts", [cold_starts], method=start_up.COLD_START, anchor="cold-start", css="group")


def _fairness(summary: Summary) -> list[Section]:
    return [
        Section("Checks", [circumstances.checks(summary)], css="checks"),
        Section("Settings", [circumstances.settings(summary)], description=_SETTINGS),
        _folded("The prefix-cache probe", start_up.prefix_probes(summary)),
    ]


def _run(summary: Summary) -> Section:
    commands = [
        Section("", [Code(command, "sh")], description=used_by) for used_by, command in circumstances.commands(summary)
    ]
    blocks = [
        Section("Entrants", [circumstances.entrants(summary)]),
        Section("Workloads", [circumstances.workloads(summary)]),
        Section("The machine that ran deadheat", [Terms(circumstances.host(summary))]),
        _folded("Launches and images", circumstances.launches(summary)),
        Section("Commands", commands, fold=_open_if(len(commands) <= 8)),
        _folded("The plan", Code(circumstances.plan(summary), "json")),
        Section("Definitions", [Terms([*DEFINITIONS.items()])], anchor="definitions"),
    ]
    budget = circumstances.budget(summary)
    return Section("Run it again", blocks, anchor="run", brief=[Paragraph(budget)] if budget else [], turn=Turn.METHOD)


def _folded(title: str, block: Block) -> Section:
    return Section(title, [block], fold="closed")


def _steps(title: str, table: Table[Any], *method: str) -> Section:
    return Section(title, [table], method=" ".join(method), fold="closed", css="steps")


def _open_if(is_short: bool) -> Literal["open", "closed"]:
    return "open" if is_short else "closed"


def _anchor(summary: Summary, curves: Curves) -> str:
    return f"workload-{summary.workloads.index(curves.workload) + 1}"
