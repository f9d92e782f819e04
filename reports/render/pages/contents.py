"""What a report holds, and in what order. The page, Markdown and the terminal all lay out this one list."""

from collections.abc import Iterator, Sequence
from typing import Any

from deadheat.reports.render.pages import (
    accuracy,
    answer,
    breakdown,
    circumstances,
    close_up,
    money,
    plain,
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
from deadheat.reports.render.pages.definitions import definitions
from deadheat.reports.render.pages.glance import glance
from deadheat.reports.render.pages.table import Table
from deadheat.reports.store.summary import Summary
from deadheat.reports.store.verdicts import Answer
from deadheat.reports.wording.money import of_money

_NO_DATA = "There is no data for this workload: no step was completed with a successful request."
_CHECKS = "A comparison holds only if every entrant did the same work, and nothing else held one back."
_SETTINGS = "As they were asked for, as they were sent to each engine, and as it then reported them."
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
    """The first workload's glance is the first screen, and nothing comes before it."""
    by_workload = {curves.workload.name: curves for curves in every}
    yield from (_glance(summary, curves) for curves in every[:1])
    details: list[Block] = []
    if unfinished := problems.unfinished(summary):
        details.append(Section("", [unfinished], brief=[unfinished], turn=Turn.NOTICE))
    tuned = [*tuning.findings(summary)]
    rest: list[Block] = [*tuned[1:], *tuning.searches(summary)]
    details.append(Section("", rest, anchor="tuning", brief=tuned, turn=Turn.TUNING))
    details += [_answer(summary, found, by_workload[found.workload]) for found in summary.answers]
    yield Section("", [*details, *(study.answer(summary, found) for found in summary.studies)], anchor="details")
    of_run = problems.of_run(summary)
    yield Section("Before you trust it", of_run, anchor="problems", brief=of_run, turn=Turn.PROBLEMS)


def _glance(summary: Summary, curves: Curves) -> Interactive:
    found = glance(summary, curves)
    figures = [
        (each.label, f"{each.value} {each.unit}".strip() + "".join(f"; {n}" for n in each.notes))
        for each in found.figures
    ]
    cautions = [Paragraph(caution.text, "warning") for caution in found.cautions]
    in_words: list[Block] = [Paragraph(found.sentence, "verdict"), Paragraph(found.terms), *cautions, Terms(figures)]
    return Interactive("glance", found, instead=Section("", in_words))


def _answer(summary: Summary, found: Answer, curves: Curves) -> Section:
    # A failed check has a box of its own, so it is not repeated as a warning. Nor is a cut prompt, in the terminal.
    checks = {check.message for check in summary.checks}
    cuts = {cut.sentence for cut in summary.truncation}
    warnings = [Paragraph(warning, "warning") for warning in found.warnings if warning not in checks]
    # The terminal has no chapter for the bill. The answer of a sweep gives the bills of only the two that it names.
    billed = (found.entrants, [entrant.id for entrant in summary.entrants])
    under_the_bill = {said for entrants in billed for said in of_money(summary, curves.workload, entrants)}
    details = [Paragraph(detail) for detail in found.details if detail not in under_the_bill]
    is_first = curves.workload == summary.workloads[0]
    in_full: list[Block] = [
        Paragraph(found.sentence),
        *warnings,
        *details[:_DETAILS_SHOWN],
        Section(
            "More on this answer",
            [*details[_DETAILS_SHOWN:], answer.other_figures(summary, found.workload)],
            fold="closed",
        ),
        _folded("Every pair", answer.pairs(summary, found.workload)),
    ]
    blocks: list[Block] = [
        *([] if is_first else [_glance(summary, curves)]),
        Section("Side by side", [answer.standings(summary, found.workload)], method=answer.METHOD if is_first else ""),
        Section("In full", in_full, css="prose"),
    ]
    brief = [warning for warning in warnings if warning.text not in cuts]
    brief += [Paragraph(f"{found.workload}: {found.sentence}"), *map(Paragraph, found.details)]
    title = "" if is_first else f"The workload {found.workload}"
    return Section(title, blocks, brief=[Section("", brief)], turn=Turn.ANSWER)


def _curves(summary: Summary, every: Sequence[Curves]) -> Section:
    method = f"{results.method(every)} {results.MARKS} ! marks a row that has a note under its table."
    brief = [Paragraph(method, "aside")] if any(curves.has_data for curves in every) else []
    blocks: list[Block] = [Paragraph(results.INTRODUCTION, "aside")] if every else []
    blocks += [_workload(summary, curves) for curves in every]
    return Section("The curves", blocks, anchor="curves", brief=brief, turn=Turn.METHOD)


def _workload(summary: Summary, curves: Curves) -> Section:
    name, description = curves.workload.name, circumstances.traffic(curves.workload)
    troubles = problems.of_workload(curves)
    about_steps = [results.abbreviations(curves.latencies), *results.why_they_ran(curves)]
    blocks: list[Block] = [
        *(Paragraph(note, "aside") for note in curves.workload.notes),
        Interactive("curves", curves) if curves.has_data else Paragraph(_NO_DATA, "empty"),
        *troubles,
        Section(
            "Results at each load",
            [results.overview(curves)],
            description=results.headings(curves),
            method=f"{results.method([curves])} {results.EXTREMES} {results.MARKS}",
            fold="closed",
        ),
        _folded(
            "Where each starts to struggle",
            results.landmarks(summary, curves),
            results.LANDMARKS.format(product=curves.yardstick.product),
        ),
        _folded("By part, turn or phase", breakdown.by_part(curves)),
        _steps("Each step's latency and throughput", results.step_speed(curves), *about_steps),
        _steps("Each step's requests and tokens", results.step_work(curves), results.lengths(curves)),
    ]
    figures = Fitted(results.in_brief(curves)) if curves.points else Paragraph(results.NO_DATA)
    brief: list[Block] = [Section(name, [figures], description=description), *troubles]
    brief += [*timing.leads(summary, name), *why.diagnosis(summary, name)]
    anchor = _anchor(summary, curves)
    return Section(name, blocks, description=description, anchor=anchor, css="workload group", brief=brief)


def _why(summary: Summary, every: Sequence[Curves]) -> Iterator[Section]:
    for curves in every:
        leads = timing.leads(summary, curves.workload.name)
        steps, findings = close_up.choices(curves, len(every)), why.diagnosis(summary, curves.workload.name)
        blocks: list[Block] = [
            *leads,
            Paragraph(plain.terms_in(lead.text for lead in leads), "aside"),
            timing.time_spent(summary, curves.workload.name),
            Section("What holds each back", findings, method=why.terms(findings)),
            Section("After the spike", [why.spikes(curves)], description=why.SPIKE),
            *([_folded("One step, up close", Interactive("close-up", (curves, steps)))] if steps else []),
            *why.readings(curves),
        ]
        yield Section(curves.workload.name, blocks)
    yield timing.models(summary)
    table, figure = start_up.cold_starts(summary), start_up.cold_start_figure(summary)
    cold_starts = Interactive("cold-start", figure, instead=table) if figure else table
    title = "How long each takes to start"
    yield Section(
        title, [cold_starts], method=start_up.method(summary), fold="closed", anchor="cold-start", css="group"
    )


def _fairness(summary: Summary) -> list[Section]:
    return [
        Section("", [circumstances.checks(summary)], description=_CHECKS, css="checks"),
        _folded("Each engine's settings", circumstances.settings(summary), _SETTINGS),
        _folded("Whether each reuses a prompt it has seen", start_up.prefix_probes(summary), start_up.PREFIX_PROBE),
    ]


def _run(summary: Summary) -> Section:
    commands = [
        Section("", [Code(command, "sh")], description=used_by) for used_by, command in circumstances.commands(summary)
    ]
    budget = circumstances.budget(summary)
    blocks: list[Block] = [
        Paragraph(budget or ""),
        Section("Entrants", [circumstances.entrants(summary)]),
        Section("Workloads", [circumstances.workloads(summary)]),
        _folded("The machine that ran deadheat", Terms(circumstances.host(summary))),
        _folded("Launches and images", circumstances.launches(summary)),
        Section("Commands", commands, fold="closed"),
        _folded("The plan", Code(circumstances.plan(summary), "json")),
        Section("Definitions", [Terms([*definitions(summary).items()])], anchor="definitions"),
    ]
    return Section("Run it again", blocks, anchor="run", brief=[Paragraph(budget)] if budget else [], turn=Turn.METHOD)


def _folded(title: str, block: Block, description: str = "") -> Section:
    return Section(title, [block], description=description, fold="closed")


def _steps(title: str, table: Table[Any], *method: str) -> Section:
    return Section(title, [table], method=" ".join(method), fold="closed", css="steps")


def _anchor(summary: Summary, curves: Curves) -> str:
    return f"workload-{summary.workloads.index(curves.workload) + 1}"
